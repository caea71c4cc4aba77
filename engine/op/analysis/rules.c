/* The size and element rules that many families share. */
#include "engine/op/analysis/rules.h"

/* A later version may change what an operator does with shapes, as Gemm-29 did: read it, then raise this. */
#define NEWEST_OPSET_COVERED 29

const OpRules *rule_of(const Node *node) {
    const bool is_unread = node->schema && !node->schema->custom && node_version(node) > NEWEST_OPSET_COVERED;
    return node->impl && !is_unread ? node->impl->rules : NULL;
}

/* ---- Sizes ---- */

bool infer_elementwise(Inference *in) {
    in->out->worked_axes = 0;
    return true;
}

bool infer_on_samples(Inference *in) {
    in->out->worked_axes = AXES_FROM(in->out->rank > 1);
    return true;
}

bool infer_new_samples(Inference *in) {
    for (int axis = 1; axis < in->out->rank; axis++)
        in->out->dims[axis] = SIZE_UNKNOWN;
    return in->out->rank > 1 && infer_on_samples(in);
}

bool infer_projection(Inference *in) {
    if (in->out->rank == 0)
        return false;
    in->out->dims[in->out->rank - 1] = SIZE_UNKNOWN;
    in->out->worked_axes = AXIS_BIT(in->out->rank - 1);
    return true;
}

/* Broadcasts `out` with all but the last `skipped` axes of `edge`. */
static void broadcast_with(Inference *in, const Edge *edge, int skipped) {
    const Symbolic before = *in->out;
    const int rank = MAX(edge_rank(edge) - skipped, 0);
    in->out->rank = MAX(before.rank, rank);
    for (int from_end = 1; from_end <= in->out->rank; from_end++)
        in->out->dims[in->out->rank - from_end] = size_broadcast(
            in->symbols, from_end <= before.rank ? before.dims[before.rank - from_end] : size_of(1),
            from_end <= rank ? edge_size(edge, rank - from_end) : size_of(1));
}

bool infer_broadcast(Inference *in) {
    for (size_t i = 1; i < in->node->input_count; i++) {
        if (edge_rank(in->node->inputs[i]) < 0)
            return false;
        broadcast_with(in, in->node->inputs[i], 0);
    }
    in->out->worked_axes = 0;
    return true;
}

bool infer_matmul(Inference *in) {
    const Edge *a = in->x, *b = in->node->inputs[1];
    if (edge_rank(a) < 1 || edge_rank(b) < 1)
        return false;
    in->out->rank = MAX(edge_rank(a) - 2, 0);
    broadcast_with(in, b, 2);
    if (edge_rank(a) > 1)
        append_size(in->out, edge_size(a, -2));
    if (edge_rank(b) > 1)
        append_size(in->out, edge_size(b, -1));
    return true;
}

bool reduce_axes(Inference *in, uint32_t axes, bool keep) {
    const int rank = in->out->rank;
    in->out->rank = 0;
    for (int axis = 0; axis < rank; axis++)
        if (keep || !(axes & AXIS_BIT(axis)))
            append_size(in->out, axes & AXIS_BIT(axis) ? size_of(1) : edge_size(in->x, axis));
    in->out->worked_axes = axes;
    return true;
}

bool forget_sizes(Symbolic *out) {
    for (int axis = 0; axis < out->rank; axis++)
        out->dims[axis] = SIZE_UNKNOWN;
    return true;
}

/* ---- Elements ---- */

Size operand_element(const Inference *in, size_t position, int index) {
    const Edge *edge = node_input(in->node, position);
    const int length = edge_length(edge, SYMBOLIC_MAX_ELEMENTS);
    return length < 0 ? SIZE_UNKNOWN : edge_element(edge, length == 1 ? 0 : index);
}

Size same_element(const Inference *in, int index) {
    return edge_element(in->x, index);
}
