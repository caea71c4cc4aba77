/* Refusing what could not be answered in time, so that the workers' time goes to what can.
 *
 * Two things are measured for each version: how often a job leaves its queue while others wait, and how long
 * a job takes from there. Both include whatever else the machine was doing. They are hints, kept without a
 * lock. */
#include "server/serving/stages.h"

enum { FORGET_SECONDS = 1 }; /* after a pause, the requests may be of another kind */

#define KEPT_SHARE 0.9    /* of the averages, at each job */
#define PLANNED_SHARE 0.8 /* of a job's time; the rest is for bad luck */
#define MARGIN 1.25

static void blend(_Atomic int64_t *average, int64_t sample) {
    int64_t old = *average;
    *average = old ? (int64_t)(KEPT_SHARE * (double)old + (1 - KEPT_SHARE) * (double)sample) : sample;
}

static int64_t time_allowed(const Job *job) {
    int64_t own = job->limits->timeout ?: INT64_MAX, deadline = job->deadline;
    return deadline ? MIN(own, deadline - onnxd_now()) : own;
}

/* With nobody ahead of it, any job gets its try. */
static bool has_room(Job *job, int64_t ahead) {
    const Queue *queue = &job->target.version->queue;
    if (ahead >= job->limits->max_queue)
        return fail(&job->failure, STATUS_BUSY,
                    "the model's queue of %" PRId64 " is full (--max-queue); try again",
                    job->limits->max_queue);
    double expected = (double)(ahead + 1) * (double)queue->interval + (double)queue->service_time;
    if (!ahead || expected <= PLANNED_SHARE * (double)time_allowed(job))
        return true;
    return fail(&job->failure, STATUS_BUSY,
                "the %" PRId64
                " requests that wait for this model leave too little time before the deadline; try again",
                ahead);
}

bool job_could_take_slot(Job *job) {
    return !route_runs_model(job->route) || has_room(job, job->target.version->queue.waiting);
}

bool job_take_slot(Job *job) {
    if (job->holds_slot || !route_runs_model(job->route))
        return true;
    Queue *queue = &job->target.version->queue;
    int64_t ahead = queue->waiting++;
    job->holds_slot = true;
    if (!ahead) {
        if (job->stage_begun - queue->last_move > FORGET_SECONDS * NS_PER_SECOND && !queue->running)
            queue->interval = queue->service_time = 0;
        queue->last_move = job->stage_begun;
    }
    if (has_room(job, ahead))
        return true;
    job_release_slot(job);
    return false;
}

void job_release_slot(Job *job) {
    if (job->holds_slot)
        (job->target.passed_over ?: job->target.version)->queue.waiting--;
    version_release(job->target.passed_over);
    job->target.passed_over = NULL;
    job->holds_slot = false;
}

/* Nothing is lost by trying the last one. */
bool job_is_in_time(Job *job) {
    int64_t needed = job->target.version->queue.service_time, deadline = job->deadline;
    if (!job->holds_slot || !job->next || !deadline ||
        (double)(deadline - onnxd_now()) >= MARGIN * (double)needed)
        return true;
    return fail(&job->failure, STATUS_BUSY,
                "the request waited too long to be answered by its deadline; try again");
}

void admission_note_start(Queue *queue, const Batch *batch, int64_t now) {
    int64_t starting = 0;
    for (const Job *job = batch->first; job; job = job->next)
        starting += job->holds_slot;
    if (!starting)
        return;
    int64_t gap = now - atomic_exchange(&queue->last_move, now);
    blend(&queue->interval, MAX(gap, 0) / starting + 1);
    for (Job *job = batch->first; job; job = job->next) {
        if (job->holds_slot)
            job->first_step = now;
        job_release_slot(job);
    }
}

void admission_note_load(const Job *job) {
    if (job->holds_slot)
        job->target.version->queue.last_move = job->stage_begun;
}

void admission_note_answer(Job *job) {
    if (job->first_step)
        blend(&job->target.version->queue.service_time, onnxd_now() - job->first_step);
    job->first_step = 0;
}
