/* The way of a job from stage to stage. Each function either returns true, having set the next stage or a
 * failure, or has given the job to someone who will call job_advance. */
#include "server/serving/stages.h"
#include "server/serving/shadow.h"

/* What an I/O thread writes itself, and a worker that has other jobs of its batch to answer. */
enum { SMALL_EVENT = 2048 };

static void take_turn(onnxd_task *turn) {
    Job *job = CONTAINER_OF(turn, Job, turn);
    job_end_stage(job, STAGE_QUEUE, onnxd_now());
    job_advance(job, true);
}

/* What is nearly done goes ahead of what has not begun. */
static void hand_to_pool(Job *job) {
    onnxd_lane *lane =
        job->target.instance ? onnxd_model_lane(job->target.instance->model) : job->service->lane;
    job->turn.run = take_turn;
    (job->stage == JOB_ENCODING ? onnxd_lane_post_first : onnxd_lane_post)(lane, &job->turn);
}

static void stop_awaiting(Waiter *waiter) {
    hand_to_pool(CONTAINER_OF(waiter, Job, waiter));
}

static bool read_request(Job *job) {
    Need need = job->route->need;
    job->stage = JOB_DECODING;
    shadow_keep_body(job);
    if (!job_read(job) || need == NEEDS_NOTHING || job->target.instance)
        return true;
    job->stage = JOB_AWAITING;
    job->deadline = job->client_deadline;
    job->waiter = (Waiter){need == NEEDS_MODEL ? &job->target : NULL, &job->failure, stop_awaiting,
                           need == NEEDS_LOADING ? job->model : NULL};
    repository_await(job->service->repository, &job->waiter);
    return false;
}

/* The time that a model takes to load is not the request's. */
static bool resume_after_wait(Job *job) {
    job->begun = job->stage_begun = onnxd_now();
    memset(job->stage_times, 0, sizeof job->stage_times);
    admission_note_load(job);
    job_renew_deadline(job);
    job->stage = JOB_DECODING;
    return true;
}

static bool decode(Job *job) {
    if (job->target.instance)
        job->signature = onnxd_model_signature(job->target.instance->model);
    job->stage = route_runs_model(job->route) ? JOB_PREPARING : JOB_ENDED;
    if (job->stage == JOB_PREPARING)
        job_succeeds(job, job->protocol->decode(job));
    else
        job->route->answer(job);
    return true;
}

static bool prepare(Job *job, bool may_take_long) {
    job->prepares_more = false;
    Status error = job->task->prepare(job);
    job_end_stage(job, STAGE_DECODE, onnxd_now());
    job->stage = JOB_STEPPING;
    if (!job_succeeds(job, error))
        return true;
    if (!job->task->keeps_body)
        job_drop_body(job);
    if (may_take_long || !job->task->step_here || !job->task->step_here(job, &error))
        return true;
    job_release_slot(job);
    metrics_observe_batch(&job->target.version->metrics, 1);
    job_end_stage(job, STAGE_COMPUTE, onnxd_now());
    job->stage = JOB_ENCODING;
    job_succeeds(job, error);
    return true;
}

/* The time that a client takes to read is not the request's either. */
static void stop_waiting_for_room(void *user) {
    job_renew_deadline(user);
    hand_to_pool(user);
}

static bool outlasts_drain(Job *job) {
    int64_t end = job->service->drain_end;
    return job->has_more && job->task->is_open_ended && end && onnxd_now() >= end &&
           !fail(&job->failure, STATUS_UNAVAILABLE, "the daemon is shutting down (--drain-ms)");
}

static bool encode(Job *job) {
    if (outlasts_drain(job))
        return true;
    shadow_keep_results(job);
    Status error = job->has_more && !job->streams ? OK
                   : job->is_shadow               ? shadow_compare(job)
                                                  : job->protocol->event(job);
    if (!error && job->has_more && job->streams)
        error = reply_flush(job);
    job_end_stage(job, STAGE_ENCODE, onnxd_now());
    job->stage = !job->has_more ? JOB_ENDED : job->prepares_more ? JOB_PREPARING : JOB_STEPPING;
    return !job_succeeds(job, error) || !job->has_more ||
           !sink_await_room(&job->sink, (Wakeup){stop_waiting_for_room, job});
}

static bool is_heavy(const Job *job) {
    switch (job->stage) {
    case JOB_READING: /* a probe's message is tiny even when inflated, and must not wait for a worker */
        return job->body.size > SMALL_BODY || (job->compressed && job->route->access != ACCESS_OPEN);
    case JOB_DECODING: return job->is_bulky;
    case JOB_PREPARING: return !job->task->step_here;
    case JOB_ENCODING: return job->task->event_size && job->task->event_size(job) > SMALL_EVENT;
    default: return false;
    }
}

static bool take_stage(Job *job, bool may_take_long) {
    switch (job->stage) {
    case JOB_READING: return read_request(job);
    case JOB_AWAITING: return resume_after_wait(job);
    case JOB_DECODING: return decode(job);
    case JOB_PREPARING: return prepare(job, may_take_long);
    case JOB_STEPPING: queue_add(job); return false;
    default: return encode(job);
    }
}

void job_advance(Job *job, bool may_take_long) {
    /* Light stages are over too soon to be worth a look at the clock between them. */
    for (bool looks = true; job->stage != JOB_ENDED && (looks ? job_is_live(job) : !job->failure.error);
         looks = may_take_long) {
        if (!may_take_long && is_heavy(job)) {
            hand_to_pool(job);
            return;
        }
        if (!take_stage(job, may_take_long))
            return;
    }
    job_finish(job);
}

void job_start(Job *job) {
    job->references++;
    job->protocol = job->route ? job->route->protocol : NULL;
    job->stage = JOB_READING;
    job->client_deadline = job->deadline;
    job->stage_begun = onnxd_now();
    job->begun = job->failure.error ? 0 : job->stage_begun;
    job_renew_deadline(job);
    reply_open(job);
    job->is_predicting = !job->failure.error && route_runs_model(job->route) && !job->is_shadow;
    job->service->predicting += job->is_predicting;
    shadow_give_way(job->service);
    /* Where the body names the model, job_read takes the slot. */
    if (!job->failure.error && job->target.version)
        job_take_slot(job);
    job_advance(job, job->is_shadow);
}
