/* Letting a job in: its key, its place in a queue, and the room for its body. */
#include "engine/runtime/memory.h"
#include "server/serving/stages.h"

/* Of bodies that hold no data for a model. */
enum { LONGEST_OPTIONS = 16 << 10, LARGEST_PROBE_MESSAGE = 1 << 10, LARGEST_OTHER_MESSAGE = 1 << 20 };

static bool reads_before_choosing(const Route *route) {
    return route->reads_body || (route->protocol && route->protocol->parse);
}

static bool keeps_body(const Route *route) {
    return route_runs_model(route) || reads_before_choosing(route);
}

static size_t largest_body(const Job *job) {
    return route_runs_model(job->route)        ? job->limits->max_body
           : !route_is_grpc(job->route)        ? LONGEST_OPTIONS
           : job->route->access == ACCESS_OPEN ? LARGEST_PROBE_MESSAGE
                                               : LARGEST_OTHER_MESSAGE;
}

static bool refuse_size(Job *job, const char *verb) {
    if (route_runs_model(job->route))
        return fail(&job->failure, STATUS_TOO_LARGE, "the body %s than %zu MiB (--max-body-mb)", verb,
                    job->limits->max_body / MIB);
    return fail(&job->failure, STATUS_TOO_LARGE,
                "the body %s than this route takes: at most %zu bytes of options, and no files", verb,
                largest_body(job));
}

/* Probes and metrics must answer while predictions have used up their memory. */
static bool open_budget(Job *job) {
    const Service *service = job->service;
    bool runs = route_runs_model(job->route);
    onnxd_budget *parent = runs                                ? service->request_memory
                           : job->route->access == ACCESS_OPEN ? job->payer
                                                               : service->answer_memory;
    if (!job_succeeds(job, runs ? service_request_budget(service, &job->budget)
                                : onnxd_budget_new(SIZE_MAX, parent, &job->budget)))
        return false;
    job->body.budget = job->reply.budget = job->arena.budget = job->body_arena.budget = job->budget;
    return true;
}

/* Bodies may fill only half of the memory, or none of them could be decoded and run. */
static bool body_would_fit(Job *job, size_t size) {
    if (size > largest_body(job))
        return refuse_size(job, "is larger");
    const Service *service = job->service;
    bool is_large = size > SMALL_BODY && route_runs_model(job->route);
    size_t used = is_large ? service_memory_in_use(service) : 0,
           others = used - smaller(used, job->body.capacity);
    if (is_large && size >= service->request_limit)
        return fail(&job->failure, STATUS_TOO_LARGE,
                    "the body is larger than the %zu MiB that a request may use (--request-memory-mb)",
                    service->request_limit / MIB);
    if (others > service->total_limit / 8 && others + size > service->total_limit / 2)
        return job_refuse_for_memory(
            job, invalid_input("the daemon is short of memory (--total-memory-mb); try again"));
    return true;
}

/* A promise takes no memory: a client gets the room that it declared once it has sent a sixteenth. */
static bool grow_body(Job *job, size_t needed) {
    size_t most = smaller(largest_body(job), job->service->request_limit / 2);
    size_t size = job->declared_size / 16 <= needed && job->declared_size >= needed
                      ? job->declared_size
                      : larger(needed, smaller(2 * job->body.size, most));
    if (!body_would_fit(job, size))
        return false;
    buffer_resize(&job->body, size + BUFFER_PADDING);
    return job_succeeds(job, buffer_check(&job->body));
}

/* A command's job comes with its target, and so does a shadow. */
static bool find_target(Job *job) {
    const Route *route = job->route;
    if (route->choose && (!job->target.version || job->is_shadow) && !route->choose(job))
        return false;
    job->spec.routing_key = job_header(job, ROUTING_KEY_HEADER);
    job->spec.predicts = route_runs_model(route);
    return route->need != NEEDS_MODEL || job->target.version ||
           repository_resolve(job->service->repository, &job->spec, &job->target, &job->failure);
}

/* What a failed job holds is of no more use, while its body may go on arriving for long. */
static bool turn_away(Job *job) {
    job_drop_body(job);
    return false;
}

bool job_expect(Job *job, size_t size) {
    if (job->failure.error)
        return false;
    job->declared_size = size;
    return body_would_fit(job, size);
}

/* The drain sets the phase and then reads the count, which job_new has raised by now. So either the drain
 * waits for this job, or the job sees the drain. */
bool job_admit(Job *job, int64_t body_size) {
    const Route *route = job->route;
    if (!job_succeeds(job, buffer_check(&job->headers)))
        return false;
    if (job->service->phase == SERVICE_DRAINING && route->need != NEEDS_NOTHING)
        return fail(&job->failure, STATUS_UNAVAILABLE, "the daemon is shutting down");
    const Keys *keys = &job->service->keys;
    const char *key = keys->client.is_required || keys->admin.is_required ? job_key(job) : NULL;
    if (!keys_allow(keys, route->access, key, &job->failure) || !open_budget(job))
        return false;
    if (!reads_before_choosing(route) && !(find_target(job) && job_could_take_slot(job)))
        return false;
    return body_size == UNKNOWN_SIZE || !keeps_body(route) || job_expect(job, body_size);
}

bool job_append(Job *job, const void *data, size_t size) {
    if (job->failure.error || !keeps_body(job->route))
        return !job->failure.error;
    size_t needed = job->body.size + size;
    if (needed + BUFFER_PADDING > job->body.capacity && !grow_body(job, needed))
        return turn_away(job);
    buffer_append(&job->body, data, size);
    return true;
}

static bool unpack(Job *job) {
    const Protocol *protocol = job->route->protocol;
    bool overflows = false;
    Status error =
        job->compressed ? body_inflate(&job->body, largest_body(job), job_checkpoint(job), &overflows) : OK;
    if (overflows)
        return refuse_size(job, "inflates to more");
    job->is_bulky = job->body.size > SMALL_BODY;
    error = error ?: buffer_terminate(&job->body) ?: protocol && protocol->parse ? protocol->parse(job) : OK;
    if (error && job->over_grpc && onnxd_error_code(error) == ONNXD_INVALID_INPUT)
        job->failure.grpc_code = GRPC_INTERNAL; /* as gRPC prescribes for a message that cannot be read */
    return job_succeeds(job, error);
}

bool job_read(Job *job) {
    return !keeps_body(job->route) ||
           (unpack(job) && (!reads_before_choosing(job->route) || (find_target(job) && job_take_slot(job))));
}
