/* Accepting connections, and the spare ones beyond the limit. */
#include "server/base/sockets.h"
#include "server/transport/http/exchange.h"

#include <errno.h>

enum { MOST_AT_ONCE = 64, FIRST_REQUEST_MS = 100, RETRY_MS = 10 };

bool door_is_open(const Http *http, int64_t now) {
    return !http->closed && now >= http->accept_after;
}

void door_leave(Http *http, ConnectionPlace place) {
    if (place != PLACE_REGULAR) {
        http->spare_count--;
        return;
    }
    http->service->connections--;
    if (http->spare_count)
        http_loop_wake(http->loops);
}

static void leave_spares(HttpConnection *spare, ConnectionPlace place) {
    TAILQ_REMOVE(&spare->loop->http->spares, spare, spares);
    spare->place = place;
    if (spare->activity != HTTP_PARKED)
        return;
    http_begin_activity(spare, HTTP_RECEIVING, 0);
    http_resume(spare);
}

/* One that is parked is told why. */
void door_evict(HttpConnection *spare) {
    if (spare->activity != HTTP_PARKED)
        shutdown(spare->socket, SHUT_RDWR);
    leave_spares(spare, PLACE_EVICTED);
}

/* Once the port is closing, nothing new can come, and all that has come is served. */
static void promote_spares(Http *http) {
    for (HttpConnection *spare; (spare = TAILQ_FIRST(&http->spares));) {
        if (http->closing)
            http->service->connections++;
        else if (!service_take_connection(http->service))
            return;
        http->spare_count--;
        leave_spares(spare, PLACE_REGULAR);
    }
}

/* Time in the kernel's backlog counts, or a flood of silent clients would keep a probe waiting there. */
static void make_way(Http *http) {
    HttpConnection *oldest = TAILQ_FIRST(&http->spares);
    int64_t now = onnxd_now(), age = oldest ? now - oldest->transfer.since : 0;
    if (oldest && (oldest->activity == HTTP_PARKED ||
                   MAX(age, socket_silence(oldest->socket)) >= FIRST_REQUEST_MS * NS_PER_MS))
        door_evict(oldest);
    else
        http->accept_after = now + RETRY_MS * NS_PER_MS;
}

/* False when there is no more to accept for now. */
static bool accept_one(Http *http) {
    Service *service = http->service;
    bool is_regular = TAILQ_EMPTY(&http->spares) && service_take_connection(service);
    if (!is_regular && http->spare_count >= service->spare_connections && !http->closing) {
        make_way(http);
        return false;
    }
    http->spare_count += !is_regular;
    int socket = accept4(http->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), problem = errno;
    HttpLoop *loop = &http->loops[is_regular && socket >= 0 ? http->accepted++ % http->loop_count : 0];
    if (socket < 0)
        door_leave(http, is_regular ? PLACE_REGULAR : PLACE_SPARE);
    else if (loop == http->loops)
        http_loop_adopt(loop, socket, is_regular ? PLACE_REGULAR : PLACE_SPARE);
    else
        http_loop_post(loop, socket);
    if (socket < 0 && problem != EAGAIN && problem != ECONNABORTED) /* out of descriptors or memory */
        http->accept_after = onnxd_now() + RETRY_MS * NS_PER_MS;
    return socket >= 0 || problem == ECONNABORTED;
}

/* Without the shutdown, clients would still connect, and hang. */
static void close_port(Http *http) {
    for (int i = 0; i < SOMAXCONN && accept_one(http); i++)
        continue;
    shutdown(http->listener, SHUT_RDWR);
    promote_spares(http);
    http->closed = true;
    for (size_t i = 0; i < http->loop_count; i++)
        http_loop_wake(&http->loops[i]);
}

void door_tend(Http *http, bool knocking) {
    promote_spares(http);
    if (http->closing && !http->closed)
        close_port(http);
    else
        for (int i = 0; knocking && i < MOST_AT_ONCE; i++)
            knocking = accept_one(http) && !http->spare_count; /* only a knock may evict */
}
