/* Keeps weights at their file's width. A large half constant is read through a Cast, which is not folded
 * while a reader might yet take the halves as they are. Whatever only moves or picks elements goes before
 * that Cast. */
#include "engine/passes/match.h"

/* A Cast with more readers is kept without asking them all. */
#define MOST_READERS_ASKED 16

static bool only_moves(const Node *node) {
    return node_is(node, OP_Gather) || node_is(node, OP_Transpose) || node_is(node, OP_Slice) ||
           (node->impl && (node->impl->flags & OP_VIEW) && node->output_count == 1);
}

bool may_stay_narrow(const Node *cast) {
    if (!widens_weights(cast))
        return false;
    size_t asked = 0;
    for (const Use *use = cast->outputs[0]->uses; use; use = use->next) {
        const Node *reader = use->node;
        const bool multiplies =
            node_is(reader, OP_MatMul) || node_is(reader, OP_Gemm) || node_is(reader, OP_Conv);
        if ((use->position == 0 ? only_moves(reader) : use->position == 1 && multiplies) ||
            ++asked > MOST_READERS_ASKED)
            return true;
    }
    return false;
}

Status move_before_widening(Compiler *compiler, Node *node) {
    Edge *x = node_input(node, 0), *y = node_output(node, 0), *wide;
    if (!only_moves(node) || !x || !y || !widens_weights(x->producer))
        return OK;
    Node *cast = x->producer;
    TRY(node_set_input(node, 0, cast->inputs[0]));
    if (node_is_unused(cast))
        node_remove(cast);
    y->type = node->inputs[0]->type;
    TRY(insert_cast(compiler, node->next, node, y, ONNXD_FLOAT, &wide));
    wide->known = y->known;
    edge_replace(y, wide);
    return node_set_input(wide->producer, 0, y);
}
