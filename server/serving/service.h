/* What every transport shares: the engine, the models, the limits, the keys and the state of the drain. */
#ifndef SERVER_SERVING_SERVICE_H
#define SERVER_SERVING_SERVICE_H

#include "server/repository/repository.h"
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
    Repository *repository; /* NULL in a command's */
    Keys keys;

    Limits limits;
    onnxd_budget *machine_memory; /* models and requests together */
    onnxd_budget *request_memory; /* all that run a model */
    onnxd_budget *answer_memory;  /* and the others, which those must not starve */
    size_t total_limit, request_limit;

    _Atomic ServicePhase phase;
    _Atomic int64_t drain_end; /* 0, or when jobs that are still generating fail */
    atomic_size_t in_flight;   /* jobs, from their headers until their reply has left */
    atomic_size_t connections;
    _Atomic int64_t last_refusal; /* when a request last found the daemon full */
    Metrics unmatched;            /* requests that named no version that exists */
} Service;

/* `service` starts zeroed. Call service_free afterwards, also when it fails. */
Status service_init(Service *service, const Settings *settings, onnxd_engine *engine, RouteTable routes,
                    TaskOpener *open_task);
/* For a command: no repository, no keys and no limits. */
Status service_init_local(Service *service, const Settings *settings, onnxd_engine *engine);
void service_free(Service *service);
/* Under --model-control it needs no model, since the request that loads one must be able to reach it. */
bool service_is_ready(Service *service);

/* Of request_memory, without the pages of keys and values that are dropped as soon as it is short. */
size_t service_memory_in_use(const Service *service);
/* A new budget for one request or one shared run. */
Status service_request_budget(const Service *service, onnxd_budget **budget);

/* For each transport. */
size_t service_io_threads(const Service *service);

/* How long clients may take. It is shorter while others are being turned away. */
typedef struct {
    int64_t transfer_ns; /* to send a request or to take a reply, besides what its bytes earn */
    int64_t idle_ns;
    bool crowded; /* there is no room for another connection */
} Patience;

Patience service_patience(const Service *service, size_t connection_limit, int64_t now);
bool transfer_is_overdue(const Patience *patience, int64_t elapsed_ns, size_t bytes);

#endif
