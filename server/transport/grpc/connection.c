/* One HTTP/2 session: moves bytes between the link and nghttp2, and passes its events to the streams. */
#include "server/transport/grpc/transport.h"

#include <dlfcn.h>

enum {
    MOST_STREAMS = 1024,
    LARGEST_FRAME = 1 << 20,
    CHUNK = 64 << 10,
    CHUNKS_PER_TURN = 8,
    MOST_UNSENT_FRAMES = 16 * MOST_STREAMS,
    /* The library's own limit on resets is low enough for honest cancellation to trip it. */
    RESET_BURST = 10000,
    RESETS_PER_SECOND = 2000,
    LATE_FRAME_BURST = 10 * RESET_BURST,
    LATE_FRAMES_PER_SECOND = 10 * RESETS_PER_SECOND,
};

#define GOODBYE_NS NS_PER_SECOND

static Stream *stream_of(nghttp2_session *session, int32_t id) {
    return nghttp2_session_get_stream_user_data(session, id);
}

static bool opens_stream(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *connection) {
    if (!opens_stream(frame))
        return 0;
    Stream *stream = stream_open(connection, frame->hd.stream_id);
    if (stream)
        return nghttp2_session_set_stream_user_data(session, stream->id, stream);
    /* Unlike the library's INTERNAL_ERROR, this tells the client that it may try again. */
    nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags, void *user) {
    (void)flags, (void)user;
    Stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream && opens_stream(frame))
        stream_header(stream, (String){(const char *)name, name_size},
                      (String){(const char *)value, value_size});
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                   void *user) {
    (void)flags, (void)user;
    Stream *stream = stream_of(session, id);
    if (stream)
        stream_data(stream, data, size);
    /* One slow stream must not hold up the others. */
    return nghttp2_session_consume_connection(session, size) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    (void)user;
    Stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream && opens_stream(frame))
        stream_headers_ended(stream);
    if (stream && ends_stream(frame))
        stream_requests_ended(stream);
    return 0;
}

/* After an early reply, this tells the client to stop sending. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    (void)user;
    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error, void *user) {
    (void)error, (void)user;
    Stream *stream = stream_of(session, id);
    if (stream) {
        nghttp2_session_set_stream_user_data(session, id, NULL);
        stream_free(stream);
    }
    return 0;
}

/* From 1.67 on, the library drops a connection after 1,000 odd frames, and counts among them those that an
 * honest client had sent before it learnt of a refusal. It is looked up, since the library that runs may be
 * newer than the one that was built with. */
static void allow_late_frames(nghttp2_option *options) {
    void (*set_limit)(nghttp2_option *, uint64_t burst, uint64_t rate) =
        dlsym(RTLD_DEFAULT, "nghttp2_option_set_glitch_rate_limit");
    if (set_limit)
        set_limit(options, LATE_FRAME_BURST, LATE_FRAMES_PER_SECOND);
}

static bool start_session(Connection *connection) {
    static const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
                                                      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, NARROW_WINDOW},
                                                      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME}};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        nghttp2_option_set_stream_reset_rate_limit(options, RESET_BURST, RESETS_PER_SECOND);
        allow_late_frames(options);
        if (nghttp2_session_server_new2(&connection->session, callbacks, connection, options) != 0)
            connection->session = NULL;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return connection->session &&
           nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0, WIDE_WINDOW) == 0;
}

static void leave_spares(Connection *connection) {
    TAILQ_REMOVE(&connection->loop->grpc->spares, connection, spares);
    connection->loop->grpc->spare_count--;
    connection->is_spare = false;
}

bool connection_is_regular(Connection *connection) {
    if (connection->is_spare && service_take_connection(connection->loop->service))
        leave_spares(connection);
    return !connection->is_spare;
}

Connection *connection_open(Loop *loop, int socket, bool is_spare) {
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        loop->service->connections -= !is_spare;
        link_close(&(Link){socket});
        return NULL;
    }
    connection->loop = loop;
    connection->opened = connection->last_active = onnxd_now();
    connection->is_spare = is_spare;
    if (is_spare) {
        TAILQ_INSERT_TAIL(&loop->grpc->spares, connection, spares);
        loop->grpc->spare_count++;
    }
    if (link_open(&connection->link, socket, loop->grpc->tls) && start_session(connection))
        return connection;
    connection_free(connection);
    return NULL;
}

void connection_free(Connection *connection) {
    while (!LIST_EMPTY(&connection->streams))
        stream_free(LIST_FIRST(&connection->streams));
    nghttp2_session_del(connection->session);
    link_close(&connection->link);
    buffer_free(&connection->out);
    if (connection->is_spare)
        leave_spares(connection);
    else
        connection->loop->service->connections--;
    free(connection);
}

static void close_soon(Connection *connection) {
    connection->close_at = connection->close_at ?: onnxd_now() + GOODBYE_NS;
}

static void take_in(Connection *connection, const uint8_t *data, size_t size) {
    nghttp2_session *session = connection->session;
    bool broken = nghttp2_session_mem_recv(session, data, size) < 0;
    if (!broken && nghttp2_session_get_outbound_queue_size(session) <= MOST_UNSENT_FRAMES)
        return;
    nghttp2_session_terminate_session(session, broken ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM);
    connection->deaf = true;
    close_soon(connection);
}

void connection_receive(Connection *connection) {
    uint8_t chunk[CHUNK];
    for (int turn = 0; turn < CHUNKS_PER_TURN; turn++) {
        ssize_t size = link_receive(&connection->link, chunk, sizeof chunk);
        connection->dead |= size == LINK_CLOSED;
        if (size > 0 && !connection->deaf)
            take_in(connection, chunk, size);
        if (size <= 0 || (size < CHUNK && !connection->link.session))
            return;
    }
}

static void catch_up(Connection *connection) {
    if (!connection->has_backlogs)
        return;
    connection->has_backlogs = false;
    for (Stream *stream = LIST_FIRST(&connection->streams); stream; stream = LIST_NEXT(stream, siblings))
        stream_catch_up(stream);
}

/* Gathers frames, so that a small reply leaves in one packet. */
static void refill(Connection *connection) {
    Buffer *out = &connection->out;
    ssize_t size = 0;
    out->size = connection->out_sent = 0;
    catch_up(connection);
    for (const uint8_t *frame; out->size < CHUNK && !out->error; buffer_append(out, frame, size))
        if ((size = nghttp2_session_mem_send(connection->session, &frame)) <= 0)
            break;
    connection->dead |= size < 0 || out->error;
}

static void linger_if_over(Connection *connection) {
    if (nghttp2_session_want_read(connection->session) || nghttp2_session_want_write(connection->session))
        return;
    connection->lingering = connection->deaf = true;
    link_end_sending(&connection->link);
    close_soon(connection);
}

bool connection_send(Connection *connection) {
    Buffer *out = &connection->out;
    for (int turn = 0; turn < CHUNKS_PER_TURN; turn++) {
        if (connection->out_sent == out->size)
            refill(connection);
        if (connection->dead || connection->lingering)
            return false;
        if (!out->size) {
            linger_if_over(connection);
            return false;
        }
        ssize_t size =
            link_send(&connection->link, out->data + connection->out_sent, out->size - connection->out_sent);
        connection->dead |= size == LINK_CLOSED;
        if (size <= 0)
            return link_awaits_room(&connection->link);
        connection->out_sent += size;
    }
    return true;
}

/* The notice sends clients elsewhere for new calls, and refuses none that is already on its way. One that
 * has just come back has nowhere else to go, and is left alone for a while. */
static void warn_if_leaving(Connection *connection, int64_t now) {
    ServicePhase phase = connection->loop->service->phase;
    if (connection->warned || phase == SERVICE_RUNNING ||
        (phase == SERVICE_LEAVING && now - connection->opened < NS_PER_SECOND))
        return;
    connection->warned = true;
    nghttp2_submit_shutdown_notice(connection->session);
}

void connection_tick(Connection *connection, const Tick *tick) {
    nghttp2_session *session = connection->session;
    for (Stream *stream = LIST_FIRST(&connection->streams); stream; stream = LIST_NEXT(stream, siblings)) {
        stream_tick(stream, tick);
        if (connection->rpc_count || (stream->open && !tick->patience.crowded))
            connection->last_active = tick->now;
    }
    warn_if_leaving(connection, tick->now);
    bool idle = tick->now - connection->last_active > tick->patience.idle_ns;
    if (!connection->close_at && (idle || connection->loop->grpc->stopping)) {
        nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session),
                              NGHTTP2_NO_ERROR, NULL, 0);
        close_soon(connection);
    }
    if (connection->close_at && tick->now >= connection->close_at) /* a slow client gets longer */
        connection->dead |= !link_is_delivering(&connection->link) ||
                            tick->now - connection->close_at > tick->patience.transfer_ns;
    if (connection->dead || nghttp2_session_want_write(session))
        loop_touch(connection);
}
