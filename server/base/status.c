#include "server/base/status.h"

bool fail_as(Failure *failure, Status status, onnxd_error *error) {
    if (failure->error)
        onnxd_error_free(error);
    else
        *failure = (Failure){status, error};
    return false;
}

static Status status_for(onnxd_code code) {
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

bool succeeds(Failure *failure, onnxd_error *error) {
    return !error || fail_as(failure, status_for(onnxd_error_code(error)), error);
}
