/* What runs next. A version has at most one run for each worker, and the rest of its jobs wait here. When a
 * worker is free it takes the oldest, together with those that can share its run. So batches form only from
 * jobs that had to wait anyway. A job that needs another step goes to the back.
 *
 * The queue's lock is taken before any lock of the engine, and is never held while a job advances. */
#include "server/serving/stages.h"

enum { MOST_PASSED_OVER = 256 };

static void dispatch(onnxd_task *task);

static void unlink_job(Queue *queue, Job *previous, Job *job) {
    *(previous ? &previous->next : &queue->head) = job->next;
    if (queue->tail == job)
        queue->tail = previous;
    job->next = NULL;
    job->queued = false;
}

static bool has_room(const Queue *queue) {
    const Job *head = queue->head;
    return head && queue->running < (head->task->steps_in_turn ? 1 : head->service->threads);
}

/* Leaves the lock, having asked for a worker if a run could start. The task goes to the back of the lane, so
 * that bodies which are waiting to be decoded make it into the batch. */
static void unlock_and_dispatch(Version *version) {
    Queue *queue = &version->queue;
    onnxd_model *model = NULL;
    if (!queue->dispatch_posted && has_room(queue)) {
        model = onnxd_model_retain(queue->head->target.instance->model);
        queue->dispatch_posted = true;
        queue->dispatch.run = dispatch;
        version_retain(version);
    }
    pthread_mutex_unlock(&queue->lock);
    if (model)
        onnxd_lane_post(onnxd_model_lane(model), &queue->dispatch);
    onnxd_model_release(model);
}

void queue_add(Job *job) {
    Version *version = job->target.version;
    Queue *queue = &version->queue;
    if (!job->queued_at)
        job->queued_at = version_retain(version);
    version_retain(version); /* the job may end elsewhere as soon as the lock is open */
    pthread_mutex_lock(&queue->lock);
    job->next = NULL;
    *(queue->tail ? &queue->tail->next : &queue->head) = job;
    queue->tail = job;
    job->queued = true;
    unlock_and_dispatch(version);
    version_release(version);
}

static Pace *pace_of(const Job *job) {
    Queue *queue = &job->target.version->queue;
    return job->task->open ? &queue->own_pace : &queue->tensors_pace;
}

static Batch *begin_batch(Job *job) {
    const Pace *pace = pace_of(job);
    double units = pace->ns_per_unit > 0 ? (double)job->limits->batch_time / pace->ns_per_unit + 1 : 0;
    job->led = (Batch){.most_units = (size_t)MIN(units, 1e15), .most_rows = pace->rows_that_fit ?: INT64_MAX};
    return &job->led;
}

static Joining try_joining(Batch **batch, Job *job) {
    const Job *first = *batch ? (*batch)->first : NULL;
    if (first && (job->alone || job->is_shadow || first->is_shadow || job->task != first->task ||
                  job->target.instance != first->target.instance))
        return JOIN_PASSED;
    Batch *joined = *batch ?: begin_batch(job);
    Joining joining = job->task->join(joined, job);
    if (joining != JOIN_TAKEN && joining != JOIN_TAKEN_LAST)
        return joining;
    *batch = job->batch = joined;
    joined->first = joined->first ?: job;
    joined->size++;
    return job->alone ? JOIN_TAKEN_LAST : joining;
}

/* Under the lock. Returns NULL if no job can run. Those that are past caring go to `dead`. */
static Batch *take_batch(Queue *queue, Job **dead) {
    Batch *batch = NULL;
    Job *previous = NULL, *last = NULL;
    size_t passed = 0;
    for (Job *job; passed < MOST_PASSED_OVER && (job = previous ? previous->next : queue->head);) {
        if (!job_is_live(job) || !job_is_in_time(job)) {
            unlink_job(queue, previous, job);
            job->next = *dead;
            *dead = job;
            continue;
        }
        Joining joining = try_joining(&batch, job);
        if (job->batch) {
            unlink_job(queue, previous, job);
            last = last ? (last->next = job) : job;
        } else {
            previous = job;
            passed++;
        }
        if (joining == JOIN_TAKEN_LAST || joining == JOIN_FULL)
            break;
    }
    return batch;
}

/* Under the lock: puts the members of a failed batch back at the front, each to run by itself. */
static void requeue_singly(Queue *queue, Job *first) {
    Job *last = first;
    for (Job *job = first; job; job = job->next) {
        job->alone = job->queued = true;
        last = job;
    }
    last->next = queue->head;
    queue->head = first;
    if (!queue->tail)
        queue->tail = last;
}

/* Under the lock: what this run teaches about the size of the next batch. */
static void learn_from_run(const Batch *batch, int64_t duration, const onnxd_error *error) {
    Pace *pace = pace_of(batch->first);
    double cost = (double)(duration + 1) / (double)(batch->units + 1);
    if (!error)
        pace->ns_per_unit = pace->ns_per_unit > 0 ? (pace->ns_per_unit + cost) / 2 : cost;
    if (!error && pace->rows_that_fit && batch->rows >= pace->rows_that_fit)
        pace->rows_that_fit++;
    if (error && batch->size > 1 &&
        (onnxd_error_code(error) == ONNXD_TOO_LARGE || onnxd_error_code(error) == ONNXD_NO_MEMORY))
        pace->rows_that_fit = batch->rows / 2;
}

/* Returns the members, unless they are to try again. */
static Job *disband(Version *version, Batch *batch, const onnxd_error *error) {
    Job *first = batch->first;
    int64_t now = onnxd_now();
    bool again = error && batch->size > 1;
    pthread_mutex_lock(&version->queue.lock);
    learn_from_run(batch, now - first->stage_begun, error);
    for (Job *job = first; job; job = job->next) {
        job->batch = NULL;
        job_end_stage(job, STAGE_COMPUTE, now);
    }
    if (again)
        requeue_singly(&version->queue, first);
    else if (!first->is_shadow)
        metrics_observe_batch(&version->metrics, batch->size);
    pthread_mutex_unlock(&version->queue.lock);
    return again ? NULL : first;
}

/* Those that are ready to go on are back in the queue before the next batch forms. Returns the others. */
static Job *advance_unfinished(Job *members) {
    Job *finished = NULL, **link = &finished;
    for (Job *job = members, *next; job; job = next) {
        next = job->next;
        job->next = NULL;
        job->stage = JOB_ENCODING;
        if (job->has_more && !job->prepares_more) {
            job_advance(job, true);
        } else {
            *link = job;
            link = &job->next;
        }
    }
    return finished;
}

static void end_step(void *user, Status error) {
    Batch *batch = user;
    Version *version = version_retain(batch->first->target.version);
    onnxd_run *run = batch->run;
    error = error ?: batch->first->task->end_step(batch, run);
    Job *members = disband(version, batch, error);
    onnxd_run_free(run);
    if (members)
        job_succeeds(members, error); /* with an error it is the only one */
    else
        onnxd_error_free(error);
    Job *finished = advance_unfinished(members);
    pthread_mutex_lock(&version->queue.lock);
    version->queue.running--;
    unlock_and_dispatch(version);
    version_release(version);
    for (Job *job = finished, *next; job; job = next) {
        next = job->next;
        job_advance(job, !next);
    }
}

/* Under the lock. */
static void cancel_if_unwanted(const Batch *batch) {
    for (const Job *job = batch->first; job; job = job->next)
        if (!job->aborted)
            return;
    if (batch->run)
        onnxd_run_cancel(batch->run);
}

static void begin_step(Queue *queue, Batch *batch) {
    int64_t now = onnxd_now();
    admission_note_start(queue, batch, now);
    for (Job *job = batch->first; job; job = job->next)
        job_end_stage(job, STAGE_QUEUE, now);
    onnxd_run *run = NULL;
    Status error = batch->first->task->begin_step(batch, &run);
    pthread_mutex_lock(&queue->lock);
    batch->run = run;
    cancel_if_unwanted(batch);
    pthread_mutex_unlock(&queue->lock);
    if (error || !run)
        end_step(batch, error);
    else
        onnxd_run_submit(run, end_step, batch);
}

static void dispatch(onnxd_task *task) {
    Version *version = CONTAINER_OF(task, Version, queue.dispatch);
    Queue *queue = &version->queue;
    Job *dead = NULL;
    pthread_mutex_lock(&queue->lock);
    queue->dispatch_posted = false;
    Batch *batch = has_room(queue) ? take_batch(queue, &dead) : NULL;
    queue->running += batch != NULL;
    if (batch || dead)
        unlock_and_dispatch(version);
    else
        pthread_mutex_unlock(&queue->lock);
    for (Job *next; dead; dead = next) {
        next = dead->next;
        job_finish(dead);
    }
    if (batch)
        begin_step(queue, batch);
    version_release(version);
}

int64_t batch_deadline(const Batch *batch) {
    int64_t latest = batch->first->deadline;
    for (const Job *job = batch->first; job && latest; job = job->next)
        latest = job->deadline ? MAX(job->deadline, latest) : 0;
    return latest;
}

Status batch_run_options(const Batch *batch, onnxd_run_options *options) {
    options->deadline = batch_deadline(batch);
    return service_request_budget(batch->first->service, &options->budget);
}

void job_abort(Job *job, onnxd_code reason) {
    atomic_compare_exchange_strong(&job->aborted, &(onnxd_code){0}, reason);
    sink_abandon(&job->sink);
    Version *version = job->queued_at;
    Repository *repository = job->service->repository;
    if (!version && repository && repository_withdraw(repository, &job->waiter))
        job_advance(job, true);
    if (!version)
        return;
    Queue *queue = &version->queue;
    pthread_mutex_lock(&queue->lock);
    bool was_queued = job->queued;
    if (job->batch)
        cancel_if_unwanted(job->batch);
    if (was_queued) {
        Job *previous = NULL;
        for (Job *other = queue->head; other != job; other = other->next)
            previous = other;
        unlink_job(queue, previous, job);
    }
    unlock_and_dispatch(version);
    if (was_queued)
        job_advance(job, true);
}
