/* onnxd bench: the time to load a model and to run it, one run at a time. */
#include "config/json_memory.h"
#include "server/base/files.h"
#include "server/commands/commands.h"
#include "server/commands/profile.h"
#include "server/repository/data_set.h"
#include "server/repository/sample.h"

#include <stdio.h>

enum { WARM_UP_RUNS = 3, MOST_PROFILED_RUNS = 50 };

typedef struct {
    const Settings *settings;
    onnxd_engine *engine;
    onnxd_model *model;
    Values *sets;
    size_t set_count, runs_done;
    double *times_ms;
    Profile profile;
    cJSON *report;
} Bench;

static double ms_since(int64_t start) {
    return (double)(onnxd_now() - start) / NS_PER_MS;
}

static Status run_next(Bench *bench, Profile *profile, double *ms) {
    onnxd_run_options options = {.inputs = bench->sets[bench->runs_done++ % bench->set_count].items};
    if (profile) {
        profile_begin_run(profile);
        options.profile = profile_record;
        options.profile_user = profile;
    }
    int64_t start = onnxd_now();
    Status error = run_and_wait(bench->model, &options, NULL);
    *ms = ms_since(start);
    return error;
}

static Status load_and_run_once(Bench *bench) {
    const TextList *folders = &bench->settings->inputs;
    int64_t start = onnxd_now();
    TRY(engine_from_settings(bench->settings, &bench->engine));
    TRY(load_model_argument(bench->engine, bench->settings, &bench->model));
    double load_ms = ms_since(start), first_ms;
    for (size_t i = 0; i < folders->count; i++)
        TRY(data_set_read_inputs(folders->items[i], onnxd_model_signature(bench->model), &bench->sets[i]));
    if (folders->count) {
        TRY(run_next(bench, NULL, &first_ms));
    } else {
        start = onnxd_now();
        TRY(onnxd_error_wrap(sample_that_runs(bench->model, &(onnxd_run_options){0}, bench->sets),
                             "the model refuses made-up inputs, so give it real ones with --inputs"));
        first_ms = ms_since(start);
    }
    cJSON_AddNumberToObject(bench->report, "load_ms", load_ms);
    cJSON_AddNumberToObject(bench->report, "first_answer_ms", load_ms + first_ms);
    return NULL;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* From /proc, because getrusage would count the peak of the process that started this one. */
static double peak_rss_mb(void) {
    Buffer status = {0};
    Status error = file_read("/proc/self/status", &status);
    const char *line = error ? NULL : strstr(status.data, "VmHWM:");
    double kib = line ? strtod(line + strlen("VmHWM:"), NULL) : 0;
    onnxd_error_free(error);
    buffer_free(&status);
    return kib / 1024;
}

static Status time_runs(Bench *bench) {
    size_t runs = bench->settings->runs;
    double *times = bench->times_ms;
    for (size_t i = 0; i < smaller(WARM_UP_RUNS, runs - 1); i++)
        TRY(run_next(bench, NULL, &times[0]));
    for (size_t i = 0; i < runs; i++)
        TRY(run_next(bench, NULL, &times[i]));
    qsort(times, runs, sizeof *times, ascending);
    onnxd_engine_info engine = onnxd_engine_describe(bench->engine);
    cJSON_AddNumberToObject(bench->report, "median_ms", (times[(runs - 1) / 2] + times[runs / 2]) / 2);
    cJSON_AddNumberToObject(bench->report, "min_ms", times[0]);
    cJSON_AddNumberToObject(bench->report, "p99_ms", times[(runs * 99 + 99) / 100 - 1]);
    cJSON_AddNumberToObject(bench->report, "peak_rss_mb", peak_rss_mb());
    cJSON_AddNumberToObject(bench->report, "model_mb", (double)onnxd_model_memory(bench->model) / MIB);
    cJSON_AddNumberToObject(bench->report, "runs", (double)runs);
    cJSON_AddNumberToObject(bench->report, "threads", engine.threads);
    cJSON_AddStringToObject(bench->report, "isa", engine.isa);
    cJSON_AddStringToObject(bench->report, "gemm", engine.gemm);
    return NULL;
}

/* These are runs of their own, so that recording does not slow the timed ones. */
static Status profile_runs(Bench *bench) {
    const Settings *settings = bench->settings;
    size_t runs = settings->profile ? smaller(settings->runs, MOST_PROFILED_RUNS) : settings->trace != NULL;
    for (double ms; runs; runs--)
        TRY(run_next(bench, &bench->profile, &ms));
    if (settings->trace)
        TRY(profile_write_trace(&bench->profile, settings->trace));
    return settings->profile ? profile_report(&bench->profile, bench->report) : NULL;
}

static Status print_report(const Bench *bench) {
    if (bench->settings->json) {
        char *text = json_print_whole(bench->report);
        if (!text)
            return out_of_memory();
        puts(text);
        cJSON_free(text);
        return NULL;
    }
    for (const cJSON *item = bench->report->child; item; item = item->next) {
        if (cJSON_IsNumber(item))
            printf("%-16s %.5g\n", item->string, item->valuedouble);
        else if (cJSON_IsString(item))
            printf("%-16s %s\n", item->string, item->valuestring);
    }
    if (bench->settings->profile)
        profile_print(bench->report);
    return NULL;
}

static Status measure(Bench *bench) {
    if (!bench->sets || !bench->times_ms || !bench->report)
        return out_of_memory();
    TRY(load_and_run_once(bench));
    TRY(time_runs(bench));
    TRY(profile_runs(bench));
    return print_report(bench);
}

Status bench_command(const Settings *settings) {
    Bench bench = {.settings = settings,
                   .set_count = larger(settings->inputs.count, 1),
                   .times_ms = calloc(settings->runs, sizeof(double)),
                   .profile = {PTHREAD_MUTEX_INITIALIZER},
                   .report = cJSON_CreateObject()};
    bench.sets = calloc(bench.set_count, sizeof *bench.sets);
    Status error = measure(&bench);
    for (size_t i = 0; bench.sets && i < bench.set_count; i++)
        values_free(&bench.sets[i]);
    free(bench.sets);
    free(bench.times_ms);
    buffer_free(&bench.profile.events);
    cJSON_Delete(bench.report);
    onnxd_model_release(bench.model);
    onnxd_engine_free(bench.engine);
    return error;
}
