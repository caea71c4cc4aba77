/* libmicrohttpd calls the handler for the headers, for each piece of the body, at the end of the body, and
 * again after each resume. */
#include "server/http/oip.h"
#include "server/tls.h"

/* A refused body is read and thrown away, so that a client which is still sending gets to see the reply;
 * but no further than this beyond the limit. */
#define MOST_OVERSHOOT (64 * MIB)
/* Of a body that holds options and no tensors. */
enum { LONGEST_OPTIONS = 16 << 10 };

typedef struct {
    Watch watch;
    Certificate *certificate; /* or NULL */
    Exchange exchange;
} Connection;

void connection_changed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode change) {
    Watchdog *watchdog = ((Http *)http)->watchdog;
    Connection *self = *state;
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

static void resume_finished(Request *request) {
    MHD_resume_connection(CONTAINER_OF(request, Exchange, request)->connection);
}

static void resume_woken(Waiter *waiter) {
    MHD_resume_connection(CONTAINER_OF(waiter, Exchange, waiter)->connection);
}

static Exchange *open_exchange(Http *http, struct MHD_Connection *connection, const char *url,
                               const char *method) {
    Connection *owner =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!owner)
        return NULL;
    Exchange *exchange = memset(&owner->exchange, 0, offsetof(Exchange, id));
    exchange->http = http;
    exchange->service = exchange->request.service = http->service;
    exchange->connection = connection;
    exchange->watch = &owner->watch;
    exchange->url = url;
    exchange->method = method;
    exchange->request.finished = resume_finished;
    watch_enter(exchange->watch, WATCH_RECEIVING, 0);
    exchange->arrived = exchange->watch->since;
    return exchange;
}

/* All that can be decided before the body. */
static bool admit(Exchange *exchange, bool draining) {
    Request *request = &exchange->request;
    Service *service = exchange->service;
    const Route *route = exchange->route;
    request->codec = route->codec;
    if (draining && route->need != NEEDS_NOTHING)
        return fail(&request->failure, STATUS_UNAVAILABLE, "the daemon is shutting down");
    if (!keys_allow(&service->keys, route->access, exchange->headers.key, &request->failure))
        return false;
    if (route->need == NEEDS_MODEL && !route->after_model && !invocations_choose_model(exchange))
        return false;
    if (route->need == NEEDS_MODEL &&
        !repository_resolve(service->repository, &exchange->spec, &request->target, &request->failure))
        return false;
    if (!route->codec)
        return true;
    request->call.content_type = exchange->headers.content_type;
    request->call.accept = exchange->headers.accept;
    return headers_check_encoding(exchange) && request_admit(request, exchange->headers.length);
}

static size_t most_discarded(const Exchange *exchange) {
    return exchange->service->limits.max_body + MOST_OVERSHOOT;
}

static enum MHD_Result on_headers(Exchange *exchange) {
    bool draining = !service_enter(exchange->service);
    if (!headers_read(exchange)) /* where the body ends is in doubt */
        return reply_send(exchange, STATUS_BAD_REQUEST);
    if (browser_check(exchange) && route_find(exchange) && admit(exchange, draining))
        return MHD_YES;
    request_drop_body(&exchange->request);
    if (exchange->headers.expects_continue || exchange->headers.length > (int64_t)most_discarded(exchange))
        return reply_send(exchange, exchange->request.failure.status);
    return MHD_YES;
}

static void keep_options(Exchange *exchange, const char *data, size_t size) {
    if (exchange->received <= LONGEST_OPTIONS)
        buffer_append(&exchange->request.call.body, data, size);
    else
        fail(&exchange->request.failure, STATUS_TOO_LARGE,
             "this route takes at most %d bytes of options, and no files", LONGEST_OPTIONS);
}

static enum MHD_Result on_body(Exchange *exchange, const char *data, size_t size) {
    Request *request = &exchange->request;
    exchange->received += size;
    watch_progress(exchange->watch, exchange->received);
    if (!request->failure.error && exchange->route->reads_body)
        keep_options(exchange, data, size);
    if (request->failure.error || !request->codec)
        return exchange->received <= most_discarded(exchange) ? MHD_YES : MHD_NO;
    if (!request_append(request, data, size))
        request_drop_body(request);
    return MHD_YES;
}

/* Suspending comes first, or the resume could overtake it. */
static void suspend(Exchange *exchange, Step next) {
    exchange->step = next;
    watch_enter(exchange->watch, WATCH_WORKING, 0);
    MHD_suspend_connection(exchange->connection);
}

static enum MHD_Result on_complete(Exchange *exchange) {
    Request *request = &exchange->request;
    const Route *route = exchange->route;
    if (exchange->step == STEP_ANSWER)
        watch_request(exchange->watch, NULL);
    if (exchange->step == STEP_ANSWER || request->failure.error)
        return reply_send(exchange, STATUS_OK);
    if (exchange->step == STEP_RECEIVE && route->prepare && !route->prepare(exchange))
        return reply_send(exchange, request->failure.status);
    if (exchange->step == STEP_RECEIVE && route->need != NEEDS_NOTHING && !request->target.instance) {
        exchange->waiter =
            (Waiter){route->need == NEEDS_MODEL ? &request->target : NULL, &request->failure, resume_woken};
        suspend(exchange, STEP_WOKEN);
        repository_await(exchange->service->repository, &exchange->waiter);
        return MHD_YES;
    }
    if (!route->codec)
        return reply_send(exchange, route->answer(exchange));
    if (request_begin(request))
        return reply_send(exchange, STATUS_OK);
    suspend(exchange, STEP_ANSWER);
    watch_request(exchange->watch, request);
    request_submit(request);
    return MHD_YES;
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
    if (exchange->step == STEP_REPLIED)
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
    if (exchange->step != STEP_REPLIED) {
        watch_request(exchange->watch, NULL);
        fail(&exchange->request.failure, STATUS_CLIENT_LEFT, "the connection was closed");
        request_close(&exchange->request);
    }
    watch_enter(exchange->watch, WATCH_IDLE, 0);
    service_leave(exchange->service);
}
