/* The receiving side of a call: its headers, its messages and its time limits. */
#include "server/grpc/transport.h"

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
    return stream->method->answer_failure;
}

Stream *stream_open(Connection *connection, int32_t id) {
    void *memory;
    Status error = onnxd_alloc(connection->loop->service->machine_memory, sizeof(Stream), &memory);
    if (error) {
        onnxd_error_free(error);
        return NULL;
    }
    Stream *stream = memory;
    *stream = (Stream){.connection = connection, .id = id};
    LIST_INSERT_HEAD(&connection->streams, stream, siblings);
    return stream;
}

void stream_free(Stream *stream) {
    stream_drop_rpcs(stream);
    LIST_REMOVE(stream, siblings);
    free(stream->key);
    free(stream->path);
    free(stream->request_id);
    buffer_free(&stream->explanation);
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
        stream->method = method_find(value);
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
        keep_text(&stream->request_id, value.data, LONGEST_REQUEST_ID);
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
    stream_fail(stream, rpc_code(rpc), onnxd_error_message(rpc->request.failure.error));
    rpc_release(rpc);
}

static void refuse_as(Stream *stream, StatusCode status, GrpcCode code, const char *explanation) {
    Rpc *rpc = incoming(stream);
    if (!rpc)
        return;
    rpc->code = code;
    fail(&rpc->request.failure, status, "%s", explanation);
    refuse(stream);
}

static bool check_headers(const Stream *stream, Failure *failure) {
    if (stream->header_bytes > MOST_HEADER_BYTES)
        return fail(failure, STATUS_TOO_LARGE, "the metadata is larger than %d bytes", MOST_HEADER_BYTES);
    if (!stream->is_post || !stream->is_grpc)
        return fail(failure, STATUS_UNKNOWN_ENCODING,
                    "this port takes only gRPC: a POST of application/grpc; REST is on --port");
    if (!stream->method)
        return fail(failure, STATUS_WRONG_METHOD, "onnxd has no method %s", stream->path ?: "");
    if (stream->bad_timeout)
        return fail(failure, STATUS_BAD_REQUEST, "grpc-timeout is not digits and one of H, M, S, m, u and n");
    return keys_allow(&service_of(stream)->keys, stream->method->access, stream->key, failure);
}

void stream_headers_ended(Stream *stream) {
    Failure failure = {0};
    stream->open = check_headers(stream, &failure);
    bool needs_key =
        stream->open && stream->method->access != ACCESS_OPEN && service_of(stream)->keys.client.is_required;
    if (!needs_key || !takes_many(stream)) { /* otherwise it is checked again for each message */
        free(stream->key);
        stream->key = NULL;
    }
    if (!stream->open)
        refuse_as(stream, failure.status, GRPC_OK, onnxd_error_message(failure.error));
    else if (!takes_many(stream) && incoming(stream) && stream->incoming->request.failure.error)
        refuse(stream);
    onnxd_error_free(failure.error);
}

static void read_prefix(Stream *stream) {
    const uint8_t *prefix = stream->prefix;
    stream->missing = (size_t)prefix[1] << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
    stream->incoming->compressed = prefix[0];
    if (prefix[0] == 1 && stream->unknown_encoding)
        refuse_as(stream, STATUS_UNKNOWN_ENCODING, GRPC_OK,
                  "grpc-encoding must be gzip, deflate or identity");
    else if (prefix[0] > stream->may_compress)
        refuse_as(stream, STATUS_BAD_REQUEST, GRPC_INTERNAL,
                  "a message must begin with the byte 0, or with 1 where grpc-encoding names a compression");
    else if (!rpc_expect(stream->incoming, stream->missing))
        refuse(stream);
}

static bool has_whole_message(const Stream *stream) {
    return stream->prefix_size == PREFIX_SIZE && !stream->missing;
}

static void start_incoming(Stream *stream) {
    Rpc *rpc = stream->incoming;
    stream->incoming = NULL;
    stream->prefix_size = 0;
    stream_enqueue(stream, rpc);
    rpc_start(rpc);
}

void stream_data(Stream *stream, const uint8_t *data, size_t size) {
    for (size_t taken; size && stream->open && incoming(stream); data += taken, size -= taken) {
        if (has_whole_message(stream)) {
            refuse_as(stream, STATUS_BAD_REQUEST, GRPC_UNIMPLEMENTED,
                      "this method takes one message, not more");
            return;
        }
        if (stream->prefix_size < PREFIX_SIZE) {
            taken = 1;
            stream->prefix[stream->prefix_size++] = *data;
            if (stream->prefix_size == PREFIX_SIZE)
                read_prefix(stream);
        } else {
            taken = smaller(size, stream->missing);
            buffer_append(&stream->incoming->request.call.body, data, taken);
            stream->missing -= taken;
        }
        if (stream->open && takes_many(stream) && has_whole_message(stream))
            start_incoming(stream);
    }
}

void stream_requests_ended(Stream *stream) {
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

static bool is_overdue(const Rpc *rpc, size_t bytes, const Tick *tick) {
    return transfer_is_overdue(&tick->patience, tick->now - rpc->since, bytes);
}

static void update_watch(Stream *stream) {
    Health health = health_of(service_of(stream));
    if (stream->watched == health || stream->watched == HEALTH_UNKNOWN_SERVICE || !incoming(stream))
        return;
    Rpc *rpc = stream->incoming;
    stream->incoming = NULL;
    stream->watched = health;
    health_write(&rpc->request.call.reply, health);
    stream_enqueue(stream, rpc);
    stream_settle(stream, rpc);
}

void stream_tick(Stream *stream, const Tick *tick) {
    for (Rpc *rpc = stream->first; rpc; rpc = rpc->next)
        if (rpc->step == RPC_WORKING && rpc->request.deadline && tick->now >= rpc->request.deadline)
            request_abort(&rpc->request, ONNXD_DEADLINE);
    bool sending = stream->first && stream->first->step == RPC_DONE;
    if (sending && is_overdue(stream->first, stream->first->reply.size, tick))
        stream_reset(stream, NGHTTP2_CANCEL);
    if (stream->open && stream->watched)
        update_watch(stream);
    if (!stream->open)
        return;
    if (stream->deadline && tick->now >= stream->deadline && !sending) {
        stream_drop_rpcs(stream);
        stream_fail(stream, GRPC_DEADLINE_EXCEEDED, "the call's deadline passed");
    } else if (stream->incoming) {
        if (is_overdue(stream->incoming, stream->incoming->request.call.body.size, tick))
            refuse_as(stream, STATUS_DEADLINE, GRPC_OK, "the message came too slowly (--client-timeout-ms)");
    } else if (service_of(stream)->phase == SERVICE_DRAINING &&
               (stream->watched || !stream->requests_ended)) {
        stream_fail(stream, GRPC_UNAVAILABLE, "the daemon is shutting down");
    }
}
