/* One request message and its reply: a job, and its place in a stream.
 *
 * An Rpc belongs to its loop's thread. While its job is at work it cannot be freed, only abandoned, and it
 * comes back through loop_return. */
#ifndef SERVER_TRANSPORT_GRPC_RPC_H
#define SERVER_TRANSPORT_GRPC_RPC_H

#include "server/serving/job.h"

typedef enum { RPC_ARRIVING, RPC_WORKING, RPC_DONE } RpcPhase;

typedef struct Rpc {
    struct Loop *loop;
    struct Stream *stream;     /* NULL once abandoned */
    struct Rpc *next;          /* in its stream */
    struct Rpc *next_returned; /* in its loop's mailbox */
    RpcPhase phase;
    Transfer transfer; /* of its message; from RPC_DONE on, of its reply */
    Job *job;
} Rpc;

/* Admits its job unless the stream has no route, so that may have failed. NULL when memory is short. */
Rpc *rpc_open(struct Stream *stream);
/* When the message is complete. It ends in stream_settle, now or after rpc_resume. */
void rpc_start(Rpc *rpc);
void rpc_resume(Rpc *rpc);
/* Takes it from its stream, and frees it now or when it is back. */
void rpc_release(Rpc *rpc);

#endif
