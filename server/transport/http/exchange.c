/* libmicrohttpd calls the handler for the headers, for each piece of the body, at the end of the body, and
 * again after each resume. */
#include "server/transport/http/exchange.h"
#include "server/transport/tls.h"

/* A refused body is read and thrown away, so that a client which is still sending gets to see the reply;
 * but no further than this beyond the limit. */
#define MOST_OVERSHOOT (64 * MIB)

typedef struct {
    Watch watch;
    Certificate *certificate; /* or NULL */
    Exchange exchange;
} HttpConnection;

void connection_changed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode change) {
    Watchdog *watchdog = ((Http *)http)->watchdog;
    HttpConnection *self = *state;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = self = malloc(sizeof *self);
        if (!self)
            return;
        watchdog_add(watchdog, &self->watch,
                     MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
        const union MHD_ConnectionInfo *tls =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
        self->certificate = tls ? certificate_attach(tls->tls_session) : NULL;
    } else if (self) {
        watchdog_remove(watchdog, &self->watch);
        certificate_release(self->certificate);
        free(self);
    }
}

static Exchange *open_exchange(Http *http, struct MHD_Connection *connection, const char *url,
                               const char *method) {
    HttpConnection *owner =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Job *job = owner ? job_new(http->service, NULL) : NULL;
    if (!job)
        return NULL;
    owner->exchange = (Exchange){http, http->service, connection, &owner->watch, method, url, .job = job};
    watch_enter(&owner->watch, WATCH_RECEIVING, 0);
    return &owner->exchange;
}

static void answer_preflight(Job *job) {
    job->sink.status = STATUS_NO_CONTENT;
}

static bool find_route(Exchange *exchange) {
    static const Route preflight = {"OPTIONS", "", NULL, ACCESS_OPEN, .answer = answer_preflight};
    Job *job = exchange->job;
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    const Route *route = route_find(job, method, exchange->url);
    if (!route)
        return fail(&job->failure, STATUS_NOT_FOUND,
                    "no route is at %.200s; predictions are at /v1/models/<name>[/versions/<n>]:predict",
                    exchange->url);
    exchange->allowed = route->method;
    if (strcmp(method, route->method) == 0)
        job->route = route;
    else if (strcmp(method, "OPTIONS") == 0 && exchange->service->settings->cors_origins.count)
        job->route = &preflight;
    return job->route ||
           fail(&job->failure, STATUS_WRONG_METHOD, "%.200s takes %s, not %.20s%s%s", exchange->url,
                route->method, method, route->advice ? "; " : "", route->advice ?: "");
}

/* All that can be decided before the body. A refusal has the shape of the route's own. */
static bool admit(Exchange *exchange) {
    Job *job = exchange->job;
    bool is_welcome = browser_check(exchange);
    return find_route(exchange) && is_welcome &&
           (!route_runs_model(job->route) || headers_check_encoding(exchange)) &&
           job_admit(job, exchange->headers.length);
}

static enum MHD_Result on_complete(Exchange *exchange) {
    if (exchange->phase == EXCHANGE_RECEIVING) {
        exchange->phase = EXCHANGE_STARTED;
        job_start(exchange->job);
    }
    if (sink_is_ready(&exchange->job->sink))
        return response_send(exchange);
    response_await(exchange);
    return MHD_YES;
}

static size_t most_discarded(const Exchange *exchange) {
    return exchange->service->limits.max_body + MOST_OVERSHOOT;
}

static enum MHD_Result on_headers(Exchange *exchange) {
    if (!headers_read(exchange)) /* where the body ends is in doubt */
        return on_complete(exchange);
    if (admit(exchange))
        return MHD_YES;
    if (exchange->headers.expects_continue || exchange->headers.length > (int64_t)most_discarded(exchange))
        return on_complete(exchange);
    return MHD_YES;
}

static enum MHD_Result on_body(Exchange *exchange, const char *data, size_t size) {
    exchange->received += size;
    watch_progress(exchange->watch, exchange->received);
    job_append(exchange->job, data, size);
    return exchange->received <= most_discarded(exchange) ? MHD_YES : MHD_NO;
}

enum MHD_Result exchange_handle(void *http, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state) {
    (void)version;
    Exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = open_exchange(http, connection, url, method);
        return exchange ? on_headers(exchange) : MHD_NO;
    }
    if (exchange->phase == EXCHANGE_REPLIED)
        return MHD_NO;
    size_t piece = *size;
    *size = 0;
    return piece ? on_body(exchange, data, piece) : on_complete(exchange);
}

void exchange_completed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason) {
    (void)http, (void)connection, (void)reason;
    Exchange *exchange = *state;
    if (!exchange)
        return;
    watch_job(exchange->watch, NULL);
    watch_enter(exchange->watch, WATCH_IDLE, 0);
    job_release(exchange->job);
}
