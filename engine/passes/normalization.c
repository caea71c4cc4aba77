/* Finds layer and RMS normalization over the last axis written out in arithmetic: first the normalized
 * tensor, then a scale and a bias that follow it. */
#include "engine/op/analysis/inference.h"
#include "engine/passes/match.h"

/* What `edge` is the mean of, along the last axis with the axis kept; else NULL. */
static Edge *mean_of(const Edge *edge) {
    const Node *mean = made_by(edge, OP_ReduceMean);
    return mean && ((const ReduceMeanAttrs *)mean->attrs)->keepdims && reduced_axes_from_end(mean) == 1
               ? mean->inputs[0]
               : NULL;
}

static Edge *square_of(const Edge *edge) {
    const Node *power = made_by(edge, OP_Pow), *product = made_by(edge, OP_Mul);
    double exponent;
    if (power && match_scalar(power->inputs[1], power->inputs[0], &exponent) && exponent == 2)
        return power->inputs[0];
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

/* Whether `edge` is sqrt(mean(x^2) + epsilon). */
static bool is_root_mean_square(const Edge *edge, const Edge *x, double *epsilon) {
    const Node *root = made_by(edge, OP_Sqrt), *add = root ? made_by(root->inputs[0], OP_Add) : NULL;
    for (int side = 0; add && side < 2; side++)
        if (match_scalar(add->inputs[side], x, epsilon) && square_of(mean_of(add->inputs[1 - side])) == x)
            return true;
    return false;
}

static const Edge *reciprocal_of(const Edge *edge) {
    const Node *quotient = made_by(edge, OP_Div), *reciprocal = made_by(edge, OP_Reciprocal);
    double numerator;
    if (quotient && match_scalar(quotient->inputs[0], quotient->inputs[1], &numerator) && numerator == 1)
        return quotient->inputs[1];
    return reciprocal ? reciprocal->inputs[0] : NULL;
}

/* What `edge` is once divided by its root mean square; else NULL. */
static Edge *normalized_of(const Edge *edge, double *epsilon) {
    const Node *quotient = made_only_for(edge, OP_Div), *product = made_only_for(edge, OP_Mul);
    if (quotient && is_root_mean_square(quotient->inputs[1], quotient->inputs[0], epsilon))
        return quotient->inputs[0];
    for (int side = 0; product && side < 2; side++)
        if (is_root_mean_square(reciprocal_of(product->inputs[1 - side]), product->inputs[side], epsilon))
            return product->inputs[side];
    return NULL;
}

/* A constant with one value for each element of a row of `x`. */
static bool is_row_of(const Edge *edge, const Edge *x) {
    const Value *row = edge->constant;
    return row && row->shape.rank == 1 && edge_dim(x, -1) == (int64_t)row->count;
}

static Edge *emit_scaled(Compiler *compiler, const Edge *normalized, Edge *scale) {
    double epsilon;
    Edge *x = normalized_of(normalized, &epsilon);
    if (!x || !is_row_of(scale, x))
        return NULL;
    const Node *centring = made_by(x, OP_Sub);
    const bool centred = centring && mean_of(centring->inputs[1]) == centring->inputs[0];
    return emit(compiler, centred ? OP_LayerNormalization : OP_RMSNormalization,
                EDGES(centred ? centring->inputs[0] : x, scale),
                ATTRS(FLOAT_ATTR("epsilon", (float)epsilon)));
}

static Edge *emit_shifted(Compiler *compiler, const Edge *scaled, Edge *bias) {
    const Node *norm = made_only_for(scaled, OP_LayerNormalization);
    if (!norm || norm->output_count != 1 || node_input(norm, 2) || !is_row_of(bias, norm->inputs[0]))
        return NULL;
    return emit_like(compiler, norm, EDGES(norm->inputs[0], norm->inputs[1], bias));
}

Status fuse_normalization(Node *node, Compiler *compiler) {
    if ((!node_is(node, OP_Mul) && !node_is(node, OP_Add)) || !is_float_tensor(node->outputs[0]))
        return OK;
    Edge *fused = NULL;
    for (int side = 0; side < 2 && !fused; side++)
        fused = (node_is(node, OP_Mul) ? emit_scaled : emit_shifted)(compiler, node->inputs[side],
                                                                     node->inputs[1 - side]);
    if (fused)
        emit_output(compiler, 0, fused);
    return OK;
}
