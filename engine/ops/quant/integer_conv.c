#include "engine/ops/quant/integer_conv.h"

#include "engine/op/analysis/channels_last.h"
#include "engine/ops/data/copy.h"
#include "engine/ops/quant/bytewise.h"
#include "engine/ops/quant/operands.h"
#include "kernels/quant/bytewise.h"

static bool is_constant_by_filter(const Edge *edge, size_t filters) {
    return !edge || (edge->constant && (edge->constant->count == 1 || edge->constant->count == filters));
}

bool integer_conv_takes(const Node *conv, const ConvOperands *operands) {
    const Value *w = operands->w->constant, *x_scale = operands->x_scale ? operands->x_scale->constant : NULL;
    if (!w || w->shape.rank < 3 || w->shape.rank > 4 || !w->count || w->count > GEMM_MAX_SIZE)
        return false;
    const size_t filters = w->shape.dims[0];
    return filters % ((const ConvAttrs *)conv->attrs)->group == 0 && (!x_scale || x_scale->count == 1) &&
           is_constant_by_filter(operands->w_zero, filters) &&
           is_constant_by_filter(operands->w_scale, filters) &&
           is_constant_by_filter(operands->bias, filters);
}

ConvOperands conv_integer_operands(const Node *conv) {
    return (ConvOperands){conv->inputs[0], conv->inputs[1], node_input(conv, 2), node_input(conv, 3)};
}

Edge *emit_integer_conv(Compiler *compiler, const Node *conv, const ConvOperands *operands, DType dtype) {
    const Shape *weights = &operands->w->constant->shape;
    const IntegerConv params = {conv_describe(conv, weights)};
    Edge *x_zero = operands->x_zero ? operands->x_zero : emit_scalar(compiler, operands->x->type.dtype, 0);
    Edge *x = emit_entry(compiler, emit_unsigned(compiler, operands->x), weights->rank);
    return emit_fused(
        compiler, &integer_conv_op,
        EDGES(x, operands->w, x_zero, operands->w_zero, operands->x_scale, operands->w_scale, operands->bias),
        &params, sizeof params, tensor_type(dtype));
}

bool integer_conv_prefers_planes(const IntegerConv *params) {
    return params->conv.groups == 1 && params->conv.inputs <= 4 && params->conv.taps > 1;
}

static Status integer_conv_shape(OpCall *call) {
    const IntegerConv *params = call->params;
    const Shape *given = &call->in[INTEGER_CONV_X]->shape;
    Shape x = *given;
    for (int axis = 0; params->planar && axis < x.rank; axis++)
        x.dims[axis_when_last(axis, x.rank)] = given->dims[axis];
    TRY(check_parameter(call->in[INTEGER_CONV_X_ZERO], "x_zero_point", 1));
    TRY(check_parameter(call->in[INTEGER_CONV_X_SCALE], "x_scale", 1));
    ConvPlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(conv_plan_channels_last(call, &params->conv, &x, plan));
    Shape y = plan->product;
    if (call->in[INTEGER_CONV_RESIDUAL])
        TRY(shape_broadcast(&plan->product, &call->in[INTEGER_CONV_RESIDUAL]->shape, &y));
    return op_set_shape(call, 0, &y);
}

/* ---- By products ---- */

/* The input with each group's channels padded as the filters' are. */
typedef struct {
    const uint8_t *x;
    uint8_t *staged;
    size_t channels, padded, pixels; /* of one group; of one image */
    uint8_t padding;
} Staging;

static void pad_channels_tile(void *argument, Tile tile) {
    const Staging s = *(const Staging *)argument;
    memset(s.staged + tile.begin * s.padded, s.padding, (tile.end - tile.begin) * s.padded);
    for (size_t i = tile.begin; i < tile.end; i++)
        memcpy(s.staged + i * s.padded, s.x + i * s.channels, s.channels);
}

static void interleave_tile(void *argument, Tile tile) {
    const Staging *s = argument;
    for (size_t at = tile.begin, count; at < tile.end; at += count) {
        const size_t image = at / s->pixels, pixel = at % s->pixels;
        count = MIN(tile.end - at, s->pixels - pixel);
        bytewise_kernels()->interleave(s->x + image * s->channels * s->pixels + pixel, s->channels, s->pixels,
                                       s->padding, s->staged + at * s->padded, count);
    }
}

static Status run_products(OpCall *call, PackedGemm product) {
    const IntegerConv *params = call->params;
    const ConvPlan *plan = call->state;
    const Value *x = call->in[INTEGER_CONV_X];
    Staging staging = {x->u8,
                       x->u8,
                       params->conv.inputs,
                       params->conv.packed->k / params->conv.taps,
                       plan->height.input * plan->width.input,
                       (uint8_t)product.integers->a_zero};
    if (params->planar || staging.padded > staging.channels) {
        const size_t count = x->count / staging.channels;
        TRY(OP_SCRATCH(call, staging.staged, count * staging.padded));
        TRY(op_parallel(call, count, params->planar ? 0.5 : 10,
                        params->planar ? interleave_tile : pad_channels_tile, &staging));
    }
    product.a = staging.staged;
    return conv_run_products(call, &params->conv, plan, product);
}

/* ---- Depthwise ---- */

static void depthwise_tile(void *argument, Tile tile) {
    const ByteImages *images = argument;
    const size_t width = images->width.output, spans = CEIL_DIV(width, BYTE_DEPTHWISE_SPAN);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t first = item % spans * BYTE_DEPTHWISE_SPAN;
        byte_depthwise_kernels()->convolve(images, item / spans, first,
                                           MIN(width - first, BYTE_DEPTHWISE_SPAN));
    }
}

static Status run_depthwise(OpCall *call, PackedGemm product) {
    const IntegerConv *params = call->params;
    const ConvPlan *plan = call->state;
    ByteImages images = {call->in[INTEGER_CONV_X]->u8,
                         product.c,
                         params->conv.groups,
                         plan->height,
                         plan->width,
                         params->depthwise,
                         product.epilogue,
                         product.integers};
    const size_t items =
        plan->batch * plan->height.output * CEIL_DIV(plan->width.output, BYTE_DEPTHWISE_SPAN);
    return op_parallel(call, items, call->flops / 40 / (double)items, depthwise_tile, &images);
}

/* ---- Either ---- */

static Status convolve_into(OpCall *call, Value *y, const Value *residual) {
    const IntegerConv *params = call->params;
    const Value *x_zero = call->in[INTEGER_CONV_X_ZERO], *x_scale = call->in[INTEGER_CONV_X_SCALE];
    const ByteQuantization q = params->output;
    IntegerTerms terms = params->terms;
    terms.a_zero = zero_point(x_zero, 0) + left_shift(x_zero->dtype);
    terms.result = integer_result(y->dtype);
    terms.residual = residual ? residual->u8 : NULL;
    PackedGemm product = {
        .c = y->data,
        .epilogue = {params->biases, NULL, params->conv.weighted.activation, params->scales},
        .integers = &terms};
    if (y->dtype == ONNXD_UINT8)
        product.epilogue.activation = clip_in_steps(q);
    if (x_scale) {
        float *scales;
        TRY(OP_SCRATCH(call, scales, params->conv.weighted.channels));
        vector_kernels()->affine(params->scales, x_scale->f32[0], 0, scales, params->conv.weighted.channels);
        product.epilogue.scale = scales;
    }
    return params->depthwise.words ? run_depthwise(call, product) : run_products(call, product);
}

/* For a result in fine steps, which no bytes can hold, and a residual of another shape. */
static Status add_in_float(OpCall *call, const Shape *product, const Value *residual) {
    const ByteBinary *sum = &((const IntegerConv *)call->params)->sum;
    Value *y = call->out[0], *steps, *spread, *bytes, *total;
    TRY(op_temporary(call, ONNXD_FLOAT, product, &steps));
    TRY(op_temporary(call, ONNXD_FLOAT, &y->shape, &spread));
    TRY(op_temporary(call, ONNXD_UINT8, &y->shape, &bytes));
    TRY(op_temporary(call, ONNXD_FLOAT, &y->shape, &total));
    TRY(convolve_into(call, steps, NULL));
    TRY(copy_broadcast(call, steps, spread));
    TRY(copy_broadcast(call, residual, bytes));
    quantize_kernels()->dequantize(sum->b, bytes->u8, total->f32, y->count);
    vector_kernels()->accumulate(spread->f32, sum->a.scale, total->f32, y->count);
    quantize_kernels()->quantize(sum->y, total->f32, y->u8, y->count);
    return OK;
}

static Status integer_conv_run(OpCall *call) {
    const IntegerConv *params = call->params;
    const Shape *product = &((const ConvPlan *)call->state)->product;
    const Value *residual = call->in[INTEGER_CONV_RESIDUAL];
    if (!residual || shape_equal(&residual->shape, product))
        return convolve_into(call, call->out[0], residual);
    if (params->output.high > UINT8_MAX)
        return add_in_float(call, product, residual);
    Value *alone;
    TRY(op_temporary(call, ONNXD_UINT8, product, &alone));
    TRY(convolve_into(call, alone, NULL));
    return byte_binary_run(call, &params->sum, alone, residual, call->out[0]);
}

const OpImpl integer_conv_op = {.name = "IntegerConvChannelsLast",
                                .in_place = INPUT_BIT(INTEGER_CONV_RESIDUAL),
                                .pack = integer_conv_pack,
                                .shape = integer_conv_shape,
                                .run = integer_conv_run};
