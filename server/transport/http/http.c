/* Starting and stopping the port. Its threads do I/O, and only such work as is cheaper than handing it over.
 */
#include "server/base/log.h"
#include "server/base/sockets.h"
#include "server/transport/http/exchange.h"

#include <gnutls/abstract.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

/* Paths are decoded by the router, after it has told separators from escapes. */
static size_t leave_escaped(void *http, struct MHD_Connection *connection, char *text) {
    (void)http, (void)connection;
    return strlen(text);
}

__attribute__((format(printf, 2, 0))) static void log_library_message(void *http, const char *format,
                                                                      va_list arguments) {
    char message[512];
    LogLevel level = ((Http *)http)->started ? LOG_DEBUG : LOG_ERROR; /* later ones are about clients */
    if (!log_enabled(level))
        return;
    vsnprintf(message, sizeof message, format, arguments);
    log_message(level, "libmicrohttpd: %.*s", (int)strcspn(message, "\n"), message);
}

static void choose_id_prefix(Http *http) {
    uint16_t parts[5];
    if (getentropy(parts, sizeof parts) != 0)
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            parts[i] = (uint16_t)(onnxd_now() >> 8 * i);
    snprintf(http->id_prefix, sizeof http->id_prefix, "%04x%04x-%04x-4%03x-8%03x-", parts[0], parts[1],
             parts[2], parts[3] & 0xFFF, parts[4] & 0xFFF);
}

/* libmicrohttpd cannot replace a certificate, so it is given none: connection_changed puts the current one
 * in each session. It starts only with this in place of one, which fails a session that was left out. */
static int refuse_handshake(gnutls_session_t session, const gnutls_datum_t *authorities, int authority_count,
                            const gnutls_pk_algorithm_t *algorithms, int algorithm_count,
                            gnutls_pcert_st **chain, unsigned *chain_length, gnutls_privkey_t *key) {
    (void)session, (void)authorities, (void)authority_count, (void)algorithms, (void)algorithm_count;
    *chain = NULL;
    *chain_length = 0;
    *key = NULL;
    return -1;
}

/* door.c limits the connections, so the library need not. */
static Status start_daemon(HttpLoop *loop) {
    Http *http = loop->http;
    bool tls = http->service->settings->tls_cert;
    if (tls && MHD_is_feature_supported(MHD_FEATURE_TLS) == MHD_NO)
        return invalid_input("this build of libmicrohttpd has no TLS");
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX},
        {MHD_OPTION_CONNECTION_TIMEOUT, http->service->settings->client_timeout_ms / 1000 + 1},
        {tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, refuse_handshake},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END}};
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;
    loop->daemon = MHD_start_daemon(
        flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, exchange_handle, NULL, MHD_OPTION_EXTERNAL_LOGGER,
        log_library_message, http, MHD_OPTION_NOTIFY_COMPLETED, exchange_completed, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, connection_changed, loop, MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped,
        http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return loop->daemon ? OK : onnxd_error_new(ONNXD_IO, "cannot start the HTTP server");
}

static Status start_loops(Http *http) {
    size_t count = http->only_path ? 1 : service_io_threads(http->service);
    if (!(http->loops = calloc(count, sizeof *http->loops)))
        return out_of_memory();
    for (; http->loop_count < count; http->loop_count++) {
        http->loops[http->loop_count] = (HttpLoop){http, .wake = -1};
        pthread_mutex_init(&http->loops[http->loop_count].lock, NULL);
    }
    for (size_t i = 0; i < count; i++)
        TRY(start_daemon(&http->loops[i]));
    http->started = true;
    while (count--) /* the first one last, since it hands connections to the others */
        TRY(http_loop_start(&http->loops[count]));
    return OK;
}

Status http_start(Service *service, HttpPort port, Http **http) {
    const Settings *settings = service->settings;
    Http *self = *http = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->service = service;
    choose_id_prefix(self);
    self->listener = -1;
    TAILQ_INIT(&self->spares);
    self->only_path = port.only_path;
    int number = (int)port.number;
    TRY(socket_listen(settings->host, &number, port.flag, &self->listener));
    self->is_on_loopback = socket_is_on_loopback(self->listener);
    bool needs_brackets = strchr(settings->host, ':') && *settings->host != '[';
    snprintf(self->address, sizeof self->address, needs_brackets ? "%s://[%s]:%d" : "%s://%s:%d",
             settings->tls_cert ? "https" : "http", settings->host, number);
    return start_loops(self);
}

const char *http_address(const Http *http) {
    return http->address;
}

void http_stop_listening(Http *http) {
    if (!http)
        return;
    http->closing = true;
    http_loop_wake(http->loops);
    for (size_t i = 0; i < http->loop_count; i++)
        while (!http->loops[i].has_caught_up)
            usleep(1000);
}

void http_free(Http *http) {
    if (!http)
        return;
    http->stopping = true;
    for (size_t i = 0; i < http->loop_count; i++)
        http_loop_join(&http->loops[i]);
    for (size_t i = http->loop_count; i--;) { /* a connection that closes may wake the first */
        HttpLoop *loop = &http->loops[i];
        if (loop->daemon)
            MHD_stop_daemon(loop->daemon);
        close(loop->wake);
        pthread_mutex_destroy(&loop->lock);
    }
    close(http->listener);
    free(http->loops);
    free(http);
}
