#include "engine/ops/quant/rules.h"

#include "engine/ops/quant/integer_conv.h"
#include "engine/ops/quant/integer_product.h"
#include "engine/ops/window/rules.h"

static int64_t quantized_axis(const Node *node) {
    if (node_is(node, OP_QuantizeLinear))
        return ((const QuantizeLinearAttrs *)node->attrs)->axis;
    if (node_is(node, OP_DequantizeLinear))
        return ((const DequantizeLinearAttrs *)node->attrs)->axis;
    return INT64_MAX;
}

static bool infer_quantize(Inference *in) {
    const Edge *scale = in->node->inputs[1], *zero = node_input(in->node, 2);
    const int axis = axis_within(quantized_axis(in->node), in->out->rank);
    if (size_is(edge_count(scale), 1) && (!zero || size_is(edge_count(zero), 1)))
        in->out->worked_axes = 0;
    else if (edge_rank(scale) == 1 && axis >= 0 && node_version(in->node) >= 13)
        in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

/* With one scale, the axis does not matter. */
static Status move_quantize(Node *node, Compiler *compiler) {
    const bool has_one_scale = is_single_number(node->inputs[1], 1) &&
                               (!node_input(node, 2) || is_single_number(node->inputs[2], 1));
    return has_one_scale ? move_elementwise(node, compiler) : OK;
}

/* The outputs after the first are its scale and zero point. */
static bool infer_dynamic_quantize(Inference *in) {
    if (in->position)
        in->out->rank = 0;
    return true;
}

static const char *follow_dynamic_quantize(const Following *following) {
    (void)following;
    return "quantizes with one scale for all the rows of a batch";
}

static Status move_dynamic_quantize(Node *node, Compiler *compiler) {
    const int rank = exit_rank(node->inputs[0]);
    if (!rank)
        return OK;
    Edge *outputs[3];
    emit_many(compiler, OP_DynamicQuantizeLinear, EDGES(emit_entry(compiler, node->inputs[0], rank)),
              NO_ATTRS, outputs, 3);
    emit_exit(compiler, 0, outputs[0], rank);
    emit_output(compiler, 1, outputs[1]);
    emit_output(compiler, 2, outputs[2]);
    return OK;
}

static bool infer_qlinear_conv(Inference *in) {
    return infer_convolution(in, node_input(in->node, 3));
}

static Status move_conv_integer(Node *node, Compiler *compiler) {
    const ConvOperands operands = conv_integer_operands(node);
    if (integer_conv_takes(node, &operands))
        emit_exit(compiler, 0, emit_integer_conv(compiler, node, &operands, ONNXD_INT32),
                  operands.w->constant->shape.rank);
    return OK;
}

/* What static quantization makes of MatMul and Gemm. */
static bool infer_integer_product(Inference *in) {
    const Node *node = in->node;
    if (!infer_matmul(in) || edge_rank(node->inputs[INTEGER_B]) != 2)
        return false;
    Symbolic *out = in->out;
    if (((const IntegerProduct *)node->params)->transposed_b)
        out->dims[out->rank - 1] = edge_size(node->inputs[INTEGER_B], 0);
    out->worked_axes = AXIS_BIT(out->rank - 1);
    for (size_t i = INTEGER_A_ZERO; i < node->input_count; i++) {
        const bool may_be_by_row = node->inputs[i] && (i == INTEGER_A_ZERO || i == INTEGER_A_SCALE);
        out->worked_axes |= may_be_by_row && !size_is(edge_count(node->inputs[i]), 1)
                                ? ALL_AXES
                                : axes_spanned(node->inputs[i], out->rank);
    }
    return true;
}

const OpRules quantize_rules = {infer_quantize, .channels_last = move_quantize};
const OpRules contrib_quantize_rules = {infer_quantize};
const OpRules dynamic_quantize_rules = {infer_dynamic_quantize, .rows = follow_dynamic_quantize,
                                        .channels_last = move_dynamic_quantize};
const OpRules conv_integer_rules = {infer_conv, .channels_last = move_conv_integer};
const OpRules qlinear_conv_rules = {infer_qlinear_conv};
/* With packed weights, unless A has a scale or a zero point, or the result a bias, for each row. */
static uint32_t integer_row_inputs(const Node *node) {
    for (size_t i = INTEGER_A_ZERO; i < node->input_count; i++) {
        const Value *value = node_constant(node, i);
        const bool may_be_vector = i == INTEGER_B_ZERO || i == INTEGER_B_SCALE || i == INTEGER_BIAS;
        if (node->inputs[i] && !(value && value->shape.rank <= 1 && (may_be_vector || value->count == 1)))
            return 0;
    }
    return ((const IntegerProduct *)node->params)->packed ? INPUT_BIT(INTEGER_A) : 0;
}

const OpRules integer_product_rules = {infer_integer_product, .row_inputs = integer_row_inputs};
