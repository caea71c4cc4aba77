/* A message's way: unpack it, find its model, wait for that to load, and answer or hand it to the scheduler.
 * The model is named inside the message, so a place in its queue is taken only once all has arrived. */
#include "server/grpc/transport.h"
#include "server/monitor/request_log.h"

enum {
    SMALL_MESSAGE = 8 << 10, /* unpacked on the I/O thread */
    LARGEST_HEALTH_MESSAGE = 1 << 10,
    LARGEST_OTHER_MESSAGE = 1 << 20,
};

static void return_finished(Request *request) {
    loop_return(CONTAINER_OF(request, Rpc, request));
}

static void return_woken(Waiter *waiter) {
    loop_return(CONTAINER_OF(waiter, Rpc, waiter));
}

/* Such methods must answer even when requests have used up their memory, and during the drain. */
static bool is_health_check(const Method *method) {
    return method && method->access == ACCESS_OPEN;
}

Rpc *rpc_open(Stream *stream) {
    Connection *connection = stream->connection;
    Service *service = connection->loop->service;
    const Method *method = stream->method;
    void *memory;
    Status error = onnxd_alloc(is_health_check(method) ? service->machine_memory : service->request_memory,
                               sizeof(Rpc), &memory);
    if (error) {
        onnxd_error_free(error);
        return NULL;
    }
    Rpc *rpc = memory;
    *rpc = (Rpc){connection->loop, stream, .method = method, .since = onnxd_now()};
    rpc->request =
        (Request){service, method ? method->codec : NULL, return_finished, .deadline = stream->deadline};
    connection->last_active = rpc->since;
    connection->rpc_count++;
    rpc->loop->rpc_count++;
    if (!service_enter(service) && !is_health_check(method))
        fail(&rpc->request.failure, STATUS_UNAVAILABLE, "the daemon is shutting down");
    if (stream->key && method) /* it may have been revoked since the stream began */
        keys_allow(&service->keys, method->access, stream->key, &rpc->request.failure);
    return rpc;
}

static size_t largest_message(const Rpc *rpc) {
    return rpc->method->codec             ? rpc->request.service->limits.max_body
           : is_health_check(rpc->method) ? LARGEST_HEALTH_MESSAGE
                                          : LARGEST_OTHER_MESSAGE;
}

bool rpc_expect(Rpc *rpc, size_t size) {
    Request *request = &rpc->request;
    if (request->failure.error)
        return false;
    if (!rpc->method->codec && size > largest_message(rpc))
        return fail(&request->failure, STATUS_TOO_LARGE, "%s takes a message of at most %zu bytes, not %zu",
                    rpc->method->name, largest_message(rpc), size);
    if (!is_health_check(rpc->method))
        return request_expect_body(request, size);
    request->call.body.budget = request->service->machine_memory;
    buffer_resize(&request->call.body, size + BUFFER_PADDING);
    return succeeds(&request->failure, buffer_check(&request->call.body));
}

void rpc_name_model(Rpc *rpc, const char *name) {
    memcpy(rpc->model, name, strnlen(name, sizeof rpc->model - 1));
    rpc->spec = (ModelSpec){rpc->model, ANY_VERSION};
}

static Status inflate_message(Rpc *rpc) {
    Status error = body_inflate(&rpc->request.call.body, largest_message(rpc));
    if (!error || rpc->method->codec || onnxd_error_code(error) != ONNXD_TOO_LARGE)
        return error;
    onnxd_error_free(error); /* it names --max-body-mb, which is only for predictions */
    return onnxd_error_new(ONNXD_TOO_LARGE, "%s takes a message of at most %zu bytes, also once inflated",
                           rpc->method->name, largest_message(rpc));
}

static void unpack(Rpc *rpc) {
    Call *call = &rpc->request.call;
    rpc->space.budget = call->reply.budget = call->budget;
    Status error = rpc->compressed ? inflate_message(rpc) : NULL;
    error = error ?: message_unpack(&rpc->space, rpc->method->request, &call->body, &rpc->message);
    if (error && onnxd_error_code(error) == ONNXD_INVALID_INPUT)
        rpc->code = GRPC_INTERNAL;
    succeeds(&rpc->request.failure, error);
    rpc->request.slow_to_decode = call->body.size > SMALL_MESSAGE;
    buffer_free(&call->body);
}

static void unpack_task(onnxd_task *task) {
    Rpc *rpc = CONTAINER_OF(task, Rpc, task);
    unpack(rpc);
    loop_return(rpc);
}

static void serve(Rpc *rpc) {
    Request *request = &rpc->request;
    if (!request->failure.error && !request->codec) {
        rpc->method->answer(rpc);
        succeeds(&request->failure, rpc_drop_message(rpc));
    } else if (!request->failure.error && !request_begin(request)) {
        rpc->step = RPC_WORKING;
        request_submit(request);
        return;
    }
    stream_settle(rpc->stream, rpc);
}

static bool admit(Rpc *rpc) {
    Request *request = &rpc->request;
    const Method *method = rpc->method;
    if (request->failure.error || (method->prepare && !method->prepare(rpc)))
        return false;
    if (method->awaits == AWAITS_MODEL &&
        !repository_resolve(request->service->repository, &rpc->spec, &request->target, &request->failure))
        return false;
    return !method->codec || request_admit(request, UNKNOWN_SIZE);
}

static void dispatch(Rpc *rpc) {
    Request *request = &rpc->request;
    Awaits awaits = rpc->method->awaits;
    if (!admit(rpc) || awaits == AWAITS_NOTHING || request->target.instance) {
        serve(rpc);
        return;
    }
    rpc->step = RPC_AWAITING;
    rpc->waiter = (Waiter){awaits == AWAITS_MODEL ? &request->target : NULL, &request->failure, return_woken};
    repository_await(request->service->repository, &rpc->waiter);
}

void rpc_start(Rpc *rpc) {
    if (rpc->request.call.body.size > SMALL_MESSAGE || (rpc->compressed && !is_health_check(rpc->method))) {
        rpc->step = RPC_UNPACKING;
        rpc->task.run = unpack_task;
        onnxd_lane_post(rpc->loop->grpc->lane, &rpc->task);
        return;
    }
    unpack(rpc);
    dispatch(rpc);
}

GrpcCode rpc_code(const Rpc *rpc) {
    if (rpc->code)
        return rpc->code;
    switch (status_of(&rpc->request.failure)) {
    case STATUS_OK: return GRPC_OK;
    case STATUS_BAD_REQUEST: return GRPC_INVALID_ARGUMENT;
    case STATUS_UNAUTHORIZED: return GRPC_UNAUTHENTICATED;
    case STATUS_FORBIDDEN: return GRPC_PERMISSION_DENIED;
    case STATUS_NOT_FOUND: return GRPC_NOT_FOUND;
    case STATUS_WRONG_METHOD:
    case STATUS_UNKNOWN_ENCODING: return GRPC_UNIMPLEMENTED;
    case STATUS_TOO_LARGE:
    case STATUS_BUSY: return GRPC_RESOURCE_EXHAUSTED;
    case STATUS_CLIENT_LEFT: return GRPC_CANCELLED;
    case STATUS_UNAVAILABLE: return GRPC_UNAVAILABLE;
    case STATUS_DEADLINE: return GRPC_DEADLINE_EXCEEDED;
    default: return GRPC_INTERNAL;
    }
}

static void log_rpc(const Rpc *rpc) {
    const Request *request = &rpc->request;
    const Version *version = request->target.version;
    log_request(&(LoggedRequest){.id = rpc->stream ? rpc->stream->request_id : NULL,
                                 .method = rpc->method ? rpc->method->name : NULL,
                                 .model = rpc->spec.name,
                                 .version = version ? &version->number : NULL,
                                 .status = status_of(&request->failure),
                                 .grpc_status = &(int){rpc_code(rpc)},
                                 .since = rpc->since,
                                 .error = failure_for_log(&request->failure)});
}

void rpc_conclude(Rpc *rpc) {
    log_rpc(rpc);
    onnxd_error_free(rpc_drop_message(rpc));
    rpc->reply = rpc->request.call.reply;
    rpc->request.call.reply = (Buffer){0};
    request_close(&rpc->request);
    rpc->step = RPC_DONE;
    rpc->since = onnxd_now();
}

static bool is_late(const Rpc *rpc) {
    return rpc->request.deadline && onnxd_now() >= rpc->request.deadline;
}

static void destroy(Rpc *rpc) {
    if (rpc->step != RPC_DONE) {
        if (is_late(rpc))
            fail(&rpc->request.failure, STATUS_DEADLINE, "the call's deadline passed");
        fail(&rpc->request.failure, STATUS_CLIENT_LEFT, "the client cancelled the call");
        rpc_conclude(rpc);
    }
    buffer_free(&rpc->reply);
    rpc->loop->rpc_count--;
    service_leave(rpc->loop->service);
    onnxd_free(rpc);
}

void rpc_release(Rpc *rpc) {
    rpc->stream->connection->rpc_count--;
    if (rpc->step == RPC_HERE || rpc->step == RPC_DONE) {
        destroy(rpc);
        return;
    }
    rpc->stream = NULL;
    if (rpc->step == RPC_WORKING)
        request_abort(&rpc->request, is_late(rpc) ? ONNXD_DEADLINE : ONNXD_CANCELLED);
}

void rpc_resume(Rpc *rpc) {
    if (!rpc->stream)
        destroy(rpc);
    else if (rpc->step == RPC_UNPACKING)
        dispatch(rpc);
    else if (rpc->step == RPC_AWAITING)
        serve(rpc);
    else
        stream_settle(rpc->stream, rpc);
}
