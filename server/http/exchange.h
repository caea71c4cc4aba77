/* One HTTP request and its reply, and the connection that carries them.
 *
 * An exchange belongs to its connection's I/O thread, except while it is suspended: then it belongs to
 * whoever will resume it, exactly once and as the last thing that they do with it. */
#ifndef SERVER_HTTP_EXCHANGE_H
#define SERVER_HTTP_EXCHANGE_H

#include "server/http/http.h"
#include "server/http/watchdog.h"
#include "server/schedule/request.h"

#include <cJSON.h>
#include <microhttpd.h>

enum { LONGEST_ID = 128, LONGEST_PATH = 1023 };

/* NULL where a header is absent. libmicrohttpd owns the text. */
typedef struct {
    const char *content_type, *accept, *encoding, *key, *host, *origin, *request_id, *client_request_id;
    const char *accept_encoding, *json_size; /* the second is Inference-Header-Content-Length */
    int64_t length;                          /* or UNKNOWN_SIZE */
    bool expects_continue;
} Headers;

typedef enum {
    STEP_RECEIVE,
    STEP_WOKEN,  /* what it was waiting for in the repository has happened */
    STEP_ANSWER, /* the scheduler is done with it */
    STEP_REPLIED,
} Step;

typedef struct Exchange {
    Http *http;
    Service *service;
    struct MHD_Connection *connection;
    Watch *watch;
    const char *method, *url;
    Headers headers;
    const struct Route *route; /* NULL if none matches */
    const char *allowed;       /* the method that would have */
    ModelSpec spec;            /* points into `path` */
    Step step;
    int64_t arrived;
    size_t received;
    Waiter waiter;
    const char *reply_encoding; /* or NULL */
    int64_t reply_json_size;    /* where raw tensors begin in the reply, or 0 */
    Request request;            /* holds the failure and the reply of every route */

    /* From here on, not cleared between requests. */
    char id[LONGEST_ID + 1], path[LONGEST_PATH + 1], reply_type[96];
} Exchange;

typedef enum {
    NEEDS_NOTHING,
    NEEDS_MODEL,  /* a loaded version, in request.target */
    NEEDS_RESCAN, /* a fresh look at the disk */
} Need;

typedef struct Route {
    const char *method;
    const char *path;        /* in full; or, with `after_model`, up to the name of a model */
    const char *after_model; /* what follows <name>[/versions/<n>|/labels/<label>] */
    Access access;
    Need need;
    const Codec *codec; /* for a prediction; otherwise `answer` writes the reply and returns its status */
    StatusCode (*answer)(Exchange *exchange);
    bool reads_body;                     /* without a codec: a short one is kept in request.call.body */
    bool (*prepare)(Exchange *exchange); /* or NULL; called with the body, before the need is met */
} Route;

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

/* These fail the exchange where the request is at fault. */
bool headers_read(Exchange *exchange);
bool headers_check_encoding(Exchange *exchange);
bool browser_check(Exchange *exchange);
bool route_find(Exchange *exchange);

/* What --cors-origins lets the reply name as the allowed origin, or NULL. */
const char *cors_allowed_origin(const Exchange *exchange);

/* Queues the reply or the failure, and closes the request. */
enum MHD_Result reply_send(Exchange *exchange, StatusCode status);
/* Makes `json`, which it consumes, the reply. */
StatusCode reply_json(Exchange *exchange, StatusCode status, cJSON *json);
/* Returns `item`, which it consumes, or NULL without memory. */
cJSON *reply_append(cJSON *array, cJSON *item);

StatusCode answer_root(Exchange *exchange);
StatusCode answer_live(Exchange *exchange);
StatusCode answer_ready(Exchange *exchange);
StatusCode answer_ping(Exchange *exchange);
StatusCode answer_metrics(Exchange *exchange);
StatusCode answer_model_list(Exchange *exchange);
StatusCode answer_model_status(Exchange *exchange);
StatusCode answer_model_metadata(Exchange *exchange);

/* libmicrohttpd's callbacks. */
enum MHD_Result exchange_handle(void *http, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state);
void exchange_completed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason);
void connection_changed(void *http, struct MHD_Connection *connection, void **state,
                        enum MHD_ConnectionNotificationCode change);

#endif
