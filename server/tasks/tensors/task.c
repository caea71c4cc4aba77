/* Running plain tensors. Jobs are joined along axis 0 and the answer is split; nothing is ever padded. */
#include "server/base/json/value_writer.h"
#include "server/serving/comparison.h"
#include "server/tasks/tensors/tensors.h"

enum { SMALL_RUN_NS = 50000, MEMORY_PER_ELEMENT = 64 };

static void measure(Job *job) {
    Tensors *tensors = tensors_of(job);
    job->alone = !job->target.batch_rows;
    for (size_t i = 0; i < tensors->inputs.count && !job->alone; i++) {
        const onnxd_value *input = tensors->inputs.items[i];
        if (!input)
            continue;
        bool has_rows = onnxd_value_kind(input) == ONNXD_TENSOR && onnxd_tensor_rank(input) > 0 &&
                        onnxd_tensor_count(input) > 0 && !job->signature->inputs[i].has_default;
        job->alone = !has_rows || (job->rows && job->rows != onnxd_tensor_dims(input)[0]);
        job->rows = job->alone ? 0 : onnxd_tensor_dims(input)[0];
        tensors->elements += job->alone ? 0 : onnxd_tensor_count(input);
    }
    job->alone |= !job->rows;
}

static Status make_own_run(Job *job) {
    Tensors *tensors = tensors_of(job);
    onnxd_run_options options = {tensors->inputs.items, tensors->wanted, job->budget, job->deadline};
    return tensors->run ? OK : onnxd_run_new(job->target.instance->model, &options, &tensors->run);
}

static void drop_own_run(Tensors *tensors) {
    onnxd_run_free(tensors->run);
    tensors->run = NULL;
}

/* Making the run checks the inputs, so that a bad request neither waits nor joins a batch. */
static Status prepare(Job *job) {
    TRY(tensors_fit_inputs(job));
    TRY(make_own_run(job));
    measure(job);
    return OK;
}

static Status take_all_outputs(Job *job, const onnxd_run *run) {
    values_free(&tensors_of(job)->inputs);
    return values_from_run(run, job->signature->output_count, &tensors_of(job)->outputs);
}

static bool step_here(Job *job, Status *error) {
    Tensors *tensors = tensors_of(job);
    int64_t estimate = onnxd_run_estimate(tensors->run);
    if (estimate < 0 || estimate > SMALL_RUN_NS)
        return false;
    *error = onnxd_run_here(tensors->run) ?: take_all_outputs(job, tensors->run);
    drop_own_run(tensors);
    return true;
}

static bool same_row_shape(const onnxd_value *a, const onnxd_value *b) {
    if (!a || !b)
        return a == b;
    int rank = onnxd_tensor_rank(a);
    return rank == onnxd_tensor_rank(b) &&
           memcmp(onnxd_tensor_dims(a) + 1, onnxd_tensor_dims(b) + 1, (rank - 1) * sizeof(int64_t)) == 0;
}

static bool can_share_run(const Job *first, const Job *job) {
    const Tensors *a = tensors_of(first), *b = tensors_of(job);
    if (!a->wanted != !b->wanted ||
        (a->wanted && memcmp(a->wanted, b->wanted, job->signature->output_count) != 0))
        return false;
    for (size_t i = 0; i < a->inputs.count; i++)
        if (!same_row_shape(a->inputs.items[i], b->inputs.items[i]))
            return false;
    return true;
}

static Joining join(Batch *batch, Job *job) {
    const Job *first = batch->first;
    int64_t rows = batch->rows + job->rows,
            most_rows = MIN(batch->most_rows, (first ?: job)->target.batch_rows);
    size_t elements = batch->units + tensors_of(job)->elements;
    if (first && !can_share_run(first, job))
        return JOIN_PASSED;
    if (first && (rows > most_rows || elements > batch->most_units ||
                  elements > job->service->request_limit / MEMORY_PER_ELEMENT))
        return JOIN_FULL;
    batch->rows = rows;
    batch->units = elements;
    return rows < most_rows && batch->most_units ? JOIN_TAKEN : JOIN_TAKEN_LAST;
}

static void dims_with_rows(const onnxd_value *tensor, int64_t rows, int64_t *dims) {
    memcpy(dims, onnxd_tensor_dims(tensor), onnxd_tensor_rank(tensor) * sizeof *dims);
    dims[0] = rows;
}

static Status join_input(const Batch *batch, size_t index, onnxd_budget *budget, onnxd_value **joined) {
    const Job *leader = batch->first;
    const onnxd_value *first = tensors_of(leader)->inputs.items[index];
    onnxd_dtype dtype = onnxd_tensor_dtype(first);
    int64_t dims[ONNXD_MAX_RANK];
    dims_with_rows(first, batch->rows, dims);
    TRY(onnxd_tensor_new(budget, dtype, onnxd_tensor_rank(first), dims, joined));
    char *target = onnxd_tensor_data(*joined);
    for (const Job *job = leader; job; job = job->next) {
        const onnxd_value *part = tensors_of(job)->inputs.items[index];
        target = mempcpy(target, onnxd_tensor_data(part), onnxd_tensor_count(part) * dtype_size(dtype));
    }
    return onnxd_tensor_seal(budget, *joined);
}

static Status merge(const Batch *batch, onnxd_run **run) {
    const Tensors *first = tensors_of(batch->first);
    onnxd_run_options options = {.wanted = first->wanted};
    for (Job *job = batch->first; job; job = job->next)
        drop_own_run(tensors_of(job));
    Values inputs = {0};
    TRY(batch_run_options(batch, &options));
    Status error = values_new(first->inputs.count, &inputs);
    for (size_t i = 0; !error && i < inputs.count; i++)
        if (first->inputs.items[i])
            error = join_input(batch, i, options.budget, &inputs.items[i]);
    options.inputs = inputs.items;
    if (!error)
        error = onnxd_run_new(batch->first->target.instance->model, &options, run);
    values_free(&inputs);
    onnxd_budget_release(options.budget);
    return error;
}

static Status begin_step(Batch *batch, onnxd_run **run) {
    if (batch->size > 1)
        return merge(batch, run);
    TRY(make_own_run(batch->first));
    *run = tensors_of(batch->first)->run;
    tensors_of(batch->first)->run = NULL;
    return OK;
}

static Status take_items(const Job *job, const onnxd_value *sequence, size_t first, onnxd_value **part) {
    Values items;
    TRY(values_new(job->rows, &items));
    for (size_t i = 0; i < items.count; i++)
        items.items[i] = onnxd_value_retain(onnxd_sequence_item(sequence, first + i));
    Status error = onnxd_sequence_new(job->budget, items.items, items.count, part);
    values_free(&items);
    return error;
}

/* The request's rows of a tensor, or of a sequence that has one map for each row. */
static Status take_rows(Job *job, size_t index, onnxd_value *whole, int64_t first, int64_t total) {
    onnxd_value **part = &tensors_of(job)->outputs.items[index];
    if (onnxd_value_kind(whole) == ONNXD_SEQUENCE && job->signature->outputs[index].type.key &&
        (int64_t)onnxd_sequence_length(whole) == total)
        return take_items(job, whole, first, part);
    if (onnxd_value_kind(whole) != ONNXD_TENSOR || !onnxd_tensor_rank(whole) ||
        onnxd_tensor_dims(whole)[0] != total)
        return invalid_input("an output does not have one row for each row of input");
    int64_t dims[ONNXD_MAX_RANK];
    dims_with_rows(whole, job->rows, dims);
    return onnxd_tensor_view(whole, onnxd_tensor_count(whole) / total * first, onnxd_tensor_rank(whole), dims,
                             part);
}

static Status split(const Batch *batch, const onnxd_run *run) {
    size_t count = batch->first->signature->output_count;
    int64_t first = 0;
    for (Job *job = batch->first; job; first += job->rows, job = job->next) {
        TRY(values_new(count, &tensors_of(job)->outputs));
        for (size_t i = 0; i < count; i++)
            if (onnxd_run_output(run, i))
                TRY(take_rows(job, i, onnxd_run_output(run, i), first, batch->rows));
    }
    return OK;
}

static Status end_step(Batch *batch, onnxd_run *run) {
    if (batch->size == 1)
        return take_all_outputs(batch->first, run);
    Status error = split(batch, run);
    for (Job *job = batch->first; job; job = job->next)
        values_free(error ? &tensors_of(job)->outputs : &tensors_of(job)->inputs);
    return error;
}

static size_t event_size(const Job *job) {
    const Values *outputs = &tensors_of(job)->outputs;
    size_t elements = 0;
    for (size_t i = 0; i < outputs->count; i++)
        elements += value_element_count(outputs->items[i]);
    return elements;
}

static Status results(Job *job, TaskResults *kept) {
    const Values *outputs = &tensors_of(job)->outputs;
    TRY(values_new(outputs->count, &kept->values));
    kept->ports = job->signature->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        kept->values.items[i] = outputs->items[i] ? onnxd_value_retain(outputs->items[i]) : NULL;
    return OK;
}

static void release(Job *job) {
    drop_own_run(tensors_of(job));
    values_free(&tensors_of(job)->inputs);
    values_free(&tensors_of(job)->outputs);
}

const Task tensors_task = {"tensors",
                           .work_size = sizeof(Tensors),
                           .prepare = prepare,
                           .step_here = step_here,
                           .join = join,
                           .begin_step = begin_step,
                           .end_step = end_step,
                           .event_size = event_size,
                           .results = results,
                           .release = release};
