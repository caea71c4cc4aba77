/* Which items share a run. A step takes the next items of the oldest jobs, as many as --batch-ms and the
 * memory of one request allow, so a large request goes to the back of the queue many times. A job's progress
 * changes only when all of a step has succeeded. */
#include "engine/exec/engine.h"
#include "engine/runtime/memory.h"
#include "server/serving/comparison.h"
#include "server/tasks/pipelines/pipeline.h"

enum { MEMORY_PER_UNIT = 128 << 10, CYCLES_PER_BYTE = 50, USUAL_MOST_ROWS = 64 };

static void item_free(PipelineItem *item) {
    encoding_free(&item->tokens);
    onnxd_value_release(item->pixels);
    item->pixels = NULL;
}

static Status about_item(const Job *job, size_t index, Status error) {
    bool has_several = pipeline_work(job)->count > 1;
    return error && has_several ? onnxd_error_wrap(error, "%s %zu", pipeline_of(job)->medium->noun, index)
                                : error;
}

/* ---- Making items ready ---- */

/* A worker that helps with a loop must not yield in the middle of it. */
static Status stop_if_unwanted(void *user) {
    const Job *job = user;
    int64_t deadline = job->deadline;
    return job->aborted || (deadline && onnxd_now() >= deadline) ? onnxd_error_new(ONNXD_CANCELLED, "stopped")
                                                                 : OK;
}

typedef struct {
    Job *job;
    PipelineItem *items;
    atomic_bool has_failed;
} ItemWindow;

static void try_preparing(void *argument, Tile tile) {
    ItemWindow *window = argument;
    Checkpoint checkpoint = {stop_if_unwanted, window->job};
    for (size_t i = tile.begin; i < tile.end && !window->has_failed; i++) {
        Status error = pipeline_of(window->job)->medium->prepare(window->job, checkpoint, &window->items[i]);
        if (error)
            window->has_failed = true;
        onnxd_error_free(error);
    }
}

/* Idle workers help. What they leave is done in order, which finds the first bad input, and needs the memory
 * for only one photo at a time. */
static Status prepare_window(Job *job, PipelineItem *items, size_t count) {
    const PipelineInput *inputs = pipeline_work(job)->inputs;
    Checkpoint checkpoint = job_checkpoint(job);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += inputs[items[i].index].data.size + inputs[items[i].index].second.size;
    Pool *pool = job->service->engine->pool;
    ItemWindow window = {job, items};
    ParallelLoop loop = {count,
                         (double)bytes / (double)count * CYCLES_PER_BYTE,
                         .budget = job->budget,
                         .function = try_preparing,
                         .argument = &window,
                         .checkpoint = checkpoint.function,
                         .context = job};
    if (count > 1 && pool_available(pool) > 1)
        TRY(pool_run_loop(pool, &loop));
    for (PipelineItem *item = items; item < items + count; item++) {
        if (item->units)
            continue;
        item_free(item);
        TRY(checkpoint_pass(checkpoint));
        TRY(about_item(job, item->index, pipeline_of(job)->medium->prepare(job, checkpoint, item)));
    }
    return OK;
}

static int larger_first(const void *left, const void *right) {
    const PipelineItem *a = left, *b = right;
    return a->units != b->units ? (a->units < b->units) - (a->units > b->units)
                                : (a->index > b->index) - (a->index < b->index);
}

static Status check_request(Job *job) {
    const Pipeline *pipeline = pipeline_of(job);
    const PipelineWork *work = pipeline_work(job);
    for (size_t i = 0; pipeline->medium->check && i < work->count; i++)
        TRY(about_item(job, i, pipeline->medium->check(&work->inputs[i])));
    job->alone = job->target.never_merges || pipeline->sharing == SHARING_NONE;
    return pipeline->head->begin ? pipeline->head->begin(job) : OK;
}

Status pipeline_prepare(Job *job) {
    const Pipeline *pipeline = pipeline_of(job);
    PipelineWork *work = pipeline_work(job);
    if (!work->ready)
        TRY(check_request(job));
    PipelineItem *items = work->items + work->ready;
    size_t count = smaller(work->count - work->ready, pipeline->medium->window);
    TRY(prepare_window(job, items, count));
    if (pipeline->sharing != SHARING_PACKED)
        qsort(items, count, sizeof *items, larger_first);
    work->ready += count;
    return OK;
}

/* ---- Steps ---- */

static size_t most_units(const Batch *batch, const Job *job) {
    size_t in_time = larger(batch->most_units, pipeline_of(job)->medium->least_units);
    return smaller(smaller(in_time, MOST_STEP_UNITS), job->service->request_limit / MEMORY_PER_UNIT);
}

static int64_t most_rows(const Batch *batch, const Job *job) {
    return pipeline_of(job)->sharing == SHARING_NONE
               ? 1
               : MIN(batch->most_rows, job->target.batch_rows ?: USUAL_MOST_ROWS);
}

Joining pipeline_join(Batch *batch, Job *job) {
    const Pipeline *pipeline = pipeline_of(job);
    PipelineWork *work = pipeline_work(job);
    const PipelineWork *leader = pipeline_work(batch->first ?: job);
    for (work->taken = 0; work->done + work->taken < work->ready; work->taken++, batch->rows++) {
        size_t units = pipeline->medium->units_beside(pipeline, &leader->items[leader->done],
                                                      &work->items[work->done + work->taken]);
        if (!units)
            return work->taken ? JOIN_TAKEN : JOIN_PASSED;
        if (batch->rows &&
            (batch->units + units > most_units(batch, job) || batch->rows >= most_rows(batch, job)))
            return work->taken ? JOIN_TAKEN_LAST : JOIN_FULL;
        batch->units += units;
    }
    return JOIN_TAKEN;
}

static Status make_run(const Batch *batch, onnxd_run_options options, onnxd_run **run) {
    const PipelineItem **items, **next;
    TRY(memory_new(options.budget, batch->rows, sizeof(const PipelineItem *), (void *)&items));
    next = items;
    for (const Job *job = batch->first; job; job = job->next)
        for (size_t i = 0; i < pipeline_work(job)->taken; i++)
            *next++ = &pipeline_work(job)->items[pipeline_work(job)->done + i];
    Status error = pipeline_run_new(pipeline_of(batch->first), items, batch->rows, options, run);
    onnxd_free((void *)items);
    return error;
}

Status pipeline_begin_step(Batch *batch, onnxd_run **run) {
    onnxd_run_options options = {.budget = batch->first->budget, .deadline = batch->first->deadline};
    if (batch->size == 1)
        return make_run(batch, options, run);
    TRY(batch_run_options(batch, &options));
    Status error = make_run(batch, options, run);
    onnxd_budget_release(options.budget);
    return error;
}

static Status answer_items(Job *job, OutputReader *reader) {
    const PipelineWork *work = pipeline_work(job);
    for (const PipelineItem *item = work->items + work->done; item < work->items + work->done + work->taken;
         item++) {
        ItemOutput outputs[MOST_PIPELINE_OUTPUTS];
        PipelineAnswer *answer = &work->answers[item->index];
        *answer = (PipelineAnswer){.tokens = item->tokens.count, .was_cut = item->tokens.cut};
        TRY(about_item(job, item->index,
                       output_reader_next(reader, item, outputs)
                           ?: pipeline_of(job)->head->answer(job, item, outputs, answer)));
    }
    return OK;
}

static void move_on(Job *job) {
    PipelineWork *work = pipeline_work(job);
    for (; work->taken; work->taken--)
        item_free(&work->items[work->done++]);
    job->has_more = work->done < work->count;
    job->prepares_more = job->has_more && work->done == work->ready;
}

Status pipeline_end_step(Batch *batch, onnxd_run *run) {
    OutputReader reader;
    Status error =
        output_reader_open(&reader, pipeline_of(batch->first), run, batch->rows, batch->first->budget);
    for (Job *job = batch->first; job && !error; job = job->next)
        error = answer_items(job, &reader);
    output_reader_close(&reader);
    for (Job *job = batch->first; job && !error; job = job->next)
        move_on(job);
    return error;
}

size_t pipeline_event_size(const Job *job) {
    const PipelineWork *work = pipeline_work(job);
    size_t size = 0;
    for (size_t i = 0; !job->has_more && i < work->count; i++)
        size += work->answers[i].count + 1;
    return size;
}

/* All vectors or scores end to end, and each answer's first label. */
Status pipeline_results(Job *job, TaskResults *results) {
    const PipelineWork *work = pipeline_work(job);
    int64_t count = (int64_t)work->count, total = (int64_t)pipeline_event_size(job) - count;
    TRY(values_new(2, &results->values));
    onnxd_value **values = results->values.items;
    TRY(onnxd_tensor_new(job->budget, ONNXD_FLOAT, 1, &total, &values[0]));
    TRY(onnxd_tensor_new(job->budget, ONNXD_STRING, 1, &count, &values[1]));
    float *numbers = onnxd_tensor_data(values[0]);
    String *labels = onnxd_tensor_data(values[1]);
    for (const PipelineAnswer *answer = work->answers; answer < work->answers + count; answer++) {
        *labels++ = answer->findings && answer->count ? answer->findings->label : string_of("");
        for (size_t i = 0; i < answer->count; i++)
            *numbers++ = answer->findings ? answer->findings[i].score : answer->vector[i];
    }
    return onnxd_tensor_seal(job->budget, values[1]);
}

void pipeline_release(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    for (size_t i = work->done; i < work->count; i++)
        item_free(&work->items[i]);
}
