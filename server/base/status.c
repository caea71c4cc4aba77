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

/* The engine's budgets do not know the setting that they come from. */
static onnxd_error *name_setting(onnxd_error *error) {
    bool over_budget =
        onnxd_error_code(error) == ONNXD_TOO_LARGE && strstr(onnxd_error_message(error), " MiB more memory");
    return over_budget ? onnxd_error_wrap(error, "more than a request may use (--request-memory-mb)") : error;
}

bool succeeds(Failure *failure, onnxd_error *error) {
    if (!error)
        return true;
    Status status = status_for(onnxd_error_code(error));
    return fail_as(failure, status, name_setting(error));
}
