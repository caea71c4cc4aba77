/* The batching rule of each operator. Where the rows end up is read off the output's symbolic shape, so a
 * rule only has to show that the node keeps them apart and in order. NULL means that it does. */
#include "engine/op/rules.h"

static const char *const MIXES = "works across the rows of a batch";
static const char *const LEAKS_SIZE = "makes its result depend on the size of the batch";
static const char *const LEAKS_NUMBER = "makes its result depend on a row's place in the batch";
static const char *const MISMATCHED = "combines the rows of a batch with a value that does not follow them";
static const char *const UNPROVEN = "cannot be shown to keep the rows of a batch apart";

bool is_shared(const Following *following, size_t position) {
    return position >= following->node->input_count || following->in[position].kind == FLOW_SHARED;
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

static const char *require_shared_from(const Following *following, size_t first) {
    for (size_t i = first; i < following->node->input_count; i++)
        if (!is_shared(following, i))
            return objection(following->in[i].kind);
    return NULL;
}

static Size rows_size(const Following *following, size_t position) {
    return edge_size(following->node->inputs[position], following->in[position].axis);
}

/* 1 for rows on the last axis: broadcasting aligns axes from the end. */
static int rows_from_end(const Following *following, size_t position) {
    return edge_rank(following->node->inputs[position]) - following->in[position].axis;
}

/* An input that is there has rows on `axis`, as many as input 0 has. */
static const char *require_rows(const Following *following, size_t position, int axis) {
    if (!node_input(following->node, position))
        return NULL;
    if (following->in[position].kind != FLOW_ROWS)
        return objection(following->in[position].kind);
    return following->in[position].axis == axis &&
                   size_equal(rows_size(following, position), rows_size(following, 0))
               ? NULL
               : MIXES;
}

static const char *require_untouched(const Following *following) {
    return following->result->known->worked_axes & AXIS_BIT(following->in[0].axis) ? MIXES : NULL;
}

const char *follow_data_except(const Following *following, size_t position) {
    const uint32_t data = rule_of(following->node)->more_data | INPUT_BIT(0);
    for (size_t i = 0; i < following->node->input_count; i++) {
        const char *reason = NULL;
        if (i != position && data & INPUT_BIT(MIN(i, 31)))
            reason = require_rows(following, i, following->in[0].axis);
        else if (i != position && !is_shared(following, i))
            reason = objection(following->in[i].kind);
        if (reason)
            return reason;
    }
    return require_untouched(following);
}

const char *follow_data(const Following *following) {
    return follow_data_except(following, SIZE_MAX);
}

/* ---- Broadcasting and products ---- */

/* The inputs before `end` are shared or have rows, all equally far from the last axis. A shared one cannot
 * vary along that axis, or the result's size there would not be the batch's. */
static const char *require_aligned(const Following *following, size_t end, FlowKind last_allowed) {
    int from_end = 0;
    for (size_t i = 0; i < end; i++) {
        if (is_shared(following, i))
            continue;
        if (following->in[i].kind < FLOW_ROWS || following->in[i].kind > last_allowed)
            return objection(following->in[i].kind);
        if (from_end && from_end != rows_from_end(following, i))
            return MIXES;
        from_end = rows_from_end(following, i);
    }
    return NULL;
}

/* Exporters index a flattened mask with row * length + position. */
static void follow_index_arithmetic(const Following *following) {
    const size_t numbers = is_shared(following, 0), other = 1 - numbers;
    const Flow flow = following->in[numbers];
    if (following->node->input_count != 2 || flow.kind != FLOW_ROW_NUMBERS || !size_is(flow.bound, 1) ||
        !is_shared(following, other))
        return;
    const Edge *operand = following->node->inputs[other];
    if (node_is(following->node, OP_Mul) && size_is(edge_count(operand), 1))
        *following->out = (Flow){FLOW_ROW_NUMBERS, following->out->axis,
                                 size_multiply(flow.stride, edge_element(operand, 0)), flow.bound};
    if (node_is(following->node, OP_Add))
        *following->out =
            (Flow){FLOW_ROW_NUMBERS, following->out->axis, flow.stride, following->in[other].bound};
}

static const char *follow_broadcast(const Following *following) {
    const char *reason = require_aligned(following, following->node->input_count, FLOW_SHAPE_ONLY);
    for (size_t i = 0; i < following->node->input_count; i++)
        if (following->in[i].kind > FLOW_ROWS)
            following->out->kind = FLOW_SHAPE_ONLY;
    if (!reason && following->out->kind == FLOW_SHAPE_ONLY && following->node->input_count == 2)
        follow_index_arithmetic(following);
    return reason;
}

static const char *follow_matmul(const Following *following) {
    const int b_inner = MIN(edge_rank(following->node->inputs[1]), 2);
    if ((following->in[0].kind == FLOW_ROWS && rows_from_end(following, 0) == 1) ||
        (following->in[1].kind == FLOW_ROWS && rows_from_end(following, 1) == b_inner))
        return MIXES;
    return require_aligned(following, 2, FLOW_ROWS);
}

/* The input at `position` is broadcast to a tensor of `rank`, which has its rows where the result does. */
static const char *follow_with_addend(const Following *following, size_t position, int rank) {
    const char *reason = follow_data_except(following, position);
    const Edge *addend = node_input(following->node, position);
    if (reason)
        return reason;
    if (is_shared(following, position))
        return axes_spanned(addend, rank) & AXIS_BIT(following->out->axis) ? MISMATCHED : NULL;
    return require_rows(following, position, following->out->axis - (rank - edge_rank(addend)));
}

/* ---- New shapes for the same elements ---- */

static bool is_view(const Node *node) {
    return node_is(node, OP_Reshape) || node_is(node, OP_Flatten) || node_is(node, OP_Squeeze) ||
           node_is(node, OP_Unsqueeze);
}

static const char *inherit_elements(const Following *following) {
    const int axis = following->out->axis;
    *following->out = following->in[0];
    following->out->axis = axis;
    if (following->out->kind == FLOW_COORDINATES)
        following->out->kind = FLOW_SHAPE_ONLY;
    return NULL;
}

const char *require_sizes(const Following *following, size_t position, int index) {
    const Edge *sizes = node_input(following->node, position);
    if (is_shared(following, position))
        return NULL;
    if (following->in[position].kind != FLOW_SIZES)
        return UNPROVEN;
    for (int i = 0; i < sizes->known->count; i++)
        if (i != index && size_has_batch(sizes->known->elements[i]))
            return LEAKS_SIZE;
    return NULL;
}

/* In memory the rows stay whole and in order if as many elements come before their axis as did. */
static const char *follow_view(const Following *following) {
    if (following->in[0].kind < FLOW_ROWS)
        return LEAKS_SIZE;
    const char *reason = node_is(following->node, OP_Reshape)
                             ? require_sizes(following, 1, following->out->axis)
                             : require_shared_from(following, 1);
    if (reason)
        return reason;
    const Size before = edge_product(following->node->inputs[0], 0, following->in[0].axis);
    return size_equal(before, edge_product(following->result, 0, following->out->axis))
               ? inherit_elements(following)
               : MIXES;
}

static const char *follow_expand(const Following *following) {
    const int from_end = edge_rank(following->result) - following->out->axis;
    const char *reason =
        require_sizes(following, 1, edge_length(following->node->inputs[1], MAX_RANK) - from_end);
    if (reason || is_shared(following, 0))
        return reason;
    if (following->in[0].kind == FLOW_SIZES)
        return LEAKS_SIZE;
    return rows_from_end(following, 0) == from_end ? inherit_elements(following) : MIXES;
}

static const char *follow_tile(const Following *following) {
    return is_shared(following, 0) ? require_sizes(following, 1, following->out->axis)
                                   : follow_data(following);
}

/* Slice may be told the batch size, only to leave the rows as they are. */
static const char *follow_slice(const Following *following) {
    enum { ENDS = 2 };
    const bool takes_all =
        following->in[ENDS].kind == FLOW_SIZES && following->result->known->worked_axes == 0;
    return takes_all ? follow_data_except(following, ENDS) : follow_data(following);
}

/* ---- Indexing ---- */

static const char *follow_range(const Following *following) {
    if (following->result->type.dtype != ONNXD_INT64 ||
        !size_equal(edge_size(following->result, 0), BATCH_SIZE))
        return LEAKS_SIZE;
    *following->out = (Flow){FLOW_ROW_NUMBERS, 0, size_of(1), size_of(1)};
    return NULL;
}

static bool is_row_number(Flow flow) {
    return flow.kind == FLOW_ROW_NUMBERS && size_is(flow.stride, 1) && size_is(flow.bound, 1);
}

static const char *follow_concat(const Following *following) {
    const Edge *first = following->node->inputs[0];
    if (!is_row_number(following->in[0]))
        return follow_data(following);
    if (edge_dim(first, -1) != 1 || following->result->known->worked_axes != AXIS_BIT(edge_rank(first) - 1))
        return LEAKS_NUMBER;
    following->out->kind = FLOW_COORDINATES;
    const char *reason = NULL;
    for (size_t i = 1; i < following->node->input_count && !reason; i++)
        reason = require_rows(following, i, following->in[0].axis);
    return reason;
}

/* An index that could leave its own row would read another request's data, where alone it would fail. */
static const char *follow_gather(const Following *following) {
    const Flow data = following->in[0], indices = following->in[1];
    if (data.kind == FLOW_SHARED)
        return indices.kind == FLOW_ROWS ? NULL : objection(indices.kind);
    if (data.kind != FLOW_ROWS || indices.kind != FLOW_ROW_NUMBERS)
        return follow_data(following);
    const bool stays_in_row =
        following->result->known->worked_axes == AXIS_BIT(data.axis) &&
        size_equal(size_multiply(indices.stride, BATCH_SIZE), rows_size(following, 0)) &&
        (size_is(indices.bound, 1) || size_equal(indices.bound, indices.stride));
    return stays_in_row ? NULL : UNPROVEN;
}

static const char *follow_gather_nd(const Following *following) {
    const Flow data = following->in[0], indices = following->in[1];
    if (((const GatherNDAttrs *)following->node->attrs)->batch_dims)
        return follow_data(following);
    if (data.kind == FLOW_SHARED)
        return indices.kind == FLOW_ROWS ? NULL : objection(indices.kind);
    if (data.kind != FLOW_ROWS)
        return objection(data.kind);
    const bool by_row = data.axis == 0 && size_equal(rows_size(following, 0), BATCH_SIZE);
    return by_row && indices.kind == FLOW_COORDINATES ? NULL : MIXES;
}

/* It flattens its indices. */
static const char *follow_feature_extractor(const Following *following) {
    if (!is_shared(following, 0))
        return follow_data(following);
    return following->in[1].kind == FLOW_ROWS &&
                   size_is(edge_product(following->node->inputs[1], 0, following->in[1].axis), 1)
               ? NULL
               : MIXES;
}

static const char *follow_recurrent(const Following *following) {
    enum { LENGTHS = 4, INITIAL_H, INITIAL_C };
    const char *reason = NULL;
    for (size_t i = 0; i < following->node->input_count && !reason; i++) {
        if (i == 0 || i == LENGTHS || i == INITIAL_H || i == INITIAL_C)
            reason = require_rows(following, i, i == LENGTHS ? 0 : following->in[0].axis);
        else if (!is_shared(following, i))
            reason = objection(following->in[i].kind);
    }
    return reason ? reason : require_untouched(following);
}

static const char *follow_rows(const Following *following) {
    if (rule_of(following->node)->rows)
        return rule_of(following->node)->rows(following);
    if (node_broadcasts(following->node))
        return follow_broadcast(following);
    if (is_view(following->node))
        return follow_view(following);
    switch (following->node->schema ? following->node->schema->op : OP_COUNT) {
    case OP_MatMul: return follow_matmul(following);
    case OP_Gemm: return follow_with_addend(following, 2, edge_rank(following->result));
    case OP_Attention:
    case OP_MsAttention: return follow_with_addend(following, 3, 4);
    case OP_MsMultiHeadAttention: return follow_with_addend(following, 5, 4);
    case OP_Expand: return follow_expand(following);
    case OP_Tile: return follow_tile(following);
    case OP_ConstantOfShape: return require_sizes(following, 0, following->out->axis);
    case OP_Slice: return follow_slice(following);
    case OP_Range: return follow_range(following);
    case OP_Concat: return follow_concat(following);
    case OP_Gather: return follow_gather(following);
    case OP_GatherND: return follow_gather_nd(following);
    case OP_ArrayFeatureExtractor: return follow_feature_extractor(following);
    case OP_RNN:
    case OP_GRU:
    case OP_LSTM: return follow_recurrent(following);
    default: return follow_data(following);
    }
}

/* ---- Which kind of rule applies ---- */

static void follow_shared(const Following *following) {
    const Node *node = following->node;
    if (is_view(node))
        following->out->bound = following->in[0].bound;
    if (node_is(node, OP_Range) && size_is(edge_element(node->inputs[0], 0), 0) &&
        size_is(edge_element(node->inputs[2], 0), 1))
        following->out->bound = edge_size(following->result, 0);
}

/* Whether this is shape arithmetic. An unknown element must be a copy of one, which is shared. */
static bool follow_sizes(const Following *following, FlowKind highest) {
    const Node *node = following->node;
    const Symbolic *known = following->result->known;
    if (!known || !known->elements ||
        (highest != FLOW_SIZES && !node_is(node, OP_Shape) && !node_is(node, OP_Size)))
        return false;
    const bool copies = node_is(node, OP_Concat) || (is_view(node) && is_shared(following, 1));
    for (int i = 0; i < known->count; i++) {
        if (!size_is_known(known->elements[i]) && !copies)
            return false;
        if (size_has_batch(known->elements[i]))
            following->out->kind = FLOW_SIZES;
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
static const char *explain_lost_rows(const Following *following, FlowKind highest) {
    if (highest == FLOW_SIZES)
        return LEAKS_SIZE;
    const Symbolic *known = following->result->known;
    const bool works_across = known && known->worked_axes != ALL_AXES && following->in[0].kind == FLOW_ROWS &&
                              known->worked_axes & AXIS_BIT(following->in[0].axis);
    if (works_across || (known && known->rank == 0))
        return MIXES;
    return UNPROVEN;
}

const char *follow_node(const Node *node, const Flow *inputs, size_t position, Flow *output) {
    const Following following = {node, inputs, node->outputs[position], output};
    FlowKind highest = FLOW_SHARED;
    for (size_t i = 0; i < node->input_count; i++)
        highest = MAX(highest, inputs[i].kind);
    *output = SHARED_FLOW;
    if (highest == FLOW_SHARED) {
        follow_shared(&following);
        return NULL;
    }
    if (follow_sizes(&following, highest))
        return NULL;
    if (node_is(node, OP_DynamicQuantizeLinear))
        return "quantizes with one scale for all the rows of a batch";
    output->kind = FLOW_ROWS;
    if (node_is(node, OP_ZipMap)) { /* a sequence with a map for each row */
        const bool by_row =
            edge_rank(node->inputs[0]) == 2 && size_equal(edge_size(node->inputs[0], 0), BATCH_SIZE);
        return by_row ? require_rows(&following, 0, 0) : MIXES;
    }
    output->axis = batch_axis(following.result);
    if (output->axis < 0 || !rule_of(node))
        return explain_lost_rows(&following, highest);
    if (node_is(node, OP_PRelu) && batch_axis(node->inputs[0]) < 0)
        return "has a slope for each row, but an input that a slope may not enlarge";
    return follow_rows(&following);
}
