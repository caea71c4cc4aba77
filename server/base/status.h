/* How a request ended, in HTTP's numbers and in gRPC's. */
#ifndef SERVER_BASE_STATUS_H
#define SERVER_BASE_STATUS_H

#include "server/base/common.h"

typedef enum {
    STATUS_OK = 200,
    STATUS_NO_CONTENT = 204,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TOO_LARGE = 413,
    STATUS_UNKNOWN_ENCODING = 415,
    STATUS_BUSY = 429,
    STATUS_CLIENT_LEFT = 499,
    STATUS_INTERNAL = 500,
    STATUS_UNAVAILABLE = 503,
    STATUS_DEADLINE = 504,
} StatusCode;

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

/* All zeros while nothing has failed. */
typedef struct {
    StatusCode status;
    Status error;
    bool may_quote_data; /* a codec or the engine wrote the message */
    GrpcCode grpc_code;  /* set where gRPC prescribes another than the status implies */
} Failure;

/* These keep the first failure, and return false for the caller to return. Unless the status is 400, the
 * message goes to the log, so it may quote what the request is addressed to but nothing of its data. */
bool fail_as(Failure *failure, StatusCode status, Status error);
#define fail(failure, status, ...) fail_as(failure, status, invalid_input(__VA_ARGS__))

/* True if there is no error; otherwise it fails with the status that the error's code implies. */
bool succeeds(Failure *failure, Status error);

/* The message, or a stand-in for one that could hold data of the request. NULL if nothing failed. */
const char *failure_for_log(const Failure *failure);

GrpcCode grpc_code_of(const Failure *failure);

static inline StatusCode status_of(const Failure *failure) {
    return failure->error ? failure->status : STATUS_OK;
}

#endif
