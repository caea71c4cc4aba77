/* service->shadow holds the reference that a transport would. It changes under shadow_lock, which is never
 * held while anything else is called. */
#include "server/serving/shadow.h"
#include "server/serving/comparison.h"
#include "server/serving/stages.h"

/* Shadows take at most this part of the requests' memory, and only while as little is in use. */
enum { MEMORY_PARTS = 4 };

/* What passes from the real job to its shadow. */
typedef struct ShadowMaterial {
    Buffer body;
    TaskResults results;
    Instance *instance; /* that gave them, and owns their ports; NULL until there are results */
    bool was_compared;
} ShadowMaterial;

static pthread_mutex_t shadow_lock = PTHREAD_MUTEX_INITIALIZER;

static void material_free(ShadowMaterial *material) {
    if (!material)
        return;
    buffer_free(&material->body);
    values_free(&material->results.values);
    instance_release(material->instance);
    free(material);
}

static bool has_spare_worker(const Service *service, int leaving) {
    return service->phase == SERVICE_RUNNING && service->predicting - leaving < service->threads;
}

static bool has_spare_memory(const Service *service, size_t size) {
    return service_memory_in_use(service) + size < service->total_limit / MEMORY_PARTS;
}

/* Reading may overwrite the body, and where the body names the model that comes first. */
void shadow_keep_body(Job *job) {
    Service *service = job->service;
    bool may_have_one = job->target.version
                            ? job->target.shadow != NULL
                            : service->repository && repository_has_shadows(service->repository);
    if (!may_have_one || !job->is_predicting || service->shadow || !has_spare_worker(service, 1) ||
        !has_spare_memory(service, job->body.size) || !(job->shadowing = calloc(1, sizeof *job->shadowing)))
        return;
    job->shadowing->body.budget = service->request_memory;
    buffer_append(&job->shadowing->body, job->body.data, job->body.size);
}

void shadow_keep_results(Job *job) {
    ShadowMaterial *material = job->shadowing;
    if (!material || !job->target.shadow || job->streams || job->has_more || !job->task->results)
        return;
    Status error = job->task->results(job, &material->results);
    material->instance = error ? NULL : instance_retain(job->target.instance);
    onnxd_error_free(error);
}

/* A version that would have to be loaded first has no room. */
static bool equip(Job *shadow, const Job *real, int64_t number) {
    Service *service = shadow->service;
    shadow->is_shadow = true;
    shadow->route = real->route;
    shadow->over_grpc = real->over_grpc;
    shadow->compressed = real->compressed;
    buffer_append(&shadow->headers, real->headers.data, real->headers.size);
    job_name_model(shadow, string_of(real->model), number, NULL);
    size_t limit = smaller(service->request_limit, service->total_limit / MEMORY_PARTS);
    if (!succeeds(&shadow->failure,
                  buffer_check(&shadow->headers)
                      ?: onnxd_budget_new(limit, service->request_memory, &shadow->budget)) ||
        !repository_resolve(service->repository, &shadow->spec, &shadow->target, &shadow->failure))
        return false;
    shadow->reply.budget = shadow->arena.budget = shadow->body_arena.budget = shadow->budget;
    return shadow->target.instance;
}

static bool claim_place(Job *shadow) {
    pthread_mutex_lock(&shadow_lock);
    bool is_free = !shadow->service->shadow;
    if (is_free)
        shadow->service->shadow = shadow;
    pthread_mutex_unlock(&shadow_lock);
    return is_free;
}

static void start(onnxd_task *turn) {
    job_start(CONTAINER_OF(turn, Job, turn));
}

/* Even its start is left to the pool, since this thread may have the real reply to send. */
static bool launch(Job *real, int64_t number) {
    Service *service = real->service;
    ShadowMaterial *material = real->shadowing;
    if (!material || !material->instance || material->body.error || !has_spare_worker(service, 0) ||
        !has_spare_memory(service, 0))
        return false;
    Job *shadow = job_new(service, service->request_memory);
    if (!shadow || !equip(shadow, real, number) || !claim_place(shadow)) {
        job_release(shadow);
        return false;
    }
    real->shadowing = NULL;
    shadow->shadowing = material;
    shadow->body = material->body;
    material->body = (Buffer){0};
    shadow->turn.run = start;
    onnxd_lane_post(onnxd_model_lane(shadow->target.instance->model), &shadow->turn);
    return true;
}

void shadow_follow(Job *job, Version *shadow_version) {
    if (shadow_version && !job->failure.error && !launch(job, shadow_version->number))
        shadow_version->metrics.shadows[SHADOW_SKIPPED]++;
    version_release(shadow_version);
    material_free(job->shadowing);
    job->shadowing = NULL;
}

Status shadow_compare(Job *shadow) {
    TaskResults results = {0};
    if (!shadow->task->results)
        return OK;
    Status error = shadow->task->results(shadow, &results);
    Comparison found = error ? (Comparison){0} : compare_results(&shadow->shadowing->results, &results);
    values_free(&results.values);
    shadow->shadowing->was_compared = found.is_possible;
    if (found.is_possible)
        metrics_observe_difference(&shadow->target.version->metrics, found.difference, found.class_differs);
    return error;
}

/* Want of room is no fault of the version's. */
static ShadowOutcome outcome_of(const Job *shadow) {
    StatusCode status = status_of(&shadow->failure);
    if (shadow->shadowing->was_compared)
        return SHADOW_COMPARED;
    if (status == STATUS_CLIENT_LEFT || status == STATUS_BUSY || status == STATUS_TOO_LARGE)
        return SHADOW_SKIPPED;
    return status == STATUS_OK ? SHADOW_INCOMPARABLE : SHADOW_FAILED;
}

void shadow_end(Job *shadow) {
    ShadowOutcome outcome = outcome_of(shadow);
    material_free(shadow->shadowing);
    shadow->shadowing = NULL;
    pthread_mutex_lock(&shadow_lock);
    shadow->service->shadow = NULL;
    pthread_mutex_unlock(&shadow_lock);
    shadow->references--; /* never the last: job_start's remains */
    shadow->target.version->metrics.shadows[outcome]++;
}

void shadow_give_way(Service *service) {
    if (!service->shadow || has_spare_worker(service, 0))
        return;
    pthread_mutex_lock(&shadow_lock);
    Job *shadow = service->shadow;
    if (shadow)
        shadow->references++;
    pthread_mutex_unlock(&shadow_lock);
    job_release(shadow);
}
