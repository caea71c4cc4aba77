#include "server/serving/request_log.h"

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

void log_request(const Job *job) {
    const Failure *failure = &job->failure;
    const Version *version = job->target.version;
    StatusCode status = failure->error ? failure->status : job->sink.status;
    LogLevel level = status == STATUS_INTERNAL ? LOG_ERROR : failure->error ? LOG_INFO : LOG_DEBUG;
    if (!log_enabled(level) || (!log_enabled(LOG_DEBUG) && !has_credit()))
        return;
    Digits code = digits_of(status), number = digits_of(version ? version->number : 0);
    Digits grpc_code = digits_of(grpc_code_of(failure));
    char ms[32];
    snprintf(ms, sizeof ms, "%.3f", (double)(onnxd_now() - job->arrived) / NS_PER_MS);
    LogField fields[] = {{"request_id", *job->id ? job->id : NULL},
                         {"method", job_header(job, ":method")},
                         {"path", job_header(job, ":path")},
                         {"model", job->spec.name},
                         {"version", version ? number.text : NULL, true},
                         {"status", code.text, true},
                         {"grpc_status", job->over_grpc ? grpc_code.text : NULL, true},
                         {"ms", ms, true},
                         {"error", failure_for_log(failure)}};
    log_event(level, "request", fields, COUNT_OF(fields));
}
