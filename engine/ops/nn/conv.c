/* Conv in its general, channels-first form: any rank, groups, and weights that need not be constant. */
#include "engine/ops/nn/conv.h"

#include "engine/op/stored_weights.h"
#include "engine/ops/fused/weighted.h"
#include "engine/ops/linalg/product.h"
#include "engine/ops/nn/columns.h"
#include "engine/ops/real.h"
#include "engine/ops/window/rules.h"

#include <inttypes.h>

/* Outputs that a depthwise convolution accumulates at a time, so that they stay in the first-level cache. */
#define DEPTHWISE_WIDTH 2048

Status conv_check_attributes(const WindowSpec *spec, int64_t group) {
    if (group < 1 || group > INT32_MAX)
        return invalid_model("group is %" PRId64 ", outside [1, %d]", group, INT32_MAX);
    return window_check(spec);
}

Status conv_read_channels(const Shape *x, const Shape *weights, const Value *bias, int64_t group,
                          bool transposed, ConvGeometry *geometry) {
    if (x->rank < 3 || x->rank != weights->rank)
        return invalid_input("the input %s and the weights %s need the same rank, of at least 3",
                             SHAPE_TEXT(x), SHAPE_TEXT(weights));
    if (weights->dims[0] % group)
        return invalid_input("the weights %s do not divide into %" PRId64 " groups", SHAPE_TEXT(weights),
                             group);
    geometry->batch = x->dims[0];
    geometry->groups = group;
    geometry->inputs = transposed ? weights->dims[0] / group : weights->dims[1];
    geometry->outputs = transposed ? weights->dims[1] : weights->dims[0] / group;
    TRY(product_check_size(geometry->inputs));
    TRY(product_check_size(geometry->outputs));
    TRY(product_check_size(shape_product(weights, 1, weights->rank)));
    if ((size_t)x->dims[1] != geometry->inputs * group)
        return invalid_input("the input has %" PRId64 " channels, but the weights take %zu", x->dims[1],
                             geometry->inputs * group);
    if (bias && bias->count != geometry->outputs * group)
        return invalid_input("the bias has shape %s, but there are %zu output channels",
                             SHAPE_TEXT(&bias->shape), geometry->outputs * group);
    return OK;
}

Status conv_plan(OpCall *call, const WindowSpec *spec, const Value *bias, int64_t group) {
    const Shape *x = &call->in[0]->shape, *weights = &call->in[1]->shape;
    ConvGeometry *geometry;
    TRY(OP_STATE(call, geometry));
    TRY(conv_read_channels(x, weights, bias, group, false, geometry));
    TRY(window_resolve(spec, x->rank - 2, x->dims + 2, weights->dims + 2, &geometry->window));
    TRY(product_check_size(geometry->window.output_count));
    call->flops = 2.0 * x->dims[0] * geometry->window.output_count * shape_product(weights, 0, weights->rank);
    const Shape y = window_output_shape(&geometry->window, x->dims[0], weights->dims[0]);
    return op_set_shape(call, 0, &y);
}

size_t conv_part_count(const ConvGeometry *geometry, size_t width) {
    return geometry->batch * geometry->groups * CEIL_DIV(geometry->window.output_count, width);
}

ConvPart conv_part(const ConvGeometry *geometry, size_t width, size_t item) {
    const size_t positions = geometry->window.output_count, tiles = CEIL_DIV(positions, width);
    const size_t first = item % tiles * width;
    return (ConvPart){item / tiles / geometry->groups,
                      item / tiles % geometry->groups,
                      {first, MIN(first + width, positions)}};
}

static const void *part_input(const OpCall *call, ConvPart part) {
    const ConvGeometry *geometry = call->state;
    const size_t channel = (part.image * geometry->groups + part.group) * geometry->inputs;
    return element_at(call->in[0]->dtype, call->in[0]->data, channel * geometry->window.input_count);
}

/* Fills the part of the output with the bias, and returns where it begins. */
static void *start_output(const OpCall *call, ConvPart part, const Value *bias) {
    const ConvGeometry *geometry = call->state;
    const DType dtype = call->out[0]->dtype;
    const size_t plane = geometry->window.output_count;
    const size_t channel = (part.image * geometry->groups + part.group) * geometry->outputs;
    void *y = element_at(dtype, call->out[0]->data, channel * plane + part.positions.begin);
    for (size_t i = 0; i < geometry->outputs; i++)
        real_fill(dtype, bias ? real_element(bias, part.group * geometry->outputs + i) : 0,
                  element_at(dtype, y, i * plane), part.positions.end - part.positions.begin);
    return y;
}

void conv_multiply(const OpCall *call, ConvPart part, const Value *bias, const void *columns, size_t stride) {
    const ConvGeometry *geometry = call->state;
    const Value *weights = call->in[1];
    const size_t depth = geometry->inputs * geometry->window.kernel_count;
    gemm(&(Gemm){
        .m = geometry->outputs,
        .n = part.positions.end - part.positions.begin,
        .k = depth,
        .a = {element_at(weights->dtype, weights->data, part.group * geometry->outputs * depth), depth},
        .b = {columns, stride},
        .c = start_output(call, part, bias),
        .c_stride = geometry->window.output_count,
        .alpha = 1,
        .beta = 1,
        .is_double = weights->dtype == ONNXD_DOUBLE});
}

static size_t tile_width(const ConvGeometry *geometry) {
    return columns_tile_width(geometry->inputs * geometry->window.kernel_count,
                              geometry->window.output_count);
}

static void product_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const ConvGeometry *geometry = call->state;
    const Window *window = &geometry->window;
    const DType dtype = call->in[0]->dtype;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const ConvPart part = conv_part(geometry, tile_width(geometry), item);
        const void *x = part_input(call, part);
        if (window_is_pointwise(window)) {
            conv_multiply(call, part, call->in[2], element_at(dtype, x, part.positions.begin),
                          window->input_count);
            continue;
        }
        columns_from_image(window, part.positions, dtype, geometry->inputs, x, tile.scratch);
        conv_multiply(call, part, call->in[2], tile.scratch, part.positions.end - part.positions.begin);
    }
}

static void depthwise_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const ConvGeometry *geometry = call->state;
    const Window *window = &geometry->window;
    const DType dtype = call->in[0]->dtype;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const ConvPart part = conv_part(geometry, DEPTHWISE_WIDTH, item);
        const void *x = part_input(call, part);
        void *y = start_output(call, part, call->in[2]);
        for (WindowWalk walk = window_walk(window, part.positions); window_walk_next(&walk);)
            real_accumulate(dtype, element_at(dtype, x, walk.offset), walk.step,
                            real_element(call->in[1], part.group * window->kernel_count + walk.tap),
                            element_at(dtype, y, walk.column), walk.count);
    }
}

static Status conv_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const ConvAttrs *attrs = node->attrs;
    return conv_check_attributes(&WINDOW_SPEC(attrs, false), attrs->group);
}

static Status conv_shape(OpCall *call) {
    const ConvAttrs *attrs = call->attrs;
    return conv_plan(call, &WINDOW_SPEC(attrs, false), call->in[2], attrs->group);
}

static Status conv_run(OpCall *call) {
    const ConvGeometry *geometry = call->state;
    const Window *window = &geometry->window;
    if (geometry->inputs == 1 && geometry->outputs == 1)
        return op_parallel(call, conv_part_count(geometry, DEPTHWISE_WIDTH),
                           (double)MIN(window->output_count, DEPTHWISE_WIDTH) * window->kernel_count,
                           depthwise_tile, call);
    const size_t width = tile_width(geometry), columns = width * geometry->inputs * window->kernel_count;
    return op_parallel_scratch(call, conv_part_count(geometry, width),
                               columns * (1 + geometry->outputs * PRODUCT_CYCLES_PER_TERM) + width,
                               window_is_pointwise(window) ? 0 : columns * dtype_size(call->in[0]->dtype),
                               product_tile, call);
}

static Status move_conv(Node *node, Compiler *compiler) {
    Edge *filters = stored_weights(node->inputs[1]);
    if (!filters || !conv_has_channels_last_form(node, filters->constant))
        return OK;
    const int rank = filters->constant->shape.rank;
    Edge *x = emit_entry(compiler, node->inputs[0], rank);
    emit_exit(compiler, 0, emit_conv_channels_last(compiler, node, x, filters), rank);
    return OK;
}

static const OpImpl rows[] = {
    {OP_Conv, .flags = OP_HALF_VIA_F32, .prepare = conv_prepare, .shape = conv_shape, .run = conv_run,
     .rules = RULES(infer_conv, .channels_last = move_conv)},
};
OP_FAMILY(conv, rows);
