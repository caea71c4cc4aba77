#include "server/base/metrics.h"

#include <math.h>

const int64_t time_bounds[TIME_BOUNDS] = {
    10000,    50000,    100000,    250000,    500000,    1000000,    2500000,    5000000,     10000000,
    25000000, 50000000, 100000000, 250000000, 500000000, 1000000000, 2500000000, 10000000000, 60000000000};
const int64_t size_bounds[SIZE_BOUNDS] = {1, 2, 4, 8, 16, 32, 64, 128, 256};
const int64_t difference_bounds[DIFFERENCE_BOUNDS] = {0,       1000,     10000,     100000,
                                                      1000000, 10000000, 100000000, 1000000000};
const StatusCode counted_statuses[COUNTED_STATUSES] = {
    STATUS_OK,           STATUS_BAD_REQUEST, STATUS_UNAUTHORIZED,     STATUS_FORBIDDEN, STATUS_NOT_FOUND,
    STATUS_WRONG_METHOD, STATUS_TOO_LARGE,   STATUS_UNKNOWN_ENCODING, STATUS_BUSY,      STATUS_CLIENT_LEFT,
    STATUS_INTERNAL,     STATUS_UNAVAILABLE, STATUS_DEADLINE};

static void observe(Histogram *histogram, const int64_t *bounds, size_t bound_count, int64_t value) {
    size_t bucket = 0;
    while (bucket < bound_count && value > bounds[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->buckets[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum, value, memory_order_relaxed);
}

void metrics_count_request(Metrics *metrics, StatusCode status) {
    for (size_t i = 0; i < COUNTED_STATUSES; i++)
        if (counted_statuses[i] == status)
            atomic_fetch_add_explicit(&metrics->requests[i], 1, memory_order_relaxed);
}

void metrics_observe_time(Histogram *histogram, int64_t nanoseconds) {
    observe(histogram, time_bounds, TIME_BOUNDS, nanoseconds);
}

void metrics_observe_stages(Metrics *metrics, const int64_t nanoseconds[STAGE_COUNT]) {
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        metrics_observe_time(&metrics->stages[stage], nanoseconds[stage]);
}

void metrics_observe_batch(Metrics *metrics, size_t requests) {
    observe(&metrics->batch_sizes, size_bounds, SIZE_BOUNDS, (int64_t)requests);
}

void metrics_observe_difference(Metrics *metrics, double difference, bool class_differs) {
    metrics->other_classes += class_differs;
    observe(&metrics->differences, difference_bounds, DIFFERENCE_BOUNDS,
            (int64_t)ceil(difference * DIFFERENCE_UNIT));
}
