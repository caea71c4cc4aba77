/* Triton's statistics, read from the same counters as /metrics. */
#ifndef SERVER_PROTOCOLS_OIP_STATISTICS_H
#define SERVER_PROTOCOLS_OIP_STATISTICS_H

#include "server/serving/service.h"

/* The members of inference_stats, in the order of their field numbers. Nothing is cached, but perf_analyzer
 * reads the last two without looking whether they are there. */
enum {
    OIP_SUCCESS,
    OIP_FAIL,
    OIP_QUEUE,
    OIP_COMPUTE_INPUT,
    OIP_COMPUTE_INFER,
    OIP_COMPUTE_OUTPUT,
    OIP_CACHE_HIT,
    OIP_CACHE_MISS,
    OIP_DURATION_COUNT
};

typedef struct {
    uint64_t count, ns;
} OipDuration;

typedef struct {
    const char *name;
    int64_t version;
    uint64_t last_inference; /* milliseconds since 1970, or 0 */
    uint64_t inference_count, execution_count;
    OipDuration durations[OIP_DURATION_COUNT];
} OipStatistics;

typedef void OipStatisticsVisit(const OipStatistics *statistics, void *user);

/* Shows each usable version that `spec` covers, under the repository's lock. Without a name it covers all. */
bool oip_statistics(Service *service, const ModelSpec *spec, OipStatisticsVisit *visit, void *user,
                    Failure *failure);

#endif
