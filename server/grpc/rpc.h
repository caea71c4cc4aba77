/* One request message and its reply, and the methods that answer them.
 *
 * An Rpc belongs to its loop's thread, except while it is away: with a worker, the repository or the
 * scheduler. Then that thread may only abandon it, and it comes back through loop_return. */
#ifndef SERVER_GRPC_RPC_H
#define SERVER_GRPC_RPC_H

#include "server/grpc/message.h"
#include "server/schedule/request.h"

#include <limits.h>

/* The values of grpc-status. */
typedef enum {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
} GrpcCode;

/* The values of a health check's status. */
typedef enum { HEALTH_NONE, HEALTH_SERVING, HEALTH_NOT_SERVING, HEALTH_UNKNOWN_SERVICE } Health;

/* The three in the middle are away. */
typedef enum { RPC_HERE, RPC_UNPACKING, RPC_AWAITING, RPC_WORKING, RPC_DONE } RpcStep;

typedef struct Rpc {
    struct Loop *loop;
    struct Stream *stream;       /* NULL once abandoned */
    struct Rpc *next;            /* in its stream */
    struct Rpc *next_returned;   /* in its loop's mailbox */
    const struct Method *method; /* NULL if there is none at the path */
    RpcStep step;
    int64_t since; /* when it began to arrive; from RPC_DONE on, to leave */
    bool compressed;
    GrpcCode code; /* set where gRPC prescribes another than the failure's status implies */

    Workspace space;
    void *message;  /* the request, in `space`; a codec's `decode` is the last to see it */
    ModelSpec spec; /* its name is `model`; its label is in the message */
    onnxd_task task;
    Waiter waiter;
    Request request; /* until RPC_DONE: holds the failure and the reply of every method */
    Buffer reply;    /* from then on */

    char model[NAME_MAX + 2]; /* a longer name is cut to one that is still too long to exist */
} Rpc;

typedef enum { AWAITS_NOTHING, AWAITS_MODEL, AWAITS_RESCAN } Awaits;

typedef struct Method {
    const char *name;
    const ProtobufCMessageDescriptor *request;
    Access access;
    bool (*prepare)(Rpc *rpc); /* or NULL; reads the spec, and whatever else comes before the wait */
    Awaits awaits;             /* a loaded version in request.target, or a fresh look at the disk */
    void (*answer)(Rpc *rpc);  /* writes the reply, unless there is a codec */
    const Codec *codec;
    /* Only in a method that takes a stream of requests: writes a reply that tells of the failure. */
    Status (*answer_failure)(Rpc *rpc);
} Method;

typedef struct {
    const char *name;
    const Method *methods; /* ends with a row of zeros */
} GrpcService;

extern const GrpcService health_service, inference_service, prediction_service, model_service;

/* NULL if there is none. */
const Method *method_find(String path);
Health health_of(Service *service);
void health_write(Buffer *out, Health health);

/* For methods. */

void rpc_name_model(Rpc *rpc, const char *name);

static inline Rpc *rpc_of(Call *call) {
    return CONTAINER_OF(call, Rpc, request.call);
}

static inline void rpc_reply(Rpc *rpc, const ProtobufCMessage *message) {
    message_append(&rpc->request.call.reply, message);
}

/* Frees the request message, once a codec has decoded it. */
static inline Status rpc_drop_message(Rpc *rpc) {
    rpc->message = NULL;
    return workspace_clear(&rpc->space);
}

/* For streams and loops. */

/* NULL when memory is short. */
Rpc *rpc_open(struct Stream *stream);
/* Makes room for a message of this size in request.call.body. */
bool rpc_expect(Rpc *rpc, size_t size);
/* When the message is complete. It ends in stream_settle, now or after rpc_resume. */
void rpc_start(Rpc *rpc);
void rpc_resume(Rpc *rpc);
/* Takes it from its stream, and frees it now or when it is back. */
void rpc_release(Rpc *rpc);
GrpcCode rpc_code(const Rpc *rpc);
/* Logs and counts it, and keeps only the reply. */
void rpc_conclude(Rpc *rpc);

#endif
