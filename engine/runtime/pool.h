/* The worker pool: lanes of tasks that share the CPUs fairly, and parallel loops for idle workers. */
#ifndef ENGINE_RUNTIME_POOL_H
#define ENGINE_RUNTIME_POOL_H

#include "engine/runtime/error.h"
#include "engine/runtime/tile.h"
#include "engine/runtime/util.h"

typedef struct Pool Pool;

Status pool_new(int threads, Pool **result);
/* Runs the tasks still queued first. */
void pool_free(Pool *pool);
Status pool_new_lane(Pool *pool, onnxd_lane **lane);
onnxd_lane *pool_retain_lane(onnxd_lane *lane);

int pool_places(const Pool *pool);
/* 1 plus the number of workers with nothing to do. */
int pool_available(const Pool *pool);

/* Makes the calling thread a worker serving `lane`, waiting its turn if all are busy, until pool_leave. */
void pool_enter(onnxd_lane *lane);
void pool_leave(void);
/* On a worker of the lane's pool: charges its time from now on to `lane`. Elsewhere returns false. */
bool pool_switch_lane(onnxd_lane *lane);
/* A small number that tells the calling thread from others. */
int pool_thread_number(void);

/* Whether the calling worker has used up its slice while a lane that has had less is waiting. */
bool pool_should_yield(int64_t now);
/* For work that cannot leave its stack: hands this worker's place to another thread and blocks until the
 * lane's turn comes again. */
void pool_yield_in_place(void);

typedef struct {
    size_t count;
    double cycles; /* of one item */
    size_t scratch_bytes;
    onnxd_budget *budget;
    TileFunction *function;
    void *argument;
    Status (*checkpoint)(void *context); /* called by the owner between tiles */
    void *context;
} ParallelLoop;

/* Runs the loop on the calling thread and on idle workers of `pool`, which may be NULL. */
Status pool_run_loop(Pool *pool, const ParallelLoop *loop);

#endif
