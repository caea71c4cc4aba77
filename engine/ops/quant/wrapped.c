/* com.microsoft's quantized operators that are a standard one between conversions or changes of layout. */
#include "engine/op/emit.h"

/* The input at `position`, which its scale and its zero point follow. */
static Edge *real_input(const Node *node, Compiler *compiler, size_t position) {
    return EMIT(compiler, OP_DequantizeLinear, node->inputs[position], node->inputs[position + 1],
                node_input(node, position + 2));
}

/* The output's scale is at `position`, and its zero point next. */
static Status quantize_output(const Node *node, Compiler *compiler, Edge *real, size_t position) {
    const Edge *y = node_output(node, 0);
    Edge *quantized =
        emit(compiler, OP_QuantizeLinear, EDGES(real, node->inputs[position], node_input(node, position + 1)),
             ATTRS(INT_ATTR("output_dtype", y ? y->type.dtype : 0)));
    emit_output(compiler, 0, quantized);
    return OK;
}

static Status binary_expand(Node *node, Compiler *compiler) {
    const OpId op = node_is(node, OP_MsQLinearAdd) ? OP_Add : OP_Mul;
    Edge *real = EMIT(compiler, op, real_input(node, compiler, 0), real_input(node, compiler, 3));
    return quantize_output(node, compiler, real, 6);
}

static Status sigmoid_expand(Node *node, Compiler *compiler) {
    return quantize_output(node, compiler, EMIT(compiler, OP_Sigmoid, real_input(node, compiler, 0)), 3);
}

static Status leaky_relu_expand(Node *node, Compiler *compiler) {
    const MsQLinearLeakyReluAttrs *attrs = node->attrs;
    Edge *real = emit(compiler, OP_LeakyRelu, EDGES(real_input(node, compiler, 0)),
                      ATTRS(FLOAT_ATTR("alpha", attrs->alpha)));
    return quantize_output(node, compiler, real, 3);
}

static Status softmax_expand(Node *node, Compiler *compiler) {
    const MsQLinearSoftmaxAttrs *attrs = node->attrs;
    const Attributes axis = ATTRS(INT_ATTR("axis", attrs->axis));
    Edge *x = real_input(node, compiler, 0);
    if (attrs->opset >= 13)
        return quantize_output(node, compiler, emit(compiler, OP_Softmax, EDGES(x), axis), 3);
    Edge *rows = EMIT(compiler, OP_Softmax, emit(compiler, OP_Flatten, EDGES(x), axis));
    Edge *real =
        emit(compiler, OP_Reshape, EDGES(rows, EMIT(compiler, OP_Shape, x)), ATTRS(INT_ATTR("allowzero", 1)));
    return quantize_output(node, compiler, real, 3);
}

static Status concat_expand(Node *node, Compiler *compiler) {
    const MsQLinearConcatAttrs *attrs = node->attrs;
    if (node->input_count % 3 != 2)
        return invalid_model("%zu inputs are not a scale, a zero point and then triples", node->input_count);
    const size_t count = node->input_count / 3;
    Edge **parts;
    TRY(ARENA_NEW(compiler->temporary, parts, count));
    for (size_t i = 0; i < count; i++)
        parts[i] = real_input(node, compiler, 2 + 3 * i);
    Edge *real = emit(compiler, OP_Concat, (Edges){parts, count}, ATTRS(INT_ATTR("axis", attrs->axis)));
    return quantize_output(node, compiler, real, 0);
}

static Status where_expand(Node *node, Compiler *compiler) {
    Edge *real = EMIT(compiler, OP_Where, node->inputs[0], real_input(node, compiler, 1),
                      real_input(node, compiler, 4));
    return quantize_output(node, compiler, real, 7);
}

/* ---- Windows ---- */

#define WINDOW_ATTRS(attrs)                                                               \
    ATTR_IF((attrs)->has.kernel_shape, INTS_ATTR("kernel_shape", (attrs)->kernel_shape)), \
        ATTR_IF((attrs)->has.strides, INTS_ATTR("strides", (attrs)->strides)),            \
        ATTR_IF((attrs)->has.pads, INTS_ATTR("pads", (attrs)->pads)),                     \
        ATTR_IF((attrs)->has.auto_pad, STRING_ATTR("auto_pad", (attrs)->auto_pad))

/* With `axes` spatial axes; 0 leaves the layout as it is. Too many are left for the operator to refuse. */
static Edge *move_channels(Compiler *compiler, Edge *x, size_t axes, bool to_front) {
    if (axes == 0 || axes > MAX_RANK - 2)
        return x;
    int64_t permutation[MAX_RANK] = {0};
    for (size_t i = 0; i < axes; i++)
        permutation[i + 1 + to_front] = (int64_t)i + 2 - to_front;
    permutation[to_front ? 1 : axes + 1] = to_front ? (int64_t)axes + 1 : 1;
    return emit(compiler, OP_Transpose, EDGES(x), ATTRS(INTS_ATTR("perm", ((Ints){permutation, axes + 2}))));
}

static Status average_pool_expand(Node *node, Compiler *compiler) {
    const MsQLinearAveragePoolAttrs *attrs = node->attrs;
    const size_t axes = attrs->channels_last ? attrs->kernel_shape.count : 0;
    Edge *real = emit(compiler, OP_AveragePool,
                      EDGES(move_channels(compiler, real_input(node, compiler, 0), axes, true)),
                      ATTRS(WINDOW_ATTRS(attrs), INT_ATTR("ceil_mode", attrs->ceil_mode),
                            INT_ATTR("count_include_pad", attrs->count_include_pad)));
    return quantize_output(node, compiler, move_channels(compiler, real, axes, false), 3);
}

static Status global_pool_expand(Node *node, Compiler *compiler) {
    const MsQLinearGlobalAveragePoolAttrs *attrs = node->attrs;
    Edge *x = real_input(node, compiler, 0);
    if (!attrs->channels_last)
        return quantize_output(node, compiler, EMIT(compiler, OP_GlobalAveragePool, x), 3);
    Edge *one = emit_scalar(compiler, ONNXD_INT64, 1);
    Edge *last = EMIT(compiler, OP_Sub, EMIT(compiler, OP_Size, EMIT(compiler, OP_Shape, x)), one);
    Edge *real = emit(compiler, OP_ReduceMean, EDGES(x, EMIT(compiler, OP_Range, one, last, one)),
                      ATTRS(INT_ATTR("noop_with_empty_axes", 1)));
    return quantize_output(node, compiler, real, 3);
}

static Status max_pool_expand(Node *node, Compiler *compiler) {
    const MsNhwcMaxPoolAttrs *attrs = node->attrs;
    const size_t axes = attrs->kernel_shape.count;
    Edge *y = emit(compiler, OP_MaxPool, EDGES(move_channels(compiler, node->inputs[0], axes, true)),
                   ATTRS(WINDOW_ATTRS(attrs), INT_ATTR("ceil_mode", attrs->ceil_mode),
                         ATTR_IF(attrs->has.dilations, INTS_ATTR("dilations", attrs->dilations))));
    emit_output(compiler, 0, move_channels(compiler, y, axes, false));
    return OK;
}

static Status conv_expand(Node *node, Compiler *compiler) {
    const MsQLinearConvAttrs *attrs = node->attrs;
    Edge *const *in = node->inputs;
    const Value *w = in[3]->constant;
    const size_t known_axes = w && w->shape.rank > 2 ? (size_t)w->shape.rank - 2 : attrs->kernel_shape.count;
    if (attrs->channels_last && known_axes == 0)
        return unsupported("channels_last needs kernel_shape or constant weights");
    const size_t axes = attrs->channels_last ? known_axes : 0;
    Edge *y = emit(compiler, OP_QLinearConv,
                   EDGES(move_channels(compiler, in[0], axes, true), in[1], in[2], in[3], in[4], in[5], in[6],
                         in[7], node_input(node, 8)),
                   ATTRS(WINDOW_ATTRS(attrs), INT_ATTR("group", attrs->group),
                         ATTR_IF(attrs->has.dilations, INTS_ATTR("dilations", attrs->dilations))));
    emit_output(compiler, 0, move_channels(compiler, y, axes, false));
    return OK;
}

/* ---- Quantized weights only ---- */

static Status embed_expand(Node *node, Compiler *compiler) {
    enum { FIRST_TABLE = 2, TABLES = 5, MASK = 7, FIRST_SCALE = 8, FIRST_ZERO = 13 };
    const MsQEmbedLayerNormalizationAttrs *attrs = node->attrs;
    Edge *inputs[MASK + 1] = {node->inputs[0], node->inputs[1], [MASK] = node->inputs[MASK]},
                        *outputs[2] = {0};
    for (size_t i = 0; i < TABLES; i++)
        if (node->inputs[FIRST_TABLE + i])
            inputs[FIRST_TABLE + i] = EMIT(compiler, OP_DequantizeLinear, node->inputs[FIRST_TABLE + i],
                                           node->inputs[FIRST_SCALE + i], node->inputs[FIRST_ZERO + i]);
    emit_many(compiler, OP_MsEmbedLayerNormalization, (Edges){inputs, COUNT_OF(inputs)},
              ATTRS(FLOAT_ATTR("epsilon", attrs->epsilon)), outputs, 2);
    emit_output(compiler, 0, outputs[0]);
    emit_output(compiler, 1, outputs[1]);
    return OK;
}

/* From [directions, depth, gates], with a scale for each direction or also each gate, to LSTM's layout. */
static Edge *lstm_weights(const Node *node, Compiler *compiler, size_t position, size_t scale_position) {
    Edge *shape = emit_ints(compiler, INTS(0, 1, -1));
    Edge *scale = EMIT(compiler, OP_Reshape, node->inputs[scale_position], shape);
    Edge *zero =
        EMIT(compiler, OP_Reshape, emit_cast(compiler, node->inputs[scale_position + 1], ONNXD_FLOAT), shape);
    Edge *centred = EMIT(compiler, OP_Sub, emit_cast(compiler, node->inputs[position], ONNXD_FLOAT), zero);
    return emit(compiler, OP_Transpose, EDGES(EMIT(compiler, OP_Mul, centred, scale)),
                ATTRS(INTS_ATTR("perm", INTS(0, 2, 1))));
}

/* The schema does not say how activations are quantized, so they stay float, which is the more exact. */
static Status lstm_expand(Node *node, Compiler *compiler) {
    const MsDynamicQuantizeLSTMAttrs *attrs = node->attrs;
    Edge *const *in = node->inputs, *outputs[3] = {0};
    emit_many(
        compiler, OP_LSTM,
        EDGES(in[0], lstm_weights(node, compiler, 1, 8), lstm_weights(node, compiler, 2, 10), in[3], in[4],
              in[5], in[6], in[7]),
        ATTRS(ATTR_IF(attrs->has.activation_alpha,
                      ((Attribute){"activation_alpha", ATTR_FLOATS, {.floats = attrs->activation_alpha}})),
              ATTR_IF(attrs->has.activation_beta,
                      ((Attribute){"activation_beta", ATTR_FLOATS, {.floats = attrs->activation_beta}})),
              ATTR_IF(attrs->has.activations,
                      ((Attribute){"activations", ATTR_STRINGS, {.strings = attrs->activations}})),
              ATTR_IF(attrs->has.clip, FLOAT_ATTR("clip", attrs->clip)),
              ATTR_IF(attrs->has.hidden_size, INT_ATTR("hidden_size", attrs->hidden_size)),
              STRING_ATTR("direction", attrs->direction), INT_ATTR("input_forget", attrs->input_forget)),
        outputs, 3);
    for (size_t i = 0; i < 3; i++)
        emit_output(compiler, i, outputs[i]);
    return OK;
}

static const OpImpl rows[] = {
    {OP_MsQLinearAdd, .expand = binary_expand},
    {OP_MsQLinearMul, .expand = binary_expand},
    {OP_MsQLinearSigmoid, .expand = sigmoid_expand},
    {OP_MsQLinearLeakyRelu, .expand = leaky_relu_expand},
    {OP_MsQLinearSoftmax, .expand = softmax_expand},
    {OP_MsQLinearConcat, .expand = concat_expand},
    {OP_MsQLinearWhere, .expand = where_expand},
    {OP_MsQLinearAveragePool, .expand = average_pool_expand},
    {OP_MsQLinearGlobalAveragePool, .expand = global_pool_expand},
    {OP_MsNhwcMaxPool, .expand = max_pool_expand},
    {OP_MsQLinearConv, .expand = conv_expand},
    {OP_MsQEmbedLayerNormalization, .expand = embed_expand},
    {OP_MsDynamicQuantizeLSTM, .expand = lstm_expand},
};
OP_FAMILY(quantized_wrapped, rows);
