#include "server/monitor/request_log.h"

#include "server/base/log.h"
#include "server/base/words.h"

#include <stdatomic.h>
#include <stdio.h>

enum { LINES_PER_SECOND = 10, BURST_SECONDS = 5 };

/* A token bucket. Threads that race for it may get a line too many. */
static bool has_credit(void) {
    static _Atomic int64_t spent_until;
    int64_t now = onnxd_now(), start = (int64_t)larger(spent_until, now);
    if (start > now + BURST_SECONDS * NS_PER_SECOND)
        return false;
    spent_until = start + NS_PER_SECOND / LINES_PER_SECOND;
    return true;
}

void log_request(const LoggedRequest *request) {
    LogLevel level = request->status == STATUS_INTERNAL ? LOG_ERROR : request->error ? LOG_INFO : LOG_DEBUG;
    if (!log_enabled(level) || (!log_enabled(LOG_DEBUG) && !has_credit()))
        return;
    Digits status = digits_of(request->status), version = digits_of(request->version ? *request->version : 0);
    Digits grpc_status = digits_of(request->grpc_status ? *request->grpc_status : 0);
    char ms[32];
    snprintf(ms, sizeof ms, "%.3f", (double)(onnxd_now() - request->since) / NS_PER_MS);
    LogField fields[] = {{"request_id", request->id},
                         {"method", request->method},
                         {"path", request->path},
                         {"model", request->model},
                         {"version", request->version ? version.text : NULL, true},
                         {"status", status.text, true},
                         {"grpc_status", request->grpc_status ? grpc_status.text : NULL, true},
                         {"ms", ms, true},
                         {"error", request->error}};
    log_event(level, "request", fields, COUNT_OF(fields));
}
