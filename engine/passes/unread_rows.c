/* Where only the first or last entry of an axis is read, as a classifier reads its first token, the nodes
 * before that are made again for that entry alone, back to where something else reads a whole tensor.
 *
 * A reader of nothing but the shape does not count: planning answers it without running anything. Axes are
 * counted from the end here, as broadcasting aligns them. An axis of size 1 is its own first and last entry,
 * so an operand that is broadcast along it may be cut like any other. */
#include "engine/exec/plan.h"
#include "engine/op/analysis/rules.h"
#include "engine/ops/fused/attention.h"
#include "engine/passes/match.h"

#define MOST_CUT_EDGES 96
#define MOST_CUT_INPUTS 6

typedef struct {
    Edge *edge;
    int axis;
    size_t reads;                    /* by the nodes that are made again */
    int input_axes[MOST_CUT_INPUTS]; /* of its producer; 0 for an input that stays whole */
    bool is_remade;
    Edge *cut;
} RowCut;

typedef struct {
    Compiler *compiler;
    bool takes_last, saves_product;
    RowCut cuts[MOST_CUT_EDGES];
    size_t count;
} RowCutter;

/* ---- How an axis of a node's result lies in its inputs ---- */

static bool may_vary_along(const Edge *edge, int axis) {
    return edge && edge_rank(edge) >= -axis && edge_dim(edge, axis) != 1;
}

static bool trace_attention(const Node *node, int axis, int *axes) {
    const FusedAttention *params = node->params;
    const int rank = params->rank;
    axes[FUSED_Q] = params->input_axes[FUSED_Q][rank - 2] - rank;
    for (size_t i = FUSED_MASK; i < FUSED_INPUT_COUNT; i++)
        axes[i] = may_vary_along(node_input(node, i), -2) ? -2 : 0;
    return params->output_axes[axis + rank] == rank - 2;
}

/* The product of the sizes after axis `position`. Where a Reshape leaves the last to be worked out, a product
 * that reads it fixes it. */
static Size trailing_size(const Edge *edge, int position) {
    for (const Use *use = edge->uses; use && position == edge_rank(edge) - 2; use = use->next) {
        if (use->position == 0 && node_is(use->node, OP_MatMul) && edge_rank(use->node->inputs[1]) >= 2)
            return edge_size(use->node->inputs[1], -2);
        if (use->position == 0 && node_is(use->node, OP_MsMatMulNBits))
            return size_of(((const MsMatMulNBitsAttrs *)use->node->attrs)->K);
    }
    return edge_product(edge, position + 1, edge_rank(edge));
}

/* Whether the sizes up to and with axis `position` stay. If they are those of an attention's queries, a mask
 * cannot have made them larger: the Reshape would then have too many elements or, if it leaves the size at
 * `position` to be worked out, have whole runs of rows there, whose ends are still the ends. */
static bool keeps_leading_sizes(const Node *reshape, int position) {
    const Edge *x = reshape->inputs[0], *y = reshape->outputs[0];
    bool same = position < edge_rank(x);
    for (int i = 0; same && i <= position; i++)
        same = edge_dims_equal(x, i, y, i);
    if (same || !x->producer || x->producer->impl != &fused_attention_impl || position >= edge_rank(x) - 1)
        return same;
    const FusedAttention *params = x->producer->params;
    same = size_equal(edge_product(x, position + 1, edge_rank(x)), trailing_size(y, position));
    for (int i = 0; same && i <= position; i++) {
        const Size asked = edge_element(reshape->inputs[1], i),
                   queries = edge_size(x->producer->inputs[FUSED_Q],
                                       params->input_axes[FUSED_Q][params->output_axes[i]]);
        same = size_equal(asked, queries) || size_equal(edge_size(y, i), queries) ||
               (i == position && size_is(asked, -1));
    }
    return same;
}

static bool trace_by_rule(const Node *node, ShapeRule *rule, int axis, int *axes) {
    const Symbolic *known = node->outputs[0]->known;
    if (rule == infer_broadcast) {
        for (size_t i = 0; i < node->input_count; i++)
            axes[i] = may_vary_along(node->inputs[i], axis) ? axis : 0;
        return true;
    }
    axes[0] = axis;
    if (rule == infer_matmul)
        return edge_rank(node->inputs[0]) >= -axis && edge_rank(node->inputs[1]) >= 2 &&
               (axis == -2 || (axis < -2 && !may_vary_along(node->inputs[1], axis)));
    const OpRules *rules = rule_of(node);
    if (rules->row_inputs)
        return axis < -1 && rules->row_inputs(node) == INPUT_BIT(0);
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !(node->inputs[i]->constant && node->inputs[i]->constant->count == 1))
            return false;
    return rule == infer_elementwise ||
           (node_is(node, OP_Softmax) && !(known->worked_axes & AXIS_BIT(axis + known->rank)));
}

/* False unless each entry of the result along `axis` follows from those in its place in the inputs. */
static bool trace_axis(const Edge *edge, int axis, int *axes) {
    const Node *node = edge->producer;
    if (!node || !edge->known || edge->position != 0 || node->input_count > MOST_CUT_INPUTS ||
        node->impl->flags & OP_RANDOM)
        return false;
    for (size_t i = 1; i < node->output_count; i++)
        if (node->outputs[i])
            return false;
    /* A cut between it and its dequantized operand would keep a node from running in integers. */
    if (made_by(node_input(node, 0), OP_DequantizeLinear))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && edge_rank(node->inputs[i]) < 0)
            return false;
    int order[MAX_RANK], rank = edge_rank(edge);
    if (node->impl == &fused_attention_impl)
        return trace_attention(node, axis, axes);
    if (node_is(node, OP_Reshape)) {
        axes[0] = axis + rank - edge_rank(node->inputs[0]);
        return keeps_leading_sizes(node, axis + rank);
    }
    if (match_transpose(node, order, &rank)) {
        axes[0] = rank == edge_rank(edge) ? order[axis + rank] - rank : 0;
        return axes[0] != 0;
    }
    return rule_of(node) && trace_by_rule(node, rule_of(node)->sizes, axis, axes);
}

/* ---- Finding what only the entry needs ---- */

static size_t reads_of_elements(const Edge *edge, bool counts_outputs) {
    size_t count = 0;
    for (const Use *use = edge->uses; use; use = use->next)
        count += use->node->impl ? !(use->node->impl->flags & OP_SHAPE_ONLY) : counts_outputs;
    return count;
}

static RowCut *find_cut(RowCutter *cutter, const Edge *edge, int axis) {
    for (RowCut *cut = cutter->cuts; cut < cutter->cuts + cutter->count; cut++)
        if (cut->edge == edge && cut->axis == axis)
            return cut;
    return NULL;
}

/* Notes one more reader that needs only the entry. Once they all do, so does the producer. */
static void note_read(RowCutter *cutter, Edge *edge, int axis) {
    RowCut *cut = find_cut(cutter, edge, axis);
    if (!cut && cutter->count == MOST_CUT_EDGES)
        return;
    if (!cut) {
        cut = &cutter->cuts[cutter->count++];
        *cut = (RowCut){edge, axis};
    }
    if (edge->use_count > MOST_CUT_EDGES || ++cut->reads != reads_of_elements(edge, cut != cutter->cuts) ||
        !trace_axis(edge, axis, cut->input_axes))
        return;
    const Node *node = edge->producer;
    cut->is_remade = true;
    cutter->saves_product |=
        node_is(node, OP_MatMul) || node_is(node, OP_MsMatMulNBits) || node->impl == &fused_attention_impl;
    for (size_t i = 0; i < node->input_count; i++)
        if (cut->input_axes[i])
            note_read(cutter, node->inputs[i], cut->input_axes[i]);
}

/* ---- Making it again ---- */

/* A Reshape's sizes with at most 1 at `position`, which leaves 0 and -1 their meanings. */
static Edge *emit_cut_sizes(Compiler *compiler, Edge *sizes, int rank, int position) {
    int64_t limits[MAX_RANK];
    for (int i = 0; i < rank; i++)
        limits[i] = i == position ? 1 : INT64_MAX;
    return EMIT(compiler, OP_Min, sizes, emit_ints(compiler, (Ints){limits, rank}));
}

static Status describe_cut(Compiler *compiler, const Edge *whole, int axis, Edge *cut) {
    if (!cut || !whole->known)
        return OK;
    Symbolic *known;
    TRY(ARENA_NEW(compiler->temporary, known, 1));
    *known = (Symbolic){.rank = whole->known->rank, .worked_axes = ALL_AXES};
    memcpy(known->dims, whole->known->dims, sizeof known->dims);
    /* An empty axis stays empty, but then there is nothing that a pass could get wrong. */
    known->dims[axis + known->rank] = size_of(1);
    cut->known = known;
    return OK;
}

static Status emit_cut(RowCutter *cutter, Edge *edge, int axis, Edge **result) {
    Compiler *compiler = cutter->compiler;
    RowCut unlisted = {0}, *cut = find_cut(cutter, edge, axis);
    cut = cut ? cut : &unlisted;
    if (!cut->cut && !cut->is_remade) {
        cut->cut = EMIT(compiler, OP_Slice, edge, emit_ints(compiler, INTS(cutter->takes_last ? -1 : 0)),
                        emit_ints(compiler, INTS(cutter->takes_last ? INT64_MAX : 1)),
                        emit_ints(compiler, INTS(axis)));
    } else if (!cut->cut && emit_ok(compiler)) {
        const Node *node = edge->producer;
        Edge *inputs[MOST_CUT_INPUTS] = {0};
        for (size_t i = 0; i < node->input_count; i++) {
            inputs[i] = node->inputs[i];
            if (cut->input_axes[i])
                TRY(emit_cut(cutter, node->inputs[i], cut->input_axes[i], &inputs[i]));
        }
        if (node_is(node, OP_Reshape))
            inputs[1] = emit_cut_sizes(compiler, inputs[1], edge_rank(edge), axis + edge_rank(edge));
        cut->cut = emit_like(compiler, node, (Edges){inputs, node->input_count});
        if (cut->cut) {
            cut->cut->producer->name = node->name;
            cut->cut->producer->op_type = node->op_type;
        }
    }
    *result = cut->cut;
    return describe_cut(compiler, edge, axis, cut->cut);
}

static bool is_one_number(const Node *node, size_t position, int64_t *number) {
    const Value *value = node_constant(node, position);
    if (value && value->count == 1)
        *number = tensor_int(value, 0);
    return value && value->count == 1;
}

/* Whether the node takes only the first or the last entry of one axis. */
static bool picks_an_end(const Node *node, int64_t *axis, bool *takes_last) {
    int64_t first = 1, end = 0, step = 1;
    bool picks = false;
    if (node_is(node, OP_Gather)) {
        *axis = ((const GatherAttrs *)node->attrs)->axis;
        picks = is_one_number(node, 1, &first);
    } else if (node_is(node, OP_Slice)) {
        picks = is_one_number(node, 1, &first) && is_one_number(node, 2, &end) &&
                is_one_number(node, 3, axis) && (!node_input(node, 4) || is_one_number(node, 4, &step)) &&
                step == 1 && (first == 0 ? end == 1 : end >= INT32_MAX);
    }
    *takes_last = first == -1;
    return picks && (first == 0 || first == -1);
}

Status skip_unread_rows(Node *node, Compiler *compiler) {
    Edge *x = node_input(node, 0), *cut;
    int64_t axis = 0;
    bool takes_last;
    if (!is_float_tensor(x) || !picks_an_end(node, &axis, &takes_last) || axis_within(axis, edge_rank(x)) < 0)
        return OK;
    const int from_end = axis_within(axis, edge_rank(x)) - edge_rank(x);
    if (!may_vary_along(x, from_end))
        return OK;
    RowCutter cutter = {compiler, takes_last};
    note_read(&cutter, x, from_end);
    if (!cutter.saves_product)
        return OK;
    TRY(emit_cut(&cutter, x, from_end, &cut));
    if (reads_of_elements(x, true) > 1)
        cut = emit_fused(compiler, &output_or_else_impl, EDGES(x, cut), NULL, 0, x->type);
    Edge *inputs[MOST_CUT_INPUTS] = {cut};
    for (size_t i = 1; i < node->input_count; i++)
        inputs[i] = node->inputs[i];
    emit_output(compiler, 0, emit_like(compiler, node, (Edges){inputs, node->input_count}));
    return OK;
}
