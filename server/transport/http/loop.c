/* An I/O thread. It waits on libmicrohttpd's epoll descriptor itself, because the library's own epoll loop
 * stalls when exactly 128 events arrive at once, and its poll loop pays for every idle connection at each
 * request. */
#include "server/transport/http/exchange.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { PATROL_MS = 200, RETRY_MS = 10 };

void http_loop_wake(HttpLoop *loop) {
    eventfd_write(loop->wake, 1);
}

void http_begin_activity(HttpConnection *connection, HttpActivity activity, size_t bytes) {
    connection->activity = activity;
    connection->transfer = transfer_begin(onnxd_now());
    connection->bytes = bytes;
    connection->looked_at = false;
}

void http_suspend(HttpConnection *connection, HttpActivity activity) {
    http_begin_activity(connection, activity, 0);
    MHD_suspend_connection(connection->handle);
}

void http_resume(void *connection) {
    HttpLoop *loop = ((HttpConnection *)connection)->loop; /* once resumed, it may be gone */
    MHD_resume_connection(((HttpConnection *)connection)->handle);
    http_loop_wake(loop);
}

static HttpConnection *open_connection(HttpLoop *loop, struct MHD_Connection *handle) {
    HttpConnection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const union MHD_ConnectionInfo *tls = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    *connection = (HttpConnection){.loop = loop, .handle = handle, .socket = socket, .place = loop->adopting};
    connection->certificate = tls ? certificate_attach(tls->tls_session) : NULL;
    http_begin_activity(connection, HTTP_IDLE, 0);
    LIST_INSERT_HEAD(&loop->connections, connection, siblings);
    if (connection->place == PLACE_SPARE)
        TAILQ_INSERT_TAIL(&loop->http->spares, connection, spares);
    loop->adopted = true;
    return connection;
}

void connection_changed(void *loop, struct MHD_Connection *handle, void **state,
                        enum MHD_ConnectionNotificationCode change) {
    Http *http = ((HttpLoop *)loop)->http;
    HttpConnection *connection = *state;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = open_connection(loop, handle);
    } else if (connection) {
        LIST_REMOVE(connection, siblings);
        if (connection->place == PLACE_SPARE)
            TAILQ_REMOVE(&http->spares, connection, spares);
        door_leave(http, connection->place);
        certificate_release(connection->certificate);
        free(connection);
    }
}

/* The library closes the socket if it fails. */
void http_loop_adopt(HttpLoop *loop, int socket, ConnectionPlace place) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    getsockname(socket, (struct sockaddr *)&address, &size); /* only its family matters */
    loop->adopting = place;
    loop->adopted = false;
    MHD_add_connection(loop->daemon, socket, (struct sockaddr *)&address, size);
    if (!loop->adopted)
        door_leave(loop->http, place);
}

void http_loop_post(HttpLoop *loop, int socket) {
    pthread_mutex_lock(&loop->lock);
    buffer_append(&loop->arrivals, &socket, sizeof socket);
    Status error = buffer_check(&loop->arrivals);
    pthread_mutex_unlock(&loop->lock);
    http_loop_wake(loop);
    if (error) {
        close(socket);
        door_leave(loop->http, PLACE_REGULAR);
        onnxd_error_free(error);
    }
}

static void read_mailbox(HttpLoop *loop) {
    pthread_mutex_lock(&loop->lock);
    Buffer arrivals = loop->arrivals;
    loop->arrivals = (Buffer){0};
    pthread_mutex_unlock(&loop->lock);
    for (size_t i = 0; i < arrivals.size / sizeof(int); i++)
        http_loop_adopt(loop, ((const int *)arrivals.data)[i], PLACE_REGULAR);
    buffer_free(&arrivals);
}

/* The patrol comes round only while there are connections, so an idle daemon sleeps. */
static int wait_ms(HttpLoop *loop, int64_t now) {
    MHD_UNSIGNED_LONG_LONG library_ms = 1;
    MHD_get_timeout(loop->daemon, &library_ms);
    if (!library_ms)
        return 0;
    if (loop->http->stopping || (loop == loop->http->loops && now < loop->http->accept_after))
        return RETRY_MS;
    return LIST_EMPTY(&loop->connections) ? -1 : (int)(MAX(loop->next_patrol - now, 0) / NS_PER_MS) + 1;
}

static void go_round(HttpLoop *loop, int epoll) {
    Http *http = loop->http;
    bool accepts = loop == http->loops, port_was_closed = http->closed;
    int64_t now = onnxd_now();
    struct pollfd waits[] = {{epoll, POLLIN}, {loop->wake, POLLIN}, {http->listener, POLLIN}};
    poll(waits, accepts && door_is_open(http, now) ? 3 : 2,
         port_was_closed && !loop->has_caught_up ? 0 : wait_ms(loop, now));
    if (waits[1].revents) {
        eventfd_read(loop->wake, &(eventfd_t){0});
        read_mailbox(loop);
    }
    MHD_run(loop->daemon);
    if (accepts)
        door_tend(http, waits[2].revents);
    if (port_was_closed)
        loop->has_caught_up = true;
    if ((now = onnxd_now()) >= loop->next_patrol) {
        patrol(loop, now);
        loop->next_patrol = now + PATROL_MS * NS_PER_MS;
    }
}

static void *loop_main(void *user) {
    HttpLoop *loop = user;
    int epoll = MHD_get_daemon_info(loop->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (!loop->http->stopping || loop->http->service->in_flight) /* none may be left suspended */
        go_round(loop, epoll);
    read_mailbox(loop);
    return NULL;
}

Status http_loop_start(HttpLoop *loop) {
    if ((loop->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return onnxd_error_new(ONNXD_IO, "cannot wait for HTTP connections: %m");
    loop->running = pthread_create(&loop->thread, NULL, loop_main, loop) == 0;
    return loop->running ? OK : onnxd_error_new(ONNXD_NO_MEMORY, "cannot start a thread");
}

void http_loop_join(HttpLoop *loop) {
    if (!loop->running)
        return;
    http_loop_wake(loop);
    pthread_join(loop->thread, NULL);
}
