#include "server/service.h"

/* Budgets do not see the program itself, its stacks, connections and free lists, so they leave a margin. */
static onnxd_error *make_budgets(Service *service) {
    const Settings *settings = service->settings;
    size_t memory = onnxd_system_memory();
    size_t total = settings->total_memory_mb * MIB, each = settings->request_memory_mb * MIB;
    service->total_limit = total ? total : larger(memory / 2, each);
    service->request_limit = each ? smaller(each, service->total_limit) : service->total_limit / 2;
    TRY(onnxd_budget_new(larger(memory - memory / 8, service->total_limit), NULL, &service->machine_memory));
    return onnxd_budget_new(service->total_limit, service->machine_memory, &service->request_memory);
}

onnxd_error *service_init(Service *service, const Settings *settings, onnxd_engine *engine) {
    service->settings = settings;
    service->engine = engine;
    service->threads = onnxd_engine_describe(engine).threads;
    service->limits =
        (Limits){settings->max_body_mb * MIB, (int)settings->max_nesting, (int)settings->max_rank};
    TRY(keys_load(settings, &service->keys));
    TRY(make_budgets(service));
    return repository_new(settings, engine, service->machine_memory, &service->repository);
}

void service_free(Service *service) {
    repository_free(service->repository);
    keys_free(&service->keys);
    onnxd_budget_release(service->request_memory);
    onnxd_budget_release(service->machine_memory);
}

bool service_is_ready(Service *service) {
    return service->phase == SERVICE_RUNNING && repository_is_ready(service->repository);
}

/* The count rises before the phase is read, and the drain does the two in the other order. So either the
 * drain waits for this request, or the request sees the drain. */
bool service_enter(Service *service) {
    service->in_flight++;
    return service->phase != SERVICE_DRAINING;
}

void service_leave(Service *service) {
    service->in_flight--;
}
