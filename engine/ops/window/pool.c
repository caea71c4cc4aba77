/* Channels-first MaxPool, AveragePool and LpPool, and their global forms.
 *
 * Float and 8-bit maxima and averages of up to three axes are separated: the rows under a window are reduced
 * to one line, and the line is reduced along itself. Everything else visits each window's elements in turn.
 */
#include "engine/ops/window/pool.h"

#include "engine/ops/real.h"
#include "engine/ops/window/rules.h"
#include "kernels/pool/pool.h"
#include "kernels/vector/vector.h"

#include <math.h>

#define LINE_MAX_RANK 3
/* Up to this stride it pays to reduce at every position of a line, in vectors, and drop the unwanted. */
#define DENSE_MAX_STRIDE 4

static PoolParams read_attributes(const Node *node) {
    const MaxPoolAttrs *max = node->attrs;
    const AveragePoolAttrs *average = node->attrs;
    const LpPoolAttrs *lp = node->attrs;
    const GlobalLpPoolAttrs *global_lp = node->attrs;
    const bool float_p = node_version(node) == 1;
    switch (node->schema->op) {
    case OP_MaxPool:
        return (PoolParams){POOL_MAX, .column_major_indices = max->storage_order,
                            .spec = WINDOW_SPEC(max, max->ceil_mode)};
    case OP_AveragePool:
        return (PoolParams){POOL_AVERAGE, .counts_padding = average->count_include_pad,
                            .spec = WINDOW_SPEC(average, average->ceil_mode)};
    case OP_LpPool:
        return (PoolParams){POOL_LP, .p = float_p ? lp->p_float : lp->p,
                            .spec = WINDOW_SPEC(lp, lp->ceil_mode)};
    case OP_GlobalLpPool:
        return (PoolParams){POOL_LP, true, .p = float_p ? global_lp->p_float : global_lp->p};
    case OP_GlobalMaxPool: return (PoolParams){POOL_MAX, true};
    default: return (PoolParams){POOL_AVERAGE, true};
    }
}

static Status pool_prepare(Node *node, Compiler *compiler) {
    PoolParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    *params = read_attributes(node);
    if (params->kind == POOL_LP && !(params->p > 0))
        return invalid_model("p is %g, but must be positive", params->p);
    return window_check(&params->spec);
}

static Status pool_shape(OpCall *call) {
    const PoolParams *params = call->params;
    const Shape *x = &call->in[0]->shape;
    Window *window;
    TRY(OP_STATE(call, window));
    TRY(window_resolve(&params->spec, x->rank - 2, x->dims + 2, NULL, window));
    const Shape y = window_output_shape(window, x->dims[0], x->dims[1]);
    TRY(op_set_shape(call, 0, &y));
    return op_set_shape(call, 1, &y);
}

/* ---- Line by line ---- */

static void reduce_taps(const PoolParams *params, const PoolTaps *taps, float divisor, float *y,
                        size_t count) {
    if (params->kind == POOL_MAX)
        pool_kernels()->max(taps, y, count);
    else
        pool_kernels()->sum(taps, 1 / divisor, y, count);
}

/* Reduces all axes but the last, for one row of the output. */
static void reduce_rows(const PoolParams *params, const Window *window, const float *x, int64_t row,
                        float *line) {
    const size_t width = window->axes[window->rank - 1].input;
    size_t counts[LINE_MAX_RANK - 1] = {1, 1}, steps[LINE_MAX_RANK - 1] = {0}, stride = width, offset = 0;
    float divisor = 1;
    for (int i = window->rank - 2; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        const int64_t output = row % axis->output;
        const WindowRange taps = window_taps(axis, output);
        counts[i] = taps.end - taps.begin;
        steps[i] = axis->dilation * stride;
        offset += counts[i] ? window_position(axis, output, taps.begin) * stride : 0;
        divisor *= pool_divisor(params, axis, output, taps);
        stride *= axis->input;
        row /= axis->output;
    }
    reduce_taps(params, &(PoolTaps){x + offset, counts[0], steps[0], counts[1], steps[1]}, divisor, line,
                width);
}

static float reduce_line_at(const PoolParams *params, const WindowAxis *axis, const float *line,
                            int64_t output) {
    const WindowRange taps = window_taps(axis, output);
    float total = params->kind == POOL_MAX ? -INFINITY : 0;
    for (int64_t tap = taps.begin; tap < taps.end; tap++) {
        const float term = line[window_position(axis, output, tap)];
        total = params->kind == POOL_MAX ? MAX(term, total) : total + term;
    }
    return params->kind == POOL_MAX ? total : total / pool_divisor(params, axis, output, taps);
}

/* The outputs to compute in vectors: those whose window is wholly inside the line. */
static WindowRange dense_outputs(const WindowAxis *axis) {
    const int64_t begin = window_outputs(axis, 0).begin, end = window_outputs(axis, axis->kernel - 1).end;
    return axis->stride <= DENSE_MAX_STRIDE && begin < end ? (WindowRange){begin, end} : (WindowRange){0, 0};
}

static void reduce_line(const PoolParams *params, const WindowAxis *axis, WindowRange dense,
                        const float *line, float *spare, float *y) {
    for (int64_t output = 0; output < dense.begin; output++)
        y[output] = reduce_line_at(params, axis, line, output);
    for (int64_t output = dense.end; output < axis->output; output++)
        y[output] = reduce_line_at(params, axis, line, output);
    const size_t count = dense.end - dense.begin, stride = axis->stride;
    if (count == 0)
        return;
    const PoolTaps taps = {line + window_position(axis, dense.begin, 0), 1, 0, axis->kernel, axis->dilation};
    y += dense.begin;
    reduce_taps(params, &taps, axis->kernel, stride == 1 ? y : spare, (count - 1) * stride + 1);
    if (stride == 2) /* the usual one, which vectorizes as a constant */
        for (size_t i = 0; i < count; i++)
            y[i] = spare[2 * i];
    else if (stride > 2)
        for (size_t i = 0; i < count; i++)
            y[i] = spare[stride * i];
}

/* `lines` has room for two rows of the input. */
static void pool_plane(const PoolParams *params, const Window *window, const float *x, float *y,
                       float *lines) {
    const WindowAxis *last = &window->axes[window->rank - 1];
    const WindowRange dense = dense_outputs(last);
    const int64_t rows = window->output_count / last->output;
    for (int64_t row = 0; row < rows; row++) {
        if (window->rank > 1)
            reduce_rows(params, window, x, row, lines);
        reduce_line(params, last, dense, window->rank > 1 ? lines : x, lines + last->input,
                    y + row * last->output);
    }
}

static void float_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Window *window = call->state;
    for (size_t plane = tile.begin; plane < tile.end; plane++)
        pool_plane(call->params, window, call->in[0]->f32 + plane * window->input_count,
                   call->out[0]->f32 + plane * window->output_count, tile.scratch);
}

/* Flipping the top bit of an int8 gives a uint8 in the same order. */
static uint8_t order_bias(DType dtype) {
    return dtype == ONNXD_INT8 ? 0x80 : 0;
}

static void byte_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Window *window = call->state;
    const size_t inputs = window->input_count, outputs = window->output_count;
    const uint8_t bias = order_bias(call->in[0]->dtype);
    float *wide_x = tile.scratch, *wide_y = wide_x + inputs;
    for (size_t plane = tile.begin; plane < tile.end; plane++) {
        const uint8_t *x = call->in[0]->u8 + plane * inputs;
        uint8_t *y = call->out[0]->u8 + plane * outputs;
        for (size_t i = 0; i < inputs; i++)
            wide_x[i] = (uint8_t)(x[i] ^ bias);
        pool_plane(call->params, window, wide_x, wide_y, wide_y + outputs);
        for (size_t i = 0; i < outputs; i++)
            y[i] = (int32_t)MAX(wide_y[i], 0) ^ bias;
    }
}

/* ---- Element by element ---- */

typedef struct {
    double total;
    int64_t best; /* where the first maximum is, or -1 */
} PoolTotal;

static PoolTotal reduction_start(const PoolParams *params) {
    return (PoolTotal){params->kind == POOL_MAX ? -INFINITY : 0, -1};
}

static void reduction_add(const PoolParams *params, const Value *x, int64_t at, PoolTotal *reduction) {
    const double term = dtype_size(x->dtype) == 1 ? x->u8[at] ^ order_bias(x->dtype) : real_element(x, at);
    if (params->kind == POOL_AVERAGE)
        reduction->total += term;
    else if (params->kind == POOL_LP)
        reduction->total += params->p == 2 ? term * term : pow(fabs(term), params->p);
    else if (term > reduction->total || reduction->best < 0)
        *reduction = (PoolTotal){MAX(term, reduction->total), at};
}

static void reduction_store(const PoolParams *params, double total, double divisor, Value *y, size_t at) {
    if (params->kind == POOL_AVERAGE)
        total /= divisor;
    else if (params->kind == POOL_LP)
        total = params->p == 2 ? sqrt(total) : pow(total, 1 / params->p);
    if (dtype_size(y->dtype) == 1)
        y->u8[at] = (uint8_t)MAX(total, 0) ^ order_bias(y->dtype);
    else
        real_set(y->dtype, y->data, at, total);
}

/* `outer` is the flat position along the input's axes before this one. */
static void reduce_window(const OpCall *call, const int64_t *output, int number, int64_t outer,
                          PoolTotal *reduction) {
    const Window *window = call->state;
    const WindowAxis *axis = &window->axes[number];
    const WindowRange taps = window_taps(axis, output[number]);
    for (int64_t tap = taps.begin; tap < taps.end; tap++) {
        const int64_t at = outer * axis->input + window_position(axis, output[number], tap);
        if (number + 1 < window->rank)
            reduce_window(call, output, number + 1, at, reduction);
        else
            reduction_add(call->params, call->in[0], at, reduction);
    }
}

/* Reverses the order of the spatial axes in a flat position. */
static int64_t to_column_major(const Window *window, int64_t at) {
    int64_t reversed = 0;
    for (int i = window->rank - 1; i >= 0; i--) {
        reversed = reversed * window->axes[i].input + at % window->axes[i].input;
        at /= window->axes[i].input;
    }
    return at * window->input_count + reversed;
}

static void element_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const PoolParams *params = call->params;
    const Window *window = call->state;
    const Shape *shape = &call->out[0]->shape;
    int64_t index[MAX_RANK];
    const int64_t *output = index + 2;
    shape_unravel(shape, tile.begin, index);
    for (size_t at = tile.begin; at < tile.end; at++, shape_next(shape, index)) {
        PoolTotal reduction = reduction_start(params);
        reduce_window(call, output, 0, index[0] * shape->dims[1] + index[1], &reduction);
        double divisor = 1;
        for (int i = 0; i < window->rank && params->kind == POOL_AVERAGE; i++)
            divisor *=
                pool_divisor(params, &window->axes[i], output[i], window_taps(&window->axes[i], output[i]));
        if (params->column_major_indices && reduction.best >= 0)
            reduction.best = to_column_major(window, reduction.best);
        reduction_store(params, reduction.total, divisor, call->out[0], at);
        if (call->out[1])
            call->out[1]->i64[at] = reduction.best;
    }
}

/* A plane is one item of the loop over lines, so it must be short enough not to hold up a deadline. */
#define PLANE_MAX_TERMS 1e9

static Status pool_run(OpCall *call) {
    const Window *window = call->state;
    const DType dtype = call->in[0]->dtype;
    const double taps = MIN(window->kernel_count, window->input_count), terms = taps * window->output_count;
    if (dtype == ONNXD_DOUBLE || call->out[1] || window->rank > LINE_MAX_RANK || terms > PLANE_MAX_TERMS ||
        ((const PoolParams *)call->params)->kind == POOL_LP)
        return op_parallel(call, call->out[0]->count, 20 + 5 * taps, element_tile, call);
    size_t floats = 2 * window->axes[window->rank - 1].input;
    if (dtype != ONNXD_FLOAT)
        floats += window->input_count + window->output_count;
    return op_parallel_scratch(call, call->out[0]->count / window->output_count, 100 + terms / 2,
                               floats * sizeof(float), dtype == ONNXD_FLOAT ? float_tile : byte_tile, call);
}

/* ---- Global ---- */

static Status global_shape(OpCall *call) {
    Shape y = call->in[0]->shape;
    if (y.rank < 2)
        return invalid_input("the input needs a batch axis and a channel axis");
    for (int i = 2; i < y.rank; i++)
        y.dims[i] = 1;
    return op_set_shape(call, 0, &y);
}

static void global_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const PoolParams *params = call->params;
    const Value *x = call->in[0];
    const size_t size = x->count / call->out[0]->count;
    for (size_t plane = tile.begin; plane < tile.end; plane++) {
        PoolTotal reduction = reduction_start(params);
        if (x->dtype == ONNXD_FLOAT && params->kind == POOL_AVERAGE)
            reduction.total = vector_kernels()->sum(x->f32 + plane * size, size);
        else if (x->dtype == ONNXD_FLOAT && params->kind == POOL_MAX)
            reduction.total = pool_kernels()->largest(x->f32 + plane * size, size);
        else
            for (size_t i = 0; i < size; i++)
                reduction_add(params, x, plane * size + i, &reduction);
        reduction_store(params, reduction.total, size, call->out[0], plane);
    }
}

static Status global_run(OpCall *call) {
    const size_t planes = call->out[0]->count;
    return op_parallel(call, planes, 30 + 0.5 * call->in[0]->count / planes, global_tile, call);
}

/* ---- Rules ---- */

#define POOL_SPEC(Attrs, node) \
    WINDOW_SPEC((const Attrs *)(node)->attrs, ((const Attrs *)(node)->attrs)->ceil_mode)

static bool infer_pool(Inference *in) {
    const Node *node = in->node;
    const WindowSpec spec = node_is(node, OP_MaxPool)       ? POOL_SPEC(MaxPoolAttrs, node)
                            : node_is(node, OP_AveragePool) ? POOL_SPEC(AveragePoolAttrs, node)
                                                            : POOL_SPEC(LpPoolAttrs, node);
    const bool known = slide_window(in, &spec, NULL, edge_size(in->x, 1));
    if (in->position > 0) /* MaxPool's indices count through the whole batch */
        in->out->worked_axes = ALL_AXES;
    return known;
}

static bool infer_global_pool(Inference *in) {
    return in->out->rank >= 2 && reduce_axes(in, AXES_FROM(2), true);
}

#define WINDOW_POOL(id)                                                                              \
    {                                                                                                \
        id, .flags = OP_HALF_VIA_F32, .prepare = pool_prepare, .shape = pool_shape, .run = pool_run, \
            .rules = RULES(infer_pool, .channels_last = move_pool)                                   \
    }
#define GLOBAL_POOL(id)                                                                                  \
    {                                                                                                    \
        id, .flags = OP_HALF_VIA_F32, .prepare = pool_prepare, .shape = global_shape, .run = global_run, \
            .rules = RULES(infer_global_pool, .channels_last = move_pool)                                \
    }

static const OpImpl rows[] = {
    WINDOW_POOL(OP_MaxPool),       WINDOW_POOL(OP_AveragePool),       WINDOW_POOL(OP_LpPool),
    GLOBAL_POOL(OP_GlobalMaxPool), GLOBAL_POOL(OP_GlobalAveragePool), GLOBAL_POOL(OP_GlobalLpPool),
};
OP_FAMILY(pool, rows);
