/* The counters of one model version. Any thread may update or read them, without a lock. */
#ifndef SERVER_BASE_METRICS_H
#define SERVER_BASE_METRICS_H

#include "server/base/status.h"

#include <stdatomic.h>

typedef enum { STAGE_QUEUE, STAGE_DECODE, STAGE_COMPUTE, STAGE_ENCODE, STAGE_TOTAL, STAGE_COUNT } Stage;

typedef enum {
    SHADOW_COMPARED,
    SHADOW_INCOMPARABLE,
    SHADOW_FAILED,
    SHADOW_SKIPPED,
    SHADOW_OUTCOMES
} ShadowOutcome;

enum { DIFFERENCE_UNIT = 1000000000 };
enum { TIME_BOUNDS = 18, SIZE_BOUNDS = 9, DIFFERENCE_BOUNDS = 8, COUNTED_STATUSES = 13 };
extern const int64_t time_bounds[TIME_BOUNDS]; /* nanoseconds */
extern const int64_t size_bounds[SIZE_BOUNDS];
extern const int64_t difference_bounds[DIFFERENCE_BOUNDS]; /* in parts of DIFFERENCE_UNIT */
extern const StatusCode counted_statuses[COUNTED_STATUSES];

/* Each observation is in one bucket: the first whose bound it does not pass, or the one after them all. */
typedef struct {
    _Atomic uint64_t buckets[TIME_BOUNDS + 1], sum;
} Histogram;

typedef struct {
    _Atomic uint64_t requests[COUNTED_STATUSES], loads, failed_loads;
    _Atomic uint64_t rows;        /* of the requests that succeeded; 1 for each that cannot be merged */
    _Atomic uint64_t failed_ns;   /* spent on the others */
    _Atomic int64_t last_success; /* an onnxd_now time, or 0 */
    Histogram stages[STAGE_COUNT], batch_sizes;
    /* Of a model that generates. */
    _Atomic uint64_t prompt_tokens, cached_tokens, generated_tokens;
    Histogram first_token, next_token;
    /* Of a shadow. */
    _Atomic uint64_t shadows[SHADOW_OUTCOMES], other_classes;
    Histogram differences;
} Metrics;

void metrics_count_request(Metrics *metrics, StatusCode status);
void metrics_observe_stages(Metrics *metrics, const int64_t nanoseconds[STAGE_COUNT]);
void metrics_observe_time(Histogram *histogram, int64_t nanoseconds);
/* One run, which served this many requests. */
void metrics_observe_batch(Metrics *metrics, size_t requests);
void metrics_observe_difference(Metrics *metrics, double difference, bool class_differs);

#endif
