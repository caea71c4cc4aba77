/* Folds what dynamic quantization writes after a MatMulInteger or a ConvInteger into it: the Cast and the Mul
 * by the scales, then a bias, then one activation. */
#include "engine/op/analysis/channels_last.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/quant/integer_conv.h"
#include "engine/ops/quant/integer_product.h"
#include "engine/passes/match.h"

/* The product by a constant matrix that makes `edge`, if it can still take in the edge's only reader. */
static Node *open_product(const Edge *edge, DType dtype) {
    Node *node = edge_only_reader(edge) && edge->type.dtype == dtype ? edge->producer : NULL;
    if (!node || node->impl != &integer_product_op)
        return NULL;
    const Value *b = node_constant(node, INTEGER_B);
    const IntegerProduct *params = node->params;
    return b && b->shape.rank == 2 && params->activation.kind == ACTIVATION_NONE ? node : NULL;
}

/* Whether `edge` is proven to be one number or one for each column, and so leaves the product's shape. */
static bool is_by_column(const Edge *edge, const Node *product) {
    if (made_by(edge, OP_DynamicQuantizeLinear))
        return edge->position == 1;
    const IntegerProduct *params = product->params;
    const int64_t columns = node_constant(product, INTEGER_B)->shape.dims[!params->transposed_b];
    return edge->constant && shape_broadcasts_to(&edge->constant->shape, SHAPE(columns));
}

static bool fold_scales(Compiler *compiler, const Edge *real, Edge *scale) {
    const Node *cast = made_only_for(real, OP_Cast), *both = made_by(scale, OP_Mul);
    const Node *product = cast ? open_product(cast->inputs[0], ONNXD_INT32) : NULL;
    Edge *first = both ? both->inputs[0] : scale, *second = both ? both->inputs[1] : NULL;
    if (!product || !is_by_column(first, product) || (second && !is_by_column(second, product)))
        return false;
    const IntegerProduct params = {.alpha = 1, .a_scale_by_column = true};
    emit_output(compiler, 0,
                emit_fused(compiler, &integer_product_op,
                           EDGES(product->inputs[INTEGER_A], product->inputs[INTEGER_B],
                                 node_input(product, INTEGER_A_ZERO), node_input(product, INTEGER_B_ZERO),
                                 first, second),
                           &params, sizeof params, real->type));
    return true;
}

Status fuse_quantized(Node *node, Compiler *compiler) {
    if (!is_float_tensor(node_output(node, 0)))
        return OK;
    Activation activation;
    Node *product = open_product(node_input(node, 0), ONNXD_FLOAT);
    if (product && node_activation(node, &activation)) {
        ((IntegerProduct *)product->params)->activation = activation;
        emit_output(compiler, 0, node->inputs[0]);
        return OK;
    }
    for (int side = 0; side < 2 && (node_is(node, OP_Mul) || node_is(node, OP_Add)); side++) {
        Edge *y = node->inputs[side], *operand = node->inputs[1 - side];
        if (node_is(node, OP_Mul) && fold_scales(compiler, y, operand))
            return OK;
        product = open_product(y, ONNXD_FLOAT);
        if (node_is(node, OP_Add) && product && !node_input(product, INTEGER_BIAS) && operand->constant &&
            is_by_column(operand, product)) {
            emit_output(compiler, 0, y);
            return node_set_input(product, INTEGER_BIAS, operand);
        }
    }
    return OK;
}

/* ---- Convolutions, while the nodes after them are still channels-first ---- */

/* Whether `edge` is a constant of one number or one for each filter, and so leaves the result's shape. */
static bool is_by_filter(const Edge *edge, const Shape *weights) {
    Shape filters = *SHAPE(1, weights->dims[0], 1, 1);
    filters.rank = weights->rank;
    return edge->constant && shape_broadcasts_to(&edge->constant->shape, &filters);
}

static bool is_dynamic_scale(const Edge *edge) {
    return made_by(edge, OP_DynamicQuantizeLinear) && edge->position == 1;
}

static bool fold_conv_scales(Compiler *compiler, const Edge *real, Edge *scale) {
    const Node *cast = made_only_for(real, OP_Cast), *both = made_by(scale, OP_Mul);
    const Node *conv = cast ? made_only_for(cast->inputs[0], OP_ConvInteger) : NULL;
    if (!conv)
        return false;
    ConvOperands operands = conv_integer_operands(conv);
    const int side = both && is_dynamic_scale(both->inputs[1]);
    operands.x_scale = both ? both->inputs[side] : NULL;
    operands.w_scale = both ? both->inputs[!side] : scale;
    if (!integer_conv_takes(conv, &operands) || (both && !is_dynamic_scale(operands.x_scale)) ||
        !is_by_filter(operands.w_scale, &operands.w->constant->shape))
        return false;
    emit_exit(compiler, 0, emit_integer_conv(compiler, conv, &operands, ONNXD_FLOAT),
              operands.w->constant->shape.rank);
    return true;
}

/* The convolution whose exit `edge` is, if it can still take in the edge's only reader. */
static Node *open_integer_conv(const Edge *edge) {
    const Edge *result = edge_only_reader(edge) && exit_rank(edge) ? edge->producer->inputs[0] : NULL;
    Node *conv = is_float_tensor(result) ? result->producer : NULL;
    return conv && conv->impl == &integer_conv_op &&
                   ((const IntegerConv *)conv->params)->conv.weighted.activation.kind == ACTIVATION_NONE
               ? conv
               : NULL;
}

Status fuse_conv_integer(Node *node, Compiler *compiler) {
    if (!is_float_tensor(node_output(node, 0)))
        return OK;
    Activation activation;
    Node *conv = open_integer_conv(node_input(node, 0));
    if (conv && node_activation(node, &activation)) {
        ((IntegerConv *)conv->params)->conv.weighted.activation = activation;
        emit_output(compiler, 0, node->inputs[0]);
        return OK;
    }
    for (int side = 0; side < 2 && (node_is(node, OP_Mul) || node_is(node, OP_Add)); side++) {
        Edge *y = node->inputs[side], *operand = node->inputs[1 - side];
        if (node_is(node, OP_Mul) && fold_conv_scales(compiler, y, operand))
            return OK;
        conv = open_integer_conv(y);
        if (node_is(node, OP_Add) && conv && !node_input(conv, INTEGER_CONV_BIAS) &&
            is_by_filter(operand, &node_constant(conv, INTEGER_CONV_W)->shape)) {
            emit_output(compiler, 0, y);
            return node_set_input(conv, INTEGER_CONV_BIAS, operand);
        }
    }
    return OK;
}
