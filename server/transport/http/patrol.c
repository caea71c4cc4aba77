/* Looking over a loop's connections a few times a second. It closes those of clients that are too slow, and
 * aborts jobs whose client has left or whose deadline has passed: libmicrohttpd measures only silence,
 * notices nothing while a connection is suspended, and misses a close that arrives together with the last
 * bytes. */
#include "server/base/sockets.h"
#include "server/transport/http/exchange.h"

#include <poll.h>

/* A client that has closed its sending side counts as gone: the two cannot be told apart. */
static bool has_left(const HttpConnection *connection) {
    return poll(&(struct pollfd){connection->socket, POLLRDHUP}, 1, 0) > 0;
}

static void check_job(const HttpConnection *connection, int64_t now) {
    Job *job = connection->exchange.job;
    int64_t deadline = job->deadline;
    if (deadline && now >= deadline)
        job_abort(job, ONNXD_DEADLINE);
    else if (has_left(connection))
        job_abort(job, ONNXD_CANCELLED);
}

static bool has_left_quietly(const HttpConnection *connection) {
    char byte;
    return recv(connection->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

static bool should_close(HttpConnection *connection, const Patience *patience, int64_t now) {
    Transfer *transfer = &connection->transfer;
    bool is_news = !connection->looked_at;
    connection->looked_at = true;
    switch (connection->activity) {
    case HTTP_IDLE:
        return now - transfer->since > patience->idle_ns || (is_news && has_left_quietly(connection));
    case HTTP_RECEIVING:
        return transfer_is_overdue(transfer, patience, connection->bytes, connection->bytes, now) ||
               has_left_quietly(connection);
    default:
        return transfer_is_overdue(transfer, patience, connection->bytes,
                                   socket_bytes_taken(connection->socket), now);
    }
}

void patrol(HttpLoop *loop, int64_t now) {
    const int64_t brief = 100 * NS_PER_MS; /* most activities are over before they are worth a system call */
    Patience patience = service_patience(loop->http->service, now);
    for (HttpConnection *each = LIST_FIRST(&loop->connections); each; each = LIST_NEXT(each, siblings)) {
        if (now - each->transfer.since < brief)
            continue;
        if (each->activity == HTTP_WORKING)
            check_job(each, now);
        else if (each->activity == HTTP_PARKED && has_left(each))
            door_evict(each);
        else if (each->activity != HTTP_PARKED && should_close(each, &patience, now))
            shutdown(each->socket, SHUT_RDWR);
    }
}
