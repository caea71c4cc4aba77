/* gRPC over HTTP/2. Each loop is one I/O thread, which alone touches its connections and their streams.
 * Other threads reach it only through its mailbox. Connections are freed only between rounds of events. */
#ifndef SERVER_TRANSPORT_GRPC_TRANSPORT_H
#define SERVER_TRANSPORT_GRPC_TRANSPORT_H

#include "server/transport/grpc/grpc.h"
#include "server/transport/grpc/link.h"
#include "server/transport/grpc/rpc.h"

#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

/* Before each message: whether it is compressed, and its size in four bytes, big-endian. */
enum { PREFIX_SIZE = 5 };
/* Flow control. A stream starts narrow, since that much may have to wait here; one large message gets it
 * wide. */
enum { NARROW_WINDOW = 1 << 20, WIDE_WINDOW = 16 << 20 };

typedef struct Stream {
    LIST_ENTRY(Stream) siblings;
    struct Connection *connection;
    int32_t id;

    /* From the headers. */
    size_t header_bytes;
    const Route *route;
    char *key, *path, *request_id, *routing_key, *trace; /* or NULL */
    int64_t deadline;                                    /* or 0 */
    bool is_post, is_grpc, may_compress, unknown_encoding, bad_timeout;

    /* Requests. */
    bool open;     /* its headers were accepted, and it has not failed */
    Rpc *incoming; /* the one that is arriving */
    uint8_t prefix[PREFIX_SIZE];
    size_t prefix_size, missing; /* of its message */
    bool requests_ended;
    Buffer backlog; /* what has come faster than it is served; the client's window stays closed by as much */
    size_t backlog_taken;
    bool ends_after_backlog;

    /* Replies, which leave in the order of the requests. */
    Rpc *first, *last;
    size_t rpc_count, most_rpcs;
    size_t sent; /* of the first, with its prefix */
    bool responded, was_reset;
    bool follows_readiness, was_ready; /* its last reply was provisional, and the daemon then was */
    bool lingers;                      /* it has replied, and its route stays open */
    Digits version;                    /* that answered its only request, or empty */
    GrpcCode code;
    Buffer explanation; /* percent-encoded */
} Stream;

typedef struct Connection {
    LIST_ENTRY(Connection) siblings;
    TAILQ_ENTRY(Connection) spares;
    bool is_spare; /* beyond the limit, so good only for probes; it is the first loop's */
    struct Loop *loop;
    struct Connection *next_touched;
    Link link;
    nghttp2_session *session;
    LIST_HEAD(, Stream) streams;
    size_t rpc_count;
    bool has_backlogs; /* some stream may have one */
    Buffer out;
    size_t out_sent;
    int64_t opened, last_active, close_at; /* the last is 0 until it says goodbye */
    bool touched, awaits_room, warned;
    bool deaf;      /* input is thrown away */
    bool lingering; /* all is sent; it waits for the client to close, lest a reset destroy the last bytes */
    bool dead;
} Connection;

typedef struct Loop {
    Grpc *grpc;
    Service *service;
    pthread_t thread;
    bool running;
    int epoll, wake;
    LIST_HEAD(, Connection) connections;
    Connection *touched; /* those that may have something to send */
    size_t rpc_count;
    int64_t next_tick;
    atomic_bool has_caught_up; /* with all that was sent before the port closed */

    pthread_mutex_t lock; /* guards the mailbox: */
    Rpc *returned;
    LIST_HEAD(, Connection) arrivals;
} Loop;

struct Grpc {
    Service *service;
    int listener;
    gnutls_priority_t tls; /* NULL without --tls-cert */
    Loop *loops;           /* the first one accepts, and deals connections out in turn */
    size_t loop_count, accepted;
    bool accept_now, accept_later;   /* the listener is edge-triggered */
    TAILQ_HEAD(, Connection) spares; /* oldest first */
    size_t spare_count;
    atomic_bool closing, closed, stopping;
};

/* What a look at the clock found, for all connections of a loop. */
typedef struct {
    int64_t now;
    Patience patience;
} Tick;

Status loop_start(Loop *loop, Grpc *grpc);
void loop_wake(Loop *loop);
/* After `stopping` is set; the first loop before the others. */
void loop_join(Loop *loop);
/* These two from any thread. The first takes the socket of a connection that service_take_connection has
 * counted. */
void loop_adopt(Loop *loop, int socket);
void loop_return(Rpc *rpc);
void loop_touch(Connection *connection);

/* Takes the socket, also when it fails and returns NULL. */
Connection *connection_open(Loop *loop, int socket, bool is_spare);
/* Makes a spare one regular if there is room by now. */
bool connection_is_regular(Connection *connection);
void connection_receive(Connection *connection);
/* Returns whether more is waiting to be sent. */
bool connection_send(Connection *connection);
void connection_tick(Connection *connection, const Tick *tick);
void connection_free(Connection *connection);

/* stream.c reads requests. */
Stream *stream_open(Connection *connection, int32_t id);
void stream_header(Stream *stream, String name, String value);
void stream_headers_ended(Stream *stream);
void stream_data(Stream *stream, const uint8_t *data, size_t size);
void stream_requests_ended(Stream *stream);
/* Goes on with the backlog, as far as there is room. Not from a callback of nghttp2. */
void stream_catch_up(Stream *stream);
void stream_tick(Stream *stream, const Tick *tick);
void stream_free(Stream *stream);

/* respond.c writes replies. */
void stream_enqueue(Stream *stream, Rpc *rpc);
/* When the job of an Rpc in its list has ended. */
void stream_settle(Stream *stream, Rpc *rpc);
/* Sets the status that follows the replies to the requests that it has taken. The first one counts. */
void stream_fail(Stream *stream, GrpcCode code, const char *explanation);
/* Gives nghttp2 whatever can be sent now. */
void stream_advance(Stream *stream);
void stream_drop_rpcs(Stream *stream);
void stream_reset(Stream *stream, uint32_t http2_error);

#endif
