/* ONNX Runtime's fused convolution and normalizations, taken apart so that our own passes can fuse them. */
#include "engine/op/emit.h"
#include "engine/ops/math/activation.h"

static Edge *emit_sum(Compiler *compiler, Edge *a, Edge *optional) {
    return optional ? EMIT(compiler, OP_Add, a, optional) : a;
}

static Status fused_conv_expand(Node *node, Compiler *compiler) {
    const MsFusedConvAttrs *attrs = node->attrs;
    Edge *y = emit(compiler, OP_Conv, EDGES(node->inputs[0], node->inputs[1], node_input(node, 2)),
                   ATTRS(ATTR_IF(attrs->has.auto_pad, STRING_ATTR("auto_pad", attrs->auto_pad)),
                         ATTR_IF(attrs->has.dilations, INTS_ATTR("dilations", attrs->dilations)),
                         ATTR_IF(attrs->has.group, INT_ATTR("group", attrs->group)),
                         ATTR_IF(attrs->has.kernel_shape, INTS_ATTR("kernel_shape", attrs->kernel_shape)),
                         ATTR_IF(attrs->has.pads, INTS_ATTR("pads", attrs->pads)),
                         ATTR_IF(attrs->has.strides, INTS_ATTR("strides", attrs->strides))));
    y = emit_sum(compiler, y, node_input(node, 3));
    if (!emit_ok(compiler))
        return OK;
    TRY(emit_named_activation(compiler, attrs->activation, attrs->activation_params, y, &y));
    emit_output(compiler, 0, y);
    return OK;
}

static Status skip_norm_expand(Node *node, Compiler *compiler) {
    enum { Y, MEAN, INVERSE_DEVIATION, SUM };
    const Attributes attributes =
        ATTRS(FLOAT_ATTR("epsilon", ((const MsSkipLayerNormalizationAttrs *)node->attrs)->epsilon));
    const bool centred = node_is(node, OP_MsSkipLayerNormalization);
    const bool statistics = node_output(node, MEAN) || node_output(node, INVERSE_DEVIATION);
    Edge *results[SUM + 1] = {NULL};
    /* The bias goes first, next to the product that usually made the input. */
    Edge *biased = emit_sum(compiler, node->inputs[0], node_input(node, centred ? 4 : 3));
    results[SUM] = EMIT(compiler, OP_Add, biased, node->inputs[1]);
    if (centred) {
        emit_many(compiler, OP_LayerNormalization, EDGES(results[SUM], node->inputs[2], node_input(node, 3)),
                  attributes, results, statistics ? 3 : 1);
    } else if (!statistics) {
        results[Y] = emit(compiler, OP_RMSNormalization, EDGES(results[SUM], node->inputs[2]), attributes);
    } else {
        emit_many(compiler, OP_SimplifiedLayerNormalization, EDGES(results[SUM], node->inputs[2]), attributes,
                  results, 2);
        results[INVERSE_DEVIATION] = results[1];
        results[MEAN] = EMIT(compiler, OP_Expand, emit_scalar(compiler, ONNXD_FLOAT, 0),
                             EMIT(compiler, OP_Shape, results[INVERSE_DEVIATION]));
    }
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (node_output(node, i))
            emit_output(compiler, i, results[i]);
    return OK;
}

static Edge *emit_size(Compiler *compiler, Edge *x, int64_t axis) {
    return EMIT(compiler, OP_Gather, EMIT(compiler, OP_Shape, x), emit_scalar(compiler, ONNXD_INT64, axis));
}

/* How many tokens of each row are not masked; zeros without a mask. */
static Edge *emit_mask_index(Compiler *compiler, Edge *ids, Edge *mask) {
    if (mask)
        return emit(compiler, OP_ReduceSum, EDGES(mask, emit_ints(compiler, INTS(1))),
                    ATTRS(INT_ATTR("keepdims", 0)));
    Edge *batch = emit(compiler, OP_Shape, EDGES(ids), ATTRS(INT_ATTR("end", 1)));
    return EMIT(compiler, OP_Expand, emit_scalar(compiler, ONNXD_INT32, 0), batch);
}

static Status embed_norm_expand(Node *node, Compiler *compiler) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };
    Edge *const *in = node->inputs;
    if (!in[SEGMENT_IDS] != !in[SEGMENTS])
        return invalid_model("segment_ids and segment_embedding go together");
    Edge *positions = node_input(node, POSITION_IDS);
    if (!positions)
        positions = EMIT(compiler, OP_Range, emit_scalar(compiler, ONNXD_INT64, 0),
                         emit_size(compiler, in[IDS], 1), emit_scalar(compiler, ONNXD_INT64, 1));
    Edge *sum = EMIT(compiler, OP_Gather, in[WORDS], in[IDS]);
    sum = EMIT(compiler, OP_Add, sum, EMIT(compiler, OP_Gather, in[POSITIONS], positions));
    if (in[SEGMENTS])
        sum = EMIT(compiler, OP_Add, sum, EMIT(compiler, OP_Gather, in[SEGMENTS], in[SEGMENT_IDS]));
    const float epsilon = ((const MsEmbedLayerNormalizationAttrs *)node->attrs)->epsilon;
    emit_output(compiler, 0,
                emit(compiler, OP_LayerNormalization, EDGES(sum, in[SCALE], in[BIAS]),
                     ATTRS(FLOAT_ATTR("epsilon", epsilon))));
    if (node_output(node, 1))
        emit_output(compiler, 1, emit_mask_index(compiler, in[IDS], node_input(node, MASK)));
    emit_output(compiler, 2, sum);
    return OK;
}

static const OpImpl rows[] = {
    {OP_MsFusedConv, .expand = fused_conv_expand},
    {OP_MsSkipLayerNormalization, .expand = skip_norm_expand},
    {OP_MsSkipSimplifiedLayerNormalization, .expand = skip_norm_expand},
    {OP_MsEmbedLayerNormalization, .expand = embed_norm_expand},
};
OP_FAMILY(nn_fused, rows);
