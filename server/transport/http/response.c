/* Reading a job's sink into libmicrohttpd. */
#include "server/transport/http/exchange.h"

enum { STREAM_BLOCK = 8 << 10, WHOLE_BLOCK = 64 << 10 };

static void add_cors_headers(const Exchange *exchange, struct MHD_Response *response, StatusCode status) {
    static const char usual_headers[] =
        "Content-Type, Content-Encoding, Authorization, X-API-Key, X-Request-Id, "
        "Inference-Header-Content-Length, " ROUTING_KEY_HEADER ", " TRACE_HEADER ", tracestate";
    const char *origin = cors_allowed_origin(exchange);
    MHD_add_response_header(response, "Vary", "Origin");
    if (!origin)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Origin", origin);
    MHD_add_response_header(
        response, "Access-Control-Expose-Headers",
        "X-Request-Id, X-Model-Version, Retry-After, Inference-Header-Content-Length, X-Truncated-Inputs");
    if (status != STATUS_NO_CONTENT)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    MHD_add_response_header(response, "Access-Control-Allow-Headers",
                            job_header(exchange->job, "Access-Control-Request-Headers") ?: usual_headers);
    MHD_add_response_header(response, "Access-Control-Max-Age", "3600");
}

static void add_headers(const Exchange *exchange, struct MHD_Response *response, StatusCode status) {
    const Job *job = exchange->job;
    if (status != STATUS_NO_CONTENT)
        MHD_add_response_header(response, "Content-Type", job->sink.type ?: "application/json");
    MHD_add_response_header(response, "X-Request-Id", job->id);
    if (*job->answering_version.text)
        MHD_add_response_header(response, "X-Model-Version", job->answering_version.text);
    if (exchange->headers.client_request_id)
        MHD_add_response_header(response, "x-ms-client-request-id", exchange->headers.client_request_id);
    for (Header header = {0}; header_list_next(&job->sink.headers, &header);)
        MHD_add_response_header(response, header.name, header.value);
    if (status == STATUS_BUSY || status == STATUS_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    if (status == STATUS_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == STATUS_WRONG_METHOD)
        MHD_add_response_header(response, "Allow",
                                *exchange->allowed == 'G' ? "GET, HEAD" : exchange->allowed);
    if (exchange->service->phase != SERVICE_RUNNING || exchange->owner->place != PLACE_REGULAR)
        MHD_add_response_header(response, "Connection", "close");
    if (exchange->service->settings->cors_origins.count)
        add_cors_headers(exchange, response, status);
}

/* Suspending comes first, or the resume could overtake it. */
void response_await(Exchange *exchange) {
    http_suspend(exchange->owner, HTTP_WORKING);
    sink_await(&exchange->job->sink, (Wakeup){http_resume, exchange->owner});
}

static ssize_t read_sink(void *user, uint64_t position, char *room, size_t size) {
    (void)position;
    Exchange *exchange = user;
    Sink *sink = &exchange->job->sink;
    ssize_t count = sink_read(sink, room, size);
    if (!count)
        response_await(exchange);
    else if (sink->is_streamed)
        http_begin_activity(exchange->owner, HTTP_SENDING, size);
    return count == SINK_ENDED    ? MHD_CONTENT_READER_END_OF_STREAM
           : count == SINK_BROKEN ? MHD_CONTENT_READER_END_WITH_ERROR
                                  : count;
}

/* The bytes stay charged to the job's budget until libmicrohttpd has them. */
static struct MHD_Response *make_response(Exchange *exchange) {
    static char last_words[] = "{\"error\":\"out of memory\"}\n";
    Sink *sink = &exchange->job->sink;
    if (sink->is_streamed)
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_sink, exchange, NULL);
    if (sink->broken) /* not even the failure could be written */
        return MHD_create_response_from_buffer(strlen(last_words), last_words, MHD_RESPMEM_PERSISTENT);
    void *whole = sink_take_whole(sink);
    if (sink->size && !whole)
        return MHD_create_response_from_callback(sink->size, WHOLE_BLOCK, read_sink, exchange, NULL);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(sink->size, whole, onnxd_free);
    if (!response)
        onnxd_free(whole);
    return response;
}

enum MHD_Result response_send(Exchange *exchange) {
    const Sink *sink = &exchange->job->sink;
    exchange->phase = EXCHANGE_REPLIED;
    http_begin_activity(exchange->owner, HTTP_SENDING, sink->is_streamed ? 0 : sink->size);
    struct MHD_Response *response = make_response(exchange);
    if (!response)
        return MHD_NO;
    add_headers(exchange, response, sink->status);
    enum MHD_Result result = MHD_queue_response(exchange->owner->handle, sink->status, response);
    MHD_destroy_response(response);
    return result;
}
