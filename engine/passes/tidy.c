/* Removes steps that change nothing and joins steps that only move data. */
#include "engine/passes/match.h"

Status join_transposes(Node *node, Compiler *compiler) {
    int axes[MAX_RANK], earlier[MAX_RANK], rank, earlier_rank;
    if (!match_transpose(node, axes, &rank))
        return OK;
    Edge *x = node->inputs[0];
    const bool joins = match_transpose(x->producer, earlier, &earlier_rank) && earlier_rank == rank;
    bool moves = false;
    for (int i = 0; i < rank; i++) {
        axes[i] = joins ? earlier[axes[i]] : axes[i];
        moves |= axes[i] != i;
    }
    x = joins ? x->producer->inputs[0] : x;
    if (!moves)
        emit_output(compiler, 0, x);
    else if (joins)
        emit_output(compiler, 0, emit_transpose(compiler, x, axes, rank));
    return OK;
}

/* Whether a Reshape asks for the sizes of `x` in the order of `axes`. A size of 0 would mean something else
 * to Reshape, but the exporter meant 0. */
static bool asks_for(const Node *reshape, const Edge *x, const int *axes) {
    bool same = edge_dim(reshape->inputs[1], 0) == edge_rank(x);
    for (int i = 0; same && i < edge_rank(x); i++)
        same = size_equal(edge_element(reshape->inputs[1], i), edge_size(x, axes[i]));
    return same;
}

/* Exporters swap the last two axes of a tensor of unknown rank by flattening the others around it. */
static Edge *unwrap_matrix_transpose(Compiler *compiler, const Node *reshape) {
    int axes[MAX_RANK], rank;
    const Node *transpose = reshape->inputs[0]->producer;
    if (!match_transpose(transpose, axes, &rank) || rank != 3 || axes[0] != 0 || axes[1] != 2)
        return NULL;
    const Node *flatten = made_by(transpose->inputs[0], OP_Reshape);
    Edge *x = flatten ? flatten->inputs[0] : NULL;
    rank = edge_rank(x);
    if (rank < 2 || edge_dim(flatten->inputs[1], 0) != 3 ||
        !size_equal(edge_element(flatten->inputs[1], 1), edge_size(x, -2)) ||
        !size_equal(edge_element(flatten->inputs[1], 2), edge_size(x, -1)))
        return NULL;
    for (int i = 0; i < rank; i++)
        axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return asks_for(reshape, x, axes) ? emit_transpose(compiler, x, axes, rank) : NULL;
}

/* Zeros padded onto the spatial axes of a Conv's input are the Conv's own padding. */
static Edge *absorb_padding(Compiler *compiler, const Node *conv) {
    const ConvAttrs *attrs = conv->attrs;
    const Node *pad = made_by(conv->inputs[0], OP_Pad);
    const Value *amounts = pad ? node_constant(pad, 1) : NULL, *filler = pad ? node_constant(pad, 2) : NULL;
    if (!amounts || !string_is(((const PadAttrs *)pad->attrs)->mode, "constant") || node_input(pad, 3) ||
        (node_input(pad, 2) && !(filler && filler->count == 1 && tensor_double(filler, 0) == 0)))
        return NULL;
    const size_t rank = amounts->count / 2, spatial = rank - 2;
    if (amounts->count % 2 || rank < 3 || rank > MAX_RANK || !string_is(attrs->auto_pad, "NOTSET") ||
        (attrs->pads.count && attrs->pads.count != 2 * spatial))
        return NULL;
    int64_t pads[2 * MAX_RANK];
    for (size_t i = 0, kept = 0; i < amounts->count; i++) {
        const int64_t amount = tensor_int(amounts, i);
        if (amount < 0 || amount > INT16_MAX || (amount && i % rank < 2))
            return NULL;
        if (i % rank >= 2) {
            pads[kept] = amount + (attrs->pads.count ? attrs->pads.items[kept] : 0);
            kept++;
        }
    }
    return emit(compiler, OP_Conv, EDGES(pad->inputs[0], conv->inputs[1], node_input(conv, 2)),
                ATTRS(INTS_ATTR("pads", ((Ints){pads, 2 * spatial})), INT_ATTR("group", attrs->group),
                      INTS_ATTR("strides", attrs->strides), INTS_ATTR("dilations", attrs->dilations),
                      INTS_ATTR("kernel_shape", attrs->kernel_shape)));
}

Status tidy_node(Node *node, Compiler *compiler) {
    Edge *same = NULL, *x;
    double factor;
    if ((node_is(node, OP_Reshape) || node_is(node, OP_Expand)) &&
        edge_shapes_equal(node->inputs[0], node->outputs[0]))
        same = node->inputs[0];
    else if (node_is(node, OP_Reshape))
        same = unwrap_matrix_transpose(compiler, node);
    else if (node_is(node, OP_Conv))
        same = absorb_padding(compiler, node);
    else if (match_scaling(node, &x, &factor) && factor == 1)
        same = x;
    if (same)
        emit_output(compiler, 0, same);
    return OK;
}
