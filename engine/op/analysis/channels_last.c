#include "engine/op/analysis/channels_last.h"

#include "engine/op/analysis/rules.h"
#include "engine/op/analysis/symbolic.h"
#include "engine/op/stored_weights.h"

/* How many reads after a Transpose are searched for a convolution, and how many steps on. */
#define MOST_READS_SEARCHED 64
#define DEEPEST_SEARCH 6

/* An exit's params point here. */
static char exit_mark;

int exit_rank(const Edge *edge) {
    const Node *transpose = edge && node_is(edge->producer, OP_Transpose) ? edge->producer : NULL;
    return transpose && transpose->params == &exit_mark
               ? (int)((const TransposeAttrs *)transpose->attrs)->perm.count
               : 0;
}

int axis_when_last(int axis, int rank) {
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

Edge *emit_exit_edge(Compiler *compiler, Edge *channels_last, int rank) {
    int axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis_when_last(axis, rank);
    Edge *result = emit_transpose(compiler, channels_last, axes, rank);
    if (result)
        result->producer->params = &exit_mark;
    return result;
}

static bool meets_exit(const Use *use) {
    return use->node->input_count == 2 && exit_rank(use->node->inputs[1 - use->position]);
}

static bool leads_to_convolution(const Edge *edge, int depth, int *reads_left) {
    for (const Use *use = edge && depth < DEEPEST_SEARCH ? edge->uses : NULL; use && *reads_left;
         use = use->next) {
        const Node *reader = use->node;
        const OpRules *rules = reader && reader->impl ? reader->impl->rules : NULL;
        --*reads_left;
        if (!rules || !rules->channels_last || node_is(reader, OP_Transpose) || node_is(reader, OP_Shape))
            continue;
        if (node_is(reader, OP_Conv) || node_is(reader, OP_ConvTranspose) || meets_exit(use) ||
            leads_to_convolution(node_output(reader, 0), depth + 1, reads_left))
            return true;
    }
    return false;
}

Status adopt_exit(Node *node, Compiler *compiler) {
    (void)compiler;
    const Ints perm = ((const TransposeAttrs *)node->attrs)->perm;
    const int rank = edge_rank(node->inputs[0]);
    bool is_exit = (rank == 3 || rank == 4) && perm.count == (size_t)rank && is_float_tensor(node->inputs[0]);
    for (int axis = 0; is_exit && axis < rank; axis++)
        is_exit = perm.items[axis] == axis_when_last(axis, rank);
    if (is_exit && leads_to_convolution(node->outputs[0], 0, &(int){MOST_READS_SEARCHED}))
        node->params = &exit_mark;
    return OK;
}

void emit_exit(Compiler *compiler, size_t position, Edge *channels_last, int rank) {
    emit_output(compiler, position, emit_exit_edge(compiler, channels_last, rank));
}

Edge *emit_entry(Compiler *compiler, Edge *edge, int rank) {
    if (exit_rank(edge) == rank)
        return edge->producer->inputs[0];
    int axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis_when_last(axis, rank)] = axis;
    return emit_transpose(compiler, edge, axes, rank);
}

/* A list with one or more values for each axis, in channels-last order. */
static Edge *emit_reordered(Compiler *compiler, Edge *list, int rank, int lists) {
    int64_t order[2 * MAX_RANK];
    for (int i = 0; i < lists * rank; i++)
        order[i / rank * rank + axis_when_last(i % rank, rank)] = i;
    return EMIT(compiler, OP_Gather, list, emit_ints(compiler, (Ints){order, lists * rank}));
}

void move_by_lists(Compiler *compiler, const Node *node, int rank, uint32_t positions, int lists) {
    Edge *inputs[4] = {node->inputs[0]->producer->inputs[0], node_input(node, 1), node_input(node, 2),
                       node_input(node, 3)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++) {
        const int64_t length = edge_rank(inputs[i]) == 1 ? edge_dim(inputs[i], 0) : -1;
        if (!inputs[i] || !(positions & INPUT_BIT(i)) || length == 0)
            continue;
        if (length != lists * rank)
            return;
        inputs[i] = emit_reordered(compiler, inputs[i], rank, lists);
    }
    emit_exit(compiler, 0, emit_like(compiler, node, (Edges){inputs, COUNT_OF(inputs)}), rank);
}

bool is_single_number(const Edge *edge, int rank) {
    return edge->constant && edge->constant->count == 1 && edge->constant->shape.rank <= rank;
}

static Edge *emit_operand(Compiler *compiler, Edge *edge, int rank) {
    static const int64_t leading[MAX_RANK] = {0, 1, 2, 3};
    if (!edge || is_single_number(edge, rank))
        return edge;
    if (!exit_rank(edge) && edge_rank(edge) < rank)
        edge =
            EMIT(compiler, OP_Unsqueeze, edge, emit_ints(compiler, (Ints){leading, rank - edge_rank(edge)}));
    return emit_entry(compiler, edge, rank);
}

Status move_elementwise(Node *node, Compiler *compiler) {
    Edge *inputs[3];
    int rank = 0;
    for (size_t i = 0; i < node->input_count; i++)
        rank = MAX(rank, exit_rank(node->inputs[i]));
    if (!rank || node->input_count > COUNT_OF(inputs))
        return OK;
    for (size_t i = 0; i < node->input_count; i++) {
        const Edge *input = node->inputs[i];
        const int own = exit_rank(input) ? exit_rank(input) : edge_rank(input);
        if (input && (own < 0 || own > rank || (exit_rank(input) && own != rank)))
            return OK;
    }
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = emit_operand(compiler, node->inputs[i], rank);
    emit_exit(compiler, 0, emit_like(compiler, node, (Edges){inputs, node->input_count}), rank);
    return OK;
}
