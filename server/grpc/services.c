/* The list of services, and the standard health service, which reports on them. */
#include "server/grpc/health.pb-c.h"
#include "server/grpc/transport.h"

static const GrpcService *const services[] = {&inference_service, &prediction_service, &model_service,
                                              &health_service};

static const GrpcService *service_named(String name) {
    for (size_t i = 0; i < COUNT_OF(services); i++)
        if (string_is(name, services[i]->name))
            return services[i];
    return NULL;
}

/* A path is /<service>/<method>, and ends with a NUL. */
const Method *method_find(String path) {
    const char *slash = *path.data == '/' ? strchr(path.data + 1, '/') : NULL;
    const GrpcService *service = slash ? service_named((String){path.data + 1, slash - path.data - 1}) : NULL;
    for (const Method *method = service ? service->methods : NULL; method && method->name; method++)
        if (strcmp(method->name, slash + 1) == 0)
            return method;
    return NULL;
}

Health health_of(Service *service) {
    return service_is_ready(service) ? HEALTH_SERVING : HEALTH_NOT_SERVING;
}

void health_write(Buffer *out, Health health) {
    Grpc__Health__V1__Response response = GRPC__HEALTH__V1__RESPONSE__INIT;
    response.status = health;
    message_append(out, &response.base);
}

static Health health_asked_for(const Rpc *rpc) {
    const char *name = ((const Grpc__Health__V1__Request *)rpc->message)->service;
    return !*name || service_named(string_of(name)) ? health_of(rpc->request.service)
                                                    : HEALTH_UNKNOWN_SERVICE;
}

static void answer_check(Rpc *rpc) {
    Health health = health_asked_for(rpc);
    if (health == HEALTH_UNKNOWN_SERVICE)
        fail(&rpc->request.failure, STATUS_NOT_FOUND, "no service has that name; an empty one means all");
    health_write(&rpc->request.call.reply, health);
}

static void answer_watch(Rpc *rpc) {
    rpc->stream->watched = health_asked_for(rpc);
    health_write(&rpc->request.call.reply, rpc->stream->watched);
}

static const Method methods[] = {
    {"Check", &grpc__health__v1__request__descriptor, ACCESS_OPEN, .answer = answer_check},
    {"Watch", &grpc__health__v1__request__descriptor, ACCESS_OPEN, .answer = answer_watch},
    {0},
};
const GrpcService health_service = {"grpc.health.v1.Health", methods};
