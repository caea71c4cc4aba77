#include "server/repository/lifelike.h"
#include "server/repository/sample.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    int64_t free_size; /* of every free dimension but the first */
    int first_token, tokens;
    int64_t head_size; /* of a decoder's empty cache, if it is left free */
} LifelikeGuess;

/* Vocabularies often begin with a thousand tokens that no text has. */
static const LifelikeGuess guesses[LIFELIKE_COUNT] = {
    {32, 1000, 7000, 64}, {32, 1000, 7000, 128}, {32, 0, 20, 64}, {224, 0, 2, 64}, {1, 0, 1, 64}};

static int64_t free_size(const onnxd_port *port, int axis, LifelikeGuess guess) {
    enum { IMAGE_RANK = 4, COLOURS = 3 };
    if (axis == 0)
        return 1;
    if (strstr(port->name, "past"))
        return axis == port->rank - 1 ? guess.head_size : 0;
    return port->rank == IMAGE_RANK && axis == 1 ? COLOURS : guess.free_size;
}

static double make_up(const onnxd_port *port, size_t index, LifelikeGuess guess, unsigned short state[3]) {
    const double uniform = erand48(state);
    if (strcasestr(port->name, "mask"))
        return 1;
    if (onnxd_dtype_describe(port->type.dtype)->is_float)
        return 2 * (uniform + erand48(state) + erand48(state)) - 3; /* a bell of variance 1 */
    if (strcasestr(port->name, "type") || strcasestr(port->name, "segment"))
        return 0;
    if (strcasestr(port->name, "position"))
        return (double)index;
    return floor(port->type.dtype == ONNXD_UINT8 ? uniform * 256
                                                 : guess.first_token + uniform * guess.tokens);
}

static Status make_tensor(const onnxd_port *port, LifelikeGuess guess, unsigned short state[3],
                          onnxd_budget *budget, onnxd_value **tensor) {
    int64_t dims[ONNXD_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : free_size(port, axis, guess);
    TRY(onnxd_tensor_new(budget, port->type.dtype, port->rank, dims, tensor));
    char *data = onnxd_tensor_data(*tensor);
    for (size_t i = 0, count = onnxd_tensor_count(*tensor); i < count; i++) {
        const double value = make_up(port, i, guess, state);
        onnxd_convert(ONNXD_DOUBLE, &value, port->type.dtype, data + i * dtype_size(port->type.dtype), 1);
    }
    return onnxd_tensor_seal(budget, *tensor);
}

static bool is_array_of_numbers(const onnxd_port *port) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(port->type.dtype);
    return port_is_tensor(port) && port->rank > 0 && port->rank <= ONNXD_MAX_RANK &&
           (info->is_float || info->is_integer);
}

Status lifelike_inputs(size_t index, const onnxd_signature *signature, onnxd_budget *budget, Values *inputs) {
    unsigned short state[3] = {1, 2, 3};
    TRY(sample_inputs(signature, budget, inputs));
    for (size_t i = 0; i < inputs->count; i++) {
        if (!inputs->items[i] || !is_array_of_numbers(&signature->inputs[i]))
            continue;
        onnxd_value_release(inputs->items[i]);
        inputs->items[i] = NULL;
        TRY(make_tensor(&signature->inputs[i], guesses[index], state, budget, &inputs->items[i]));
    }
    return OK;
}
