/* A run of a model's main graph: the topological scheduler.
 *
 * A step is ready when its producers have ended. A worker takes the earliest ready step, so one worker alone
 * follows the graph's order; when two heavy steps are ready and the pool has more idle workers than the
 * first can use, the run's task is posted to bring one in. The same task is how a run that gives way to
 * another model is taken up again.
 *
 * Locks: `lock` guards the fields below it. The pool's lock may be taken under it. No step runs under it.
 * Lifetime: the caller, the queued task and each worker inside hold a reference, so `done` may free the run
 * while a stale task still waits in the lane. */
#include "engine/exec/frame.h"
#include "engine/exec/inputs.h"
#include "engine/runtime/memory.h"

#include <pthread.h>
#include <semaphore.h>

#define NO_STEP SIZE_MAX

struct onnxd_run {
    atomic_size_t references;
    onnxd_task task;
    onnxd_model *model;
    const Graph *graph;
    Context context;
    Value **inputs, **outputs;
    bool *wanted;
    Plan *plan; /* until the frame has it */
    Frame frame;
    void (*done)(void *user, onnxd_error *error);
    void *user;

    pthread_mutex_t lock;
    bool started, queued, ended;
    int workers;
    Status error;
    int64_t nanoseconds;
    size_t steps_left, first_ready_word, ready_count;
    uint64_t *ready; /* a bit for each step */
    uint32_t *waits;
};

static void release_run(onnxd_run *run) {
    if (atomic_fetch_sub(&run->references, 1) != 1)
        return;
    pthread_mutex_destroy(&run->lock);
    onnxd_free(run);
}

/* ---- Under the lock ---- */

static void mark_ready(onnxd_run *run, size_t step) {
    run->ready[step / 64] |= (uint64_t)1 << step % 64;
    run->first_ready_word = MIN(run->first_ready_word, step / 64);
    run->ready_count++;
}

static size_t earliest_ready(onnxd_run *run) {
    if (!run->ready_count || run->error)
        return NO_STEP;
    while (!run->ready[run->first_ready_word])
        run->first_ready_word++;
    return run->first_ready_word * 64 + __builtin_ctzll(run->ready[run->first_ready_word]);
}

static void queue_task(onnxd_run *run) {
    if (run->queued)
        return;
    run->queued = true;
    run->references++;
    onnxd_lane_post_first(run->model->lane, &run->task);
}

static const PlanStep *take_step(onnxd_run *run) {
    const size_t index = earliest_ready(run);
    if (index == NO_STEP)
        return NULL;
    run->ready[index / 64] &= ~((uint64_t)1 << index % 64);
    run->ready_count--;
    const PlanStep *steps = run->frame.plan->steps;
    Pool *pool = run->context.pool;
    if (steps[index].heavy && run->ready_count && pool && steps[earliest_ready(run)].heavy &&
        pool_available(pool) > MAX(steps[index].usable_workers, 1)) {
        run->context.branched = true;
        queue_task(run);
    }
    return &steps[index];
}

static void end_step(onnxd_run *run, const PlanStep *step, Status status) {
    if (status && run->error)
        onnxd_error_free(status);
    else if (status)
        run->error = status;
    /* A branch on another worker need not finish. */
    if (status)
        run->context.cancelled = true;
    for (uint32_t i = 0; i < step->follower_count; i++)
        if (--run->waits[step->followers[i]] == 0)
            mark_ready(run, step->followers[i]);
    run->steps_left--;
}

/* Returns when nothing is ready, or after queueing the run behind a lane that has had less time. */
static void run_steps(onnxd_run *run) {
    int64_t now = onnxd_now();
    for (const PlanStep *step; (step = take_step(run));) {
        pthread_mutex_unlock(&run->lock);
        const int64_t start = now;
        Status status = context_check(&run->context, now);
        if (!status)
            status = frame_run_step(&run->frame, step);
        now = onnxd_now();
        const bool yield = run->context.pool && pool_should_yield(now);
        pthread_mutex_lock(&run->lock);
        run->nanoseconds += now - start;
        end_step(run, step, status);
        if (yield && earliest_ready(run) != NO_STEP) {
            queue_task(run);
            return;
        }
    }
}

/* ---- By one worker alone ---- */

static Status begin(onnxd_run *run) {
    Plan *plan = run->plan;
    run->plan = NULL;
    if (!plan)
        TRY(plan_get(&run->context, (PlanKey){run->graph, run->inputs, run->wanted}, &plan));
    TRY(frame_begin(&run->frame, &run->context, plan, run->inputs));
    const size_t words = CEIL_DIV(plan->step_count, 64);
    TRY(MEMORY_NEW(run->context.budget, run->ready, words + CEIL_DIV(plan->step_count, 2)));
    run->waits = (uint32_t *)(run->ready + words);
    run->steps_left = plan->step_count;
    for (size_t i = 0; i < plan->step_count; i++)
        if ((run->waits[i] = plan->waits[i]) == 0)
            mark_ready(run, i);
    return OK;
}

/* Falls at once and rises slowly: one preempted run should not end serving in place. */
static void record_time(Plan *plan, int64_t nanoseconds) {
    const int64_t previous = atomic_load_explicit(&plan->nanoseconds, memory_order_relaxed);
    const int64_t estimate =
        !previous || nanoseconds < previous ? nanoseconds : previous + (nanoseconds - previous) / 8;
    atomic_store_explicit(&plan->nanoseconds, MAX(estimate, 1), memory_order_relaxed);
}

static void finish(onnxd_run *run) {
    if (!run->error) {
        frame_outputs(&run->frame, run->outputs);
        record_time(run->frame.plan, run->nanoseconds);
    }
    frame_end(&run->frame);
    run->done(run->user, run->error);
}

/* Takes over a reference to the run. */
static void work(onnxd_run *run, bool from_queue) {
    pthread_mutex_lock(&run->lock);
    run->queued &= !from_queue;
    if (!run->started) {
        run->started = true;
        run->error = begin(run);
    }
    run->workers++;
    run_steps(run);
    const bool last = --run->workers == 0 && !run->ended && (run->error || !run->steps_left);
    run->ended |= last;
    pthread_mutex_unlock(&run->lock);
    if (last)
        finish(run);
    release_run(run);
}

static void work_from_queue(onnxd_task *task) {
    work(CONTAINER_OF(task, onnxd_run, task), true);
}

/* ---- The public calls ---- */

onnxd_error *onnxd_run_new(onnxd_model *model, const onnxd_run_options *options, onnxd_run **result) {
    *result = NULL;
    const size_t inputs = model->signature.input_count, outputs = model->signature.output_count;
    onnxd_run *run;
    TRY(memory_new(NULL, 1, sizeof *run + (inputs + outputs) * sizeof(Value *) + outputs, (void *)&run));
    run->references = 1;
    run->task.run = work_from_queue;
    run->model = onnxd_model_retain(model);
    run->context = (Context){
        model->engine->pool, model->engine->route, budget_retain(options->budget), options->deadline, false,
        options->profile,    options->profile_user};
    run->inputs = (Value **)(run + 1);
    run->outputs = run->inputs + inputs;
    run->wanted = (bool *)(run->outputs + outputs);
    for (size_t i = 0; i < outputs; i++)
        run->wanted[i] = !options->wanted || options->wanted[i];
    pthread_mutex_init(&run->lock, NULL);
    Status status = bind_inputs(model, options->inputs, options->budget, run->inputs, &run->graph);
    if (status) {
        onnxd_run_free(run);
        return status;
    }
    run->plan = plan_find((PlanKey){run->graph, run->inputs, run->wanted});
    *result = run;
    return OK;
}

static void prepare_start(onnxd_run *run, void (*done)(void *user, onnxd_error *error), void *user) {
    run->done = done;
    run->user = user;
    run->references++;
}

void onnxd_run_submit(onnxd_run *run, void (*done)(void *user, onnxd_error *error), void *user) {
    prepare_start(run, done, user);
    if (pool_switch_lane(run->model->lane)) {
        work(run, false);
        return;
    }
    run->queued = true;
    onnxd_lane_post(run->model->lane, &run->task);
}

typedef struct {
    sem_t ended;
    Status error;
} RunWaiter;

static void wake_waiter(void *user, onnxd_error *error) {
    RunWaiter *waiter = user;
    waiter->error = error;
    sem_post(&waiter->ended);
}

/* The calling thread does the work itself, so a run costs no hand-over unless another worker ends it. */
static Status work_and_wait(onnxd_run *run) {
    RunWaiter waiter = {0};
    sem_init(&waiter.ended, 0, 0);
    prepare_start(run, wake_waiter, &waiter);
    const bool on_pool = run->context.pool != NULL;
    if (on_pool)
        pool_enter(run->model->lane);
    work(run, false);
    if (on_pool)
        pool_leave();
    while (sem_wait(&waiter.ended) != 0)
        ;
    sem_destroy(&waiter.ended);
    return waiter.error;
}

onnxd_error *onnxd_run_wait(onnxd_run *run) {
    return work_and_wait(run);
}

onnxd_error *onnxd_run_here(onnxd_run *run) {
    run->context.pool = NULL;
    return work_and_wait(run);
}

int64_t onnxd_run_estimate(const onnxd_run *run) {
    const int64_t nanoseconds = run->plan && run->plan->predictable ? run->plan->nanoseconds : 0;
    return nanoseconds ? nanoseconds : -1;
}

void onnxd_run_cancel(onnxd_run *run) {
    run->context.cancelled = true;
}

onnxd_value *onnxd_run_output(const onnxd_run *run, size_t index) {
    return run->outputs[index];
}

void onnxd_run_free(onnxd_run *run) {
    if (!run)
        return;
    const onnxd_signature *signature = &run->model->signature;
    for (size_t i = 0; i < signature->input_count + signature->output_count; i++)
        value_release(run->inputs[i]);
    onnxd_free(run->ready);
    plan_release(run->plan);
    onnxd_budget_release(run->context.budget);
    onnxd_model_release(run->model);
    release_run(run);
}
