#include "server/protocols/oip/statistics.h"

#include <time.h>

static OipDuration duration_of(const Histogram *histogram) {
    OipDuration duration = {0, histogram->sum};
    for (size_t i = 0; i < COUNT_OF(histogram->buckets); i++)
        duration.count += histogram->buckets[i];
    return duration;
}

static uint64_t epoch_ms(int64_t time) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (now.tv_sec * NS_PER_SECOND + now.tv_nsec - (onnxd_now() - time)) / NS_PER_MS;
}

static OipStatistics statistics_of(const Model *model, const Version *version) {
    const Metrics *metrics = &version->metrics;
    OipStatistics statistics = {model->name,
                                version->number,
                                metrics->last_success ? epoch_ms(metrics->last_success) : 0,
                                metrics->rows,
                                duration_of(&metrics->batch_sizes).count,
                                {[OIP_SUCCESS] = duration_of(&metrics->stages[STAGE_TOTAL]),
                                 [OIP_FAIL] = {0, metrics->failed_ns},
                                 [OIP_QUEUE] = duration_of(&metrics->stages[STAGE_QUEUE]),
                                 [OIP_COMPUTE_INPUT] = duration_of(&metrics->stages[STAGE_DECODE]),
                                 [OIP_COMPUTE_INFER] = duration_of(&metrics->stages[STAGE_COMPUTE]),
                                 [OIP_COMPUTE_OUTPUT] = duration_of(&metrics->stages[STAGE_ENCODE])}};
    for (size_t i = 0; i < COUNTED_STATUSES; i++)
        if (counted_statuses[i] != STATUS_OK)
            statistics.durations[OIP_FAIL].count += metrics->requests[i];
    return statistics;
}

typedef struct {
    const ModelSpec *spec;
    OipStatisticsVisit *visit;
    void *user;
    Failure *failure;
} Survey;

static void survey_model(const Model *model, void *user) {
    const Survey *survey = user;
    const ModelSpec *spec = survey->spec;
    bool all = !spec->name || !spec_picks_version(spec);
    const Version *chosen = all ? NULL : model_select(model, spec, survey->failure);
    for (const Version *version = model->versions; version; version = version->next) {
        if (all ? version_is_usable(version) : version == chosen) {
            OipStatistics statistics = statistics_of(model, version);
            survey->visit(&statistics, survey->user);
        }
    }
}

bool oip_statistics(Service *service, const ModelSpec *spec, OipStatisticsVisit *visit, void *user,
                    Failure *failure) {
    Survey survey = {spec, visit, user, failure};
    if (!repository_visit(service->repository, spec->name, survey_model, &survey) && spec->name)
        return fail_unknown_model(failure, spec->name);
    return !failure->error;
}
