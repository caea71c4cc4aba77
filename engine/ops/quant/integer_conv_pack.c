/* What IntegerConvChannelsLast works out at load: its terms by filter, and its method's filters. */
#include "engine/ops/quant/integer_conv.h"
#include "engine/ops/quant/operands.h"

static size_t filter_index(const Value *parameter, size_t filter) {
    return parameter && parameter->count > 1 ? filter : 0;
}

static float float_of_filter(const Value *parameter, size_t filter, float otherwise) {
    return parameter ? parameter->f32[filter_index(parameter, filter)] : otherwise;
}

static int32_t zero_of_filter(const Value *zeros, size_t filter) {
    return zero_point(zeros, filter_index(zeros, filter));
}

static Status read_terms(const Node *node, Compiler *compiler, IntegerConv *params) {
    const Value *bias = node_constant(node, INTEGER_CONV_BIAS);
    const size_t filters = params->conv.weighted.channels;
    const DType dtype = node->outputs[0]->type.dtype;
    const float x_scale = float_of_filter(node_constant(node, INTEGER_CONV_X_SCALE), 0, 1),
                y_scale = dtype == ONNXD_UINT8 ? params->output.scale : 1;
    float *scales, *biases;
    int32_t *zeros, *addends;
    TRY(ARENA_NEW(compiler->arena, scales, filters));
    TRY(ARENA_NEW(compiler->arena, biases, filters));
    TRY(ARENA_NEW(compiler->arena, zeros, filters));
    TRY(ARENA_NEW(compiler->arena, addends, filters));
    bool symmetric = true;
    for (size_t i = 0; i < filters; i++) {
        scales[i] = x_scale * float_of_filter(node_constant(node, INTEGER_CONV_W_SCALE), i, 1) / y_scale;
        zeros[i] = zero_of_filter(node_constant(node, INTEGER_CONV_W_ZERO), i) +
                   right_shift(node->inputs[INTEGER_CONV_W]->type.dtype);
        symmetric &= zeros[i] == 0;
        if (bias && bias->dtype == ONNXD_INT32)
            addends[i] = bias->i32[filter_index(bias, i)];
        else
            biases[i] = float_of_filter(bias, i, 0) / y_scale;
    }
    params->scales = scales;
    params->biases = biases;
    params->terms = (IntegerTerms){.b_zeros = symmetric ? NULL : zeros,
                                   .addend = {addends, 0, 1},
                                   .c_zero = params->output.zero,
                                   .sum = &params->sum};
    return OK;
}

/* The sources are the weights and their zero points, and the description is the height and the width. */
static Status lay_out_depthwise(WeightPacking *packing) {
    const Value *w = packing->sources[0];
    const size_t *kernel = packing->description, taps = kernel[0] * kernel[1];
    int16_t *centred;
    TRY(PACKING_SCRATCH(packing, centred, w->count));
    for (size_t i = 0; i < w->count; i++)
        centred[i] = (int16_t)((w->dtype == ONNXD_INT8 ? w->i8[i] : w->u8[i]) -
                               zero_of_filter(packing->sources[1], i / taps));
    const CentredFilters filters = {centred, w->count / taps, kernel[0], kernel[1]};
    int32_t *memory;
    TRY(PACKING_KEEP(packing, memory, byte_depthwise_kernels()->packed_count(filters)));
    *(ByteFilters *)packing->item = byte_depthwise_kernels()->pack(filters, memory);
    return OK;
}

static Status store_depthwise(Compiler *compiler, IntegerConv *params, Value *w, Value *zeros) {
    const size_t width = w->shape.dims[w->shape.rank - 1], kernel[] = {params->conv.taps / width, width};
    static const WeightLayout layout = {sizeof kernel, sizeof params->depthwise, lay_out_depthwise};
    return store_request(compiler->weights, (WeightRequest){&layout, {w, zeros}, kernel}, &params->depthwise);
}

/* How many groups it takes to fill a vector with their filters. */
static size_t groups_to_join(const ConvParams *conv) {
    size_t count = MAX(MAX(gemm_column_step() / 4, (size_t)8) / conv->outputs, (size_t)1);
    while (conv->groups % count)
        count--;
    return count;
}

/* Narrow groups become wider ones, in which a filter gives the channels of the others no weight. */
static Status store_joined(Compiler *compiler, ConvParams *conv, const Value *w, const Value *zeros,
                           size_t joined) {
    const size_t own = conv->inputs * conv->taps;
    Shape shape = w->shape;
    shape.dims[1] *= (int64_t)joined;
    Value *wide;
    TRY(tensor_new(compiler->budget, w->dtype, &shape, &wide));
    for (size_t filter = 0; filter < conv->weighted.channels; filter++) {
        uint8_t *row = memset(wide->u8 + filter * joined * own, zero_of_filter(zeros, filter), joined * own);
        memcpy(row + filter / conv->outputs % joined * own, w->u8 + filter * own, own);
    }
    conv->groups /= joined;
    conv->inputs *= joined;
    conv->outputs *= joined;
    Status status = conv_store_filters(conv, compiler, wide);
    value_release(wide);
    return status;
}

Status integer_conv_pack(Node *node, Compiler *compiler) {
    IntegerConv *params = node->params;
    Value *w = node_constant(node, INTEGER_CONV_W), *zeros = node_constant(node, INTEGER_CONV_W_ZERO);
    const size_t joined = groups_to_join(&params->conv);
    TRY(read_terms(node, compiler, params));
    if (conv_is_depthwise(&params->conv))
        TRY(store_depthwise(compiler, params, w, zeros));
    else if (joined > 1)
        TRY(store_joined(compiler, &params->conv, w, zeros, joined));
    else
        TRY(conv_store_filters(&params->conv, compiler, w));
    static const size_t read[] = {INTEGER_CONV_W, INTEGER_CONV_W_ZERO, INTEGER_CONV_W_SCALE,
                                  INTEGER_CONV_BIAS};
    for (size_t i = 0; i < COUNT_OF(read); i++)
        TRY(node_set_input(node, read[i], NULL));
    return node_constant(node, INTEGER_CONV_X_SCALE) ? node_set_input(node, INTEGER_CONV_X_SCALE, NULL) : OK;
}
