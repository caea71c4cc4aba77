#include "engine/op/analysis/channels_last.h"
#include "engine/op/emit.h"
#include "engine/ops/window/pool.h"
#include "kernels/quant/bytewise.h"

/* Channels in one item of a global pool's parallel loop. */
#define CHANNEL_BLOCK 64

typedef struct {
    PoolParams pool;
    ByteQuantization from, to; /* for an average of bytes */
} LastPoolParams;

/* `taps` begins at element `first` of the input, and its result goes to element `at`. */
static void reduce_window(const OpCall *call, PoolTaps taps, size_t first, float factor, size_t at,
                          size_t channels) {
    const LastPoolParams *params = call->params;
    const Value *x = call->in[0], *y = call->out[0];
    const bool on_floats = x->dtype == ONNXD_FLOAT, is_max = params->pool.kind == POOL_MAX;
    taps.first = x->u8 + first * (on_floats ? sizeof(float) : 1);
    if (on_floats && is_max)
        pool_kernels()->max(&taps, y->f32 + at, channels);
    else if (on_floats)
        pool_kernels()->sum(&taps, factor, y->f32 + at, channels);
    else if (is_max)
        bytewise_kernels()->pool_max(&taps, y->u8 + at, channels);
    else
        bytewise_kernels()->pool_sum(&taps, params->from, factor, params->to, y->u8 + at, channels);
}

static Status channels_last_shape(OpCall *call) {
    const PoolParams *params = call->params;
    const Shape *x = &call->in[0]->shape;
    if (x->rank != 4)
        return invalid_input("the input needs rank 4, not %d", x->rank);
    if (params->global)
        return op_set_shape(call, 0, SHAPE(x->dims[0], 1, 1, x->dims[3]));
    Window *window;
    TRY(OP_STATE(call, window));
    TRY(window_resolve(&params->spec, 2, x->dims + 1, NULL, window));
    return op_set_shape(call, 0,
                        SHAPE(x->dims[0], window->axes[0].output, window->axes[1].output, x->dims[3]));
}

static void global_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Value *x = call->in[0];
    const size_t pixels = shape_product(&x->shape, 1, 3), channels = x->shape.dims[3];
    const size_t blocks = CEIL_DIV(channels, CHANNEL_BLOCK);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t image = item / blocks, first = item % blocks * CHANNEL_BLOCK;
        const size_t count = MIN(CHANNEL_BLOCK, channels - first);
        reduce_window(call, (PoolTaps){NULL, 1, 0, pixels, channels}, image * pixels * channels + first,
                      1.0f / pixels, image * channels + first, count);
    }
}

static void row_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const PoolParams *params = call->params;
    const Window *window = call->state;
    const WindowAxis *down = &window->axes[0], *across = &window->axes[1];
    const size_t channels = call->in[0]->shape.dims[3], row_size = across->input * channels;
    size_t at = tile.begin * across->output * channels;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const int64_t row = item % down->output;
        const WindowRange rows = window_taps(down, row);
        const size_t image = item / down->output * down->input * row_size;
        const float row_divisor = pool_divisor(params, down, row, rows);
        for (int64_t column = 0; column < across->output; column++, at += channels) {
            const WindowRange columns = window_taps(across, column);
            const PoolTaps taps = {NULL, rows.end - rows.begin, down->dilation * row_size,
                                   columns.end - columns.begin, across->dilation * channels};
            size_t first = image;
            if (taps.rows && taps.columns)
                first += window_position(down, row, rows.begin) * row_size +
                         window_position(across, column, columns.begin) * channels;
            const float factor = params->kind == POOL_MAX
                                     ? 1
                                     : 1 / (row_divisor * pool_divisor(params, across, column, columns));
            reduce_window(call, taps, first, factor, at, channels);
        }
    }
}

static Status channels_last_run(OpCall *call) {
    const int64_t *x = call->in[0]->shape.dims, *y = call->out[0]->shape.dims;
    if (((const PoolParams *)call->params)->global)
        return op_parallel(call, x[0] * CEIL_DIV(x[3], CHANNEL_BLOCK), 20 + 8.0 * x[1] * x[2], global_tile,
                           call);
    const Window *window = call->state;
    const double taps = MIN(window->axes[0].kernel, x[1]) * MIN(window->axes[1].kernel, x[2]);
    return op_parallel(call, y[0] * y[1], y[2] * (20 + MAX(y[3] / 8.0, 1) * taps), row_tile, call);
}

const OpImpl channels_last_pool = {
    .name = "ChannelsLastPool", .shape = channels_last_shape, .run = channels_last_run};

static bool has_channels_last_form(const Node *node) {
    const PoolParams *params = node->params;
    const DType dtype = node->inputs[0]->type.dtype;
    return params->kind != POOL_LP && (dtype == ONNXD_FLOAT || dtype == ONNXD_UINT8) &&
           !node_output(node, 1) && (params->global || params->spec.kernel.count == 2);
}

Edge *emit_byte_pool(Compiler *compiler, const Node *pool, Edge *nhwc, ByteQuantization from,
                     ByteQuantization to) {
    const LastPoolParams params = {*(const PoolParams *)pool->params, from, to};
    return nhwc ? emit_fused(compiler, &channels_last_pool, EDGES(nhwc), &params, sizeof params, nhwc->type)
                : NULL;
}

Edge *emit_pool_channels_last(Compiler *compiler, const Node *pool, Edge *nhwc) {
    return emit_byte_pool(compiler, pool, nhwc, (ByteQuantization){0}, (ByteQuantization){0});
}

Status move_pool(Node *node, Compiler *compiler) {
    Edge *x = node->inputs[0];
    if (exit_rank(x) == 4 && has_channels_last_form(node))
        emit_exit(compiler, 0, emit_pool_channels_last(compiler, node, emit_entry(compiler, x, 4)), 4);
    return OK;
}
