/* What the daemon says of itself: its metrics, and gRPC's standard health service. */
#include "server/protocols/common/answers.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/common/message.h"
#include "server/protocols/daemon/health.pb-c.h"
#include "server/protocols/daemon/prometheus.h"

EMBED(daemon_openapi, "server/protocols/daemon/openapi.json");

typedef enum { HEALTH_SERVING = 1, HEALTH_NOT_SERVING, HEALTH_UNKNOWN_SERVICE } Health;

static void answer_metrics(Job *job) {
    job->sink.type = "text/plain; version=0.0.4; charset=utf-8";
    prometheus_write(job->service, &job->reply);
}

static Health write_health(Job *job) {
    const char *name = ((const Grpc__Health__V1__Request *)job->message)->service;
    Grpc__Health__V1__Response response = GRPC__HEALTH__V1__RESPONSE__INIT;
    response.status = *name && !routes_have_service(job->service->routes, name) ? HEALTH_UNKNOWN_SERVICE
                      : service_is_ready(job->service)                          ? HEALTH_SERVING
                                                                                : HEALTH_NOT_SERVING;
    reply_message(job, &response.base);
    return response.status;
}

static void answer_check(Job *job) {
    if (write_health(job) == HEALTH_UNKNOWN_SERVICE)
        fail(&job->failure, STATUS_NOT_FOUND, "no service has that name; an empty one means all");
}

static void answer_watch(Job *job) {
    job->is_provisional = write_health(job) != HEALTH_UNKNOWN_SERVICE;
}

static const Route routes[] = {
    {"GET", "metrics", NULL, ACCESS_CLIENT, .answer = answer_metrics},
    {"POST", "admin/reload", NULL, ACCESS_ADMIN, NEEDS_RESCAN, .answer = answer_model_list},
    {GRPC_METHOD("grpc.health.v1.Health/Check", grpc__health__v1__request), ACCESS_OPEN, NEEDS_NOTHING,
     &grpc_question, .answer = answer_check},
    {GRPC_METHOD("grpc.health.v1.Health/Watch", grpc__health__v1__request), ACCESS_OPEN, NEEDS_NOTHING,
     &grpc_question, .answer = answer_watch, .stays_open = true},
    {0},
};

const RouteGroup daemon_routes = {routes, daemon_openapi};
