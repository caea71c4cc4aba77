#include "server/protocols/openai/common.h"
#include "engine/json/text.h"

static const char *error_type(StatusCode status) {
    if (status == STATUS_BUSY)
        return "rate_limit_error";
    return status >= STATUS_INTERNAL ? "server_error" : "invalid_request_error";
}

static const char *error_code(StatusCode status) {
    switch (status) {
    case STATUS_UNAUTHORIZED: return "invalid_api_key";
    case STATUS_NOT_FOUND: return "model_not_found";
    case STATUS_BUSY: return "rate_limit_exceeded";
    default: return NULL;
    }
}

void openai_fail_with_code(Job *job, const char *code) {
    Buffer *out = &job->reply;
    StatusCode status = job->failure.status;
    bool is_event = job->sink.is_streamed;
    code = code ?: error_code(status);
    /* The stock client would send the same work twice more, to run out of time again. */
    if (!is_event && status == STATUS_DEADLINE)
        reply_header(job, "x-should-retry", "false");
    buffer_format(out, "%s{\"error\":{\"message\":", is_event ? "data: " : "");
    json_write_string(out, string_of(onnxd_error_message(job->failure.error)));
    buffer_format(out, ",\"type\":\"%s\",\"param\":null,\"code\":", error_type(status));
    if (code)
        json_write_string(out, string_of(code));
    else
        buffer_text(out, "null");
    buffer_text(out, is_event ? "}}\n\n" : "}}\n");
}

void openai_fail(Job *job) {
    openai_fail_with_code(job, NULL);
}
