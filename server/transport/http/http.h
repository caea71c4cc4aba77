/* The HTTP transport, on libmicrohttpd. */
#ifndef SERVER_TRANSPORT_HTTP_HTTP_H
#define SERVER_TRANSPORT_HTTP_HTTP_H

#include "server/serving/service.h"

typedef struct Http Http;

typedef struct {
    int64_t number;
    const char *flag;      /* that sets it */
    const char *only_path; /* or NULL; the route table's path of the one route that it serves */
} HttpPort;

/* Call http_free afterwards, also when it fails. */
Status http_start(Service *service, HttpPort port, Http **http);
/* "http://127.0.0.1:8501". */
const char *http_address(const Http *http);
/* Takes NULL, as http_free does. Refuses new connections. When it returns, every request whose headers had
 * been sent is a job. */
void http_stop_listening(Http *http);
/* Only once the service is draining and has nothing in flight. */
void http_free(Http *http);

#endif
