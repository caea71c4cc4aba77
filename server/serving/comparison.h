/* How far the results of two versions differ, for one request. */
#ifndef SERVER_SERVING_COMPARISON_H
#define SERVER_SERVING_COMPARISON_H

#include "server/base/values.h"

/* What a job has made, as values that outlast it. */
typedef struct TaskResults {
    Values values;
    const onnxd_port *ports; /* that name them; or NULL, if their order is the same for every model */
} TaskResults;

typedef struct {
    bool is_possible;   /* the shadow has each of the real results, of the same kind and shape */
    double difference;  /* the largest in any result, relative to its largest value: from 0 to 2 */
    bool class_differs; /* the largest of a row of floats is elsewhere, or a label is another */
} Comparison;

Comparison compare_results(const TaskResults *real, const TaskResults *shadow);

#endif
