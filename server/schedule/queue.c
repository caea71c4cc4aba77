/* What runs next. A version has at most one run for each worker, and the rest of its requests wait here.
 * When a worker is free it takes the oldest, together with those that can share its run. So batches form
 * only from requests that had to wait anyway.
 *
 * The queue's lock is taken before any lock of the engine, and is never held while calling a transport. */
#include "server/schedule/stages.h"

enum { MOST_CONSIDERED = 256, MEMORY_PER_ELEMENT = 64 };

static void dispatch(onnxd_task *task);

static void unlink_request(Queue *queue, Request *previous, Request *request) {
    *(previous ? &previous->next : &queue->head) = request->next;
    if (queue->tail == request)
        queue->tail = previous;
    request->next = NULL;
    request->queued = false;
}

/* Leaves the lock, having asked for a worker if a run could start. The task goes to the back of the lane,
 * so that bodies which are waiting to be decoded make it into the batch. */
static void unlock_and_dispatch(Version *version) {
    Queue *queue = &version->queue;
    onnxd_model *model = NULL;
    if (queue->head && !queue->dispatch_posted && queue->running < queue->head->service->threads) {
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

void queue_add(Request *request) {
    Version *version = request->target.version;
    Queue *queue = &version->queue;
    pthread_mutex_lock(&queue->lock);
    *(queue->tail ? &queue->tail->next : &queue->head) = request;
    queue->tail = request;
    request->queued = true;
    unlock_and_dispatch(version);
}

/* Takes the oldest request, with others behind it for as long as the batch stays within its caps. */
static Request *take_batch(Queue *queue) {
    Request *leader = queue->head, *last = leader;
    unlink_request(queue, NULL, leader);
    if (leader->alone || queue->ns_per_element == 0)
        return leader;
    const Service *service = leader->service;
    double most_elements = (double)(service->settings->batch_ms * NS_PER_MS) / queue->ns_per_element;
    int64_t rows = leader->rows, most_rows = leader->target.batch_rows;
    size_t elements = leader->elements, considered = 0;
    if (queue->rows_that_fit && queue->rows_that_fit < most_rows)
        most_rows = queue->rows_that_fit;
    for (Request *request = queue->head, *previous = NULL; request && rows < most_rows;
         request = previous ? previous->next : queue->head) {
        if (!batch_can_join(leader, request)) {
            previous = request;
            if (++considered == MOST_CONSIDERED)
                break;
            continue;
        }
        rows += request->rows;
        elements += request->elements;
        if (rows > most_rows || (double)elements > most_elements ||
            elements > service->request_limit / MEMORY_PER_ELEMENT)
            break;
        unlink_request(queue, previous, request);
        last = last->next = request;
    }
    return leader;
}

/* Ends the members that are past caring, and returns the rest. */
static Request *keep_live(Request *members) {
    Request *live = NULL, **link = &live;
    int64_t now = onnxd_now();
    for (Request *request = members, *next; request; request = next) {
        next = request->next;
        request->next = NULL;
        request_end_stage(request, STAGE_QUEUE, now);
        request_release_slot(request);
        if (request_is_live(request) && request_prepare_run(request)) {
            *link = request;
            link = &request->next;
        } else {
            request_complete(request, true);
        }
    }
    return live;
}

/* Under the lock: puts the members of a failed batch back at the front, each to run by itself. */
static void requeue_singly(Queue *queue, Request *leader) {
    Request *last = leader;
    for (Request *request = leader; request; request = request->next) {
        request->alone = request->queued = request->holds_slot = true;
        queue->waiting++;
        last = request;
    }
    last->next = queue->head;
    queue->head = leader;
    if (!queue->tail)
        queue->tail = last;
}

/* Under the lock: what this run teaches about the size of the next batch. */
static void learn_from_run(Queue *queue, const Request *leader, int64_t duration, const onnxd_error *error) {
    size_t elements = 1;
    int64_t rows = 0;
    for (const Request *request = leader; request; request = request->next) {
        elements += request->elements;
        rows += request->rows;
    }
    double cost = (double)(duration + 1) / (double)elements;
    if (!error)
        queue->ns_per_element = queue->ns_per_element > 0 ? (queue->ns_per_element + cost) / 2 : cost;
    if (!error && queue->rows_that_fit && rows >= queue->rows_that_fit)
        queue->rows_that_fit++;
    if (error && leader->next &&
        (onnxd_error_code(error) == ONNXD_TOO_LARGE || onnxd_error_code(error) == ONNXD_NO_MEMORY))
        queue->rows_that_fit = rows / 2;
}

static Status collect_outputs(Request *leader) {
    if (leader->next)
        return batch_split(leader);
    return values_from_run(leader->run, leader->call.signature->output_count, &leader->call.outputs);
}

static void run_done(void *user, Status error) {
    Request *leader = user;
    Version *version = leader->target.version;
    int64_t now = onnxd_now(), duration = now - leader->stage_begun;
    error = error ?: collect_outputs(leader);
    bool merged = leader->next, again = error && merged;
    size_t size = 0;
    onnxd_run *run = leader->run;

    pthread_mutex_lock(&version->queue.lock);
    leader->run = NULL;
    for (Request *request = leader; request; request = request->next, size++) {
        request->leader = NULL;
        request_end_stage(request, STAGE_COMPUTE, now);
    }
    learn_from_run(&version->queue, leader, duration, error);
    if (again)
        requeue_singly(&version->queue, leader);
    else
        metrics_observe_batch(&version->metrics, size);
    version->queue.running--;
    version_retain(version); /* the requests may end elsewhere as soon as the lock is open */
    unlock_and_dispatch(version);
    onnxd_run_free(run);
    version_release(version);

    if (again) {
        onnxd_error_free(error);
        return;
    }
    for (Request *request = leader, *next; request; request = next) {
        next = request->next;
        request_is_live(request);
        succeeds(&request->failure, error);
        request_complete(request, !next);
    }
}

static void start_run(Request *leader) {
    Queue *queue = &leader->target.version->queue;
    Status error = leader->next ? batch_merge(leader) : NULL;
    if (error) {
        run_done(leader, error);
        return;
    }
    pthread_mutex_lock(&queue->lock);
    leader->interested = 0;
    for (Request *request = leader; request; request = request->next) {
        request->leader = leader;
        leader->interested += !request->aborted;
    }
    if (!leader->interested)
        onnxd_run_cancel(leader->run);
    pthread_mutex_unlock(&queue->lock);
    onnxd_run_submit(leader->run, run_done, leader);
}

static void dispatch(onnxd_task *task) {
    Version *version = CONTAINER_OF(task, Version, queue.dispatch);
    Queue *queue = &version->queue;
    pthread_mutex_lock(&queue->lock);
    queue->dispatch_posted = false;
    Request *members = queue->head ? take_batch(queue) : NULL;
    queue->running += members != NULL;
    unlock_and_dispatch(version);

    Request *leader = keep_live(members);
    if (leader) {
        start_run(leader);
    } else if (members) {
        pthread_mutex_lock(&queue->lock);
        queue->running--;
        unlock_and_dispatch(version);
    }
    version_release(version);
}

void request_abort(Request *request, onnxd_code reason) {
    Queue *queue = &request->target.version->queue;
    pthread_mutex_lock(&queue->lock);
    bool was_queued = request->queued;
    if (!request->aborted && request->leader && --request->leader->interested == 0)
        onnxd_run_cancel(request->leader->run);
    if (!request->aborted)
        request->aborted = reason;
    if (was_queued) {
        Request *previous = NULL;
        for (Request *other = queue->head; other != request; other = other->next)
            previous = other;
        unlink_request(queue, previous, request);
    }
    pthread_mutex_unlock(&queue->lock);
    if (was_queued) {
        request_is_live(request);
        request_complete(request, true);
    }
}
