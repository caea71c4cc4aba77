/* What a protocol gives the daemon: rows for the route table, and how to read and answer their requests. It
 * knows no socket and no graph, and may be called on any thread. */
#ifndef SERVER_SERVING_ROUTE_H
#define SERVER_SERVING_ROUTE_H

#include "server/serving/keys.h"

struct Job;

/* Any of these may be NULL. */
typedef struct {
    /* Makes job->message of the body, before the model is known. */
    Status (*parse)(struct Job *job);
    /* Chooses the task (job_choose_task) and fills in its work. NULL for routes that run no model. */
    Status (*decode)(struct Job *job);
    /* Writes what the task has made to job->reply: once, or after each step if job->streams is set. */
    Status (*event)(struct Job *job);
    /* Writes job->failure in its clients' shape; as a last event if job->sink.is_streamed. Without it, HTTP
     * gets {"error": message} and gRPC only the status. */
    void (*fail)(struct Job *job);
} Protocol;

typedef enum {
    NEEDS_NOTHING,
    NEEDS_MODEL,   /* a loaded version, in job->target */
    NEEDS_RESCAN,  /* a fresh look at the disk */
    NEEDS_LOADING, /* that, and the named model let into service */
} Need;

#define METHOD_GRPC "gRPC"

typedef struct Route {
    const char *method;      /* HTTP's, or METHOD_GRPC */
    const char *path;        /* in full; or, with `after_model`, up to the name of a model */
    const char *after_model; /* what follows <name>[/versions/<n>|/labels/<label>] */
    Access access;
    Need need;
    const Protocol *protocol; /* or NULL */
    /* Or NULL: names the model (job_name_model), and does whatever else comes before the need is met. It is
     * called after the body if the route parses or reads one, and else before it. */
    bool (*choose)(struct Job *job);
    /* For a route that runs no model: writes job->reply, or fails the job. */
    void (*answer)(struct Job *job);
    bool reads_body;                                     /* `answer` or `choose` does; it must be short */
    const char *(*other_path)(const Settings *settings); /* or NULL; it may return NULL */
    const char *advice;                                  /* or NULL; for one who uses the wrong method */

    /* For gRPC. */
    const struct ProtobufCMessageDescriptor *message; /* of the request */
    bool stays_open;                                  /* after its reply, until the client leaves */
    bool takes_many;                                  /* a stream of them, each a job */
} Route;

/* One protocol's part of the table. */
typedef struct {
    const Route *routes; /* ends with a row of zeros */
    const char *openapi; /* or NULL: their "paths", and the "components" that are theirs */
} RouteGroup;

/* The groups in order of precedence, and then NULL. */
typedef const RouteGroup *const *RouteTable;

static inline bool route_runs_model(const Route *route) {
    return route && route->protocol && route->protocol->decode;
}

static inline bool route_is_grpc(const Route *route) {
    return route && route->message;
}

/* For HTTP: the row of that path, or else one that has the path but another method, or NULL. It names the
 * job's model if the path does, and fails the job if the path is too long. */
const Route *route_find(struct Job *job, const char *method, const char *url);
/* For gRPC, by "/<service>/<method>". NULL if there is none. */
const Route *route_find_grpc(RouteTable table, const char *path);
bool routes_have_service(RouteTable table, const char *name);

#endif
