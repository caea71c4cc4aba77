/* Keeps convolutional regions channels-last, by each operator's own rule (op/analysis/channels_last.h), and
 * through two patterns that exporters write with a Reshape on either side. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/fused/weighted.h"
#include "engine/passes/match.h"

#define MOST_SHUFFLED_CHANNELS 65536

/* To Reshape a size of 0 means something else, so asking for the sizes proves less than it says. */
static bool gives_shape_of(const Node *reshape, const Edge *x) {
    bool asks = edge_dim(reshape->inputs[1], 0) == edge_rank(x);
    for (int i = 0; asks && i < edge_rank(x); i++)
        asks = size_equal(edge_element(reshape->inputs[1], i), edge_size(x, i));
    return asks || edge_shapes_equal(x, reshape->outputs[0]);
}

/* The exit that the input of `middle` is a Reshape of, if `last` gives that shape back; else NULL. */
static Edge *regrouped_exit(const Node *middle, const Node *last) {
    const Node *first = middle ? made_by(middle->inputs[0], OP_Reshape) : NULL;
    Edge *x = first ? first->inputs[0] : NULL;
    return exit_rank(x) && edge_dim(x, 1) > 0 && gives_shape_of(last, x) &&
                   edge_dims_equal(x, 0, middle->inputs[0], 0)
               ? x
               : NULL;
}

/* Group normalization is InstanceNormalization with a group for each channel. */
static void move_group_norm(Compiler *compiler, const Node *last) {
    const Node *norm = made_only_for(last->inputs[0], OP_InstanceNormalization);
    Edge *x = regrouped_exit(norm, last);
    if (x)
        move_normalization(compiler, norm, x, edge_dim(norm->inputs[0], 1),
                           ((const InstanceNormalizationAttrs *)norm->attrs)->epsilon);
}

/* A channel shuffle cuts the channels into two axes and swaps those. */
static Status move_channel_shuffle(Compiler *compiler, const Node *last) {
    const Node *swap = made_only_for(last->inputs[0], OP_Transpose);
    Edge *x = regrouped_exit(swap, last);
    int axes[MAX_RANK], rank;
    if (!x || !match_transpose(swap, axes, &rank) || rank < 3)
        return OK;
    for (int i = 0; i < rank; i++)
        if (axes[i] != (i == 1 || i == 2 ? 3 - i : i))
            return OK;
    const int64_t channels = edge_dim(x, 1), groups = edge_dim(swap->inputs[0], 1);
    if (groups < 1 || channels > MOST_SHUFFLED_CHANNELS || channels % groups ||
        edge_dim(swap->inputs[0], 2) != channels / groups)
        return OK;
    int64_t *order;
    TRY(ARENA_NEW(compiler->temporary, order, channels));
    for (int64_t i = 0; i < channels; i++)
        order[i] = i % groups * (channels / groups) + i / groups;
    rank = exit_rank(x);
    emit_exit(compiler, 0,
              emit(compiler, OP_Gather,
                   EDGES(emit_entry(compiler, x, rank), emit_ints(compiler, (Ints){order, channels})),
                   ATTRS(INT_ATTR("axis", rank - 1))),
              rank);
    return OK;
}

Status move_channels_last(Node *node, Compiler *compiler) {
    if (node_is(node, OP_Reshape)) {
        move_group_norm(compiler, node);
        return move_channel_shuffle(compiler, node);
    }
    const OpRules *rules = node->impl->rules;
    return rules && rules->channels_last ? rules->channels_last(node, compiler) : OK;
}
