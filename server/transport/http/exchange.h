/* One HTTP request and its reply, and the connection that carries them.
 *
 * An exchange belongs to its connection's I/O thread. While the connection is suspended, its job's sink will
 * resume it, exactly once. */
#ifndef SERVER_TRANSPORT_HTTP_EXCHANGE_H
#define SERVER_TRANSPORT_HTTP_EXCHANGE_H

#include "server/transport/http/http.h"
#include "server/transport/http/watchdog.h"

#include <microhttpd.h>

/* What the transport itself reads; the job has them all. NULL where one is absent. libmicrohttpd owns the
 * text. */
typedef struct {
    const char *encoding, *host, *origin, *request_id, *client_request_id;
    int64_t length; /* or UNKNOWN_SIZE */
    bool expects_continue;
} Headers;

typedef enum { EXCHANGE_RECEIVING, EXCHANGE_STARTED, EXCHANGE_REPLIED } ExchangePhase;

typedef struct Exchange {
    Http *http;
    Service *service;
    struct MHD_Connection *connection;
    Watch *watch;
    const char *method, *url;
    Headers headers;
    const char *allowed; /* the method that the path takes */
    ExchangePhase phase;
    size_t received;
    Job *job;
} Exchange;

struct Http {
    Service *service;
    struct MHD_Daemon *daemon;
    int listener;
    bool owns_listener, is_on_loopback;
    atomic_bool started;
    char address[128];
    Watchdog *watchdog;
    char id_prefix[25]; /* the random part of a UUID, which a count completes */
    _Atomic uint64_t id_count;
};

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
enum MHD_Result exchange_handle(void *http, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state);
void exchange_completed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason);
void connection_changed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode change);

#endif
