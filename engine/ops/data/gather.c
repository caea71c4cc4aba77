/* Gather, GatherElements and GatherND. */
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

static const OpImpl rows[] = {
    {OP_Gather, .shape = gather_shape, .run = gather_run},
    {OP_GatherElements, .shape = gather_elements_shape, .run = gather_elements_run},
    {OP_GatherND, .shape = gather_nd_shape, .run = gather_nd_run},
};
OP_FAMILY(gather, rows);
