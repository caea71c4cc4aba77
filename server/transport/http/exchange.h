/* HTTP on libmicrohttpd. Each loop is one I/O thread with a daemon of the library's, and alone touches its
 * connections. Other threads only resume a suspended one, exactly once, or put a socket in its mailbox.
 *
 * Beyond --max-connections the first loop keeps a few spare connections, so that probes always get through.
 * Any other request on one is parked until there is room, and the oldest spare makes way when more arrive. */
#ifndef SERVER_TRANSPORT_HTTP_EXCHANGE_H
#define SERVER_TRANSPORT_HTTP_EXCHANGE_H

#include "server/serving/job.h"
#include "server/transport/http/http.h"
#include "server/transport/tls.h"

#include <microhttpd.h>
#include <sys/queue.h>

/* What the transport itself reads; the job has them all. NULL where one is absent. libmicrohttpd owns the
 * text. */
typedef struct {
    const char *encoding, *host, *origin, *request_id, *client_request_id;
    int64_t length; /* or UNKNOWN_SIZE */
    bool expects_continue;
} Headers;

typedef enum { EXCHANGE_PARKED, EXCHANGE_RECEIVING, EXCHANGE_STARTED, EXCHANGE_REPLIED } ExchangePhase;

/* One request and its reply. */
typedef struct {
    struct HttpConnection *owner;
    Http *http;
    Service *service;
    const char *method, *url;
    Headers headers;
    const char *allowed; /* the method that the path takes */
    ExchangePhase phase;
    Job *job;
} Exchange;

/* Whose move it is. The last two are suspended. */
typedef enum { HTTP_IDLE, HTTP_RECEIVING, HTTP_SENDING, HTTP_WORKING, HTTP_PARKED } HttpActivity;
/* How it counts against --max-connections. */
typedef enum { PLACE_REGULAR, PLACE_SPARE, PLACE_EVICTED } ConnectionPlace;

typedef struct HttpConnection {
    LIST_ENTRY(HttpConnection) siblings;
    TAILQ_ENTRY(HttpConnection) spares;
    struct HttpLoop *loop;
    struct MHD_Connection *handle;
    int socket;
    Certificate *certificate; /* or NULL */
    ConnectionPlace place;
    HttpActivity activity;
    Transfer transfer; /* since the activity began */
    size_t bytes;      /* received so far, or to be sent */
    bool looked_at;    /* by the patrol, since its last activity */
    Exchange exchange;
} HttpConnection;

typedef struct HttpLoop {
    Http *http;
    struct MHD_Daemon *daemon;
    pthread_t thread;
    bool running;
    int wake;
    LIST_HEAD(, HttpConnection) connections;
    ConnectionPlace adopting; /* of the connection that the library is being given */
    bool adopted;
    int64_t next_patrol;
    atomic_bool has_caught_up; /* with all that was sent before the port closed */

    pthread_mutex_t lock; /* guards the mailbox: */
    Buffer arrivals;      /* of int */
} HttpLoop;

struct Http {
    Service *service;
    const char *only_path; /* or NULL */
    int listener;
    bool is_on_loopback;
    atomic_bool started, closing, closed, stopping;
    char address[128];
    char id_prefix[25]; /* the random part of a UUID, which a count completes */
    _Atomic uint64_t id_count;
    HttpLoop *loops;
    size_t loop_count;

    /* The first loop's, which accepts. */
    size_t accepted;
    int64_t accept_after;
    TAILQ_HEAD(, HttpConnection) spares; /* oldest first */
    atomic_size_t spare_count;           /* with the evicted, until they have closed */
};

/* loop.c */
Status http_loop_start(HttpLoop *loop);
void http_loop_wake(HttpLoop *loop);
/* After `stopping` is set. */
void http_loop_join(HttpLoop *loop);
/* From any thread: takes the socket of a connection that service_take_connection has counted. */
void http_loop_post(HttpLoop *loop, int socket);
/* On the loop's own thread. */
void http_loop_adopt(HttpLoop *loop, int socket, ConnectionPlace place);
void http_begin_activity(HttpConnection *connection, HttpActivity activity, size_t bytes);
void http_suspend(HttpConnection *connection, HttpActivity activity);
/* From any thread; `connection` is an HttpConnection. */
void http_resume(void *connection);

/* door.c, on the first loop's thread. */
bool door_is_open(const Http *http, int64_t now);
/* Gives free places to spare connections, and accepts new ones if any are `knocking`. */
void door_tend(Http *http, bool knocking);
void door_evict(HttpConnection *spare);
/* On any loop's: gives back a place. */
void door_leave(Http *http, ConnectionPlace place);

/* patrol.c */
void patrol(HttpLoop *loop, int64_t now);

/* These fail the job where the request is at fault. */
bool headers_read(Exchange *exchange);
bool headers_check_encoding(Exchange *exchange);
bool browser_check(Exchange *exchange);

/* What --cors-origins lets the reply name as the allowed origin, or NULL. */
const char *cors_allowed_origin(const Exchange *exchange);

/* Suspends the connection until the job's sink is ready. */
void response_await(Exchange *exchange);
/* Once it is. */
enum MHD_Result response_send(Exchange *exchange);

/* libmicrohttpd's callbacks. */
enum MHD_Result exchange_handle(void *unused, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state);
void exchange_completed(void *unused, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason);
void connection_changed(void *loop, struct MHD_Connection *handle, void **state,
                        enum MHD_ConnectionNotificationCode change);

#endif
