/* The worker pool.
 *
 * The pool has `places`, one for each CPU, and a thread works or spins only while it holds one. Places are
 * not tied to threads: a caller that would block anyway borrows one (pool_enter), and a worker that must
 * give way in the middle of a node passes its own to a spare thread (pool_yield_in_place). Both get a place
 * back through a PoolTurn: a task that hands over the place of the worker that takes it.
 *
 * Locks: `lock` guards the lanes' queues and times and the plain counters. Nothing else is taken under it,
 * and no task runs under it. The atomic counters are written under it and read without it as hints. */
#include "engine/runtime/pool.h"

#include "engine/runtime/loops.h"
#include "engine/runtime/memory.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#define SLICE_NS 2000000
/* How long after the last parallel loop an idle worker still expects another. */
#define SPIN_NS 400000
#define QUIET_SECONDS 1
#define MOST_SPARE_THREADS 32
#define STACK_BYTES ((size_t)4 << 20)

struct onnxd_lane {
    Pool *pool;
    atomic_size_t references; /* its creator's, one for each queued task, and one for each serving worker */
    onnxd_task *first, *last;
    int64_t served; /* nanoseconds, comparable with other lanes' */
    onnxd_lane *next_waiting;
};

struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int places, spinning, sleeping, wakeups, yielded;
    atomic_int taken, busy; /* places held, and those of them that are in a task */
    atomic_size_t waiting_tasks;
    onnxd_lane *waiting_lanes;
    int64_t floor; /* what the least-served active lane has had: an idle lane saves up no more */
    _Atomic int64_t last_loop;
    uint64_t tasks_done;
    bool stopping;
    pthread_t *threads;
    int thread_count;
    LoopBoard board;
};

static _Thread_local struct {
    onnxd_lane *lane; /* NULL unless the thread is working for a pool */
    int64_t since;
} current;

typedef struct {
    onnxd_task task; /* with no `run` */
    sem_t granted;
} PoolTurn;

/* ---- Under the lock ---- */

static bool wake_worker(Pool *pool) {
    if (pool->taken == pool->places || pool->sleeping == pool->wakeups)
        return false;
    pool->taken++;
    pool->wakeups++;
    pthread_cond_signal(&pool->wake);
    return true;
}

static void wake_for_tasks(Pool *pool) {
    if (pool->waiting_tasks > (size_t)(pool->spinning + pool->wakeups))
        wake_worker(pool);
}

static void catch_up(onnxd_lane *lane) {
    lane->served = MAX(lane->served, lane->pool->floor - SLICE_NS);
}

static void enqueue(onnxd_lane *lane, onnxd_task *task, bool first) {
    Pool *pool = lane->pool;
    lane->references++;
    if (!lane->first) {
        catch_up(lane);
        lane->next_waiting = pool->waiting_lanes;
        pool->waiting_lanes = lane;
        task->next = NULL;
        lane->first = lane->last = task;
    } else if (first) {
        task->next = lane->first;
        lane->first = task;
    } else {
        task->next = NULL;
        lane->last = lane->last->next = task;
    }
    pool->waiting_tasks++;
    wake_for_tasks(pool);
}

static onnxd_lane **least_served(Pool *pool) {
    onnxd_lane **least = &pool->waiting_lanes;
    for (onnxd_lane **link = least; *link; link = &(*link)->next_waiting)
        if ((*link)->served <= (*least)->served)
            least = link;
    return least;
}

/* The caller gets the task's reference to its lane. */
static onnxd_task *dequeue(Pool *pool, onnxd_lane **from) {
    onnxd_lane **link = least_served(pool), *lane = *from = *link;
    onnxd_task *task = lane->first;
    lane->first = task->next;
    if (!lane->first)
        *link = lane->next_waiting;
    pool->floor = MAX(pool->floor, lane->served);
    pool->waiting_tasks--;
    return task;
}

static void charge(int64_t now) {
    current.lane->served += now - current.since;
    current.since = now;
}

static void finish_serving(Pool *pool) {
    charge(onnxd_now());
    onnxd_lane_release(current.lane);
    current.lane = NULL;
    pool->busy--;
    pool->tasks_done++;
}

/* ---- Workers ---- */

static bool loops_expected(const Pool *pool) {
    return onnxd_now() - pool->last_loop < SPIN_NS;
}

/* Entered and left with the lock. */
static void spin(Pool *pool) {
    pool->spinning++;
    pthread_mutex_unlock(&pool->lock);
    while (!pool->waiting_tasks) {
        if (loops_help(&pool->board))
            pool->last_loop = onnxd_now();
        else if (!loops_expected(pool))
            break;
        for (int i = 0; i < 4; i++)
            cpu_relax();
    }
    pthread_mutex_lock(&pool->lock);
    pool->spinning--;
}

/* Entered and left with the lock. Returns false once it has no place. */
static bool serve_task(Pool *pool) {
    onnxd_lane *lane;
    onnxd_task *task = dequeue(pool, &lane);
    pool->busy++;
    if (!task->run) {
        sem_post(&CONTAINER_OF(task, PoolTurn, task)->granted);
        return false;
    }
    pthread_mutex_unlock(&pool->lock);
    current.lane = lane;
    current.since = onnxd_now();
    task->run(task);
    pthread_mutex_lock(&pool->lock);
    finish_serving(pool);
    return true;
}

static void work_while_placed(Pool *pool) {
    for (;;) {
        if (!pool->waiting_tasks && (pool->busy > 0 || loops_expected(pool)))
            spin(pool);
        if (!pool->waiting_tasks)
            break;
        if (!serve_task(pool))
            return;
    }
    pool->taken--;
}

/* Sleeps until given a place, and returns idle memory if the pool stays quiet. False when stopping. */
static bool wait_for_place(Pool *pool) {
    pool->sleeping++;
    wake_for_tasks(pool);
    for (bool trimmed = false; !pool->wakeups && !pool->stopping;) {
        const uint64_t tasks_done = pool->tasks_done;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += QUIET_SECONDS;
        if (trimmed) {
            pthread_cond_wait(&pool->wake, &pool->lock);
            trimmed = false;
        } else if (pthread_cond_timedwait(&pool->wake, &pool->lock, &until) == ETIMEDOUT && !pool->taken &&
                   tasks_done == pool->tasks_done) {
            pthread_mutex_unlock(&pool->lock);
            onnxd_memory_trim();
            pthread_mutex_lock(&pool->lock);
            trimmed = true;
        }
    }
    pool->sleeping--;
    if (!pool->wakeups)
        return false;
    pool->wakeups--;
    return true;
}

static void *worker_main(void *argument) {
    Pool *pool = argument;
    pthread_setname_np(pthread_self(), "onnxd-worker");
    pthread_mutex_lock(&pool->lock);
    while (wait_for_place(pool))
        work_while_placed(pool);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Workers take no signals, whatever the host program does with them. Called with the lock. */
static bool start_thread(Pool *pool) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const bool started =
        pthread_create(&pool->threads[pool->thread_count], &attributes, worker_main, pool) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pool->thread_count += started;
    return started;
}

static void wake_helpers(Pool *pool, size_t wanted) {
    pool->last_loop = onnxd_now();
    if (pool->taken == pool->places)
        return;
    pthread_mutex_lock(&pool->lock);
    for (size_t awake = pool->spinning + pool->wakeups; awake < wanted && wake_worker(pool); awake++)
        ;
    pthread_mutex_unlock(&pool->lock);
}

static Status start_pool(Pool *pool) {
    TRY(MEMORY_NEW(NULL, pool->threads, pool->places + MOST_SPARE_THREADS));
    TRY(MEMORY_NEW(NULL, pool->board.slots, pool->places));
    pthread_mutex_lock(&pool->lock);
    while (pool->thread_count < pool->places && start_thread(pool))
        ;
    pthread_mutex_unlock(&pool->lock);
    return pool->thread_count == pool->places
               ? OK
               : onnxd_error_new(ONNXD_NO_MEMORY, "cannot start %d threads", pool->places);
}

Status pool_new(int threads, Pool **result) {
    Pool *pool;
    TRY(MEMORY_NEW(NULL, pool, 1));
    pool->places = threads;
    pool->board = (LoopBoard){NULL, threads, &pool->waiting_tasks, wake_helpers, pool};
    pthread_mutex_init(&pool->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    Status status = start_pool(pool);
    if (status)
        pool_free(pool);
    *result = status ? NULL : pool;
    return status;
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    while (pool->waiting_tasks || pool->busy) {
        pthread_mutex_unlock(&pool->lock);
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        pthread_mutex_lock(&pool->lock);
    }
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    onnxd_free(pool->board.slots);
    onnxd_free(pool->threads);
    onnxd_free(pool);
}

int pool_places(const Pool *pool) {
    return pool->places;
}

int pool_available(const Pool *pool) {
    const int64_t idle = pool->places - pool->busy - (int64_t)pool->waiting_tasks;
    return (int)CLAMP(idle + 1, 1, pool->places);
}

Status pool_run_loop(Pool *pool, const ParallelLoop *loop) {
    return loops_run(pool ? &pool->board : NULL, loop);
}

int pool_thread_number(void) {
    static atomic_int threads_seen;
    static _Thread_local int number;
    if (!number)
        number = ++threads_seen;
    return number;
}

/* ---- Lanes ---- */

Status pool_new_lane(Pool *pool, onnxd_lane **lane) {
    TRY(MEMORY_NEW(NULL, *lane, 1));
    (*lane)->pool = pool;
    (*lane)->references = 1;
    return OK;
}

onnxd_lane *pool_retain_lane(onnxd_lane *lane) {
    lane->references++;
    return lane;
}

void onnxd_lane_release(onnxd_lane *lane) {
    if (lane && atomic_fetch_sub(&lane->references, 1) == 1)
        onnxd_free(lane);
}

static void post(onnxd_lane *lane, onnxd_task *task, bool first) {
    Pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    enqueue(lane, task, first);
    pthread_mutex_unlock(&pool->lock);
}

void onnxd_lane_post(onnxd_lane *lane, onnxd_task *task) {
    post(lane, task, false);
}

void onnxd_lane_post_first(onnxd_lane *lane, onnxd_task *task) {
    post(lane, task, true);
}

/* ---- Taking turns ---- */

/* Entered with the lock and left without it, holding a place and serving `lane`. */
static void await_turn(onnxd_lane *lane, bool first) {
    PoolTurn turn = {0};
    sem_init(&turn.granted, 0, 0);
    enqueue(lane, &turn.task, first);
    pthread_mutex_unlock(&lane->pool->lock);
    while (sem_wait(&turn.granted) != 0)
        ;
    sem_destroy(&turn.granted);
    current.lane = lane;
    current.since = onnxd_now();
}

void pool_enter(onnxd_lane *lane) {
    Pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    if (pool->waiting_tasks || pool->taken == pool->places) {
        await_turn(lane, false);
        return;
    }
    pool->taken++;
    pool->busy++;
    lane->references++;
    catch_up(lane);
    pthread_mutex_unlock(&pool->lock);
    current.lane = lane;
    current.since = onnxd_now();
}

void pool_leave(void) {
    Pool *pool = current.lane->pool;
    pthread_mutex_lock(&pool->lock);
    finish_serving(pool);
    pool->taken--;
    wake_for_tasks(pool);
    pthread_mutex_unlock(&pool->lock);
}

bool pool_switch_lane(onnxd_lane *lane) {
    onnxd_lane *previous = current.lane;
    if (!previous || previous->pool != lane->pool)
        return false;
    if (previous == lane)
        return true;
    pthread_mutex_lock(&lane->pool->lock);
    charge(onnxd_now());
    catch_up(lane);
    pthread_mutex_unlock(&lane->pool->lock);
    lane->references++;
    current.lane = lane;
    onnxd_lane_release(previous);
    return true;
}

bool pool_should_yield(int64_t now) {
    onnxd_lane *lane = current.lane;
    if (!lane || now - current.since < SLICE_NS)
        return false;
    Pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    charge(now);
    const onnxd_lane *rival = *least_served(pool);
    const bool yield = rival && rival->served < lane->served;
    if (!yield)
        pool->floor = MAX(pool->floor, lane->served);
    pthread_mutex_unlock(&pool->lock);
    return yield;
}

void pool_yield_in_place(void) {
    onnxd_lane *lane = current.lane;
    Pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    const bool needs_spare = pool->thread_count - pool->yielded <= pool->places;
    if (needs_spare && (pool->yielded == MOST_SPARE_THREADS || !start_thread(pool))) {
        pthread_mutex_unlock(&pool->lock);
        return;
    }
    pool->yielded++;
    pool->busy--;
    pool->taken--;
    await_turn(lane, true);
    onnxd_lane_release(lane); /* the turn brought a second reference */
    pthread_mutex_lock(&pool->lock);
    pool->yielded--;
    pthread_mutex_unlock(&pool->lock);
}
