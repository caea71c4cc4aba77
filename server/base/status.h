/* How a request ended. The numbers are HTTP's; a protocol with other codes maps them. */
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

/* All zeros while nothing has failed. */
typedef struct {
    StatusCode status;
    Status error;
    bool may_quote_data; /* a codec or the engine wrote the message */
} Failure;

/* These keep the first failure, and return false for the caller to return. Unless the status is 400, the
 * message goes to the log, so it may quote what the request is addressed to but nothing of its data. */
bool fail_as(Failure *failure, StatusCode status, Status error);
#define fail(failure, status, ...) fail_as(failure, status, invalid_input(__VA_ARGS__))

/* True if there is no error; otherwise it fails with the status that the error's code implies. */
bool succeeds(Failure *failure, Status error);

/* The message, or a stand-in for one that could hold data of the request. NULL if nothing failed. */
const char *failure_for_log(const Failure *failure);

static inline StatusCode status_of(const Failure *failure) {
    return failure->error ? failure->status : STATUS_OK;
}

#endif
