/* An I/O thread: its sockets, its mailbox and its clock, which ticks only while it has connections. */
#include "server/transport/grpc/transport.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TICK_MS = 100, MOST_EVENTS = 64 };

static bool watch(Loop *loop, int operation, int descriptor, uint32_t events, void *owner) {
    return epoll_ctl(loop->epoll, operation, descriptor, &(struct epoll_event){events, {owner}}) == 0;
}

void loop_wake(Loop *loop) {
    eventfd_write(loop->wake, 1);
}

/* Wakes under the lock: once that is released, the loop may be gone. */
void loop_return(Rpc *rpc) {
    Loop *loop = rpc->loop;
    pthread_mutex_lock(&loop->lock);
    if (!loop->returned)
        loop_wake(loop);
    rpc->next_returned = loop->returned;
    loop->returned = rpc;
    pthread_mutex_unlock(&loop->lock);
}

void loop_touch(Connection *connection) {
    if (connection->touched)
        return;
    connection->touched = true;
    connection->next_touched = connection->loop->touched;
    connection->loop->touched = connection;
}

void loop_adopt(Loop *loop, int socket) {
    Connection *connection = connection_open(loop, socket, false);
    if (!connection)
        return;
    pthread_mutex_lock(&loop->lock);
    LIST_INSERT_HEAD(&loop->arrivals, connection, siblings);
    loop_wake(loop);
    pthread_mutex_unlock(&loop->lock);
}

static void enlist(Loop *loop, Connection *connection) {
    LIST_INSERT_HEAD(&loop->connections, connection, siblings);
    connection->dead = !watch(loop, EPOLL_CTL_ADD, connection->link.socket, EPOLLIN, connection);
    loop_touch(connection);
}

/* Returns whether it was a regular one. The oldest spare makes way for the newest, at the end of the round.
 */
static bool deal_out(Grpc *grpc, int socket) {
    if (service_take_connection(grpc->service)) {
        loop_adopt(&grpc->loops[grpc->accepted++ % grpc->loop_count], socket);
        return true;
    }
    if (grpc->spare_count >= grpc->service->spare_connections) {
        TAILQ_FIRST(&grpc->spares)->dead = true;
        loop_touch(TAILQ_FIRST(&grpc->spares));
    }
    Connection *spare = connection_open(grpc->loops, socket, true);
    if (spare)
        enlist(grpc->loops, spare);
    return false;
}

/* A lack of descriptors means another try at the next tick. */
static void accept_some(Grpc *grpc, int most) {
    for (int i = 0; i < most; i++) {
        int socket = accept4(grpc->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        grpc->accept_now = socket >= 0 || errno == ECONNABORTED;
        grpc->accept_later = !grpc->accept_now && errno != EAGAIN && errno != EINVAL;
        if (socket < 0 || !deal_out(grpc, socket))
            return;
    }
}

static void read_mailbox(Loop *loop) {
    eventfd_read(loop->wake, &(eventfd_t){0});
    pthread_mutex_lock(&loop->lock);
    Rpc *rpc = loop->returned;
    loop->returned = NULL;
    for (Connection *connection; (connection = LIST_FIRST(&loop->arrivals));) {
        LIST_REMOVE(connection, siblings);
        enlist(loop, connection);
    }
    pthread_mutex_unlock(&loop->lock);
    for (Rpc *next; rpc; rpc = next) {
        next = rpc->next_returned;
        rpc_resume(rpc);
    }
}

/* The first loop empties the backlog and closes the port. After that, each reads what has come. */
static void wind_down(Loop *loop) {
    Grpc *grpc = loop->grpc;
    if (loop == grpc->loops) {
        accept_some(grpc, SOMAXCONN);
        shutdown(grpc->listener, SHUT_RDWR);
        grpc->closed = true;
        for (size_t i = 1; i < grpc->loop_count; i++)
            loop_wake(&grpc->loops[i]);
    }
    if (!grpc->closed)
        return;
    read_mailbox(loop);
    for (Connection *each = LIST_FIRST(&loop->connections); each; each = LIST_NEXT(each, siblings)) {
        connection_receive(each);
        loop_touch(each);
    }
    loop->has_caught_up = true;
}

static bool must_accept_again(const Loop *loop) {
    return loop == loop->grpc->loops && loop->grpc->accept_later;
}

static void tick(Loop *loop, int64_t now) {
    const Service *service = loop->service;
    Tick moment = {now, service_patience(service, now)};
    for (Connection *each = LIST_FIRST(&loop->connections); each; each = LIST_NEXT(each, siblings))
        connection_tick(each, &moment);
    if (must_accept_again(loop))
        loop->grpc->accept_now = true;
    loop->next_tick = now + TICK_MS * NS_PER_MS;
}

static void serve_touched(Loop *loop) {
    for (Connection *connection; (connection = loop->touched);) {
        loop->touched = connection->next_touched;
        bool awaits_room = !connection->dead && connection_send(connection);
        connection->touched = false;
        if (connection->dead) {
            LIST_REMOVE(connection, siblings);
            connection_free(connection);
        } else if (awaits_room != connection->awaits_room) {
            connection->awaits_room = awaits_room;
            watch(loop, EPOLL_CTL_MOD, connection->link.socket, EPOLLIN | (awaits_room ? EPOLLOUT : 0),
                  connection);
        }
    }
}

static void handle(Loop *loop, const struct epoll_event *event) {
    if (event->data.ptr == loop) {
        read_mailbox(loop);
    } else if (event->data.ptr == loop->grpc) {
        loop->grpc->accept_now = true;
    } else {
        if (event->events != EPOLLOUT)
            connection_receive(event->data.ptr);
        loop_touch(event->data.ptr);
    }
}

static void *loop_main(void *user) {
    Loop *loop = user;
    struct epoll_event events[MOST_EVENTS];
    while (!loop->grpc->stopping || !LIST_EMPTY(&loop->connections) || loop->rpc_count) {
        bool ticking = !LIST_EMPTY(&loop->connections) || must_accept_again(loop);
        bool accepts_now = loop == loop->grpc->loops && loop->grpc->accept_now;
        int64_t left = loop->next_tick - onnxd_now();
        int count = epoll_wait(loop->epoll, events, MOST_EVENTS,
                               accepts_now ? 0
                               : !ticking  ? -1
                               : left > 0  ? (int)(left / NS_PER_MS) + 1
                                           : 0);
        for (int i = 0; i < count; i++)
            handle(loop, &events[i]);
        if (accepts_now)
            accept_some(loop->grpc, MOST_EVENTS);
        if (loop->grpc->closing && !loop->has_caught_up)
            wind_down(loop);
        int64_t now = onnxd_now();
        if (now >= loop->next_tick || loop->grpc->stopping)
            tick(loop, now);
        serve_touched(loop);
    }
    return NULL;
}

Status loop_start(Loop *loop, Grpc *grpc) {
    loop->grpc = grpc;
    loop->service = grpc->service;
    pthread_mutex_init(&loop->lock, NULL);
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!watch(loop, EPOLL_CTL_ADD, loop->wake, EPOLLIN, loop) ||
        (loop == grpc->loops && !watch(loop, EPOLL_CTL_ADD, grpc->listener, EPOLLIN | EPOLLET, grpc)))
        return onnxd_error_new(ONNXD_IO, "cannot wait for gRPC connections: %m");
    loop->running = pthread_create(&loop->thread, NULL, loop_main, loop) == 0;
    return loop->running ? NULL : onnxd_error_new(ONNXD_NO_MEMORY, "cannot start a thread");
}

void loop_join(Loop *loop) {
    if (!loop->grpc)
        return;
    if (loop->running)
        pthread_join(loop->thread, NULL);
    for (Connection *connection; (connection = LIST_FIRST(&loop->arrivals));) {
        LIST_REMOVE(connection, siblings);
        connection_free(connection);
    }
    close(loop->epoll);
    close(loop->wake);
    pthread_mutex_destroy(&loop->lock);
}
