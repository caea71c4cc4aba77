#include "server/repository/sample.h"

typedef struct {
    int64_t free_size; /* of every free dimension but the first */
    int32_t integer;
    int64_t
        head_size; /* set for a decoder with one token in its cache; used where the cache leaves it free */
} Guess;

/* Integers are 1 first, as an attention mask of zeros hides everything; 0 suits an index into one row. */
static const Guess guesses[SAMPLE_COUNT] = {{1, 1}, {1, 0}, {1, 1, 64}, {1, 1, 128}, {32, 1}, {224, 1}};

static int64_t free_size(const onnxd_port *port, int axis, Guess guess) {
    enum { IMAGE_RANK = 4, COLOURS = 3 };
    const char *name = port->dim_names && port->dim_names[axis] ? port->dim_names[axis] : "";
    if (axis == 0 || strcasestr(name, "batch"))
        return 1;
    if (strcasestr(name, "channel") && port->rank == IMAGE_RANK && guess.free_size > 1)
        return COLOURS;
    if (!guess.head_size || axis < port->rank - 1)
        return guess.free_size;
    /* A decoder's own mask covers the cached tokens and the new ones. */
    if (strstr(port->name, "mask") && !strstr(port->name, "encoder"))
        return 2 * guess.free_size;
    return strstr(port->name, "past") ? guess.head_size : guess.free_size;
}

static Status fill(onnxd_budget *budget, onnxd_value *tensor, Guess guess) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    const onnxd_dtype_info *info = onnxd_dtype_describe(dtype);
    const float fraction = 0.5F;
    char element[sizeof(double _Complex)] = {0};
    if (dtype == ONNXD_STRING)
        memcpy(element, &(String){"1", 1}, sizeof(String));
    else if (info->is_integer || dtype == ONNXD_BOOL)
        onnxd_convert(ONNXD_INT32, &guess.integer, dtype, element, 1);
    else if (dtype != ONNXD_COMPLEX64 && dtype != ONNXD_COMPLEX128)
        onnxd_convert(ONNXD_FLOAT, &fraction, dtype, element, 1);
    char *data = onnxd_tensor_data(tensor);
    for (size_t i = 0, count = onnxd_tensor_count(tensor); i < count; i++)
        memcpy(data + i * info->size, element, info->size);
    return onnxd_tensor_seal(budget, tensor);
}

static Status sample_tensor(onnxd_budget *budget, const onnxd_port *port, Guess guess, onnxd_value **tensor) {
    int64_t dims[ONNXD_MAX_RANK] = {1};
    for (int axis = 0; axis < port->rank && axis < ONNXD_MAX_RANK; axis++)
        dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : free_size(port, axis, guess);
    TRY(onnxd_tensor_new(budget, port->type.dtype, port->rank < 0 ? 1 : port->rank, dims, tensor));
    return fill(budget, *tensor, guess);
}

static Status sample_item(onnxd_budget *budget, const onnxd_port *port, Guess guess, onnxd_value **item) {
    if (!port->type.key)
        return sample_tensor(budget, port, guess, item);
    onnxd_value *keys = NULL, *values = NULL;
    Status error =
        sample_tensor(budget, &(onnxd_port){.type.dtype = port->type.key, .rank = -1}, guess, &keys);
    if (!error)
        error =
            sample_tensor(budget, &(onnxd_port){.type.dtype = port->type.dtype, .rank = -1}, guess, &values);
    if (!error)
        error = onnxd_map_new(budget, keys, values, item);
    onnxd_value_release(keys);
    onnxd_value_release(values);
    return error;
}

static Status sample_value(onnxd_budget *budget, const onnxd_port *port, Guess guess, onnxd_value **value) {
    if (!port->type.sequence)
        return sample_item(budget, port, guess, value);
    onnxd_value *item = NULL;
    Status error = sample_item(budget, port, guess, &item);
    if (!error)
        error = onnxd_sequence_new(budget, &item, 1, value);
    onnxd_value_release(item);
    return error;
}

Status sample_at(size_t index, const onnxd_signature *signature, onnxd_budget *budget, Values *inputs) {
    TRY(values_new(signature->input_count, inputs));
    for (size_t i = 0; i < inputs->count; i++)
        if (port_is_required(&signature->inputs[i]))
            TRY(sample_value(budget, &signature->inputs[i], guesses[index], &inputs->items[i]));
    return NULL;
}

Status sample_inputs(const onnxd_signature *signature, onnxd_budget *budget, Values *inputs) {
    return sample_at(0, signature, budget, inputs);
}

Status sample_that_runs(onnxd_model *model, const onnxd_run_options *how, Values *inputs) {
    Status first = NULL;
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        onnxd_run_options options = *how;
        Status error = sample_at(i, onnxd_model_signature(model), how->budget, inputs);
        options.inputs = inputs->items;
        if (!error)
            error = run_and_wait(model, &options, NULL);
        if (!error) {
            onnxd_error_free(first);
            return NULL;
        }
        values_free(inputs);
        bool hopeless = onnxd_error_code(error) != ONNXD_INVALID_INPUT;
        if (first)
            onnxd_error_free(error);
        else
            first = error;
        if (hopeless)
            break;
    }
    return first;
}
