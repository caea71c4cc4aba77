/* A job's life: making it, failing it, counting it and freeing it. */
#include "engine/runtime/memory.h"
#include "engine/runtime/pool.h"
#include "server/serving/request_log.h"
#include "server/serving/shadow.h"
#include "server/serving/stages.h"

#include <stdio.h>

Job *job_new(Service *service, onnxd_budget *payer) {
    Job *job;
    Status error = MEMORY_NEW(payer, job, 1);
    if (error) {
        onnxd_error_free(error);
        return NULL;
    }
    job->service = service;
    job->limits = &service->limits;
    job->references = 1;
    job->payer = job->headers.budget = payer;
    job->spec.version = ANY_VERSION;
    job->arrived = onnxd_now();
    sink_init(&job->sink);
    service->in_flight++;
    return job;
}

const char *job_key(const Job *job) {
    const char *authorization = job_header(job, "Authorization");
    return job_header(job, "X-API-Key") ?: authorization ? bearer_key(authorization) : NULL;
}

void job_name_model(Job *job, String name, int64_t version, const char *label) {
    *(char *)mempcpy(job->model, name.data, smaller(name.size, sizeof job->model - 1)) = 0;
    if (label)
        snprintf(job->label, sizeof job->label, "%s", label);
    job->spec = (ModelSpec){job->model, version, label ? job->label : NULL};
}

Status job_choose_task(Job *job, const Task *task) {
    TRY(arena_alloc(&job->arena, 1, task->work_size, &job->work));
    job->task = task;
    return OK;
}

bool job_refuse_for_memory(Job *job, Status error) {
    atomic_store_explicit(&job->service->last_shortage, onnxd_now(), memory_order_relaxed);
    return fail_as(&job->failure, STATUS_BUSY, error);
}

static bool is_late(const Job *job) {
    int64_t deadline = job->deadline;
    return job->aborted == ONNXD_DEADLINE || (deadline && onnxd_now() >= deadline);
}

bool job_is_live(Job *job) {
    if (job->aborted == ONNXD_CANCELLED)
        return fail(&job->failure, STATUS_CLIENT_LEFT, "the client left");
    if (!is_late(job))
        return !job->failure.error;
    if (job->stage == JOB_RECEIVING || job->deadline == job->client_deadline)
        return fail(&job->failure, STATUS_DEADLINE, "the call's deadline passed");
    return fail(&job->failure, STATUS_DEADLINE, "the deadline of %" PRId64 " ms passed (--timeout-ms)",
                job->limits->timeout / NS_PER_MS);
}

bool job_succeeds(Job *job, Status error) {
    if (error && job_is_live(job) && onnxd_error_code(error) == ONNXD_NO_MEMORY)
        return job_refuse_for_memory(job,
                                     onnxd_error_wrap(error, "the daemon is short of memory; try again"));
    return succeeds(&job->failure, error) && !job->failure.error;
}

static Status give_way(void *user) {
    const Job *job = user;
    if (pool_should_yield(onnxd_now()))
        pool_yield_in_place();
    return job->aborted || is_late(job) ? onnxd_error_new(job->aborted ?: ONNXD_DEADLINE, "stopped") : OK;
}

Checkpoint job_checkpoint(Job *job) {
    return (Checkpoint){give_way, job};
}

Scanner job_scanner(Job *job, Buffer *text) {
    Scanner scanner = json_scanner(text, job->limits->max_nesting);
    scanner.checkpoint = job_checkpoint(job);
    return scanner;
}

void job_renew_deadline(Job *job) {
    admission_note_answer(job);
    int64_t own = job->limits->timeout ? onnxd_now() + job->limits->timeout : 0;
    job->deadline = own && job->client_deadline ? MIN(own, job->client_deadline) : own ?: job->client_deadline;
}

void job_end_stage(Job *job, Stage stage, int64_t now) {
    job->stage_times[stage] += now - job->stage_begun;
    job->stage_begun = now;
}

void job_drop_body(Job *job) {
    buffer_free(&job->body);
    arena_free(&job->body_arena);
    job->message = NULL;
}

static void count(const Job *job) {
    Metrics *metrics = job->target.version ? &job->target.version->metrics : &job->service->unmatched;
    metrics_count_request(metrics, status_of(&job->failure));
    if (job->begun && !job->failure.error) {
        metrics_observe_stages(metrics, job->stage_times);
        metrics->rows += job->rows ?: 1;
        atomic_store_explicit(&metrics->last_success, job->stage_begun, memory_order_relaxed);
    } else if (job->begun) {
        metrics->failed_ns += onnxd_now() - job->begun;
    }
}

static void settle(Job *job) {
    job->stage_times[STAGE_TOTAL] = job->stage_begun - job->begun;
    if (route_runs_model(job->route) && !job->is_shadow)
        count(job);
    if (!job->failure.error)
        admission_note_answer(job);
    if (!job->is_shadow)
        log_request(job);
    if (job->task)
        job->task->release(job);
    job_release_slot(job);
    job_drop_body(job);
    buffer_free(&job->reply);
    deflater_free(job->deflater);
    target_release(&job->target);
}

static void drop_reference(Job *job) {
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    Service *service = job->service;
    version_release(job->queued_at);
    sink_free(&job->sink);
    arena_free(&job->arena);
    buffer_free(&job->headers);
    onnxd_budget_release(job->budget);
    onnxd_error_free(job->failure.error);
    onnxd_free(job);
    service->in_flight--;
}

void job_finish(Job *job) {
    bool whole = job->is_shadow || reply_close(job);
    Version *shadow_version = job->target.shadow;
    job->target.shadow = NULL;
    if (job->is_shadow)
        shadow_end(job);
    settle(job);
    job->service->predicting -= job->is_predicting;
    job->stage = JOB_ENDED;
    sink_end(&job->sink, !whole);
    shadow_follow(job, shadow_version);
    drop_reference(job);
}

void job_release(Job *job) {
    if (!job)
        return;
    if (job->references > 1) {
        job_abort(job, is_late(job) ? ONNXD_DEADLINE : ONNXD_CANCELLED);
    } else if (job->stage == JOB_RECEIVING) {
        job->aborted = is_late(job) ? ONNXD_DEADLINE : ONNXD_CANCELLED;
        job_is_live(job);
        settle(job);
    }
    drop_reference(job);
}
