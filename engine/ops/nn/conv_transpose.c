/* ConvTranspose. In its Window the result is the `input`, and the positions read are the `output`.
 *
 * With constant float weights the result is made in bands along its first spatial axis. A band accumulates
 * channels-last, where adding a tap is a vector operation, and recomputes the few positions that it shares
 * with the one before, so that bands are independent. ConvTransposeChannelsLast is the same without the
 * transposes on either side of a band, and with an epilogue. */
#include "engine/op/analysis/rules.h"
#include "engine/op/stored_weights.h"
#include "engine/ops/fused/weighted.h"
#include "engine/ops/nn/columns.h"
#include "engine/ops/nn/conv.h"
#include "engine/ops/real.h"
#include "kernels/conv/conv.h"
#include "kernels/pool/pool.h"

/* Groups with fewer input channels gain nothing from packing. */
#define PACK_MIN_INPUTS 8
/* The positions of one product, and the least that a band aims for. */
#define CHUNK_POSITIONS 48
#define BAND_POSITIONS 192
/* A band is this many times as long as its overlap, unless threads would be left idle. */
#define BAND_OVERLAPS 12

typedef struct {
    Weighted weighted; /* for the channels-last form */
    const ConvTransposeAttrs *attrs;
    Shape weights;
    PackedMatrix *packed; /* for each group, [inputs, taps * outputs]; NULL unless packed */
} TransposeParams;

static Status transpose_prepare(Node *node, Compiler *compiler) {
    const ConvTransposeAttrs *attrs = node->attrs;
    TransposeParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    params->attrs = attrs;
    return conv_check_attributes(&WINDOW_SPEC(attrs, false), attrs->group);
}

typedef struct {
    size_t groups, inputs, outputs, taps; /* the channels are those of one group */
    size_t route;
} TransposeSource;

static Status lay_out_groups(WeightPacking *packing) {
    const TransposeSource *source = packing->description;
    const size_t inputs = source->inputs, width = source->taps * source->outputs;
    const size_t count = ROUND_UP(gemm_packed_count((GemmRoute)source->route, inputs, width), 16);
    const float *weights;
    PackedMatrix **packed = packing->item;
    float *data, *reordered;
    TRY(packing_floats(packing, 0, &weights));
    TRY(ARENA_NEW(packing->arena, *packed, source->groups));
    TRY(PACKING_KEEP(packing, data, source->groups * count));
    TRY(PACKING_SCRATCH(packing, reordered, inputs * width));
    for (size_t group = 0; group < source->groups; group++) {
        for (size_t row = 0; row < inputs; row++, weights += width)
            gemm_transpose(sizeof(float), weights, reordered + row * width, source->outputs, source->taps);
        (*packed)[group] = (PackedMatrix){(GemmRoute)source->route, inputs, width, data + group * count};
        gemm_pack(&(*packed)[group], (Matrix){reordered, width});
    }
    return OK;
}

static bool is_worth_packing(const Value *weights, size_t groups) {
    return weights->shape.rank >= 3 && weights->count && weights->count <= GEMM_MAX_SIZE &&
           weights->shape.dims[0] % groups == 0 && weights->shape.dims[0] / groups >= PACK_MIN_INPUTS;
}

static Status transpose_pack(Node *node, Compiler *compiler) {
    TransposeParams *params = node->params;
    const size_t groups = params->attrs->group;
    Value *weights = node_constant(node, 1);
    if (!weights || weights->dtype == ONNXD_DOUBLE || !is_worth_packing(weights, groups))
        return OK;
    const Shape *shape = &weights->shape;
    const TransposeSource source = {groups, shape->dims[0] / groups, shape->dims[1],
                                    shape_product(shape, 2, shape->rank), compiler->route};
    static const WeightLayout layout = {sizeof source, sizeof params->packed, lay_out_groups};
    params->weights = *shape;
    TRY(store_request(compiler->weights, (WeightRequest){&layout, {weights}, &source},
                      (void *)&params->packed));
    return node_set_input(node, 1, NULL);
}

/* Both shapes are channels-first. */
static Status plan_transposed(OpCall *call, const Shape *x, Shape *y) {
    const TransposeParams *params = call->params;
    const ConvTransposeAttrs *attrs = params->attrs;
    const Shape *weights = params->packed ? &params->weights : &call->in[1]->shape;
    ConvGeometry *geometry;
    TRY(OP_STATE(call, geometry));
    TRY(conv_read_channels(x, weights, call->in[2], attrs->group, true, geometry));
    TRY(window_resolve_transposed(&WINDOW_SPEC(attrs, false), attrs->output_padding, attrs->output_shape,
                                  x->rank - 2, x->dims + 2, weights->dims + 2, &geometry->window));
    TRY(product_check_size(geometry->window.output_count));
    call->flops = 2.0 * x->dims[0] * geometry->window.output_count * shape_product(weights, 0, weights->rank);
    *y = (Shape){x->rank, {x->dims[0], geometry->groups * geometry->outputs}};
    for (int i = 2; i < y->rank; i++)
        y->dims[i] = geometry->window.axes[i - 2].input;
    return OK;
}

static Status transpose_shape(OpCall *call) {
    Shape y;
    TRY(plan_transposed(call, &call->in[0]->shape, &y));
    return op_set_shape(call, 0, &y);
}

/* ---- Packed weights ---- */

typedef struct {
    const OpCall *call;
    const Epilogue *epilogue; /* NULL for channels-first */
    float *y;
    int64_t length, overlap; /* in positions along the first axis */
    size_t count;            /* in one group of one image */
} Bands;

/* One band as a transposed convolution of its own. */
typedef struct {
    Window window;
    const PackedMatrix *weights;
    const float *x, *bias;
    float *y;
} Band;

static Band band_at(const Bands *bands, size_t item) {
    const OpCall *call = bands->call;
    const ConvGeometry *geometry = call->state;
    const Window *whole = &geometry->window;
    const WindowAxis *axis = &whole->axes[0];
    const size_t slice = item / bands->count, group = slice % geometry->groups;
    const int64_t start = item % bands->count * bands->length;
    const int64_t first_row = CLAMP(window_position(axis, start, 0), 0, axis->input);
    const int64_t end_row = CLAMP(window_position(axis, start + bands->length, 0), 0, axis->input);
    const int64_t first = CLAMP(start - bands->overlap, 0, axis->output);
    const int64_t row_pixels = whole->input_count / axis->input,
                  row_positions = whole->output_count / axis->output;
    const size_t x_step = bands->epilogue ? geometry->inputs : 1,
                 y_step = bands->epilogue ? geometry->outputs : 1;
    Band band = {*whole, &((const TransposeParams *)call->params)->packed[group],
                 call->in[0]->f32 + slice * geometry->inputs * whole->output_count +
                     first * row_positions * x_step,
                 call->in[2] && !bands->epilogue ? call->in[2]->f32 + group * geometry->outputs : NULL,
                 bands->y + slice * geometry->outputs * whole->input_count + first_row * row_pixels * y_step};
    WindowAxis *own = &band.window.axes[0];
    own->input = end_row - first_row;
    own->output = MIN(start + bands->length, axis->output) - first;
    own->pad_before = first_row - window_position(axis, first, 0);
    band.window.input_count = own->input * row_pixels;
    band.window.output_count = own->output * row_positions;
    return band;
}

static void compute_band(const Bands *bands, const Band *band, float *scratch) {
    const ConvGeometry *geometry = bands->call->state;
    const size_t inputs = geometry->inputs, outputs = geometry->outputs, width = band->weights->n;
    const size_t pixels = band->window.input_count, positions = band->window.output_count;
    float *products = scratch, *x = products + CHUNK_POSITIONS * width, *sums = x + CHUNK_POSITIONS * inputs;
    if (band->bias)
        for (size_t pixel = 0; pixel < pixels; pixel++)
            memcpy(sums + pixel * outputs, band->bias, outputs * sizeof(float));
    else
        memset(sums, 0, pixels * outputs * sizeof(float));
    for (size_t first = 0; first < positions; first += CHUNK_POSITIONS) {
        const size_t count = MIN(CHUNK_POSITIONS, positions - first);
        if (!bands->epilogue)
            vector_kernels()->transpose(band->x + first, geometry->window.output_count, x, inputs, inputs,
                                        count);
        gemm_packed(&(PackedGemm){count, bands->epilogue ? band->x + first * inputs : x, inputs,
                                  band->weights, products, width});
        for (WindowWalk walk = window_walk(&band->window, (WindowRange){first, first + count});
             window_walk_next(&walk);)
            pool_kernels()->add_pixels(products + walk.column * width + walk.tap * outputs, width,
                                       sums + walk.offset * outputs, walk.step * outputs, walk.count,
                                       outputs);
    }
    if (bands->epilogue)
        channel_kernels()->finish(sums, NULL, epilogue_from(*bands->epilogue, 0, band->y - bands->y), band->y,
                                  pixels, outputs);
    else
        vector_kernels()->transpose(sums, outputs, band->y, geometry->window.input_count, pixels, outputs);
}

static void band_tile(void *argument, Tile tile) {
    const Bands *bands = argument;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const Band band = band_at(bands, item);
        if (band.window.input_count)
            compute_band(bands, &band, tile.scratch);
    }
}

static Status run_bands(OpCall *call, const Epilogue *epilogue, float *y) {
    const ConvGeometry *geometry = call->state;
    const Window *window = &geometry->window;
    const WindowAxis *axis = &window->axes[0];
    const int64_t slices = geometry->batch * geometry->groups,
                  row_positions = window->output_count / axis->output;
    const int64_t overlap = (axis->kernel - 1) * axis->dilation / axis->stride;
    const int64_t total = CEIL_DIV(axis->input + axis->pad_before, axis->stride);
    const int64_t aim =
        MAX(CEIL_DIV(BAND_POSITIONS, row_positions) - overlap, MAX(BAND_OVERLAPS * overlap, 1));
    const int64_t count = MAX(CEIL_DIV(total, aim), CEIL_DIV(op_threads(call), slices));
    const int64_t length = CEIL_DIV(total, count);
    Bands bands = {call, epilogue, y, length, overlap, CEIL_DIV(total, length)};

    const size_t width = window->kernel_count * geometry->outputs;
    const size_t pixels = MIN(length * axis->stride, axis->input) * (window->input_count / axis->input);
    const size_t floats = CHUNK_POSITIONS * (width + geometry->inputs) + pixels * geometry->outputs;
    const double cycles = call->flops / 2 * PRODUCT_CYCLES_PER_TERM / slices / bands.count + floats;
    return op_parallel_scratch(call, slices * bands.count, cycles, floats * sizeof(float), band_tile, &bands);
}

/* ---- Channels last ---- */

static Shape shape_with_channels_last(const OpCall *call) {
    const ConvGeometry *geometry = call->state;
    Shape y = {geometry->window.rank + 2, {(int64_t)geometry->batch}};
    for (int i = 0; i < geometry->window.rank; i++)
        y.dims[1 + i] = geometry->window.axes[i].input;
    y.dims[y.rank - 1] = (int64_t)geometry->outputs;
    return y;
}

static Status last_shape(OpCall *call) {
    const Shape *last = &call->in[WEIGHTED_X]->shape;
    Shape x = *last, y;
    for (int axis = 0; axis < x.rank; axis++)
        x.dims[axis] = last->dims[axis_when_last(axis, x.rank)];
    TRY(plan_transposed(call, &x, &y));
    y = shape_with_channels_last(call);
    return weighted_set_shape(call, &y);
}

static Status last_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    if (call->in[WEIGHTED_X]->count)
        return run_bands(call, epilogue, y);
    /* An empty input can still have a result, through output_padding or output_shape. */
    const ConvGeometry *geometry = call->state;
    const size_t pixels = geometry->batch * geometry->window.input_count;
    float *zeros;
    TRY(OP_SCRATCH(call, zeros, pixels * geometry->outputs));
    memset(zeros, 0, pixels * geometry->outputs * sizeof(float));
    channel_kernels()->finish(zeros, NULL, *epilogue, y, pixels, geometry->outputs);
    return OK;
}

static Status last_run(OpCall *call) {
    const Shape product = shape_with_channels_last(call);
    return weighted_run(call, &product, last_compute);
}

const OpImpl conv_transpose_channels_last_impl = {.name = "ConvTransposeChannelsLast",
                                                  .in_place = INPUT_BIT(WEIGHTED_RESIDUAL),
                                                  .pack = transpose_pack,
                                                  .shape = last_shape,
                                                  .run = last_run};

static Status move_conv_transpose(Node *node, Compiler *compiler) {
    const ConvTransposeAttrs *attrs = node->attrs;
    Edge *filters = stored_weights(node->inputs[1]), *bias = node_input(node, 2);
    const Shape *shape = filters ? &filters->constant->shape : NULL;
    if (!filters || attrs->group != 1 || shape->rank > 4 || !is_worth_packing(filters->constant, 1) ||
        (bias && !(bias->constant && shape_equal(&bias->constant->shape, SHAPE(shape->dims[1])))))
        return OK;
    const TransposeParams params = {{shape->dims[1], false, shape->rank}, attrs};
    emit_exit(compiler, 0,
              emit_fused(compiler, &conv_transpose_channels_last_impl,
                         EDGES(emit_entry(compiler, node->inputs[0], shape->rank), filters, bias), &params,
                         sizeof params, tensor_type(ONNXD_FLOAT)),
              shape->rank);
    return OK;
}

/* ---- Any weights ---- */

/* Output channels in one item of the parallel loop. */
#define CHANNEL_BLOCK 16

static size_t block_height(const ConvGeometry *geometry) {
    return MIN(geometry->outputs, CHANNEL_BLOCK) * geometry->window.kernel_count;
}

static void compute_channels(const OpCall *call, size_t slice, size_t channel, size_t channels,
                             void *columns) {
    const ConvGeometry *geometry = call->state;
    const Window *window = &geometry->window;
    const DType dtype = call->in[0]->dtype;
    const size_t group = slice % geometry->groups, positions = window->output_count,
                 taps = window->kernel_count;
    const void *x = element_at(dtype, call->in[0]->data, slice * geometry->inputs * positions);
    void *y =
        element_at(dtype, call->out[0]->data, (slice * geometry->outputs + channel) * window->input_count);
    for (size_t i = 0; i < channels; i++)
        real_fill(dtype, call->in[2] ? real_element(call->in[2], group * geometry->outputs + channel + i) : 0,
                  element_at(dtype, y, i * window->input_count), window->input_count);
    if (call->in[0]->count == 0)
        return;
    const void *weights =
        element_at(dtype, call->in[1]->data, (group * geometry->inputs * geometry->outputs + channel) * taps);
    const size_t width = columns_tile_width(block_height(geometry), positions);
    for (size_t first = 0; first < positions; first += width) {
        const size_t count = MIN(width, positions - first);
        gemm(&(Gemm){.m = channels * taps,
                     .n = count,
                     .k = geometry->inputs,
                     .a = {weights, geometry->outputs * taps, true},
                     .b = {element_at(dtype, x, first), positions},
                     .c = columns,
                     .c_stride = count,
                     .alpha = 1,
                     .is_double = dtype == ONNXD_DOUBLE});
        columns_add_to_image(window, (WindowRange){first, first + count}, dtype, channels, columns, y);
    }
}

static void channel_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const ConvGeometry *geometry = call->state;
    const size_t blocks = CEIL_DIV(geometry->outputs, CHANNEL_BLOCK);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t channel = item % blocks * CHANNEL_BLOCK;
        compute_channels(call, item / blocks, channel, MIN(CHANNEL_BLOCK, geometry->outputs - channel),
                         tile.scratch);
    }
}

static Status transpose_run(OpCall *call) {
    const ConvGeometry *geometry = call->state;
    const Value *x = call->in[0];
    if (((const TransposeParams *)call->params)->packed && x->count)
        return run_bands(call, NULL, call->out[0]->f32);
    const size_t height = block_height(geometry), positions = geometry->window.output_count;
    const size_t columns = x->count ? height * columns_tile_width(height, positions) : 0;
    return op_parallel_scratch(
        call, geometry->batch * geometry->groups * CEIL_DIV(geometry->outputs, CHANNEL_BLOCK),
        (double)height * positions * (2 + geometry->inputs * PRODUCT_CYCLES_PER_TERM),
        columns * dtype_size(x->dtype), channel_tile, call);
}

static const OpImpl rows[] = {
    {OP_ConvTranspose, .flags = OP_HALF_VIA_F32, .prepare = transpose_prepare, .pack = transpose_pack,
     .shape = transpose_shape, .run = transpose_run,
     .rules = RULES(infer_new_samples, .channels_last = move_conv_transpose)},
};
OP_FAMILY(conv_transpose, rows);
