/* Follows the rows of a batch through one node, and the row rules that many families share. */
#include "engine/op/analysis/rules.h"

const char *const MIXES = "works across the rows of a batch";
const char *const LEAKS_SIZE = "makes its result depend on the size of the batch";
const char *const LEAKS_NUMBER = "makes its result depend on a row's place in the batch";
static const char *const MISMATCHED = "combines the rows of a batch with a value that does not follow them";
const char *const UNPROVEN = "cannot be shown to keep the rows of a batch apart";

bool is_shared(const Following *following, size_t position) {
    return position >= following->node->input_count || following->in[position].kind == FLOW_SHARED;
}

const char *objection(FlowKind kind) {
    switch (kind) {
    case FLOW_SHARED: return MISMATCHED;
    case FLOW_SIZES: return LEAKS_SIZE;
    case FLOW_ROWS: return MIXES;
    default: return LEAKS_NUMBER;
    }
}

const char *require_shared_from(const Following *following, size_t first) {
    for (size_t i = first; i < following->node->input_count; i++)
        if (!is_shared(following, i))
            return objection(following->in[i].kind);
    return NULL;
}

Size rows_size(const Following *following, size_t position) {
    return edge_size(following->node->inputs[position], following->in[position].axis);
}

int rows_from_end(const Following *following, size_t position) {
    return edge_rank(following->node->inputs[position]) - following->in[position].axis;
}

const char *require_rows(const Following *following, size_t position, int axis) {
    if (!node_input(following->node, position))
        return NULL;
    if (following->in[position].kind != FLOW_ROWS)
        return objection(following->in[position].kind);
    return following->in[position].axis == axis &&
                   size_equal(rows_size(following, position), rows_size(following, 0))
               ? NULL
               : MIXES;
}

const char *require_untouched(const Following *following) {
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

const char *require_aligned(const Following *following, size_t end, FlowKind last_allowed) {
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

const char *follow_broadcast(const Following *following) {
    for (size_t i = 0; i < following->node->input_count; i++)
        if (following->in[i].kind > FLOW_ROWS)
            following->out->kind = FLOW_SHAPE_ONLY;
    return require_aligned(following, following->node->input_count, FLOW_SHAPE_ONLY);
}

const char *follow_with_addend(const Following *following, size_t position, int rank) {
    const char *reason = follow_data_except(following, position);
    const Edge *addend = node_input(following->node, position);
    if (reason)
        return reason;
    if (is_shared(following, position))
        return axes_spanned(addend, rank) & AXIS_BIT(following->out->axis) ? MISMATCHED : NULL;
    return require_rows(following, position, following->out->axis - (rank - edge_rank(addend)));
}

const char *inherit_elements(const Following *following) {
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

/* ---- Which kind of rule applies ---- */

static FlowKind highest_kind(const Following *following) {
    FlowKind highest = FLOW_SHARED;
    for (size_t i = 0; i < following->node->input_count; i++)
        highest = MAX(highest, following->in[i].kind);
    return highest;
}

/* Whether each element of the result is one of the data's, picked by shared arguments. */
static bool only_copies(const Following *following) {
    const OpRules *rules = rule_of(following->node);
    for (size_t i = 1; i < following->node->input_count; i++)
        if (!(rules->more_data & INPUT_BIT(MIN(i, 31))) && !is_shared(following, i))
            return false;
    return rules->copies_elements;
}

/* Whether this is shape arithmetic. An unknown element must be a copy of one, which is shared. */
static bool follow_sizes(const Following *following) {
    const Symbolic *known = following->result->known;
    if (!known || !known->elements ||
        (highest_kind(following) != FLOW_SIZES && !(following->node->impl->flags & OP_SHAPE_ONLY)))
        return false;
    const bool copies = only_copies(following);
    for (int i = 0; i < known->count; i++) {
        if (!size_is_known(known->elements[i]) && !copies)
            return false;
        if (size_has_batch(known->elements[i]))
            following->out->kind = FLOW_SIZES;
    }
    return true;
}

int batch_axis(const Edge *edge) {
    int found = -1, degree = 0;
    for (int axis = 0; axis < edge_rank(edge); axis++) {
        degree += size_degree(edge_size(edge, axis), BATCH_SYMBOL);
        if (size_has_batch(edge_size(edge, axis)))
            found = axis;
    }
    return degree == 1 ? found : -1;
}

const char *lose_rows(const Following *following) {
    if (highest_kind(following) == FLOW_SIZES)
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
    const OpRules *rules = rule_of(node);
    *output = SHARED_FLOW;
    if (highest_kind(&following) == FLOW_SHARED) {
        if (rules && rules->bound)
            output->bound = rules->bound(&following);
        return NULL;
    }
    if (!rules)
        return lose_rows(&following);
    if (follow_sizes(&following))
        return NULL;
    output->kind = FLOW_ROWS;
    if (!type_is_tensor(following.result->type) && rules->rows)
        return rules->rows(&following);
    output->axis = batch_axis(following.result);
    if (output->axis < 0)
        return lose_rows(&following);
    return rules->rows ? rules->rows(&following) : follow_data(&following);
}
