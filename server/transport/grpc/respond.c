/* The sending side of a call: headers, the replies in order, and the status. */
#include "engine/json/text.h"
#include "server/transport/grpc/transport.h"

#include <stdio.h>

enum { MOST_RPCS_PER_STREAM = 256 };
enum {
    LONGEST_EXPLANATION = 2000
}; /* of the 8 KiB of metadata that clients take, even when all is escaped */

typedef struct {
    nghttp2_nv items[7];
    size_t count;
    char code[12];
} Fields;

static void add_field(Fields *fields, const char *name, const char *value) {
    fields->items[fields->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

/* Other statuses than 200 keep a client that is not gRPC's from taking an error for success. */
static void add_headers(Fields *fields, const Stream *stream) {
    add_field(fields, ":status", !stream->is_post ? "405" : !stream->is_grpc ? "415" : "200");
    add_field(fields, "content-type", "application/grpc");
    add_field(fields, "grpc-accept-encoding", "identity,deflate,gzip");
    if (*stream->version.text)
        add_field(fields, "x-model-version", stream->version.text);
}

static void add_status(Fields *fields, const Stream *stream) {
    snprintf(fields->code, sizeof fields->code, "%d", stream->code);
    add_field(fields, "grpc-status", fields->code);
    if (stream->explanation.data)
        add_field(fields, "grpc-message", stream->explanation.data);
}

static void write_explanation(Buffer *out, const char *text) {
    Buffer valid = {0};
    write_as_utf8(&valid, (String){text, strnlen(text, LONGEST_EXPLANATION)});
    for (size_t i = 0; i < valid.size; i++) {
        unsigned char byte = valid.data[i];
        bool at_edge = !i || i + 1 == valid.size; /* where HTTP/2 allows no space */
        if (byte < ' ' + at_edge || byte > '~' || byte == '%')
            buffer_format(out, "%%%02X", byte);
        else
            buffer_char(out, (char)byte);
    }
    buffer_free(&valid);
    buffer_char(out, 0);
    if (out->error)
        buffer_free(out);
}

void stream_enqueue(Stream *stream, Rpc *rpc) {
    *(stream->first ? &stream->last->next : &stream->first) = rpc;
    stream->last = rpc;
    stream->rpc_count++;
}

static void drop_first(Stream *stream) {
    Rpc *rpc = stream->first;
    stream->first = rpc->next;
    stream->sent = 0;
    stream->rpc_count--;
    rpc_release(rpc);
}

void stream_drop_rpcs(Stream *stream) {
    while (stream->first)
        drop_first(stream);
    if (stream->incoming)
        rpc_release(stream->incoming);
    stream->incoming = NULL;
}

void stream_reset(Stream *stream, uint32_t http2_error) {
    stream_drop_rpcs(stream);
    buffer_free(
        &stream->backlog); /* the stream lasts until the reset has left, which the client may prevent */
    stream->backlog_taken = 0;
    stream->open = false;
    stream->was_reset = true;
    nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id, http2_error);
}

static bool has_reply(const Stream *stream) {
    return stream->first && stream->first->phase == RPC_DONE;
}

static bool is_over(const Stream *stream) {
    return !stream->first && (stream->code || (stream->requests_ended && !stream->lingers));
}

static size_t copy_reply(Stream *stream, uint8_t *room, size_t size) {
    Sink *reply = &stream->first->job->sink;
    uint8_t prefix[PREFIX_SIZE] = {0, reply->size >> 24, reply->size >> 16, reply->size >> 8, reply->size};
    bool in_prefix = stream->sent < PREFIX_SIZE;
    size = smaller(size, PREFIX_SIZE + (in_prefix ? 0 : reply->size) - stream->sent);
    if (in_prefix)
        memcpy(room, prefix + stream->sent, size);
    else
        sink_read(reply, room, size);
    stream->sent += size;
    if (stream->sent == PREFIX_SIZE + reply->size) {
        drop_first(stream);
        if (has_reply(stream))
            stream->first->transfer = transfer_begin(onnxd_now());
    }
    return size;
}

static ssize_t provide(nghttp2_session *session, int32_t id, uint8_t *room, size_t size, uint32_t *flags,
                       nghttp2_data_source *source, void *user) {
    (void)user;
    Stream *stream = source->ptr;
    size_t filled = 0;
    while (filled < size && has_reply(stream))
        filled += copy_reply(stream, room + filled, size - filled);
    if (!is_over(stream) || stream->was_reset)
        return filled ? (ssize_t)filled : NGHTTP2_ERR_DEFERRED;
    Fields trailers = {0};
    add_status(&trailers, stream);
    stream->open = false;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(session, id, trailers.items, trailers.count) == 0
               ? (ssize_t)filled
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

void stream_advance(Stream *stream) {
    Connection *connection = stream->connection;
    bool replies = has_reply(stream);
    if (stream->was_reset || (!replies && !is_over(stream)))
        return;
    loop_touch(connection);
    if (stream->responded) {
        nghttp2_session_resume_data(connection->session, stream->id);
        return;
    }
    Fields fields = {0};
    nghttp2_data_provider provider = {{.ptr = stream}, provide};
    add_headers(&fields, stream);
    if (!replies)
        add_status(&fields, stream);
    stream->responded = true;
    stream->open &= replies;
    connection->dead |= nghttp2_submit_response(connection->session, stream->id, fields.items, fields.count,
                                                replies ? &provider : NULL) != 0;
}

void stream_fail(Stream *stream, GrpcCode code, const char *explanation) {
    if (!stream->code) {
        stream->code = code;
        write_explanation(&stream->explanation, explanation);
    }
    stream->open = false;
    stream_advance(stream);
}

/* Messages that wait in the queue use up their deadline, and those in the backlog do not. */
static void pace(Stream *stream, const Rpc *rpc) {
    int64_t timeout = rpc->job->limits->timeout;
    if (timeout && onnxd_now() - rpc->transfer.since > timeout / 8)
        stream->most_rpcs = larger(stream->most_rpcs / 2, 1);
    else
        stream->most_rpcs = smaller(stream->most_rpcs + 1, MOST_RPCS_PER_STREAM);
}

void stream_settle(Stream *stream, Rpc *rpc) {
    const Job *job = rpc->job;
    rpc->phase = RPC_DONE;
    pace(stream, rpc);
    rpc->transfer = transfer_begin(onnxd_now());
    if (!stream->route->takes_many) /* there each reply names its own */
        stream->version = job->answering_version;
    stream->lingers = stream->route->stays_open;
    stream->follows_readiness = job->is_provisional;
    if (job->sink.broken) { /* no reply tells of its failure */
        stream_fail(stream, grpc_code_of(&job->failure), onnxd_error_message(job->failure.error));
        stream_drop_rpcs(stream);
    }
    stream_advance(stream);
}
