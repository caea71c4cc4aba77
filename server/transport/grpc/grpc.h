/* The gRPC port. */
#ifndef SERVER_TRANSPORT_GRPC_GRPC_H
#define SERVER_TRANSPORT_GRPC_GRPC_H

#include "server/serving/service.h"

typedef struct Grpc Grpc;

/* Leaves `*grpc` NULL without --grpc-port; the others take that. Call grpc_free also when it fails. */
Status grpc_start(Service *service, Grpc **grpc);
/* Refuses new connections. When it returns, every call whose headers had been sent has been read. */
void grpc_stop_listening(Grpc *grpc);
/* Once nothing is in flight. Gives clients a moment to take the last bytes. */
void grpc_free(Grpc *grpc);

#endif
