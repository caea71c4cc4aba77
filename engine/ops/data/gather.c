/* Gather, GatherElements and GatherND. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/copy.h"
#include "engine/ops/data/indices.h"

static Status gather_shape(OpCall *call) {
    const GatherAttrs *attrs = call->attrs;
    Shape shape = call->in[0]->shape;
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    const AxisSpan span = axis_span(&shape, axis);
    TRY(shape_splice(&shape, axis, 1, &call->in[1]->shape));
    const Value *fixed = node_constant(call->node, 1);
    if (fixed && fixed->count == 1 && span.outer == 1) {
        int64_t position;
        TRY(resolve_index(int_at(fixed, 0), span.length, &position));
        return op_set_view(call, 0, position * span.inner, &shape);
    }
    AxisSpan *state;
    TRY(OP_STATE(call, state));
    *state = span;
    return op_set_shape(call, 0, &shape);
}

static Status gather_run(OpCall *call) {
    const AxisSpan *span = call->state;
    const int64_t *positions;
    TRY(resolve_indices(call, call->in[1], span->length, &positions));
    return gather_slices(call, call->in[0], *span, positions, call->in[1]->count, call->out[0]);
}

static Status gather_elements_shape(OpCall *call) {
    const GatherElementsAttrs *attrs = call->attrs;
    TRY(plan_element_rows(call, attrs->axis));
    return op_set_shape(call, 0, &call->in[1]->shape);
}

typedef struct {
    const ElementRows *rows;
    const Value *data, *target;
    const int64_t *positions;
} Elements;

static void elements_tile(void *argument, Tile tile) {
    const Elements *elements = argument;
    const ElementRows *rows = elements->rows;
    const int64_t size = (int64_t)dtype_size(elements->data->dtype), end = (int64_t)tile.end;
    int64_t row[MAX_RANK], done = (int64_t)tile.begin, column = done % rows->columns;
    shape_unravel(&rows->rows, done / rows->columns, row);
    for (; done < end; column = 0, shape_next(&rows->rows, row)) {
        const int64_t count = MIN(rows->columns - column, end - done);
        move_gather(size, tensor_at(elements->data, element_row_start(rows, row) + column * rows->step),
                    elements->positions + done, rows->stride * size, rows->step * size,
                    tensor_at(elements->target, done), count);
        done += count;
    }
}

static Status gather_elements_run(OpCall *call) {
    Elements elements = {call->state, call->in[0], call->out[0]};
    TRY(resolve_indices(call, call->in[1], elements.rows->axis_size, &elements.positions));
    return op_parallel(call, call->out[0]->count, 3, elements_tile, &elements);
}

static Status gather_nd_shape(OpCall *call) {
    const GatherNDAttrs *attrs = call->attrs;
    Shape shape;
    TRY(tuples_shape(&call->in[0]->shape, &call->in[1]->shape, attrs->batch_dims, &shape));
    return op_set_shape(call, 0, &shape);
}

static Status gather_nd_run(OpCall *call) {
    const GatherNDAttrs *attrs = call->attrs;
    const Value *data = call->in[0], *indices = call->in[1];
    Value *y = call->out[0];
    const int tuple_axes = indices->shape.rank - 1;
    const int64_t count = shape_product(&y->shape, 0, tuple_axes), inner = (int64_t)y->count / count;
    const int64_t *positions;
    TRY(resolve_tuples(call, &data->shape, indices, (int)attrs->batch_dims, count, &positions));
    return gather_slices(call, data, (AxisSpan){1, (int64_t)data->count / inner, inner}, positions, count, y);
}

/* ---- Rules ---- */

static bool infer_gather(Inference *in) {
    const Edge *indices = in->node->inputs[1];
    const int rank = in->out->rank, axis = axis_within(((const GatherAttrs *)in->node->attrs)->axis, rank);
    if (axis < 0 || edge_rank(indices) < 0)
        return false;
    in->out->rank = axis;
    in->out->worked_axes = AXIS_BIT(axis);
    return append_sizes(in->out, indices, 0, edge_rank(indices)) &&
           append_sizes(in->out, in->x, axis + 1, rank);
}

static Size gather_element(const Inference *in, int index) {
    const Edge *data = in->node->inputs[0];
    const Size chosen = edge_element(in->node->inputs[1], index);
    if (edge_rank(data) != 1 || !size_is_constant(chosen))
        return SIZE_UNKNOWN;
    return edge_element(data, axis_within(chosen.factor, edge_length(data, SYMBOLIC_MAX_ELEMENTS)));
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

static bool infer_gather_elements(Inference *in) {
    const Edge *indices = in->node->inputs[1];
    const int axis = axis_within(((const GatherElementsAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis < 0 || edge_rank(indices) != in->out->rank)
        return false;
    in->out->rank = 0;
    in->out->worked_axes = AXIS_BIT(axis);
    return append_sizes(in->out, indices, 0, edge_rank(indices));
}

static bool infer_gather_nd(Inference *in) {
    const Edge *indices = in->node->inputs[1];
    const int64_t batch_dims = ((const GatherNDAttrs *)in->node->attrs)->batch_dims;
    const int64_t depth = edge_dim(indices, -1), rank = in->out->rank;
    if (batch_dims < 0 || batch_dims > rank || depth < 0 || depth > rank - batch_dims)
        return false;
    in->out->rank = 0;
    in->out->worked_axes = AXES_FROM(batch_dims);
    return append_sizes(in->out, indices, 0, edge_rank(indices) - 1) &&
           append_sizes(in->out, in->x, (int)(batch_dims + depth), (int)rank);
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

static const OpImpl rows[] = {
    {OP_Gather, .shape = gather_shape, .run = gather_run,
     .rules = RULES(infer_gather, .elements = gather_element, .rows = follow_gather)},
    {OP_GatherElements, .shape = gather_elements_shape, .run = gather_elements_run,
     .rules = RULES(infer_gather_elements, .more_data = INPUT_BIT(1))},
    {OP_GatherND, .shape = gather_nd_shape, .run = gather_nd_run,
     .rules = RULES(infer_gather_nd, .rows = follow_gather_nd, .more_data = INPUT_BIT(1))},
};
OP_FAMILY(gather, rows);
