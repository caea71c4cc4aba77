/* A whole service in this process, for the targets that go through a transport.
 *
 * It serves the folder that ONNXD_MODELS names, which fuzz/repository.py writes. Its keys are "client" and
 * "admin". Targets reach it through socket pairs, so its ports on loopback stay unused. */
#ifndef TESTS_FUZZ_SUPPORT_DAEMON_H
#define TESTS_FUZZ_SUPPORT_DAEMON_H

#include "server/serving/service.h"

/* Returns once the models have loaded. It lasts as long as the process. */
Service *daemon_start(char *memory_flag);
/* Returns the client's end, which blocks. The server's does not. */
int daemon_socket_pair(int *server);
/* The daemon may close first, so these stop quietly at the end of the connection. */
void daemon_send(int socket, const Buffer *bytes);
bool daemon_receive(int socket, Buffer *bytes);
/* After a client has closed: requires that nothing of it remains and that nothing counted as a bug of
 * onnxd's, and loads what it unloaded. */
void daemon_settle(void);

#endif
