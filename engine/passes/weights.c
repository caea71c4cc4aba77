/* Turns float products with constant weights into Dense, and folds what follows it or another
 * weighted operator into that: scales and shifts by channel, then one added tensor, then one activation. */
#include "engine/ops/fused/weighted.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/quant/matmul_nbits.h"
#include "engine/passes/match.h"

#include <math.h>

static Edge *weight_matrix(Edge *edge) {
    Edge *stored = stored_weights(edge);
    const Value *weights = stored ? stored->constant : NULL;
    return weights && weights->shape.rank == 2 && weights->count && weights->count <= GEMM_MAX_SIZE ? stored
                                                                                                    : NULL;
}

static Edge *emit_scaled(Compiler *compiler, Edge *x, float factor) {
    return factor == 1 ? x : EMIT(compiler, OP_Mul, x, emit_scalar(compiler, ONNXD_FLOAT, factor));
}

/* Gemm's C may not enlarge the result, and Add would let it, so only a C that cannot is taken. */
static bool is_bias_for(const Edge *c, int64_t channels) {
    const Shape *shape = c->constant ? &c->constant->shape : NULL;
    return shape && shape_broadcasts_to(shape, SHAPE(1, channels));
}

static Edge *dense_for_gemm(Compiler *compiler, const Node *node, Edge *b) {
    const GemmAttrs *attrs = node->attrs;
    Edge *c = attrs->beta == 0 ? NULL : node_input(node, 2);
    const bool matrix_only = node_version(node) < 29;
    if (attrs->transA || (c && !is_bias_for(c, b->constant->shape.dims[!attrs->transB])))
        return NULL;
    Edge *y = emit_scaled(compiler, emit_dense(compiler, node->inputs[0], b, attrs->transB, matrix_only),
                          attrs->alpha);
    return c ? EMIT(compiler, OP_Add, y, emit_scaled(compiler, c, attrs->beta)) : y;
}

static Edge *dense_for_blocks(Compiler *compiler, const Node *node) {
    BlockSource source;
    Edge *bias = node_input(node, NBITS_BIAS);
    if (!nbits_has_packed_form(node, compiler, &source) ||
        (bias && !(bias->constant && shape_equal(&bias->constant->shape, SHAPE(source.n)))))
        return NULL;
    Edge *y = emit_dense_on_blocks(compiler,
                                   EDGES(node->inputs[NBITS_A], node->inputs[NBITS_B],
                                         node->inputs[NBITS_SCALES], node_input(node, NBITS_ZEROS)),
                                   source, nbits_may_round(node));
    return bias ? EMIT(compiler, OP_Add, y, bias) : y;
}

Status make_dense(Node *node, Compiler *compiler) {
    Edge *b = node_is(node, OP_MatMul) || node_is(node, OP_Gemm) ? weight_matrix(node->inputs[1]) : NULL,
         *y = NULL;
    if (node_is(node, OP_MsMatMulNBits))
        y = dense_for_blocks(compiler, node);
    else if (b)
        y = node_is(node, OP_Gemm) ? dense_for_gemm(compiler, node, b)
                                   : emit_dense(compiler, node->inputs[0], b, false, false);
    if (y)
        emit_output(compiler, 0, y);
    return OK;
}

/* The node that makes `edge` if it can still take in the edge's only reader; else NULL. */
static Node *open_weighted(const Edge *edge) {
    const Weighted *weighted = edge_only_reader(edge) ? node_weighted(edge->producer) : NULL;
    return weighted && weighted->activation.kind == ACTIVATION_NONE ? edge->producer : NULL;
}

/* Whether `edge` is a finite constant of one value, or one for each channel, that leaves the shape of `y`. */
static bool is_by_channel(const Edge *edge, const Edge *y) {
    const Weighted *weighted = node_weighted(y->producer);
    const Value *values = edge->constant;
    if (!values || values->shape.rank > MAX(weighted->least_rank, edge_rank(y)))
        return false;
    if (values->count != 1 && !(values->count == weighted->channels &&
                                values->shape.dims[values->shape.rank - 1] == (int64_t)values->count))
        return false;
    for (size_t i = 0; i < values->count; i++)
        if (!isfinite(values->f32[i]))
            return false;
    return true;
}

static float channel_value(const Value *values, size_t channel, float otherwise) {
    return values ? values->f32[values->count == 1 ? 0 : channel] : otherwise;
}

/* The node's bias or scale becomes itself * scales + shifts. Either may be NULL. The weights stay as they
 * are, since they may be narrow, or another node's too. */
static Status adjust(Compiler *compiler, Node *node, size_t position, const Value *scales,
                     const Value *shifts) {
    const Value *old = node_constant(node, position);
    Value *values;
    Edge *edge;
    TRY(tensor_new(compiler->budget, ONNXD_FLOAT, SHAPE(node_weighted(node)->channels), &values));
    for (size_t i = 0; i < values->count; i++)
        values->f32[i] = channel_value(old, i, position == WEIGHTED_SCALE) * channel_value(scales, i, 1) +
                         channel_value(shifts, i, 0);
    TRY(graph_add_constant(node->graph, tensor_type(ONNXD_FLOAT), values, &edge));
    return node_set_input(node, position, edge);
}

static Status scale_result(Compiler *compiler, Node *node, const Value *scales) {
    TRY(adjust(compiler, node, WEIGHTED_SCALE, scales, NULL));
    return node_input(node, WEIGHTED_BIAS) ? adjust(compiler, node, WEIGHTED_BIAS, scales, NULL) : OK;
}

static Status fold_operand(Compiler *compiler, Node *node, Edge *y, Edge *operand, bool *folded) {
    Node *weighted = open_weighted(y);
    const bool has_residual = weighted && node_input(weighted, WEIGHTED_RESIDUAL);
    *folded = true;
    if (weighted && is_by_channel(operand, y) && node_is(node, OP_Add))
        return adjust(compiler, weighted, WEIGHTED_BIAS, NULL, operand->constant);
    if (weighted && is_by_channel(operand, y) && !has_residual)
        return scale_result(compiler, weighted, operand->constant);
    if (weighted && node_is(node, OP_Add) && !has_residual) {
        node_move_before(weighted, node);
        y->known = NULL;
        return node_set_input(weighted, WEIGHTED_RESIDUAL, operand);
    }
    *folded = false;
    return OK;
}

/* A Reshape in between does not matter to an activation. */
static void fold_activation(Compiler *compiler, const Node *node, Activation activation) {
    Edge *x = node->inputs[0];
    const Node *reshape = made_only_for(x, OP_Reshape),
               *weighted = open_weighted(reshape ? reshape->inputs[0] : x);
    if (!weighted)
        return;
    node_weighted(weighted)->activation = activation;
    emit_output(compiler, 0, x);
}

Status fold_into_weights(Node *node, Compiler *compiler) {
    Activation activation;
    if (node_activation(node, &activation))
        fold_activation(compiler, node, activation);
    bool folded = !node_is(node, OP_Add) && !node_is(node, OP_Mul);
    for (int side = 0; side < 2 && !folded; side++) {
        TRY(fold_operand(compiler, node, node->inputs[side], node->inputs[1 - side], &folded));
        if (folded)
            emit_output(compiler, 0, node->inputs[side]);
    }
    return OK;
}
