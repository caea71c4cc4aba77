/* Turns a Conv between DequantizeLinear and QuantizeLinear into QLinearConv. It has to come before constant
 * folding, which would make the weights float. */
#include "engine/passes/match.h"

#include <math.h>

static bool is_8_bit(const Edge *edge) {
    return edge->type.dtype == ONNXD_INT8 || edge->type.dtype == ONNXD_UINT8;
}

/* Whether the node has a constant float scale and zero point: one of each, or `filters` along axis 0. */
static bool has_plain_parameters(const Node *node, int64_t axis, int64_t block_size, size_t filters) {
    const Value *scale = node_constant(node, 1), *zero = node_constant(node, 2);
    return scale && zero && scale->dtype == ONNXD_FLOAT && !block_size && scale->shape.rank <= 1 &&
           zero->count == scale->count && (scale->count == 1 || (scale->count == filters && axis == 0));
}

static const Node *dequantized(const Edge *edge, size_t filters) {
    const Node *node = is_float_tensor(edge) ? made_by(edge, OP_DequantizeLinear) : NULL;
    const DequantizeLinearAttrs *attrs = node ? node->attrs : NULL;
    return node && has_plain_parameters(node, attrs->axis, attrs->block_size, filters) ? node : NULL;
}

static float scale_of(const Node *node, size_t filter) {
    const Value *scale = node_constant(node, 1);
    return scale->f32[scale->count > 1 ? filter : 0];
}

/* QLinearConv adds its bias to the integer sums, so the bias must be on their scale. */
static bool is_bias_of_sums(const Node *bias, const Node *x, const Node *w, size_t filters) {
    const Value *values = bias ? node_constant(bias, 0) : NULL;
    if (!values || values->dtype != ONNXD_INT32 || !shape_equal(&values->shape, SHAPE(filters)))
        return false;
    const Value *zero = node_constant(bias, 2);
    for (size_t i = 0; i < filters; i++) {
        const float expected = scale_of(x, 0) * scale_of(w, i);
        if (!(fabsf(scale_of(bias, i) - expected) <= 1e-6f * expected) || zero->i32[zero->count > 1 ? i : 0])
            return false;
    }
    return true;
}

Status fuse_qdq_conv(Node *node, Compiler *compiler) {
    const Node *conv = node_is(node, OP_QuantizeLinear) ? made_only_for(node->inputs[0], OP_Conv) : NULL;
    const Node *source = conv ? made_by(conv->inputs[1], OP_DequantizeLinear) : NULL;
    const Value *weights = source ? node_constant(source, 0) : NULL;
    if (!weights || weights->shape.rank != 4 || !weights->count)
        return OK;
    const ConvAttrs *attrs = conv->attrs;
    const QuantizeLinearAttrs *rounding = node->attrs;
    const size_t filters = weights->shape.dims[0];
    const Node *x = dequantized(conv->inputs[0], 1), *w = dequantized(conv->inputs[1], filters),
               *bias = dequantized(node_input(conv, 2), filters);
    if (!x || !w || attrs->group != 1 || !is_8_bit(x->inputs[0]) || !is_8_bit(w->inputs[0]) ||
        !is_8_bit(node->outputs[0]) || rounding->precision ||
        !has_plain_parameters(node, rounding->axis, rounding->block_size, 1) ||
        (node_input(conv, 2) && !is_bias_of_sums(bias, x, w, filters)))
        return OK;
    node->name = conv->name;
    node->op_type = conv->op_type;
    emit_output(compiler, 0,
                emit(compiler, OP_QLinearConv,
                     EDGES(x->inputs[0], x->inputs[1], x->inputs[2], w->inputs[0], w->inputs[1], w->inputs[2],
                           node->inputs[1], node->inputs[2], bias ? bias->inputs[0] : NULL),
                     ATTRS(INTS_ATTR("pads", attrs->pads), STRING_ATTR("auto_pad", attrs->auto_pad),
                           INTS_ATTR("strides", attrs->strides), INTS_ATTR("dilations", attrs->dilations),
                           INTS_ATTR("kernel_shape", attrs->kernel_shape))));
    return OK;
}
