#include "server/tasks/rows/rows.h"
#include "server/tasks/rows/answers.h"
#include "server/tasks/tensors/tensors.h"

/* ---- A table without rows, for which the model does not run ---- */

static Status prepare_nothing(Job *job) {
    job->alone = true;
    return OK;
}

static Joining join_nothing(Batch *batch, Job *job) {
    (void)batch, (void)job;
    return JOIN_TAKEN_LAST;
}

static Status begin_nothing(Batch *batch, onnxd_run **run) {
    (void)batch, (void)run;
    return OK;
}

static Status end_nothing(Batch *batch, onnxd_run *run) {
    (void)batch, (void)run;
    return OK;
}

static void release_nothing(Job *job) {
    (void)job;
}

static const Task no_rows_task = {"no rows",
                                  .work_size = 1,
                                  .prepare = prepare_nothing,
                                  .join = join_nothing,
                                  .begin_step = begin_nothing,
                                  .end_step = end_nothing,
                                  .release = release_nothing};

/* ---- Gathering rows ---- */

static void free_elements(void *buffer) {
    buffer_free(buffer);
}

Status rows_begin(RowSet *rows, const String *names, size_t count) {
    const FeatureSet *features = rows->features;
    Arena *arena = &rows->job->body_arena;
    TRY(ARENA_NEW(arena, rows->columns, features->count));
    TRY(ARENA_NEW(arena, rows->inputs, features->port_count));
    TRY(features_match(features, names, count, rows->columns));
    for (size_t i = 0; i < features->count; i++) {
        RowInput *input = &rows->inputs[features->items[i].input];
        if (rows->columns[i] == NO_COLUMN)
            continue;
        if (!input->row_size)
            TRY(arena_defer(arena, free_elements, &input->elements));
        input->elements.budget = rows->job->budget;
        input->row_size += dtype_size(features->items[i].dtype);
    }
    return OK;
}

Status rows_rename(RowSet *rows, const String *names, size_t count) {
    const FeatureSet *features = rows->features;
    TRY(features_match(features, names, count, rows->columns));
    for (size_t i = features->required; i < features->count; i++)
        if ((rows->columns[i] == NO_COLUMN) != !rows->inputs[features->items[i].input].row_size)
            return invalid_input("column '%.*s' must be in every row or in none",
                                 STRING_ARGS(features->items[i].name));
    return OK;
}

Status rows_add(RowSet *rows, const TableCell *cells, size_t *column) {
    const FeatureSet *features = rows->features;
    for (RowInput *input = rows->inputs; input < rows->inputs + features->port_count; input++)
        if (input->row_size && !buffer_reserve(&input->elements, input->row_size))
            return buffer_check(&input->elements);
    for (size_t i = 0; i < features->count; i++) {
        const Feature *feature = &features->items[i];
        const Buffer *elements = &rows->inputs[feature->input].elements;
        if ((*column = rows->columns[i]) != NO_COLUMN)
            TRY(cell_read(&cells[*column], rows->mark, feature->dtype,
                          elements->data + elements->size + feature->offset));
    }
    for (RowInput *input = rows->inputs; input < rows->inputs + features->port_count; input++)
        input->elements.size += input->row_size;
    rows->count++;
    return OK;
}

static Status take_tensor(RowSet *rows, size_t index, onnxd_value **tensor) {
    const onnxd_port *port = &rows->features->ports[index];
    RowInput *input = &rows->inputs[index];
    onnxd_dtype dtype = port->type.dtype;
    int rank = port->rank < 0 ? 2 : port->rank;
    int64_t dims[ONNXD_MAX_RANK] = {(int64_t)rows->count, (int64_t)(input->row_size / dtype_size(dtype))};
    if (rank > 2)
        memcpy(dims + 1, port->dims + 1, (rank - 1) * sizeof *dims);
    if (dtype == ONNXD_STRING) {
        TRY(onnxd_tensor_new(rows->job->budget, dtype, rank, dims, tensor));
        memcpy(onnxd_tensor_data(*tensor), input->elements.data, input->elements.size);
        return onnxd_tensor_seal(rows->job->budget, *tensor);
    }
    void *memory = input->elements.data;
    input->elements = (Buffer){0};
    return onnxd_tensor_adopt(memory, dtype, rank, dims, tensor);
}

Status rows_submit(RowSet *rows) {
    Job *job = rows->job;
    if (!rows->count)
        return job_choose_task(job, &no_rows_task);
    if (rows->features->is_for_pipeline)
        return answers_submit(rows);
    TRY(tensors_begin(job));
    for (size_t i = 0; i < rows->features->port_count; i++)
        if (rows->inputs[i].row_size)
            TRY(take_tensor(rows, i, &tensors_of(job)->inputs.items[i]));
    return OK;
}
