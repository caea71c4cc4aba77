/* Joining requests along axis 0, and splitting the answer. Nothing is ever padded. */
#include "server/schedule/stages.h"

void batch_measure(Request *request) {
    const Call *call = &request->call;
    request->alone = !request->target.batch_rows;
    for (size_t i = 0; i < call->inputs.count && !request->alone; i++) {
        const onnxd_value *input = call->inputs.items[i];
        if (!input)
            continue;
        bool has_rows = onnxd_value_kind(input) == ONNXD_TENSOR && onnxd_tensor_rank(input) > 0 &&
                        onnxd_tensor_count(input) > 0 && !call->signature->inputs[i].has_default;
        request->alone = !has_rows || (request->rows && request->rows != onnxd_tensor_dims(input)[0]);
        request->rows = request->alone ? 0 : onnxd_tensor_dims(input)[0];
        request->elements += request->alone ? 0 : onnxd_tensor_count(input);
    }
    request->alone |= !request->rows;
}

static bool same_row_shape(const onnxd_value *a, const onnxd_value *b) {
    if (!a || !b)
        return a == b;
    int rank = onnxd_tensor_rank(a);
    return rank == onnxd_tensor_rank(b) &&
           memcmp(onnxd_tensor_dims(a) + 1, onnxd_tensor_dims(b) + 1, (rank - 1) * sizeof(int64_t)) == 0;
}

bool batch_can_join(const Request *a, const Request *b) {
    if (a->alone || b->alone || a->target.instance != b->target.instance ||
        !a->call.wanted != !b->call.wanted)
        return false;
    if (a->call.wanted && memcmp(a->call.wanted, b->call.wanted, a->call.signature->output_count) != 0)
        return false;
    for (size_t i = 0; i < a->call.inputs.count; i++)
        if (!same_row_shape(a->call.inputs.items[i], b->call.inputs.items[i]))
            return false;
    return true;
}

static int64_t total_rows(const Request *leader) {
    int64_t rows = 0;
    for (const Request *request = leader; request; request = request->next)
        rows += request->rows;
    return rows;
}

static void dims_with_rows(const onnxd_value *tensor, int64_t rows, int64_t *dims) {
    memcpy(dims, onnxd_tensor_dims(tensor), onnxd_tensor_rank(tensor) * sizeof *dims);
    dims[0] = rows;
}

static Status join_input(const Request *leader, size_t index, onnxd_budget *budget, onnxd_value **joined) {
    const onnxd_value *first = leader->call.inputs.items[index];
    onnxd_dtype dtype = onnxd_tensor_dtype(first);
    int64_t dims[ONNXD_MAX_RANK];
    dims_with_rows(first, total_rows(leader), dims);
    TRY(onnxd_tensor_new(budget, dtype, onnxd_tensor_rank(first), dims, joined));
    char *target = onnxd_tensor_data(*joined);
    for (const Request *request = leader; request; request = request->next) {
        const onnxd_value *part = request->call.inputs.items[index];
        target = mempcpy(target, onnxd_tensor_data(part), onnxd_tensor_count(part) * dtype_size(dtype));
    }
    return onnxd_tensor_seal(budget, *joined);
}

Status batch_merge(Request *leader) {
    const Service *service = leader->service;
    onnxd_run_options options = {.wanted = leader->call.wanted, .deadline = leader->deadline};
    for (Request *request = leader; request; request = request->next) {
        onnxd_run_free(request->run);
        request->run = NULL;
        if (options.deadline && (!request->deadline || request->deadline > options.deadline))
            options.deadline = request->deadline;
    }
    Values inputs = {0};
    TRY(onnxd_budget_new(service->request_limit, service->request_memory, &options.budget));
    Status error = values_new(leader->call.inputs.count, &inputs);
    for (size_t i = 0; !error && i < inputs.count; i++)
        if (leader->call.inputs.items[i])
            error = join_input(leader, i, options.budget, &inputs.items[i]);
    options.inputs = inputs.items;
    if (!error)
        error = onnxd_run_new(leader->target.instance->model, &options, &leader->run);
    values_free(&inputs);
    onnxd_budget_release(options.budget);
    return error;
}

static Status take_items(const Request *request, const onnxd_value *sequence, size_t first,
                         onnxd_value **part) {
    Values items;
    TRY(values_new(request->rows, &items));
    for (size_t i = 0; i < items.count; i++)
        items.items[i] = onnxd_value_retain(onnxd_sequence_item(sequence, first + i));
    Status error = onnxd_sequence_new(request->call.budget, items.items, items.count, part);
    values_free(&items);
    return error;
}

/* The request's rows of a tensor, or of a sequence that has one map for each row. */
static Status take_rows(Request *request, size_t index, onnxd_value *whole, int64_t first, int64_t total) {
    onnxd_value **part = &request->call.outputs.items[index];
    if (onnxd_value_kind(whole) == ONNXD_SEQUENCE && request->call.signature->outputs[index].type.key &&
        (int64_t)onnxd_sequence_length(whole) == total)
        return take_items(request, whole, first, part);
    if (onnxd_value_kind(whole) != ONNXD_TENSOR || !onnxd_tensor_rank(whole) ||
        onnxd_tensor_dims(whole)[0] != total)
        return invalid_input("an output does not have one row for each row of input");
    int64_t dims[ONNXD_MAX_RANK];
    dims_with_rows(whole, request->rows, dims);
    return onnxd_tensor_view(whole, onnxd_tensor_count(whole) / total * first, onnxd_tensor_rank(whole), dims,
                             part);
}

Status batch_split(Request *leader) {
    size_t count = leader->call.signature->output_count;
    int64_t first = 0, total = total_rows(leader);
    Status error = NULL;
    for (Request *request = leader; request && !error; first += request->rows, request = request->next) {
        error = values_new(count, &request->call.outputs);
        for (size_t i = 0; !error && i < count; i++)
            if (onnxd_run_output(leader->run, i))
                error = take_rows(request, i, onnxd_run_output(leader->run, i), first, total);
    }
    for (Request *request = leader; request && error; request = request->next)
        values_free(&request->call.outputs);
    return error;
}
