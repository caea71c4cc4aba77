/* The batching rule of each operator. Where the rows end up is read off the output's symbolic shape, so a
 * rule only has to show that the node keeps them apart and in order. NULL means that it does. */
#include "engine/op/analysis/flow.h"

static const char *const MIXES = "works across the rows of a batch";
static const char *const LEAKS_SIZE = "makes its result depend on the size of the batch";
static const char *const LEAKS_NUMBER = "makes its result depend on a row's place in the batch";
static const char *const MISMATCHED = "combines the rows of a batch with a value that does not follow them";
static const char *const UNPROVEN = "cannot be shown to keep the rows of a batch apart";

typedef struct {
    const Node *node;
    const Flow *in;
    const Edge *result;
    Flow *out; /* FLOW_ROWS on the result's batch axis, until a rule knows better */
} Step;

static bool is_shared(const Step *step, size_t position) {
    return position >= step->node->input_count || step->in[position].kind == FLOW_SHARED;
}

/* Why an input of this kind cannot stand where another was needed. */
static const char *objection(FlowKind kind) {
    switch (kind) {
    case FLOW_SHARED: return MISMATCHED;
    case FLOW_SIZES: return LEAKS_SIZE;
    case FLOW_ROWS: return MIXES;
    default: return LEAKS_NUMBER;
    }
}

static const char *require_shared_from(const Step *step, size_t first) {
    for (size_t i = first; i < step->node->input_count; i++)
        if (!is_shared(step, i))
            return objection(step->in[i].kind);
    return NULL;
}

static Size rows_size(const Step *step, size_t position) {
    return edge_size(step->node->inputs[position], step->in[position].axis);
}

/* 1 for rows on the last axis: broadcasting aligns axes from the end. */
static int rows_from_end(const Step *step, size_t position) {
    return edge_rank(step->node->inputs[position]) - step->in[position].axis;
}

/* An input that is there has rows on `axis`, as many as input 0 has. */
static const char *require_rows(const Step *step, size_t position, int axis) {
    if (!node_input(step->node, position))
        return NULL;
    if (step->in[position].kind != FLOW_ROWS)
        return objection(step->in[position].kind);
    return step->in[position].axis == axis && size_equal(rows_size(step, position), rows_size(step, 0))
               ? NULL
               : MIXES;
}

static const char *require_untouched(const Step *step) {
    return step->result->known->worked_axes & AXIS_BIT(step->in[0].axis) ? MIXES : NULL;
}

/* For a node whose input at `position` the caller has judged. */
static const char *follow_data_except(const Step *step, size_t position) {
    const uint32_t data = rule_of(step->node)->more_data | INPUT_BIT(0);
    for (size_t i = 0; i < step->node->input_count; i++) {
        const char *reason = NULL;
        if (i != position && data & INPUT_BIT(MIN(i, 31)))
            reason = require_rows(step, i, step->in[0].axis);
        else if (i != position && !is_shared(step, i))
            reason = objection(step->in[i].kind);
        if (reason)
            return reason;
    }
    return require_untouched(step);
}

/* The common case: the data has rows on an axis that the node does not work along, and the rest is shared. */
static const char *follow_data(const Step *step) {
    return follow_data_except(step, SIZE_MAX);
}

/* ---- Broadcasting and products ---- */

/* The inputs before `end` are shared or have rows, all equally far from the last axis. A shared one cannot
 * vary along that axis, or the result's size there would not be the batch's. */
static const char *require_aligned(const Step *step, size_t end, FlowKind last_allowed) {
    int from_end = 0;
    for (size_t i = 0; i < end; i++) {
        if (is_shared(step, i))
            continue;
        if (step->in[i].kind < FLOW_ROWS || step->in[i].kind > last_allowed)
            return objection(step->in[i].kind);
        if (from_end && from_end != rows_from_end(step, i))
            return MIXES;
        from_end = rows_from_end(step, i);
    }
    return NULL;
}

/* Exporters index a flattened mask with row * length + position. */
static void follow_index_arithmetic(const Step *step) {
    const size_t numbers = is_shared(step, 0), other = 1 - numbers;
    const Flow flow = step->in[numbers];
    if (step->node->input_count != 2 || flow.kind != FLOW_ROW_NUMBERS || !size_is(flow.bound, 1) ||
        !is_shared(step, other))
        return;
    const Edge *operand = step->node->inputs[other];
    if (node_is(step->node, OP_Mul) && size_is(edge_count(operand), 1))
        *step->out = (Flow){FLOW_ROW_NUMBERS, step->out->axis,
                            size_multiply(flow.stride, edge_element(operand, 0)), flow.bound};
    if (node_is(step->node, OP_Add))
        *step->out = (Flow){FLOW_ROW_NUMBERS, step->out->axis, flow.stride, step->in[other].bound};
}

static const char *follow_broadcast(const Step *step) {
    const char *reason = require_aligned(step, step->node->input_count, FLOW_SHAPE_ONLY);
    for (size_t i = 0; i < step->node->input_count; i++)
        if (step->in[i].kind > FLOW_ROWS)
            step->out->kind = FLOW_SHAPE_ONLY;
    if (!reason && step->out->kind == FLOW_SHAPE_ONLY && step->node->input_count == 2)
        follow_index_arithmetic(step);
    return reason;
}

static const char *follow_matmul(const Step *step) {
    const int b_inner = MIN(edge_rank(step->node->inputs[1]), 2);
    if ((step->in[0].kind == FLOW_ROWS && rows_from_end(step, 0) == 1) ||
        (step->in[1].kind == FLOW_ROWS && rows_from_end(step, 1) == b_inner))
        return MIXES;
    return require_aligned(step, 2, FLOW_ROWS);
}

/* The input at `position` is broadcast to a tensor of `rank`, which has its rows where the result does. */
static const char *follow_with_addend(const Step *step, size_t position, int rank) {
    const char *reason = follow_data_except(step, position);
    const Edge *addend = node_input(step->node, position);
    if (reason)
        return reason;
    if (is_shared(step, position))
        return axes_spanned(addend, rank) & AXIS_BIT(step->out->axis) ? MISMATCHED : NULL;
    return require_rows(step, position, step->out->axis - (rank - edge_rank(addend)));
}

/* ---- New shapes for the same elements ---- */

static bool is_view(const Node *node) {
    return node_is(node, OP_Reshape) || node_is(node, OP_Flatten) || node_is(node, OP_Squeeze) ||
           node_is(node, OP_Unsqueeze);
}

static const char *inherit_elements(const Step *step) {
    const int axis = step->out->axis;
    *step->out = step->in[0];
    step->out->axis = axis;
    if (step->out->kind == FLOW_COORDINATES)
        step->out->kind = FLOW_SHAPE_ONLY;
    return NULL;
}

/* A list of sizes may have the batch size only at `index`. */
static const char *require_sizes(const Step *step, size_t position, int index) {
    const Edge *sizes = node_input(step->node, position);
    if (is_shared(step, position))
        return NULL;
    if (step->in[position].kind != FLOW_SIZES)
        return UNPROVEN;
    for (int i = 0; i < sizes->known->count; i++)
        if (i != index && size_has_batch(sizes->known->elements[i]))
            return LEAKS_SIZE;
    return NULL;
}

/* In memory the rows stay whole and in order if as many elements come before their axis as did. */
static const char *follow_view(const Step *step) {
    if (step->in[0].kind < FLOW_ROWS)
        return LEAKS_SIZE;
    const char *reason = node_is(step->node, OP_Reshape) ? require_sizes(step, 1, step->out->axis)
                                                         : require_shared_from(step, 1);
    if (reason)
        return reason;
    const Size before = edge_product(step->node->inputs[0], 0, step->in[0].axis);
    return size_equal(before, edge_product(step->result, 0, step->out->axis)) ? inherit_elements(step)
                                                                              : MIXES;
}

static const char *follow_expand(const Step *step) {
    const int from_end = edge_rank(step->result) - step->out->axis;
    const char *reason = require_sizes(step, 1, edge_length(step->node->inputs[1], MAX_RANK) - from_end);
    if (reason || is_shared(step, 0))
        return reason;
    if (step->in[0].kind == FLOW_SIZES)
        return LEAKS_SIZE;
    return rows_from_end(step, 0) == from_end ? inherit_elements(step) : MIXES;
}

static const char *follow_tile(const Step *step) {
    return is_shared(step, 0) ? require_sizes(step, 1, step->out->axis) : follow_data(step);
}

/* Slice and Resize may be told the batch size, only to leave the rows as they are. */
static const char *follow_slice(const Step *step) {
    enum { ENDS = 2 };
    const bool takes_all = step->in[ENDS].kind == FLOW_SIZES && step->result->known->worked_axes == 0;
    return takes_all ? follow_data_except(step, ENDS) : follow_data(step);
}

static const char *follow_resize(const Step *step) {
    enum { SIZES = 3 };
    const bool names_rows = !is_shared(step, SIZES) && !require_sizes(step, SIZES, step->out->axis) &&
                            ((const ResizeAttrs *)step->node->attrs)->axes.count == 0;
    return names_rows ? follow_data_except(step, SIZES) : follow_data(step);
}

/* ---- Indexing ---- */

static const char *follow_range(const Step *step) {
    if (step->result->type.dtype != ONNXD_INT64 || !size_equal(edge_size(step->result, 0), BATCH_SIZE))
        return LEAKS_SIZE;
    *step->out = (Flow){FLOW_ROW_NUMBERS, 0, size_of(1), size_of(1)};
    return NULL;
}

static bool is_row_number(Flow flow) {
    return flow.kind == FLOW_ROW_NUMBERS && size_is(flow.stride, 1) && size_is(flow.bound, 1);
}

static const char *follow_concat(const Step *step) {
    const Edge *first = step->node->inputs[0];
    if (!is_row_number(step->in[0]))
        return follow_data(step);
    if (edge_dim(first, -1) != 1 || step->result->known->worked_axes != AXIS_BIT(edge_rank(first) - 1))
        return LEAKS_NUMBER;
    step->out->kind = FLOW_COORDINATES;
    const char *reason = NULL;
    for (size_t i = 1; i < step->node->input_count && !reason; i++)
        reason = require_rows(step, i, step->in[0].axis);
    return reason;
}

/* An index that could leave its own row would read another request's data, where alone it would fail. */
static const char *follow_gather(const Step *step) {
    const Flow data = step->in[0], indices = step->in[1];
    if (data.kind == FLOW_SHARED)
        return indices.kind == FLOW_ROWS ? NULL : objection(indices.kind);
    if (data.kind != FLOW_ROWS || indices.kind != FLOW_ROW_NUMBERS)
        return follow_data(step);
    const bool stays_in_row = step->result->known->worked_axes == AXIS_BIT(data.axis) &&
                              size_equal(size_multiply(indices.stride, BATCH_SIZE), rows_size(step, 0)) &&
                              (size_is(indices.bound, 1) || size_equal(indices.bound, indices.stride));
    return stays_in_row ? NULL : UNPROVEN;
}

static const char *follow_gather_nd(const Step *step) {
    const Flow data = step->in[0], indices = step->in[1];
    if (((const GatherNDAttrs *)step->node->attrs)->batch_dims)
        return follow_data(step);
    if (data.kind == FLOW_SHARED)
        return indices.kind == FLOW_ROWS ? NULL : objection(indices.kind);
    if (data.kind != FLOW_ROWS)
        return objection(data.kind);
    const bool by_row = data.axis == 0 && size_equal(rows_size(step, 0), BATCH_SIZE);
    return by_row && indices.kind == FLOW_COORDINATES ? NULL : MIXES;
}

/* It flattens its indices. */
static const char *follow_feature_extractor(const Step *step) {
    if (!is_shared(step, 0))
        return follow_data(step);
    return step->in[1].kind == FLOW_ROWS &&
                   size_is(edge_product(step->node->inputs[1], 0, step->in[1].axis), 1)
               ? NULL
               : MIXES;
}

static const char *follow_recurrent(const Step *step) {
    enum { LENGTHS = 4, INITIAL_H, INITIAL_C };
    const char *reason = NULL;
    for (size_t i = 0; i < step->node->input_count && !reason; i++) {
        if (i == 0 || i == LENGTHS || i == INITIAL_H || i == INITIAL_C)
            reason = require_rows(step, i, i == LENGTHS ? 0 : step->in[0].axis);
        else if (!is_shared(step, i))
            reason = objection(step->in[i].kind);
    }
    return reason ? reason : require_untouched(step);
}

static const char *follow_rows(const Step *step) {
    if (node_broadcasts(step->node))
        return follow_broadcast(step);
    if (is_view(step->node))
        return follow_view(step);
    switch (step->node->schema ? step->node->schema->op : OP_COUNT) {
    case OP_MatMul: return follow_matmul(step);
    case OP_Gemm: return follow_with_addend(step, 2, edge_rank(step->result));
    case OP_Attention:
    case OP_MsAttention: return follow_with_addend(step, 3, 4);
    case OP_MsMultiHeadAttention: return follow_with_addend(step, 5, 4);
    case OP_Expand: return follow_expand(step);
    case OP_Tile: return follow_tile(step);
    case OP_ConstantOfShape: return require_sizes(step, 0, step->out->axis);
    case OP_Slice: return follow_slice(step);
    case OP_Resize: return follow_resize(step);
    case OP_Range: return follow_range(step);
    case OP_Concat: return follow_concat(step);
    case OP_Gather: return follow_gather(step);
    case OP_GatherND: return follow_gather_nd(step);
    case OP_ArrayFeatureExtractor: return follow_feature_extractor(step);
    case OP_RNN:
    case OP_GRU:
    case OP_LSTM: return follow_recurrent(step);
    default: return follow_data(step);
    }
}

/* ---- Which kind of rule applies ---- */

static void follow_shared(const Step *step) {
    const Node *node = step->node;
    if (is_view(node))
        step->out->bound = step->in[0].bound;
    if (node_is(node, OP_Range) && size_is(edge_element(node->inputs[0], 0), 0) &&
        size_is(edge_element(node->inputs[2], 0), 1))
        step->out->bound = edge_size(step->result, 0);
}

/* Whether this is shape arithmetic. An unknown element must be a copy of one, which is shared. */
static bool follow_sizes(const Step *step, FlowKind highest) {
    const Node *node = step->node;
    const Symbolic *known = step->result->known;
    if (!known || !known->elements ||
        (highest != FLOW_SIZES && !node_is(node, OP_Shape) && !node_is(node, OP_Size)))
        return false;
    const bool copies = node_is(node, OP_Concat) || (is_view(node) && is_shared(step, 1));
    for (int i = 0; i < known->count; i++) {
        if (!size_is_known(known->elements[i]) && !copies)
            return false;
        if (size_has_batch(known->elements[i]))
            step->out->kind = FLOW_SIZES;
    }
    return true;
}

/* The only axis whose size is a multiple of the batch size, or -1. */
static int batch_axis(const Edge *edge) {
    int found = -1, degree = 0;
    for (int axis = 0; axis < edge_rank(edge); axis++) {
        degree += size_degree(edge_size(edge, axis), BATCH_SYMBOL);
        if (size_has_batch(edge_size(edge, axis)))
            found = axis;
    }
    return degree == 1 ? found : -1;
}

/* For a result with no place for the rows. */
static const char *explain_lost_rows(const Step *step, FlowKind highest) {
    if (highest == FLOW_SIZES)
        return LEAKS_SIZE;
    const Symbolic *known = step->result->known;
    const bool works_across = known && known->worked_axes != ALL_AXES && step->in[0].kind == FLOW_ROWS &&
                              known->worked_axes & AXIS_BIT(step->in[0].axis);
    if (works_across || (known && known->rank == 0))
        return MIXES;
    return UNPROVEN;
}

const char *follow_node(const Node *node, const Flow *inputs, size_t position, Flow *output) {
    const Step step = {node, inputs, node->outputs[position], output};
    FlowKind highest = FLOW_SHARED;
    for (size_t i = 0; i < node->input_count; i++)
        highest = MAX(highest, inputs[i].kind);
    *output = SHARED_FLOW;
    if (highest == FLOW_SHARED) {
        follow_shared(&step);
        return NULL;
    }
    if (follow_sizes(&step, highest))
        return NULL;
    if (node_is(node, OP_DynamicQuantizeLinear))
        return "quantizes with one scale for all the rows of a batch";
    output->kind = FLOW_ROWS;
    if (node_is(node, OP_ZipMap)) { /* a sequence with a map for each row */
        const bool by_row =
            edge_rank(node->inputs[0]) == 2 && size_equal(edge_size(node->inputs[0], 0), BATCH_SIZE);
        return by_row ? require_rows(&step, 0, 0) : MIXES;
    }
    output->axis = batch_axis(step.result);
    if (output->axis < 0 || !rule_of(node))
        return explain_lost_rows(&step, highest);
    if (node_is(node, OP_PRelu) && batch_axis(node->inputs[0]) < 0)
        return "has a slope for each row, but an input that a slope may not enlarge";
    return follow_rows(&step);
}
