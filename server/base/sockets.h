#ifndef SERVER_BASE_SOCKETS_H
#define SERVER_BASE_SOCKETS_H

#include "server/base/common.h"

/* `*port` may be 0, and becomes the port that was bound. "::" takes IPv4 too, and only that on a system
 * without IPv6. `flag` sets the port. */
Status socket_listen(const char *host, int *port, const char *flag, int *listener);
bool socket_is_on_loopback(int listener);
/* Of a TCP connection, else 0: nanoseconds since its peer last sent data, and the bytes that it has
 * acknowledged. */
int64_t socket_silence(int socket);
size_t socket_bytes_taken(int socket);
/* Connects to a daemon on this machine that listens at `host`. Sending and receiving time out as well. */
Status socket_connect(const char *host, int port, int timeout_seconds, int *connection);

#endif
