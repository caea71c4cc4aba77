/* The routes of SageMaker, Vertex AI and MLflow, which name neither a model nor a protocol. */
#include "server/protocols/common/answers.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/frames/frames.h"
#include "server/protocols/oip/rest.h"
#include "server/protocols/tensorflow/predict.h"

EMBED(hosting_openapi, "server/protocols/hosting/openapi.json");

/* MLflow's clients send "instances" and "inputs" too, and look for their own keys in an error. */
static void fail_prediction(Job *job) {
    Dialect dialect = job->notes ? predict_notes(job)->dialect : DIALECT_UNKNOWN;
    (dialect == DIALECT_ROWS || dialect == DIALECT_COLUMNS ? frames_fail : predict_protocol.fail)(job);
}

static Status encode_prediction(Job *job) {
    return predict_protocol.event(job);
}

static const Protocol predictions = {.event = encode_prediction, .fail = fail_prediction};

static Status decode(Job *job) {
    bool is_oip = infer_is_framed(job) || oip_rest_recognizes(job);
    job->protocol = is_oip ? &infer_protocol : &predictions;
    return (is_oip ? infer_protocol.decode : predict_protocol.decode)(job);
}

static const Protocol invocations = {.decode = decode, .fail = frames_fail};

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

/* The platforms that ask this deploy one model, so they need it also under --model-control. SageMaker calls
 * nothing but /invocations, which cannot choose among several. */
static void answer_ping(Job *job) {
    bool ready = service_is_ready(job->service) && repository_can_answer(job->service->repository);
    if (!ready || !getenv("SAGEMAKER_BIND_TO_PORT") || choose_only_model(job))
        answer_readiness(job, ready);
}

static void answer_version(Job *job) {
    job->sink.type = "text/plain";
    buffer_text(&job->reply, ONNXD_VERSION);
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
    {"POST", "ping", NULL, ACCESS_OPEN, .answer = answer_ping},
    {"GET", "health", NULL, ACCESS_OPEN, .answer = answer_ping},
    {"GET", "version", NULL, ACCESS_CLIENT, .answer = answer_version},
    {0},
};

const RouteGroup hosting_routes = {routes, hosting_openapi};
