#include "server/protocols/daemon/prometheus.h"
#include "engine/json/text.h"
#include "server/base/files.h"
#include "server/base/log.h"
#include "server/tasks/generation/generation.h"

#include <time.h>
#include <unistd.h>

/* One metric, written for each version in turn: the format wants a metric's lines together. */
typedef struct Family {
    const char *name, *type, *help;
    void (*write)(const struct Family *family, Version *version, const char *labels, Buffer *out);
    Stage stage;
    const Task *task; /* or NULL; only versions that have it have the metric */
    bool of_shadows;  /* only versions that are or were a shadow have it */
    bool no_buckets;
} Family;

/* Histograms are nine tenths of the text. With more versions than this, only those that have had a request
 * have them; and if those are more too, only with a sum and a count. */
enum { MOST_DETAILED_VERSIONS = 1000, DETAILED_VERSION_BYTES = 32 << 10 };

/* Other refusals come before a version is chosen. */
static bool can_befall_version(StatusCode status) {
    return status != STATUS_UNAUTHORIZED && status != STATUS_FORBIDDEN && status != STATUS_WRONG_METHOD;
}

static void write_counts(const char *name, Metrics *metrics, bool of_version, const char *labels,
                         Buffer *out) {
    for (size_t i = 0; i < COUNTED_STATUSES; i++) {
        uint64_t count = metrics->requests[i];
        if (count || !of_version || can_befall_version(counted_statuses[i]))
            buffer_format(out, "%s{%s,status=\"%d\"} %" PRIu64 "\n", name, labels, counted_statuses[i],
                          count);
    }
}

static void write_requests(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_counts(family->name, &version->metrics, true, labels, out);
}

static void write_histogram(const Family *family, const char *labels, Histogram *histogram,
                            const int64_t *bounds, size_t bound_count, double unit, Buffer *out) {
    const char *name = family->name;
    uint64_t count = 0;
    for (size_t i = 0; i < bound_count; i++) {
        count += histogram->buckets[i];
        if (!family->no_buckets)
            buffer_format(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels,
                          (double)bounds[i] / unit, count);
    }
    count += histogram->buckets[bound_count];
    buffer_format(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, count);
    buffer_format(out, "%s_sum{%s} %.15g\n", name, labels, (double)histogram->sum / unit);
    buffer_format(out, "%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

static void write_stage(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_histogram(family, labels, &version->metrics.stages[family->stage], time_bounds, TIME_BOUNDS,
                    NS_PER_SECOND, out);
}

static void write_batch_sizes(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_histogram(family, labels, &version->metrics.batch_sizes, size_bounds, SIZE_BOUNDS, 1, out);
}

static void write_first_token(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_histogram(family, labels, &version->metrics.first_token, time_bounds, TIME_BOUNDS, NS_PER_SECOND,
                    out);
}

static void write_next_token(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_histogram(family, labels, &version->metrics.next_token, time_bounds, TIME_BOUNDS, NS_PER_SECOND,
                    out);
}

static void write_differences(const Family *family, Version *version, const char *labels, Buffer *out) {
    write_histogram(family, labels, &version->metrics.differences, difference_bounds, DIFFERENCE_BOUNDS,
                    DIFFERENCE_UNIT, out);
}

static void write_shadows(const Family *family, Version *version, const char *labels, Buffer *out) {
    static const char *const outcomes[SHADOW_OUTCOMES] = {"compared", "incomparable", "failed", "skipped"};
    for (size_t i = 0; i < SHADOW_OUTCOMES; i++)
        buffer_format(out, "%s{%s,outcome=\"%s\"} %" PRIu64 "\n", family->name, labels, outcomes[i],
                      (uint64_t)version->metrics.shadows[i]);
}

static void write_share(const Family *family, Version *version, const char *labels, Buffer *out) {
    buffer_format(out, "%s{%s} %g\n", family->name, labels, version_share(version));
}

#define SAMPLE_WRITER(function, value)                                                              \
    static void function(const Family *family, Version *version, const char *labels, Buffer *out) { \
        buffer_format(out, "%s{%s} %" PRIu64 "\n", family->name, labels, (uint64_t)(value));        \
    }

SAMPLE_WRITER(write_depth, version->queue.waiting)
SAMPLE_WRITER(write_running, version->queue.running)
SAMPLE_WRITER(write_ready, version_is_usable(version))
SAMPLE_WRITER(write_memory, version->instance ? version->instance->bytes : 0)
SAMPLE_WRITER(write_loads, version->metrics.loads)
SAMPLE_WRITER(write_failed_loads, version->metrics.failed_loads)
SAMPLE_WRITER(write_other_classes, version->metrics.other_classes)
SAMPLE_WRITER(write_prompt_tokens, version->metrics.prompt_tokens)
SAMPLE_WRITER(write_cached_tokens, version->metrics.cached_tokens)
SAMPLE_WRITER(write_generated_tokens, version->metrics.generated_tokens)
SAMPLE_WRITER(write_cache_size, generation_pages(version->instance).used)
SAMPLE_WRITER(write_kept_size, generation_pages(version->instance).kept)

static const Family request_counts = {"onnxd_requests_total", "counter", "Predict requests by HTTP status.",
                                      write_requests};
static const Family families[] = {
    {"onnxd_request_duration_seconds", "histogram", "From a complete body to its reply.", write_stage,
     STAGE_TOTAL},
    {"onnxd_queue_duration_seconds", "histogram", "Time spent waiting for a worker.", write_stage,
     STAGE_QUEUE},
    {"onnxd_decode_duration_seconds", "histogram", "Time spent reading the body.", write_stage, STAGE_DECODE},
    {"onnxd_compute_duration_seconds", "histogram", "Time spent running the model.", write_stage,
     STAGE_COMPUTE},
    {"onnxd_encode_duration_seconds", "histogram", "Time spent writing the reply.", write_stage,
     STAGE_ENCODE},
    {"onnxd_batch_size", "histogram", "Requests served by each run.", write_batch_sizes},
    {"onnxd_queue_depth", "gauge", "Whole requests that have not begun to run.", write_depth},
    {"onnxd_runs_in_progress", "gauge", "Runs on the worker pool.", write_running},
    {"onnxd_model_ready", "gauge", "1 if the version takes requests.", write_ready},
    {"onnxd_model_memory_bytes", "gauge", "Memory that the loaded version holds.", write_memory},
    {"onnxd_model_loads_total", "counter", "Loads that succeeded.", write_loads},
    {"onnxd_model_load_failures_total", "counter", "Loads that failed.", write_failed_loads},
    {"onnxd_traffic_share", "gauge", "The version's part of the predictions that name none.", write_share},
    {"onnxd_shadow_requests_total", "counter", "Requests that the version was to shadow, by outcome.",
     write_shadows, .of_shadows = true},
    {"onnxd_shadow_difference", "histogram", "Largest relative difference from the real answer.",
     write_differences, .of_shadows = true},
    {"onnxd_shadow_class_differences_total", "counter", "Compared requests with another top class or label.",
     write_other_classes, .of_shadows = true},
    {"onnxd_time_to_first_token_seconds", "histogram", "From a complete body to its first token.",
     write_first_token, .task = &generation_task},
    {"onnxd_time_per_token_seconds", "histogram", "From one token of a request to its next.",
     write_next_token, .task = &generation_task},
    {"onnxd_prompt_tokens_total", "counter", "Tokens of prompts.", write_prompt_tokens,
     .task = &generation_task},
    {"onnxd_cached_tokens_total", "counter", "Tokens of prompts that were found in the cache.",
     write_cached_tokens, .task = &generation_task},
    {"onnxd_generated_tokens_total", "counter", "Tokens generated.", write_generated_tokens,
     .task = &generation_task},
    {"onnxd_kv_cache_bytes", "gauge", "Pages of keys and values.", write_cache_size,
     .task = &generation_task},
    {"onnxd_kv_cache_kept_bytes", "gauge", "Those of them that later requests may reuse.", write_kept_size,
     .task = &generation_task},
};

typedef struct {
    const Family *family;
    Buffer *out;
    bool only_asked;
} Visit;

typedef struct {
    size_t versions, asked;
} VersionCensus;

static bool was_asked(const Version *version) {
    return version->metrics.last_success;
}

static void count_versions(const Model *model, void *user) {
    VersionCensus *census = user;
    for (const Version *version = model->versions; version; version = version->next) {
        census->versions += version->state != VERSION_EXCLUDED;
        census->asked += version->state != VERSION_EXCLUDED && was_asked(version);
    }
}

static bool has_metric(const Visit *visit, const Version *version) {
    const Family *family = visit->family;
    if (version->state == VERSION_EXCLUDED || (family->task && family->task != version->task))
        return false;
    if (family->of_shadows)
        return rollout_is_shadow(&version->model->settings.rollout, version->number) ||
               version->metrics.shadows[SHADOW_COMPARED];
    return !visit->only_asked || was_asked(version);
}

static void write_label_value(Buffer *out, const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "\"\\\n");
        write_as_utf8(out, (String){text, plain});
        text += plain;
        if (*text)
            buffer_append(out, (char[]){'\\', *text == '\n' ? 'n' : *text}, 2);
        text += *text != 0;
    }
}

static void write_model(const Model *model, void *user) {
    const Visit *visit = user;
    for (Version *version = model->versions; version; version = version->next) {
        if (!has_metric(visit, version))
            continue;
        Buffer labels = {0};
        buffer_text(&labels, "model=\"");
        write_label_value(&labels, model->name);
        buffer_format(&labels, "\",version=\"%" PRId64 "\"", version->number);
        buffer_char(&labels, 0);
        if (!labels.error)
            visit->family->write(visit->family, version, labels.data, visit->out);
        buffer_free(&labels);
    }
}

static void write_heading(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_family(Service *service, Family family, VersionCensus census, Buffer *out) {
    size_t most = smaller(MOST_DETAILED_VERSIONS, service->answer_limit / DETAILED_VERSION_BYTES);
    bool only_asked = census.versions > most && strcmp(family.type, "histogram") == 0;
    family.no_buckets = census.asked > most;
    write_heading(out, family.name, family.type, family.help);
    repository_visit(service->repository, NULL, write_model, &(Visit){&family, out, only_asked});
}

static void write_single(Buffer *out, const char *name, const char *type, const char *help, double value) {
    write_heading(out, name, type, help);
    buffer_format(out, "%s %.15g\n", name, value);
}

static double resident_bytes(void) {
    Buffer sizes = {0};
    Status error = file_read("/proc/self/statm", &sizes);
    double pages = error ? 0 : strtod(sizes.data + strcspn(sizes.data, " "), NULL);
    onnxd_error_free(error);
    buffer_free(&sizes);
    return pages * (double)sysconf(_SC_PAGESIZE);
}

void prometheus_write(Service *service, Buffer *out) {
    VersionCensus census = {0};
    repository_visit(service->repository, NULL, count_versions, &census);
    write_family(service, request_counts, census, out);
    write_counts(request_counts.name, &service->unmatched, false, "model=\"\",version=\"\"", out);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        write_family(service, families[i], census, out);
    write_single(out, "onnxd_request_memory_bytes", "gauge", "Memory of all requests in flight.",
                 (double)service_memory_in_use(service));
    write_single(out, "onnxd_request_memory_limit_bytes", "gauge", "Its limit.",
                 (double)service->total_limit);
    write_single(out, "onnxd_connections", "gauge", "Open connections.", (double)service->connections);
    write_single(out, "onnxd_log_dropped_lines_total", "counter",
                 "Lines that the log's reader had no room for.", (double)log_dropped_lines());
    write_single(out, "onnxd_worker_threads", "gauge", "Threads in the worker pool.", service->threads);
    write_single(out, "process_resident_memory_bytes", "gauge", "Resident memory.", resident_bytes());
    write_single(out, "process_cpu_seconds_total", "counter", "CPU time used.",
                 (double)clock() / CLOCKS_PER_SEC);
}
