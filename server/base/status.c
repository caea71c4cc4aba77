#include "server/base/status.h"

bool fail_as(Failure *failure, StatusCode status, Status error) {
    if (failure->error)
        onnxd_error_free(error);
    else
        *failure = (Failure){status, error, .grpc_code = failure->grpc_code};
    return false;
}

static StatusCode status_for(onnxd_code code) {
    switch (code) {
    case ONNXD_INVALID_INPUT:
    case ONNXD_INVALID_MODEL: /* of a model that loaded: it cannot take these inputs */
    case ONNXD_UNSUPPORTED: return STATUS_BAD_REQUEST;
    case ONNXD_TOO_LARGE: return STATUS_TOO_LARGE;
    case ONNXD_NO_MEMORY: return STATUS_BUSY;
    case ONNXD_DEADLINE: return STATUS_DEADLINE;
    case ONNXD_CANCELLED: return STATUS_CLIENT_LEFT;
    default: return STATUS_INTERNAL;
    }
}

bool succeeds(Failure *failure, Status error) {
    if (!error)
        return true;
    StatusCode status = status_for(onnxd_error_code(error));
    bool is_first = !failure->error;
    fail_as(failure, status, error);
    failure->may_quote_data |= is_first;
    return false;
}

/* Any operator may quote a value, so no such message is trusted, rather than each being vetted. */
const char *failure_for_log(const Failure *failure) {
    if (!failure->error)
        return NULL;
    if (!failure->may_quote_data && failure->status != STATUS_BAD_REQUEST)
        return onnxd_error_message(failure->error);
    switch (failure->status) {
    case STATUS_BAD_REQUEST: return "the request is malformed or does not suit the model; the reply says how";
    case STATUS_TOO_LARGE: return "the request is over a limit; the reply says which";
    case STATUS_BUSY: return "the daemon is short of memory";
    case STATUS_DEADLINE: return "the deadline passed";
    case STATUS_CLIENT_LEFT: return "the client left";
    default: return "an internal error; the reply says which";
    }
}

GrpcCode grpc_code_of(const Failure *failure) {
    if (failure->grpc_code)
        return failure->grpc_code;
    switch (status_of(failure)) {
    case STATUS_OK: return GRPC_OK;
    case STATUS_BAD_REQUEST: return GRPC_INVALID_ARGUMENT;
    case STATUS_UNAUTHORIZED: return GRPC_UNAUTHENTICATED;
    case STATUS_FORBIDDEN: return GRPC_PERMISSION_DENIED;
    case STATUS_NOT_FOUND: return GRPC_NOT_FOUND;
    case STATUS_WRONG_METHOD:
    case STATUS_UNKNOWN_ENCODING: return GRPC_UNIMPLEMENTED;
    case STATUS_TOO_LARGE:
    case STATUS_BUSY: return GRPC_RESOURCE_EXHAUSTED;
    case STATUS_CLIENT_LEFT: return GRPC_CANCELLED;
    case STATUS_UNAVAILABLE: return GRPC_UNAVAILABLE;
    case STATUS_DEADLINE: return GRPC_DEADLINE_EXCEEDED;
    default: return GRPC_INTERNAL;
    }
}
