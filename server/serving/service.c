#include "server/serving/service.h"
#include "engine/generate/decoder.h"
#include "engine/runtime/memory.h"

enum {
    MOST_AUTOMATIC_IO_THREADS = 16,
    LEAST_ANSWER_MB = 8,
    PRESSED_TIMEOUT_MS = 5000,
    SLOWEST_BYTES_PER_MS = 128, /* a transfer earns time at this rate */
};

/* Budgets do not see the program itself, its stacks, connections and free lists, so they leave a margin. */
static Status make_budgets(Service *service) {
    const Settings *settings = service->settings;
    size_t memory = onnxd_system_memory();
    size_t total = settings->total_memory_mb * MIB, each = settings->request_memory_mb * MIB;
    service->total_limit = total ? total : larger(memory / 2, each);
    service->request_limit = each ? smaller(each, service->total_limit) : service->total_limit / 2;
    TRY(onnxd_budget_new(larger(memory - memory / 8, service->total_limit), NULL, &service->machine_memory));
    TRY(onnxd_budget_new(larger(service->total_limit / 4, LEAST_ANSWER_MB * MIB), service->machine_memory,
                         &service->answer_memory));
    return onnxd_budget_new(service->total_limit, service->machine_memory, &service->request_memory);
}

Status service_init_local(Service *service, const Settings *settings, onnxd_engine *engine) {
    const size_t unlimited = SIZE_MAX / 4;
    service->settings = settings;
    service->engine = engine;
    service->threads = onnxd_engine_describe(engine).threads;
    service->limits = (Limits){unlimited, (int)settings->max_nesting, (int)settings->max_rank, INT64_MAX,
                               .batch_time = settings->batch_ms * NS_PER_MS};
    service->total_limit = service->request_limit = unlimited;
    return onnxd_lane_new(engine, &service->lane);
}

Status service_init(Service *service, const Settings *settings, onnxd_engine *engine, RouteTable routes,
                    TaskOpener *open_task) {
    TRY(service_init_local(service, settings, engine));
    service->routes = routes;
    service->limits.max_body = settings->max_body_mb * MIB;
    service->limits.max_queue = settings->max_queue;
    service->limits.timeout = settings->timeout_ms * NS_PER_MS;
    TRY(keys_load(settings, &service->keys));
    TRY(make_budgets(service));
    return repository_new(settings, engine, service->machine_memory, service->request_limit, open_task,
                          &service->repository);
}

void service_free(Service *service) {
    onnxd_lane_release(service->lane);
    onnxd_budget_release(service->answer_memory);
    repository_free(service->repository);
    keys_free(&service->keys);
    onnxd_budget_release(service->request_memory);
    onnxd_budget_release(service->machine_memory);
}

size_t service_memory_in_use(const Service *service) {
    size_t used = onnxd_budget_used(service->request_memory), kept = decoders_kept_bytes();
    return used - smaller(used, kept);
}

Status service_request_budget(const Service *service, onnxd_budget **budget) {
    TRY(onnxd_budget_new(service->request_limit, service->request_memory, budget));
    budget_explain(*budget, "more than a request may use (--request-memory-mb)");
    return OK;
}

bool service_is_ready(Service *service) {
    return service->phase == SERVICE_RUNNING && repository_has_started(service->repository) &&
           (service->settings->model_control || repository_can_answer(service->repository));
}

size_t service_io_threads(const Service *service) {
    return (size_t)service->settings->io_threads
               ?: smaller((service->threads + 1) / 2, MOST_AUTOMATIC_IO_THREADS);
}

Patience service_patience(const Service *service, size_t connection_limit, int64_t now) {
    int64_t usual = service->settings->client_timeout_ms * NS_PER_MS, refusal = service->last_refusal;
    int64_t hurried = (int64_t)smaller(usual, PRESSED_TIMEOUT_MS * NS_PER_MS);
    bool crowded = service->connections >= connection_limit;
    bool pressed =
        crowded || service->phase == SERVICE_DRAINING || (refusal && now - refusal < NS_PER_SECOND);
    return (Patience){pressed ? hurried : usual, crowded ? hurried : usual, crowded};
}

bool transfer_is_overdue(const Patience *patience, int64_t elapsed_ns, size_t bytes) {
    return elapsed_ns > patience->transfer_ns + (int64_t)(bytes / SLOWEST_BYTES_PER_MS) * NS_PER_MS;
}
