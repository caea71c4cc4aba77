/* Folds what dynamic quantization writes after a MatMulInteger into it: the Cast and the Mul by the scales,
 * then a bias, then one activation. */
#include "engine/ops/math/activation.h"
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
