/* The decoded requests of one model version that wait for a worker, oldest first. */
#ifndef SERVER_SCHEDULE_QUEUE_H
#define SERVER_SCHEDULE_QUEUE_H

#include "server/base/common.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    _Atomic int64_t waiting; /* admitted and not yet running, whether decoded or not */

    pthread_mutex_t lock; /* guards the rest, and the fields of its requests that say so */
    struct Request *head, *tail;
    _Atomic int running;
    onnxd_task dispatch; /* starts the next run */
    bool dispatch_posted;
    double ns_per_element; /* of input, in recent runs; 0 before the first */
    int64_t rows_that_fit; /* 0, or what is left after batches ran out of memory */
} Queue;

#endif
