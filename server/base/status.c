#include "server/base/status.h"

bool fail_as(Failure *failure, StatusCode status, Status error) {
    if (failure->error)
        onnxd_error_free(error);
    else
        *failure = (Failure){status, error};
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

/* The engine's budgets do not know the setting that they come from. */
static Status name_setting(Status error) {
    bool over_budget =
        onnxd_error_code(error) == ONNXD_TOO_LARGE && strstr(onnxd_error_message(error), " MiB more memory");
    return over_budget ? onnxd_error_wrap(error, "more than a request may use (--request-memory-mb)") : error;
}

bool succeeds(Failure *failure, Status error) {
    if (!error)
        return true;
    StatusCode status = status_for(onnxd_error_code(error));
    bool is_first = !failure->error;
    fail_as(failure, status, name_setting(error));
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
