/* Each block of output positions has its windows copied out as rows, which are multiplied by filters that
 * were packed at load. The general QLinearConv has to pack the windows instead, on every run. */
#include "engine/ops/fused/integer_conv.h"

#include "engine/ops/fused/conv.h"
#include "engine/ops/quant/operands.h"
#include "engine/runtime/memory.h"

#define MOST_BLOCK_BYTES ((size_t)256 << 10)
#define MOST_BLOCK_ROWS 192

/* The inputs are QLinearConv's. */
enum { IN_X, IN_X_SCALE, IN_X_ZERO, IN_W, IN_W_SCALE, IN_W_ZERO, IN_Y_SCALE, IN_Y_ZERO, IN_BIAS, IN_COUNT };

typedef struct {
    ConvParams conv;
    PackedIntegers packed;
    IntegerGemm product;              /* all but the rows */
    int32_t x_zeros[MOST_BLOCK_ROWS]; /* of unsigned rows */
} IntegerConv;

bool integer_conv_has_channels_last_form(const Node *node) {
    const Value *w = node_is(node, OP_QLinearConv) ? node_constant(node, IN_W) : NULL;
    if (!w || w->shape.rank != 4 || !w->count || ((const ConvAttrs *)node->attrs)->group != 1)
        return false;
    for (size_t i = IN_X_SCALE; i < node->input_count; i++) {
        const Value *parameter = node_constant(node, i);
        const bool by_filter = i == IN_W_SCALE || i == IN_W_ZERO || i == IN_BIAS;
        if (i == IN_W || !node->inputs[i])
            continue;
        if (!parameter ||
            (parameter->count != 1 && !(by_filter && parameter->count == (size_t)w->shape.dims[0])))
            return false;
    }
    return true;
}

static size_t filter_index(const Value *parameter, size_t filter) {
    return parameter->count > 1 ? filter : 0;
}

static Status read_parameters(const Node *node, Compiler *compiler, IntegerConv *params) {
    const Value *w_scale = node_constant(node, IN_W_SCALE), *w_zero = node_constant(node, IN_W_ZERO),
                *bias = node_constant(node, IN_BIAS);
    const size_t filters = params->conv.outputs;
    float *scales;
    int32_t *zeros, *addends;
    TRY(ARENA_NEW(compiler->arena, scales, filters));
    TRY(ARENA_NEW(compiler->arena, zeros, filters));
    TRY(ARENA_NEW(compiler->arena, addends, filters));
    bool symmetric = true;
    for (size_t i = 0; i < filters; i++) {
        scales[i] = node_constant(node, IN_X_SCALE)->f32[0] * w_scale->f32[filter_index(w_scale, i)] /
                    node_constant(node, IN_Y_SCALE)->f32[0];
        zeros[i] = zero_point(w_zero, filter_index(w_zero, i)) + right_shift(w_zero->dtype);
        addends[i] = bias ? bias->i32[filter_index(bias, i)] : 0;
        symmetric &= zeros[i] == 0;
    }
    for (size_t i = 0; i < MOST_BLOCK_ROWS; i++)
        params->x_zeros[i] =
            zero_point(node_constant(node, IN_X_ZERO), 0) + left_shift(node->inputs[IN_X]->type.dtype);
    params->product = (IntegerGemm){.b = &params->packed,
                                    .a_zero = params->x_zeros,
                                    .b_zero = symmetric ? NULL : zeros,
                                    .addend = {addends, 0, 1},
                                    .b_scale = scales,
                                    .c_zero = zero_point(node_constant(node, IN_Y_ZERO), 0),
                                    .result = integer_result(node->outputs[0]->type.dtype),
                                    .c_stride = filters};
    return OK;
}

static Status integer_conv_pack(Node *node, Compiler *compiler) {
    IntegerConv *params = node->params;
    const Value *w = node_constant(node, IN_W);
    const size_t channels = params->conv.inputs, taps = params->conv.taps, n = params->conv.outputs;
    /* Rows are padded to whole steps of the kernel with the zero point, which adds nothing to a sum. */
    const size_t k = ROUND_UP(channels * taps, 4);
    TRY(read_parameters(node, compiler, params));
    params->packed = (PackedIntegers){k, n};
    TRY(OP_WEIGHTS(compiler, params->packed.quads, integer_quad_count(k, n)));
    TRY(OP_WEIGHTS(compiler, params->packed.sums, integer_padded_columns(n)));
    uint8_t *reordered;
    TRY(MEMORY_NEW(compiler->budget, reordered, n * k));
    for (size_t filter = 0; filter < n; filter++)
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t channel = 0; channel < channels; channel++)
                reordered[filter * k + tap * channels + channel] =
                    w->u8[(filter * channels + channel) * taps + tap];
    integer_kernels()->pack(&params->packed, (Strided){reordered, 1, k}, w->dtype == ONNXD_UINT8);
    onnxd_free(reordered);
    return node_set_input(node, IN_W, NULL);
}

static Status integer_conv_shape(OpCall *call) {
    ConvPlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(conv_plan_channels_last(call, call->params, &call->in[IN_X]->shape, plan));
    return op_set_shape(call, 0, &plan->product);
}

typedef struct {
    const OpCall *call;
    ProductGrid grid;
} Job;

static uint8_t *copy_window_row(const ConvAxis *width, int64_t column, const uint8_t *line, size_t channels,
                                uint8_t padding, uint8_t *target) {
    const int64_t first = conv_position(width, column, 0);
    if (line && width->dilation == 1 && first >= 0 && first + width->kernel <= width->input)
        return mempcpy(target, line + first * channels, width->kernel * channels);
    for (int64_t tap = 0; tap < width->kernel; tap++, target += channels) {
        const int64_t position = conv_position(width, column, tap);
        if (line && conv_inside(width, position))
            memcpy(target, line + position * channels, channels);
        else
            memset(target, padding, channels);
    }
    return target;
}

static void copy_windows(const OpCall *call, GemmBlock block, uint8_t *rows) {
    const IntegerConv *params = call->params;
    const ConvPlan *plan = call->state;
    const ConvAxis height = plan->height, width = plan->width;
    const size_t channels = params->conv.inputs;
    const uint8_t flip = (uint8_t)left_shift(call->in[IN_X]->dtype),
                  padding = (uint8_t)params->x_zeros[0] ^ flip;
    uint8_t *target = rows;
    const Shape positions = *SHAPE(plan->batch, height.output, width.output);
    int64_t at[3];
    shape_unravel(&positions, (int64_t)block.row, at);
    for (size_t i = 1; i <= block.rows; i++, shape_next(&positions, at)) {
        const int64_t image = at[0], row = at[1], column = at[2];
        for (int64_t tap = 0; tap < height.kernel; tap++) {
            const int64_t position = conv_position(&height, row, tap);
            const uint8_t *line =
                conv_inside(&height, position)
                    ? call->in[IN_X]->u8 + (image * height.input + position) * width.input * channels
                    : NULL;
            target = copy_window_row(&width, column, line, channels, padding, target);
        }
        while (target < rows + i * params->packed.k)
            *target++ = padding;
    }
    for (uint8_t *byte = flip ? rows : target; byte < target; byte++)
        *byte ^= flip;
}

static void integer_conv_tile(void *argument, Tile tile) {
    const Job *job = argument;
    IntegerGemm product = ((const IntegerConv *)job->call->params)->product;
    const size_t k = product.b->k;
    int32_t sums[MOST_BLOCK_ROWS];
    product.a = tile.scratch;
    product.a_sums = sums;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const GemmBlock block = product_block(&job->grid, item);
        if (item == tile.begin || block.column == 0) {
            copy_windows(job->call, block, tile.scratch);
            for (size_t row = 0; product.b_zero && row < block.rows; row++)
                sums[row] = integer_kernels()->sum(product.a + row * k, k);
        }
        product.c = job->call->out[0]->u8 + block.row * product.c_stride;
        integer_kernels()->multiply(&product, (GemmBlock){0, block.rows, block.column, block.columns});
    }
}

/* The grid's columns step by the float kernel's panel, which is as wide as the integer one's. */
static Status integer_conv_run(OpCall *call) {
    const PackedIntegers *packed = &((const IntegerConv *)call->params)->packed;
    const size_t most_rows = CLAMP(MOST_BLOCK_BYTES / packed->k, gemm_row_step(), MOST_BLOCK_ROWS);
    Job job = {call, product_grid(call, GEMM_PACKED, call->out[0]->count / packed->n, packed->n,
                                  packed->k / 4, most_rows)};
    return op_parallel_scratch(call, job.grid.count, job.grid.cycles, job.grid.block_rows * packed->k,
                               integer_conv_tile, &job);
}

static const OpImpl integer_conv_impl = {.name = "IntegerConvChannelsLast",
                                         .pack = integer_conv_pack,
                                         .shape = integer_conv_shape,
                                         .run = integer_conv_run};

Edge *emit_integer_conv_channels_last(Compiler *compiler, const Node *conv, Edge *x) {
    const IntegerConv params = {conv_describe(conv, &node_constant(conv, IN_W)->shape)};
    Edge *inputs[IN_COUNT] = {x};
    for (size_t i = IN_X_SCALE; i < IN_COUNT; i++)
        inputs[i] = node_input(conv, i);
    return emit_fused(compiler, &integer_conv_impl, (Edges){inputs, IN_COUNT}, &params, sizeof params,
                      conv->outputs[0]->type);
}
