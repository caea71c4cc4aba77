/* libmicrohttpd calls the handler for the headers, for each piece of the body, at the end of the body, and
 * again after each resume. */
#include "server/transport/http/exchange.h"

/* A refused body is read and thrown away, so that a client which is still sending gets to see the reply;
 * but no further than this beyond the limit. */
#define MOST_OVERSHOOT (64 * MIB)

static Exchange *open_exchange(struct MHD_Connection *connection, const char *url, const char *method) {
    HttpConnection *owner =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Http *http = owner ? owner->loop->http : NULL;
    Job *job = http ? job_new(http->service, NULL) : NULL;
    if (!job)
        return NULL;
    owner->exchange =
        (Exchange){owner, http, http->service, method, url, .phase = EXCHANGE_RECEIVING, .job = job};
    http_begin_activity(owner, HTTP_RECEIVING, 0);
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
    const char *only = exchange->http->only_path;
    if (only && (!route || strcmp(route->path, only) != 0))
        return fail(&job->failure, STATUS_NOT_FOUND, "this port serves only /%s", only);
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

/* A refusal has the shape of the route's own. */
static bool understand(Exchange *exchange) {
    bool is_welcome = browser_check(exchange);
    return find_route(exchange) && is_welcome &&
           (!route_runs_model(exchange->job->route) || headers_check_encoding(exchange));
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

/* All that can be decided before the body. No body is waited for on a connection beyond the limit. */
static enum MHD_Result admit(Exchange *exchange) {
    Job *job = exchange->job;
    ConnectionPlace place = exchange->owner->place;
    exchange->phase = EXCHANGE_RECEIVING;
    if (place == PLACE_EVICTED)
        fail(&job->failure, STATUS_BUSY,
             "the daemon has no room for more connections (--max-connections); try again");
    if (!job->failure.error && job_admit(job, exchange->headers.length))
        return MHD_YES;
    if (place != PLACE_REGULAR || exchange->headers.expects_continue ||
        exchange->headers.length > (int64_t)most_discarded(exchange))
        return on_complete(exchange);
    return MHD_YES;
}

static enum MHD_Result on_headers(Exchange *exchange) {
    if (!headers_read(exchange)) /* where the body ends is in doubt */
        return on_complete(exchange);
    if (!understand(exchange) || exchange->owner->place != PLACE_SPARE ||
        exchange->job->route->access == ACCESS_OPEN)
        return admit(exchange);
    exchange->phase = EXCHANGE_PARKED;
    http_suspend(exchange->owner, HTTP_PARKED);
    return MHD_YES;
}

static enum MHD_Result on_body(Exchange *exchange, const char *data, size_t size) {
    exchange->owner->bytes += size;
    job_append(exchange->job, data, size);
    return exchange->owner->bytes <= most_discarded(exchange) ? MHD_YES : MHD_NO;
}

enum MHD_Result exchange_handle(void *unused, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state) {
    (void)unused, (void)version;
    Exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = open_exchange(connection, url, method);
        return exchange ? on_headers(exchange) : MHD_NO;
    }
    if (exchange->phase == EXCHANGE_REPLIED)
        return MHD_NO;
    if (exchange->phase == EXCHANGE_PARKED) /* the call for the headers is made again */
        return admit(exchange);
    size_t piece = *size;
    *size = 0;
    return piece ? on_body(exchange, data, piece) : on_complete(exchange);
}

void exchange_completed(void *unused, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason) {
    (void)unused, (void)connection, (void)reason;
    Exchange *exchange = *state;
    if (!exchange)
        return;
    http_begin_activity(exchange->owner, HTTP_IDLE, 0);
    job_release(exchange->job);
}
