/* Just enough of an HTTP/2 client to make any gRPC call, right or wrong, and to judge the replies. */
#ifndef TESTS_FUZZ_SUPPORT_GRPC_CLIENT_H
#define TESTS_FUZZ_SUPPORT_GRPC_CLIENT_H

#include "engine/runtime/buffer.h"

#include <nghttp2/nghttp2.h>

enum { MOST_CALLS = 8, NO_STATUS = -1 };

typedef struct {
    bool is_watch; /* so one message is all that it waits for */
    bool ended;    /* by the client */
    bool over;
    int status;
    Buffer replies; /* each with its prefix */
} ClientCall;

typedef struct {
    int socket;
    Buffer out, in;
    nghttp2_hd_inflater *inflater;
    ClientCall calls[MOST_CALLS];
    size_t call_count;
    bool gone;
} Client;

void client_open(Client *client, int socket);
void client_close(Client *client);
void client_frame(Client *client, size_t call, uint8_t type, uint8_t flags, onnxd_string payload);
/* Begins the next call. `headers` has lines of a name, a space and a value. */
void client_call(Client *client, onnxd_string headers);
void client_message(Client *client, size_t call, onnxd_string message, bool compressed);
/* Sends all, and reads until each call that has ended is over, or the connection is. */
void client_await(Client *client);
/* Sends all, says that no more will come, and reads until the daemon closes. */
void client_abandon(Client *client);

#endif
