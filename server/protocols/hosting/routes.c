/* The routes of SageMaker and Vertex AI, which name neither a model nor a protocol. */
#include "server/protocols/common/answers.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/oip/rest.h"
#include "server/protocols/tensorflow/predict.h"

EMBED(hosting_openapi, "server/protocols/hosting/openapi.json");

static Status decode(Job *job) {
    bool is_oip = infer_is_framed(job) || oip_rest_recognizes(job);
    job->protocol = is_oip ? &infer_protocol : &predict_protocol;
    return job->protocol->decode(job);
}

static const Protocol invocations = {.decode = decode};

static void note_name(const Model *model, void *job) {
    job_name_model(job, string_of(model->name), ANY_VERSION, NULL);
}

static bool choose_only_model(Job *job) {
    size_t count = repository_visit(job->service->repository, NULL, note_name, job);
    if (count == 1)
        return true;
    job->spec.name = NULL;
    return fail(&job->failure, STATUS_NOT_FOUND,
                "this route needs the daemon to serve one model, but it has %zu%s", count,
                count ? "; choose one with --model-name" : "");
}

/* The platforms that ask this deploy one model, so they need it also under --model-control. */
static void answer_ping(Job *job) {
    answer_readiness(job, service_is_ready(job->service) && repository_can_answer(job->service->repository));
}

static const char *predict_route(const Settings *settings) {
    return settings->predict_route;
}

static const char *health_route(const Settings *settings) {
    return settings->health_route;
}

static const Route routes[] = {
    {"POST", "invocations", NULL, ACCESS_CLIENT, NEEDS_MODEL, &invocations, choose_only_model,
     .other_path = predict_route},
    {"GET", "ping", NULL, ACCESS_OPEN, .answer = answer_ping, .other_path = health_route},
    {0},
};

const RouteGroup hosting_routes = {routes, hosting_openapi};
