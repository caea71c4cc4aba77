/* The prepared jobs of one model version that wait for a run, oldest first. A version only holds it:
 * serving/queue.c does all the work. */
#ifndef SERVER_REPOSITORY_QUEUE_H
#define SERVER_REPOSITORY_QUEUE_H

#include "server/base/common.h"

#include <pthread.h>
#include <stdatomic.h>

/* What recent runs of one task have shown. */
typedef struct {
    double ns_per_unit;    /* 0 before the first */
    int64_t rows_that_fit; /* 0, or what is left after batches ran out of memory */
} Pace;

typedef struct {
    _Atomic int64_t waiting; /* admitted and not yet running, whether prepared or not */

    /* For serving/admission.c, in nanoseconds; 0 until measured. */
    _Atomic int64_t interval, service_time;
    _Atomic int64_t last_move; /* when a job last left for its first run, or came to an empty queue */

    pthread_mutex_t lock; /* guards the rest, and the fields of its jobs that say so */
    struct Job *head, *tail;
    _Atomic int running;
    onnxd_task dispatch; /* starts the next run */
    bool dispatch_posted;
    Pace tensors_pace, own_pace; /* the second is of the task that the model's folder has */
} Queue;

#endif
