/* What every transport shares: the engine, the models, the limits, the keys and the state of the drain. */
#ifndef SERVER_SERVING_SERVICE_H
#define SERVER_SERVING_SERVICE_H

#include "server/repository/repository.h"
#include "server/serving/patience.h"
#include "server/serving/route.h"

typedef enum {
    SERVICE_RUNNING,
    SERVICE_LEAVING,  /* not ready, but still serving, until load balancers have noticed */
    SERVICE_DRAINING, /* finishing what it has accepted */
} ServicePhase;

typedef struct {
    size_t max_body;
    int max_nesting, max_rank;
    int64_t max_queue;
    int64_t timeout, batch_time; /* nanoseconds; a timeout of 0 is none */
} Limits;

typedef struct {
    const Settings *settings;
    onnxd_engine *engine; /* borrowed */
    int threads;
    onnxd_lane *lane; /* for work whose model is not known yet */
    RouteTable routes;
    const struct TaskTable *tasks; /* these two are NULL in a command's */
    Repository *repository;
    Keys keys;

    Limits limits;
    onnxd_budget *machine_memory; /* models and requests together */
    onnxd_budget *request_memory; /* all that run a model */
    onnxd_budget *answer_memory;  /* and the others, which those must not starve */
    size_t total_limit, request_limit, answer_limit;

    _Atomic ServicePhase phase;
    _Atomic int64_t drain_end;  /* 0, or when jobs that are still generating fail */
    atomic_size_t in_flight;    /* jobs, from their headers until their reply has left */
    atomic_int predicting;      /* those of them that are started, run a model, and have no answer yet */
    struct Job *_Atomic shadow; /* shadow.c's */
    atomic_size_t connections;
    size_t connection_limit, spare_connections; /* each port keeps that many more, for probes */
    _Atomic int64_t last_shortage;              /* when a request last found the memory full */
    Metrics unmatched;                          /* requests that named no version that exists */
} Service;

/* `service` starts zeroed. Call service_free afterwards, also when it fails. */
Status service_init(Service *service, const Settings *settings, onnxd_engine *engine, RouteTable routes,
                    const struct TaskTable *tasks);
/* For a command: no repository, no keys and no limits. */
Status service_init_local(Service *service, const Settings *settings, onnxd_engine *engine);
void service_free(Service *service);
/* Under --model-control it needs no model, since the request that loads one must be able to reach it. */
bool service_is_ready(Service *service);

/* Of request_memory, without what tasks keep only while there is room. */
size_t service_memory_in_use(const Service *service);
/* A new budget for one request or one shared run. */
Status service_request_budget(const Service *service, onnxd_budget **budget);

/* For each transport. */
size_t service_io_threads(const Service *service);

/* Counts a new connection of either port, if there is room. Its transport lowers `connections` when it
 * closes. */
bool service_take_connection(Service *service);
/* It is shorter while clients hold what others need. */
Patience service_patience(const Service *service, int64_t now);

#endif
