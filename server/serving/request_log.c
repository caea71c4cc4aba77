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

typedef struct {
    char text[33];
} TraceId;

/* Of "<version>-<trace id>-<span id>-<flags>". Empty if the header is not that, or the id is all zeros. */
static TraceId trace_id_of(const char *header) {
    static const char hex[] = "0123456789abcdef";
    TraceId id = {0};
    const size_t size = sizeof id.text - 1;
    if (header && strspn(header, hex) == 2 && header[2] == '-' && strspn(header + 3, hex) == size &&
        header[3 + size] == '-' && strspn(header + 3, "0") < size)
        memcpy(id.text, header + 3, size);
    return id;
}

static Digits milliseconds_of(int64_t nanoseconds) {
    Digits ms;
    snprintf(ms.text, sizeof ms.text, "%.3f", (double)nanoseconds / NS_PER_MS);
    return ms;
}

/* A stream takes as long as its client wants it to. */
static bool is_slow(const Job *job, int64_t duration) {
    int64_t limit = job->service->settings->slow_ms * NS_PER_MS;
    return limit && duration > limit && job->begun && route_runs_model(job->route) && !job->streams;
}

void log_request(const Job *job) {
    const Failure *failure = &job->failure;
    const Version *version = job->target.version;
    int64_t duration = onnxd_now() - job->arrived;
    bool slow = is_slow(job, duration);
    StatusCode status = failure->error ? failure->status : job->sink.status;
    LogLevel level = status == STATUS_INTERNAL ? LOG_ERROR : failure->error || slow ? LOG_INFO : LOG_DEBUG;
    if (!log_enabled(level) || (!log_enabled(LOG_DEBUG) && !has_credit()))
        return;
    Digits code = digits_of(status), number = digits_of(version ? version->number : 0);
    Digits grpc_code = digits_of(grpc_code_of(failure)), ms = milliseconds_of(duration);
    Digits before = milliseconds_of(job->begun - job->arrived), stages[STAGE_TOTAL];
    for (Stage stage = 0; stage < STAGE_TOTAL; stage++)
        stages[stage] = milliseconds_of(job->stage_times[stage]);
    TraceId trace = trace_id_of(job_header(job, TRACE_HEADER));
    LogField fields[] = {{"request_id", *job->id ? job->id : NULL},
                         {"trace_id", *trace.text ? trace.text : NULL},
                         {"method", job_header(job, ":method")},
                         {"path", job_header(job, ":path")},
                         {"model", job->spec.name},
                         {"version", version ? number.text : NULL, true},
                         {"status", code.text, true},
                         {"grpc_status", job->over_grpc ? grpc_code.text : NULL, true},
                         {"ms", ms.text, true},
                         {"receive_ms", slow ? before.text : NULL, true},
                         {"queue_ms", slow ? stages[STAGE_QUEUE].text : NULL, true},
                         {"decode_ms", slow ? stages[STAGE_DECODE].text : NULL, true},
                         {"compute_ms", slow ? stages[STAGE_COMPUTE].text : NULL, true},
                         {"encode_ms", slow ? stages[STAGE_ENCODE].text : NULL, true},
                         {"error", failure_for_log(failure)}};
    log_event(level, slow && !failure->error ? "slow request" : "request", fields, COUNT_OF(fields));
}
