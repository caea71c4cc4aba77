#include "server/serving/service.h"
#include "engine/runtime/memory.h"
#include "server/base/log.h"
#include "server/serving/task.h"

#include <sys/resource.h>

enum {
    MOST_AUTOMATIC_IO_THREADS = 16,
    LEAST_ANSWER_MB = 8,
    CROWDED_MS = 5000,
    PRESSED_LAG_MS = 2000,
    SHORTAGE_LASTS_MS = 3000,
    OTHER_FILES = 48, /* models, weights, keys */
    MOST_SPARE_CONNECTIONS = 128,
};

/* Budgets do not see the program itself, its stacks, connections and free lists, so they leave a margin. */
static Status make_budgets(Service *service) {
    const Settings *settings = service->settings;
    size_t memory = onnxd_system_memory();
    size_t total = settings->total_memory_mb * MIB, each = settings->request_memory_mb * MIB;
    service->total_limit = total ? total : larger(memory / 2, each);
    service->request_limit = each ? smaller(each, service->total_limit) : service->total_limit / 2;
    TRY(onnxd_budget_new(larger(memory - memory / 8, service->total_limit), NULL, &service->machine_memory));
    service->answer_limit = larger(service->total_limit / 4, LEAST_ANSWER_MB * MIB);
    TRY(onnxd_budget_new(service->answer_limit, service->machine_memory, &service->answer_memory));
    return onnxd_budget_new(service->total_limit, service->machine_memory, &service->request_memory);
}

/* Raises the limit on open files as far as the connections need, and keeps within what it gets. */
static void allow_connections(Service *service) {
    size_t wanted = service->settings->max_connections,
           others = OTHER_FILES + 5 * service_io_threads(service);
    if (service->settings->takeover.has_metrics_port)
        others += MOST_SPARE_CONNECTIONS;
    size_t needed = wanted + 2 * MOST_SPARE_CONNECTIONS + others;
    struct rlimit limit = {needed, needed};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t files = limit.rlim_cur;
    limit.rlim_cur = smaller(needed, limit.rlim_max);
    if (files < needed && setrlimit(RLIMIT_NOFILE, &limit) == 0)
        files = limit.rlim_cur;
    size_t sockets = files > 2 * others ? files - others : files / 2;
    service->spare_connections = CLAMP(sockets / 16, (size_t)1, (size_t)MOST_SPARE_CONNECTIONS);
    service->connection_limit = smaller(wanted, larger(sockets, 3) - 2 * service->spare_connections);
    if (service->connection_limit < wanted)
        log_message(LOG_WARNING, "the limit of %zu open files allows only %zu connections", files,
                    service->connection_limit);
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
                    const TaskTable *tasks) {
    TRY(service_init_local(service, settings, engine));
    service->routes = routes;
    service->tasks = tasks;
    service->limits.max_body = settings->max_body_mb * MIB;
    service->limits.max_queue = settings->max_queue;
    service->limits.timeout = settings->timeout_ms * NS_PER_MS;
    allow_connections(service);
    TRY(keys_load(settings, &service->keys));
    TRY(make_budgets(service));
    return repository_new(settings, engine, service->machine_memory, service->request_limit, tasks->open,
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
    size_t used = onnxd_budget_used(service->request_memory);
    size_t kept = service->tasks ? service->tasks->kept_bytes() : 0;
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

bool service_take_connection(Service *service) {
    size_t count = service->connections;
    while (count < service->connection_limit)
        if (atomic_compare_exchange_weak(&service->connections, &count, count + 1))
            return true;
    return false;
}

/* From three eighths on, the next large body may already be refused. */
static bool is_short_of_memory(const Service *service, int64_t now) {
    int64_t shortage = service->last_shortage;
    return (shortage && now - shortage < SHORTAGE_LASTS_MS * NS_PER_MS) ||
           service_memory_in_use(service) > service->total_limit / 8 * 3;
}

Patience service_patience(const Service *service, int64_t now) {
    int64_t usual = service->settings->client_timeout_ms * NS_PER_MS,
            hurried = MIN(usual, CROWDED_MS * NS_PER_MS);
    Patience patience = {usual, INT64_MAX, usual, service->connections >= service->connection_limit};
    if (patience.crowded)
        patience.lag_ns = patience.idle_ns = hurried;
    if (service->phase == SERVICE_DRAINING || is_short_of_memory(service, now))
        patience.lag_ns = MIN(usual, PRESSED_LAG_MS * NS_PER_MS);
    return patience;
}
