#include "engine/runtime/memory.h"
#include "server/transport/grpc/transport.h"

#include <stdio.h>

static Job *open_job(const Stream *stream, onnxd_budget *payer) {
    Job *job = job_new(stream->connection->loop->service, payer);
    if (!job)
        return NULL;
    job->over_grpc = true;
    job->route = stream->route;
    job->deadline = stream->deadline;
    snprintf(job->id, sizeof job->id, "%s", stream->request_id ?: "");
    if (stream->route)
        header_list_add(&job->headers, ":method", strchr(stream->route->path, '/') + 1);
    if (stream->routing_key)
        header_list_add(&job->headers, ROUTING_KEY_HEADER, stream->routing_key);
    if (stream->trace)
        header_list_add(&job->headers, TRACE_HEADER, stream->trace);
    if (stream->key) /* each message is checked, since it may have been revoked since the stream began */
        header_list_add(&job->headers, "X-API-Key", stream->key);
    if (stream->open && stream->route->access != ACCESS_OPEN && !connection_is_regular(stream->connection))
        fail(&job->failure, STATUS_UNAVAILABLE,
             "the daemon has no room for more connections (--max-connections)");
    if (stream->open && !job->failure.error)
        job_admit(job, UNKNOWN_SIZE);
    return job;
}

/* Only predictions are refused when those have used up their memory. */
Rpc *rpc_open(Stream *stream) {
    Connection *connection = stream->connection;
    Service *service = connection->loop->service;
    bool is_probe = stream->route && stream->route->access == ACCESS_OPEN;
    onnxd_budget *payer = is_probe                          ? service->machine_memory
                          : route_runs_model(stream->route) ? service->request_memory
                                                            : service->answer_memory;
    Rpc *rpc = NULL;
    Status error = MEMORY_NEW(payer, rpc, 1);
    Job *job = error ? NULL : open_job(stream, payer);
    onnxd_error_free(error);
    if (!job) {
        onnxd_free(rpc);
        return NULL;
    }
    *rpc = (Rpc){connection->loop, stream, .transfer = transfer_begin(job->arrived), .job = job};
    connection->last_active = job->arrived;
    connection->rpc_count++;
    rpc->loop->rpc_count++;
    return rpc;
}

static void return_to_loop(void *rpc) {
    loop_return(rpc);
}

void rpc_start(Rpc *rpc) {
    rpc->phase = RPC_WORKING;
    job_start(rpc->job);
    if (sink_is_ready(&rpc->job->sink))
        stream_settle(rpc->stream, rpc);
    else
        sink_await(&rpc->job->sink, (Wakeup){return_to_loop, rpc});
}

static void destroy(Rpc *rpc) {
    Job *job = rpc->job;
    rpc->loop->rpc_count--;
    onnxd_free(rpc);
    job_release(job);
}

void rpc_release(Rpc *rpc) {
    rpc->stream->connection->rpc_count--;
    if (rpc->phase != RPC_WORKING) {
        destroy(rpc);
        return;
    }
    int64_t deadline = rpc->job->deadline;
    rpc->stream = NULL;
    job_abort(rpc->job, deadline && onnxd_now() >= deadline ? ONNXD_DEADLINE : ONNXD_CANCELLED);
}

void rpc_resume(Rpc *rpc) {
    if (rpc->stream)
        stream_settle(rpc->stream, rpc);
    else
        destroy(rpc);
}
