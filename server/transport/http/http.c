/* Starting and stopping libmicrohttpd. It runs in poll mode, because its epoll loop can stall when exactly
 * 128 events arrive at once. Its threads do I/O, and only such work as is cheaper than handing it over. */
#include "server/base/log.h"
#include "server/base/sockets.h"
#include "server/transport/http/exchange.h"
#include "server/transport/tls.h"

#include <gnutls/abstract.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SPARE_FILES = 64 };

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

/* Raises the limit on open files as far as the connections need, and returns how many it allows. */
static size_t allow_connections(size_t wanted, size_t io_threads) {
    size_t spare = SPARE_FILES + 2 * io_threads;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted + spare)
        return wanted;
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = smaller(wanted + spare, limit.rlim_max);
    size_t files = setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : before;
    size_t allowed = files > 2 * spare ? files - spare : files / 2;
    if (allowed < wanted)
        log_message(LOG_WARNING, "the limit of %zu open files allows only %zu connections", files, allowed);
    return smaller(allowed, wanted);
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

static Status start_daemon(Http *http, size_t io_threads, size_t connections) {
    bool tls = http->service->settings->tls_cert;
    if (tls && MHD_is_feature_supported(MHD_FEATURE_TLS) == MHD_NO)
        return invalid_input("this build of libmicrohttpd has no TLS");
    struct MHD_OptionItem options[8] = {
        {MHD_OPTION_LISTEN_SOCKET, http->listener},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)connections},
        {MHD_OPTION_CONNECTION_TIMEOUT, http->service->settings->client_timeout_ms / 1000 + 1}};
    size_t count = 3;
    if (io_threads > 1)
        options[count++] = (struct MHD_OptionItem){MHD_OPTION_THREAD_POOL_SIZE, (intptr_t)io_threads};
    if (tls) {
        options[count++] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_CERT_CALLBACK, 0, refuse_handshake};
        options[count++] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES};
    }
    options[count] = (struct MHD_OptionItem){MHD_OPTION_END};
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;
    http->daemon = MHD_start_daemon(
        flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, exchange_handle, http, MHD_OPTION_EXTERNAL_LOGGER,
        log_library_message, http, MHD_OPTION_NOTIFY_COMPLETED, exchange_completed, http,
        MHD_OPTION_NOTIFY_CONNECTION, connection_changed, http, MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped,
        http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    http->started = true;
    return http->daemon ? NULL : onnxd_error_new(ONNXD_IO, "cannot start the HTTP server");
}

Status http_start(Service *service, Http **http) {
    const Settings *settings = service->settings;
    Http *self = *http = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->service = service;
    choose_id_prefix(self);
    size_t io_threads = service_io_threads(service);
    size_t connections = allow_connections(settings->max_connections, io_threads);
    int port = (int)settings->port;
    TRY(watchdog_new(service, connections, &self->watchdog));
    TRY(socket_listen(settings->host, &port, "--port", &self->listener));
    self->is_on_loopback = socket_is_on_loopback(self->listener);
    bool needs_brackets = strchr(settings->host, ':') && *settings->host != '[';
    snprintf(self->address, sizeof self->address, needs_brackets ? "%s://[%s]:%d" : "%s://%s:%d",
             settings->tls_cert ? "https" : "http", settings->host, port);
    return start_daemon(self, smaller(io_threads, connections), connections);
}

const char *http_address(const Http *http) {
    return http->address;
}

/* Quiescing only stops the calls to accept. Without the shutdown, clients would still connect, and hang. */
void http_stop_listening(Http *http) {
    http->owns_listener = MHD_quiesce_daemon(http->daemon) == http->listener;
    shutdown(http->listener, SHUT_RDWR);
}

void http_free(Http *http) {
    if (!http)
        return;
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    if (http->owns_listener)
        close(http->listener);
    watchdog_free(http->watchdog);
    free(http);
}
