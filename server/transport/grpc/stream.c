/* The receiving side of a call: its headers, its messages and its time limits. */
#include "server/transport/grpc/transport.h"

enum {
    MOST_HEADER_BYTES = 16 << 10,
    HEADER_OVERHEAD = 32,
    LONGEST_PATH = 200,
    MOST_RPCS_PER_CONNECTION = 1 << 16,
};

static Service *service_of(const Stream *stream) {
    return stream->connection->loop->service;
}

static bool takes_many(const Stream *stream) {
    return stream->route->takes_many;
}

Stream *stream_open(Connection *connection, int32_t id) {
    void *memory;
    Status error = onnxd_alloc(connection->loop->service->machine_memory, sizeof(Stream), &memory);
    if (error) {
        onnxd_error_free(error);
        return NULL;
    }
    Stream *stream = memory;
    *stream = (Stream){.connection = connection, .id = id, .most_rpcs = 1};
    LIST_INSERT_HEAD(&connection->streams, stream, siblings);
    return stream;
}

void stream_free(Stream *stream) {
    stream_drop_rpcs(stream);
    LIST_REMOVE(stream, siblings);
    free(stream->key);
    free(stream->path);
    free(stream->request_id);
    free(stream->routing_key);
    free(stream->trace);
    buffer_free(&stream->explanation);
    buffer_free(&stream->backlog);
    onnxd_free(stream);
}

static void keep_text(char **field, const char *text, size_t longest) {
    free(*field);
    *field = strndup(text, longest);
}

/* Digits and a unit. A time beyond any limit of ours is as good as none. */
static void read_timeout(Stream *stream, const char *text) {
    static const char units[] = "HMSmun";
    static const double nanoseconds[] = {3600e9, 60e9, 1e9, 1e6, 1e3, 1};
    size_t digits = strspn(text, "0123456789");
    const char *unit = digits && text[digits] && !text[digits + 1] ? strchr(units, text[digits]) : NULL;
    double timeout = unit ? strtod(text, NULL) * nanoseconds[unit - units] : 0;
    stream->bad_timeout = !unit;
    stream->deadline = unit && timeout < 1e18 ? onnxd_now() + (int64_t)timeout : 0;
}

static bool is_grpc_type(const char *type) {
    String bare = {type, strcspn(type, "; ")};
    return string_is(bare, "application/grpc") || string_is(bare, "application/grpc+proto");
}

/* nghttp2 has checked the characters, and ends each value with a NUL. */
void stream_header(Stream *stream, String name, String value) {
    stream->header_bytes += name.size + value.size + HEADER_OVERHEAD;
    if (stream->header_bytes > MOST_HEADER_BYTES)
        return;
    if (string_is(name, ":method")) {
        stream->is_post = string_is(value, "POST");
    } else if (string_is(name, ":path")) {
        stream->route = route_find_grpc(service_of(stream)->routes, value.data);
        keep_text(&stream->path, value.data, LONGEST_PATH);
    } else if (string_is(name, "content-type")) {
        stream->is_grpc = is_grpc_type(value.data);
    } else if (string_is(name, "grpc-timeout")) {
        read_timeout(stream, value.data);
    } else if (string_is(name, "grpc-encoding")) {
        stream->may_compress = string_is(value, "gzip") || string_is(value, "deflate");
        stream->unknown_encoding = !stream->may_compress && !string_is(value, "identity");
    } else if (string_is(name, "x-api-key")) {
        keep_text(&stream->key, value.data, value.size);
    } else if (string_is(name, "authorization") && !stream->key && bearer_key(value.data)) {
        keep_text(&stream->key, bearer_key(value.data), value.size);
    } else if (string_is(name, "x-request-id")) {
        keep_text(&stream->request_id, value.data, LONGEST_ID);
    } else if (string_is(name, "x-routing-key")) {
        keep_text(&stream->routing_key, value.data, LONGEST_ROUTING_KEY);
    } else if (string_is(name, TRACE_HEADER)) {
        keep_text(&stream->trace, value.data, LONGEST_ID);
    }
}

/* The Rpc that is arriving, or a new one. NULL once the stream has failed for want of it. */
static Rpc *incoming(Stream *stream) {
    if (!stream->incoming && stream->connection->rpc_count < MOST_RPCS_PER_CONNECTION)
        stream->incoming = rpc_open(stream);
    if (!stream->incoming)
        stream_fail(stream, GRPC_RESOURCE_EXHAUSTED, "too many requests are waiting; try again");
    return stream->incoming;
}

/* Ends the stream with the failure of the Rpc that is arriving. */
static void refuse(Stream *stream) {
    Rpc *rpc = stream->incoming;
    stream->incoming = NULL;
    stream_fail(stream, grpc_code_of(&rpc->job->failure), onnxd_error_message(rpc->job->failure.error));
    rpc_release(rpc);
}

static void refuse_as(Stream *stream, StatusCode status, GrpcCode code, const char *explanation) {
    Rpc *rpc = incoming(stream);
    if (!rpc)
        return;
    rpc->job->failure.grpc_code = code;
    fail(&rpc->job->failure, status, "%s", explanation);
    refuse(stream);
}

static bool check_headers(const Stream *stream, Failure *failure) {
    if (stream->header_bytes > MOST_HEADER_BYTES)
        return fail(failure, STATUS_TOO_LARGE, "the metadata is larger than %d bytes", MOST_HEADER_BYTES);
    if (!stream->is_post || !stream->is_grpc)
        return fail(failure, STATUS_UNKNOWN_ENCODING,
                    "this port takes only gRPC: a POST of application/grpc; REST is on --port");
    if (!stream->route)
        return fail(failure, STATUS_WRONG_METHOD, "onnxd has no method %s", stream->path ?: "");
    if (stream->bad_timeout)
        return fail(failure, STATUS_BAD_REQUEST, "grpc-timeout is not digits and one of H, M, S, m, u and n");
    return keys_allow(&service_of(stream)->keys, stream->route->access, stream->key, failure);
}

void stream_headers_ended(Stream *stream) {
    Failure failure = {0};
    stream->open = check_headers(stream, &failure);
    if (!stream->open)
        refuse_as(stream, failure.status, GRPC_OK, onnxd_error_message(failure.error));
    else if (!takes_many(stream) && incoming(stream) && stream->incoming->job->failure.error)
        refuse(stream);
    onnxd_error_free(failure.error);
    if (!stream->open || stream->route->access == ACCESS_OPEN || !takes_many(stream) ||
        !service_of(stream)->keys.client.is_required) { /* no later message needs it */
        free(stream->key);
        stream->key = NULL;
    }
}

static size_t message_size(const Stream *stream) {
    const uint8_t *prefix = stream->prefix;
    return stream->prefix_size < PREFIX_SIZE
               ? 0
               : (size_t)prefix[1] << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
}

static void read_prefix(Stream *stream) {
    const uint8_t *prefix = stream->prefix;
    stream->missing = message_size(stream);
    stream->incoming->job->compressed = prefix[0];
    if (prefix[0] == 1 && stream->unknown_encoding)
        refuse_as(stream, STATUS_UNKNOWN_ENCODING, GRPC_OK,
                  "grpc-encoding must be gzip, deflate or identity");
    else if (prefix[0] > stream->may_compress)
        refuse_as(stream, STATUS_BAD_REQUEST, GRPC_INTERNAL,
                  "a message must begin with the byte 0, or with 1 where grpc-encoding names a compression");
    else if (!job_expect(stream->incoming->job, stream->missing))
        refuse(stream);
    else if (stream->missing > NARROW_WINDOW && !takes_many(stream))
        nghttp2_session_set_local_window_size(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id,
                                              WIDE_WINDOW);
}

static bool has_whole_message(const Stream *stream) {
    return stream->prefix_size == PREFIX_SIZE && !stream->missing;
}

static void start_incoming(Stream *stream) {
    Rpc *rpc = stream->incoming;
    stream->incoming = NULL;
    stream->prefix_size = 0;
    stream->was_ready = stream->route->stays_open && service_is_ready(service_of(stream));
    stream_enqueue(stream, rpc);
    rpc_start(rpc);
}

/* One message at a time always may. More leave half of any queue, and most of the memory, to other clients.
 */
static bool may_begin_message(const Stream *stream) {
    const Service *service = service_of(stream);
    return stream->incoming || !stream->rpc_count ||
           (stream->rpc_count < stream->most_rpcs &&
            (int64_t)service->in_flight < service->limits.max_queue / 2 &&
            service_memory_in_use(service) < service->total_limit / 8);
}

/* Returns how many bytes it took. */
static size_t take_piece(Stream *stream, const uint8_t *data, size_t size) {
    if (has_whole_message(stream)) {
        refuse_as(stream, STATUS_BAD_REQUEST, GRPC_UNIMPLEMENTED, "this method takes one message, not more");
        return size;
    }
    if (stream->prefix_size < PREFIX_SIZE) {
        stream->prefix[stream->prefix_size++] = *data;
        if (stream->prefix_size == PREFIX_SIZE)
            read_prefix(stream);
        return 1;
    }
    size = smaller(size, stream->missing);
    job_append(stream->incoming->job, data, size);
    stream->missing -= size;
    return size;
}

/* Returns how many bytes it took or threw away, which the client may then replace. */
static size_t take_messages(Stream *stream, const uint8_t *data, size_t size) {
    size_t taken = 0;
    while (taken < size && stream->open && may_begin_message(stream) && incoming(stream)) {
        taken += take_piece(stream, data + taken, size - taken);
        if (stream->open && takes_many(stream) && has_whole_message(stream))
            start_incoming(stream);
    }
    taken = stream->open ? taken : size;
    stream->connection->dead |=
        nghttp2_session_consume_stream(stream->connection->session, stream->id, taken) != 0;
    return taken;
}

void stream_data(Stream *stream, const uint8_t *data, size_t size) {
    size_t taken = stream->backlog.size ? 0 : take_messages(stream, data, size);
    if (taken == size)
        return;
    stream->backlog.budget = service_of(stream)->request_memory;
    buffer_append(&stream->backlog, data + taken, size - taken);
    stream->connection->has_backlogs = true;
    if (stream->backlog.error)
        stream_fail(stream, GRPC_RESOURCE_EXHAUSTED, "the daemon is short of memory; try again");
}

void stream_catch_up(Stream *stream) {
    Buffer *backlog = &stream->backlog;
    if (!backlog->size)
        return;
    size_t left = backlog->size - stream->backlog_taken;
    left -= take_messages(stream, (const uint8_t *)backlog->data + stream->backlog_taken, left);
    stream->backlog_taken = backlog->size - left;
    stream->connection->has_backlogs |= left > 0;
    if (left > stream->backlog_taken)
        return;
    memmove(backlog->data, backlog->data + stream->backlog_taken, left);
    backlog->size = left;
    stream->backlog_taken = 0;
    if (!left)
        buffer_free(backlog);
    if (!left && stream->ends_after_backlog)
        stream_requests_ended(stream);
}

void stream_requests_ended(Stream *stream) {
    stream->ends_after_backlog = stream->backlog.size && stream->open;
    if (stream->ends_after_backlog)
        return;
    stream->requests_ended = true;
    if (!stream->open)
        return;
    if (has_whole_message(stream))
        start_incoming(stream);
    else if (stream->prefix_size)
        refuse_as(stream, STATUS_BAD_REQUEST, GRPC_INTERNAL, "the message is shorter than its prefix says");
    else if (!takes_many(stream))
        refuse_as(stream, STATUS_BAD_REQUEST, GRPC_UNIMPLEMENTED, "this method takes one message, not none");
    else
        stream_advance(stream);
}

/* An empty message asks about the whole daemon. */
static void ask_again_if_changed(Stream *stream) {
    if (stream->was_ready != service_is_ready(service_of(stream)) && incoming(stream))
        start_incoming(stream);
}

void stream_tick(Stream *stream, const Tick *tick) {
    for (Rpc *rpc = stream->first; rpc; rpc = rpc->next) {
        int64_t deadline = rpc->job->deadline;
        if (rpc->phase == RPC_WORKING && deadline && tick->now >= deadline)
            job_abort(rpc->job, ONNXD_DEADLINE);
    }
    bool sending = stream->first && stream->first->phase == RPC_DONE;
    if (sending && transfer_is_overdue(&stream->first->transfer, &tick->patience,
                                       stream->first->job->sink.size, stream->sent, tick->now))
        stream_reset(stream, NGHTTP2_CANCEL);
    if (stream->open && stream->follows_readiness)
        ask_again_if_changed(stream);
    if (!stream->open)
        return;
    if (stream->deadline && tick->now >= stream->deadline && !sending) {
        stream_drop_rpcs(stream);
        stream_fail(stream, GRPC_DEADLINE_EXCEEDED, "the call's deadline passed");
    } else if (stream->incoming) {
        size_t received = message_size(stream) - stream->missing;
        if (transfer_is_overdue(&stream->incoming->transfer, &tick->patience, received, received, tick->now))
            refuse_as(stream, STATUS_DEADLINE, GRPC_OK, "the message came too slowly (--client-timeout-ms)");
    } else if (service_of(stream)->phase == SERVICE_DRAINING &&
               (stream->lingers || !stream->requests_ended)) {
        stream_fail(stream, GRPC_UNAVAILABLE, "the daemon is shutting down");
    }
}
