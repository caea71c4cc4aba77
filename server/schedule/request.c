#include "server/base/json/value_writer.h"
#include "server/schedule/stages.h"

/* What an I/O thread does itself, since a hand-over would cost as much. */
enum { SMALL_BODY = 8 << 10, SMALL_RUN_NS = 50000, SMALL_REPLY_ELEMENTS = 2048 };

static Queue *queue_of(const Request *request) {
    return &request->target.version->queue;
}

static bool refuse_as_busy(Request *request, Status error) {
    atomic_store_explicit(&request->service->last_refusal, onnxd_now(), memory_order_relaxed);
    return fail_as(&request->failure, STATUS_BUSY, error);
}

static bool refuse_body_size(Request *request) {
    return fail(&request->failure, STATUS_TOO_LARGE, "the body is larger than %zu MiB (--max-body-mb)",
                request->service->limits.max_body / MIB);
}

/* As `succeeds`, with the setting that a lack of memory comes from. */
static bool within_memory(Request *request, Status error) {
    if (error && onnxd_error_code(error) == ONNXD_NO_MEMORY)
        return refuse_as_busy(request, onnxd_error_wrap(error, "the daemon is short of memory; try again"));
    return succeeds(&request->failure, error);
}

/* Bodies may fill only half of the memory, or none of them could be decoded and run. */
static bool reserve_body(Request *request, size_t size) {
    const Service *service = request->service;
    size_t used = size > SMALL_BODY ? onnxd_budget_used(service->request_memory) : 0;
    if (size >= service->request_limit)
        return fail(&request->failure, STATUS_TOO_LARGE,
                    "the body is larger than the %zu MiB that a request may use (--request-memory-mb)",
                    service->request_limit / MIB);
    if (used > request->call.body.capacity + service->total_limit / 8 &&
        used + size > service->total_limit / 2)
        return refuse_as_busy(request,
                              invalid_input("the daemon is short of memory (--total-memory-mb); try again"));
    buffer_resize(&request->call.body, size + BUFFER_PADDING);
    return within_memory(request, buffer_check(&request->call.body));
}

static bool open_budget(Request *request) {
    Service *service = request->service;
    Call *call = &request->call;
    call->limits = &service->limits;
    if (!call->budget && !within_memory(request, onnxd_budget_new(service->request_limit,
                                                                  service->request_memory, &call->budget)))
        return false;
    call->body.budget = call->budget;
    return true;
}

bool request_expect_body(Request *request, size_t size) {
    if (size > request->service->limits.max_body)
        return refuse_body_size(request);
    return open_budget(request) && reserve_body(request, size);
}

bool request_admit(Request *request, int64_t body_size) {
    Service *service = request->service;
    if (body_size > (int64_t)service->limits.max_body)
        return refuse_body_size(request);
    request->holds_slot = true;
    if (queue_of(request)->waiting++ >= service->settings->max_queue) {
        request_release_slot(request);
        return refuse_as_busy(request, invalid_input("the model's queue of %" PRId64
                                                     " is full (--max-queue); try again",
                                                     service->settings->max_queue));
    }
    return open_budget(request) && (body_size == UNKNOWN_SIZE || reserve_body(request, body_size));
}

bool request_append(Request *request, const void *data, size_t size) {
    const Service *service = request->service;
    Buffer *body = &request->call.body;
    size_t needed = body->size + size;
    if (needed > service->limits.max_body)
        return refuse_body_size(request);
    size_t roomy = smaller(2 * body->size, smaller(service->limits.max_body, service->request_limit / 2));
    if (needed + BUFFER_PADDING > body->capacity && !reserve_body(request, larger(needed, roomy)))
        return false;
    buffer_append(body, data, size);
    return true;
}

void request_end_stage(Request *request, Stage stage, int64_t now) {
    request->stage_times[stage] += now - request->stage_begun;
    request->stage_begun = now;
}

void request_release_slot(Request *request) {
    if (request->holds_slot)
        (request->target.passed_over ?: request->target.version)->queue.waiting--;
    version_release(request->target.passed_over);
    request->target.passed_over = NULL;
    request->holds_slot = false;
}

static bool fail_as_late(Request *request) {
    int64_t timeout_ms = request->service->settings->timeout_ms;
    if (request->deadline != request->begun + timeout_ms * NS_PER_MS)
        return fail(&request->failure, STATUS_DEADLINE, "the call's deadline passed");
    return fail(&request->failure, STATUS_DEADLINE, "the deadline of %" PRId64 " ms passed (--timeout-ms)",
                timeout_ms);
}

bool request_is_live(Request *request) {
    onnxd_code reason = request->aborted;
    if (reason == ONNXD_CANCELLED)
        return fail(&request->failure, STATUS_CLIENT_LEFT, "the client closed the connection");
    if (reason == ONNXD_DEADLINE || (request->deadline && onnxd_now() >= request->deadline))
        return fail_as_late(request);
    return !request->failure.error;
}

bool request_prepare_run(Request *request) {
    const Call *call = &request->call;
    onnxd_run_options options = {call->inputs.items, call->wanted, call->budget, request->deadline};
    return request->run ||
           within_memory(request, onnxd_run_new(request->target.instance->model, &options, &request->run));
}

/* Making the run checks the inputs, so that a bad request neither waits nor joins a batch. */
static bool decode(Request *request) {
    Call *call = &request->call;
    bool good =
        (!request->compressed || within_memory(request, body_inflate(&call->body, call->limits->max_body))) &&
        within_memory(request, call_decode(call, request->codec)) && request_prepare_run(request);
    if (good)
        batch_measure(request);
    request_end_stage(request, STAGE_DECODE, onnxd_now());
    return good;
}

static void encode(Request *request) {
    within_memory(request, call_encode(&request->call, request->codec));
    request_end_stage(request, STAGE_ENCODE, onnxd_now());
}

static bool has_small_reply(const Request *request) {
    size_t elements = 0;
    for (size_t i = 0; i < request->call.outputs.count; i++)
        elements += value_element_count(request->call.outputs.items[i]);
    return elements <= SMALL_REPLY_ELEMENTS;
}

static bool run_here(Request *request) {
    Call *call = &request->call;
    request_release_slot(request);
    Status error = onnxd_run_here(request->run)
                       ?: values_from_run(request->run, call->signature->output_count, &call->outputs);
    onnxd_run_free(request->run);
    request->run = NULL;
    metrics_observe_batch(&request->target.version->metrics, 1);
    request_end_stage(request, STAGE_COMPUTE, onnxd_now());
    return within_memory(request, error);
}

bool request_begin(Request *request) {
    int64_t timeout = request->service->settings->timeout_ms * NS_PER_MS;
    request->begun = request->stage_begun = onnxd_now();
    if (timeout && (!request->deadline || request->deadline > request->begun + timeout))
        request->deadline = request->begun + timeout;
    request->call.signature = onnxd_model_signature(request->target.instance->model);
    if (request->compressed || request->slow_to_decode || request->call.body.size > SMALL_BODY)
        return false;
    if (!decode(request))
        return true;
    int64_t estimate = onnxd_run_estimate(request->run);
    if (estimate < 0 || estimate > SMALL_RUN_NS)
        return false;
    if (!run_here(request))
        return true;
    if (!has_small_reply(request))
        return false;
    encode(request);
    return true;
}

static void decode_task(onnxd_task *task) {
    Request *request = CONTAINER_OF(task, Request, task);
    request_end_stage(request, STAGE_QUEUE, onnxd_now());
    if (request_is_live(request) && decode(request))
        queue_add(request);
    else
        request_complete(request, true);
}

static void encode_task(onnxd_task *task) {
    Request *request = CONTAINER_OF(task, Request, task);
    request_end_stage(request, STAGE_QUEUE, onnxd_now());
    request_complete(request, true);
}

void request_complete(Request *request, bool may_take_long) {
    request_release_slot(request);
    if (!request->failure.error && !may_take_long && !has_small_reply(request)) {
        request->task.run = encode_task;
        onnxd_lane_post_first(onnxd_model_lane(request->target.instance->model), &request->task);
        return;
    }
    if (!request->failure.error)
        encode(request);
    request->finished(request);
}

void request_submit(Request *request) {
    if (request->call.outputs.items) {
        request_complete(request, false);
    } else if (request->run) {
        queue_add(request);
    } else {
        request->task.run = decode_task;
        onnxd_lane_post(onnxd_model_lane(request->target.instance->model), &request->task);
    }
}

void request_drop_body(Request *request) {
    request_release_slot(request);
    buffer_free(&request->call.body);
}

void request_close(Request *request) {
    Version *version = request->target.version;
    Metrics *metrics = version ? &version->metrics : &request->service->unmatched;
    if (request->codec)
        metrics_count_request(metrics, status_of(&request->failure));
    if (request->begun && !request->failure.error) {
        request->stage_times[STAGE_TOTAL] = request->stage_begun - request->begun;
        metrics_observe_stages(metrics, request->stage_times);
        metrics->rows += request->rows ?: 1;
        atomic_store_explicit(&metrics->last_success, request->stage_begun, memory_order_relaxed);
    } else if (request->begun) {
        metrics->failed_ns += onnxd_now() - request->begun;
    }
    request_release_slot(request);
    onnxd_run_free(request->run);
    call_free(&request->call);
    onnxd_budget_release(request->call.budget);
    onnxd_error_free(request->failure.error);
    target_release(&request->target);
}
