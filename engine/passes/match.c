#include "engine/passes/match.h"

#include <math.h>

bool match_scalar(const Edge *edge, const Edge *other, double *value) {
    const Value *constant = edge ? edge->constant : NULL;
    if (!constant || constant->count != 1 || constant->dtype == ONNXD_STRING)
        return false;
    *value = tensor_double(constant, 0);
    return constant->shape.rank == 0 || constant->shape.rank <= edge_rank(other);
}

bool match_scaling(const Node *node, Edge **x, double *factor) {
    const bool divides = node_is(node, OP_Div);
    if ((!divides && !node_is(node, OP_Mul)) || !is_float_tensor(node->outputs[0]))
        return false;
    for (int side = 0; side < (divides ? 1 : 2); side++) {
        double value;
        if (match_scalar(node->inputs[1 - side], node->inputs[side], &value) && isnormal((float)value)) {
            *x = node->inputs[side];
            *factor = divides ? 1 / value : value;
            return true;
        }
    }
    return false;
}

bool match_transpose(const Node *node, int *axes, int *rank) {
    if (!node_is(node, OP_Transpose))
        return false;
    const Ints perm = ((const TransposeAttrs *)node->attrs)->perm;
    if (!perm.count || perm.count > MAX_RANK)
        return false;
    *rank = (int)perm.count;
    uint32_t seen = 0;
    for (int i = 0; i < *rank; i++) {
        if (perm.items[i] < 0 || perm.items[i] >= *rank)
            return false;
        axes[i] = (int)perm.items[i];
        seen |= 1U << axes[i];
    }
    return seen == (1U << *rank) - 1;
}
