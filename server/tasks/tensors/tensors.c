/* What protocols need to fill in and read out the work of plain tensors. */
#include "server/tasks/tensors/tensors.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_PORTS_LISTED = 20 };

static Status error_listing(const char *problem, const char *role, const onnxd_port *ports, size_t count) {
    Buffer list = {0};
    for (size_t i = 0; i < smaller(count, MOST_PORTS_LISTED); i++) {
        buffer_format(&list, "%s'%s' ", i ? ", " : "", ports[i].name);
        port_describe(&ports[i], &list);
        buffer_text(&list, ports[i].has_default ? " (optional)" : "");
    }
    buffer_text(&list, count > MOST_PORTS_LISTED ? ", ..." : count ? "" : "none");
    Status error = buffer_terminate(&list);
    if (!error)
        error = invalid_input("%s; the model's %s are: %s", problem, role, list.data);
    buffer_free(&list);
    return error;
}

Status tensors_input_error(const Job *job, const char *format, ...) {
    char problem[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    return error_listing(problem, "inputs", job->signature->inputs, job->signature->input_count);
}

Status tensors_find_input(const Job *job, String name, size_t *index) {
    *index = port_find(job->signature->inputs, job->signature->input_count, name);
    return *index < tensors_of(job)->inputs.count
               ? NULL
               : tensors_input_error(job, "unknown input '%.*s'", STRING_ARGS(name));
}

Status tensors_want_output(Job *job, String name) {
    const onnxd_signature *signature = job->signature;
    size_t index = port_find(signature->outputs, signature->output_count, name);
    if (index == signature->output_count) {
        char problem[160];
        snprintf(problem, sizeof problem, "unknown output '%.*s'", STRING_ARGS(name));
        return error_listing(problem, "outputs", signature->outputs, signature->output_count);
    }
    if (!tensors_of(job)->wanted)
        TRY(ARENA_NEW(&job->arena, tensors_of(job)->wanted, signature->output_count));
    tensors_of(job)->wanted[index] = true;
    return NULL;
}

Status tensors_check_complete(const Job *job) {
    for (size_t i = 0; i < tensors_of(job)->inputs.count; i++)
        if (!tensors_of(job)->inputs.items[i] && port_is_required(&job->signature->inputs[i]))
            return tensors_input_error(job, "missing input '%s'", job->signature->inputs[i].name);
    return NULL;
}

Status tensors_check_rank(const Job *job, size_t rank) {
    int most = job->limits->max_rank;
    return rank > (size_t)most ? invalid_input("more than %d dimensions (--max-rank)", most) : NULL;
}

static Status check_ranks(const Job *job) {
    for (size_t i = 0; i < tensors_of(job)->inputs.count; i++) {
        const onnxd_value *input = tensors_of(job)->inputs.items[i];
        if (input && onnxd_value_kind(input) == ONNXD_TENSOR)
            TRY(onnxd_error_wrap(tensors_check_rank(job, onnxd_tensor_rank(input)), "input '%s'",
                                 job->signature->inputs[i].name));
    }
    return NULL;
}

/* Whether the tensor is the port's but for last dimensions of 1, as a flat column is for [N, 1]; or is [1]
 * for a scalar, which many clients cannot write. */
static bool differs_only_by_ones(const onnxd_value *tensor, const onnxd_port *port) {
    int rank = onnxd_tensor_rank(tensor);
    if (rank >= port->rank)
        return port->rank == 0 && rank == 1 && onnxd_tensor_count(tensor) == 1;
    for (int axis = rank; axis < port->rank; axis++)
        if (port->dims[axis] != 1)
            return false;
    return true;
}

static Status fit_shape(const onnxd_port *port, onnxd_value **input) {
    onnxd_value *sent = *input, *fitted;
    if (!sent || onnxd_value_kind(sent) != ONNXD_TENSOR || !differs_only_by_ones(sent, port))
        return NULL;
    int64_t dims[ONNXD_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis] = axis < onnxd_tensor_rank(sent) ? onnxd_tensor_dims(sent)[axis] : 1;
    TRY(onnxd_tensor_view(sent, 0, port->rank, dims, &fitted));
    onnxd_value_release(sent);
    *input = fitted;
    return NULL;
}

Status tensors_begin(Job *job) {
    TRY(job_choose_task(job, &tensors_task));
    return values_new(job->signature->input_count, &tensors_of(job)->inputs);
}

Status tensors_fit_inputs(Job *job) {
    Values *inputs = &tensors_of(job)->inputs;
    TRY(tensors_check_complete(job));
    for (size_t i = 0; i < inputs->count; i++)
        TRY(fit_shape(&job->signature->inputs[i], &inputs->items[i]));
    return check_ranks(job);
}

static Status stack_maps(onnxd_budget *budget, onnxd_dtype dtype, const onnxd_value *maps,
                         onnxd_value **table) {
    size_t rows = onnxd_sequence_length(maps);
    size_t columns = rows ? onnxd_tensor_count(onnxd_map_values(onnxd_sequence_item(maps, 0))) : 0;
    size_t row_size = columns * dtype_size(dtype);
    TRY(onnxd_tensor_new(budget, dtype, 2, (int64_t[]){(int64_t)rows, (int64_t)columns}, table));
    for (size_t row = 0; row < rows; row++) {
        const onnxd_value *values = onnxd_map_values(onnxd_sequence_item(maps, row));
        if (onnxd_tensor_count(values) != columns || onnxd_tensor_dtype(values) != dtype)
            return invalid_input("its maps differ in size, so they do not make a tensor");
        if (row_size)
            memcpy((char *)onnxd_tensor_data(*table) + row * row_size, onnxd_tensor_data(values), row_size);
    }
    return onnxd_tensor_seal(budget, *table);
}

static Status as_tensor(onnxd_budget *budget, onnxd_type type, onnxd_value *value, onnxd_value **tensor) {
    switch (onnxd_value_kind(value)) {
    case ONNXD_NONE: return NULL;
    case ONNXD_TENSOR: *tensor = onnxd_value_retain(value); return NULL;
    case ONNXD_MAP: *tensor = onnxd_value_retain(onnxd_map_values(value)); return NULL;
    case ONNXD_SEQUENCE: break;
    }
    if (type.key)
        return stack_maps(budget, type.dtype, value, tensor);
    return invalid_input(
        "a TensorProto cannot hold a sequence; leave it out with output_filter, or send the inputs "
        "as plain JSON arrays");
}

Status tensors_flatten_outputs(Job *job) {
    for (size_t i = 0; i < tensors_of(job)->outputs.count; i++) {
        const onnxd_port *port = &job->signature->outputs[i];
        onnxd_value *value = tensors_of(job)->outputs.items[i];
        tensors_of(job)->outputs.items[i] = NULL;
        Status error =
            value ? as_tensor(job->budget, port->type, value, &tensors_of(job)->outputs.items[i]) : NULL;
        onnxd_value_release(value);
        if (error)
            return onnxd_error_wrap(error, "output '%s'", port->name);
    }
    return NULL;
}
