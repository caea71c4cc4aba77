/* Operators that change one span in each row or sample: Trilu, ReverseSequence and TensorScatter. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

#include <inttypes.h>

#define SAMPLES_PER_CHECKPOINT 256

static Status trilu_shape(OpCall *call) {
    if (call->in[0]->shape.rank < 2)
        return invalid_input("the input must have at least 2 axes, not %d", call->in[0]->shape.rank);
    TRY(require_single(call->in[1], "k"));
    return op_same_shape(call);
}

static void trilu_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const bool upper = ((const TriluAttrs *)call->attrs)->upper;
    const Value *x = call->in[0], *y = call->out[0];
    const int64_t rows = x->shape.dims[x->shape.rank - 2], columns = x->shape.dims[x->shape.rank - 1];
    const int64_t k = call->in[1] ? CLAMP(call->in[1]->i64[0], -rows, columns) : 0;
    const size_t size = dtype_size(x->dtype);
    for (int64_t row = (int64_t)tile.begin; row < (int64_t)tile.end; row++) {
        const int64_t border = row % rows + k + !upper, left = CLAMP(border, 0, columns);
        const int64_t start = row * columns, kept = upper ? columns - left : left;
        const int64_t first_kept = upper ? start + left : start;
        memset(tensor_at(y, upper ? start : start + left), 0, (columns - kept) * size);
        if (x->data != y->data)
            memcpy(tensor_at(y, first_kept), tensor_at(x, first_kept), kept * size);
    }
}

static Status trilu_run(OpCall *call) {
    const Value *x = call->in[0];
    const int64_t columns = x->shape.dims[x->shape.rank - 1];
    return op_parallel(call, x->count / columns, 40 + (double)columns / 2, trilu_tile, call);
}

static Status reverse_sequence_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const ReverseSequenceAttrs *attrs = node->attrs;
    if ((attrs->time_axis != 0 && attrs->time_axis != 1) || attrs->batch_axis != 1 - attrs->time_axis)
        return invalid_model("batch_axis %" PRId64 " and time_axis %" PRId64
                             " must be 0 and 1, in either order",
                             attrs->batch_axis, attrs->time_axis);
    return OK;
}

static Status reverse_sequence_shape(OpCall *call) {
    const ReverseSequenceAttrs *attrs = call->attrs;
    const Shape *shape = &call->in[0]->shape;
    if (shape->rank < 2)
        return invalid_input("the input must have at least 2 axes, not %d", shape->rank);
    TRY(expect_shape(call->in[1], "sequence_lens", SHAPE(shape->dims[attrs->batch_axis])));
    return op_same_shape(call);
}

static Status reverse_sequence_run(OpCall *call) {
    const ReverseSequenceAttrs *attrs = call->attrs;
    const Value *x = call->in[0], *y = call->out[0], *lengths = call->in[1];
    const size_t size = dtype_size(x->dtype);
    int64_t strides[MAX_RANK];
    shape_strides(&x->shape, strides);
    const int64_t steps = x->shape.dims[attrs->time_axis], step = strides[attrs->time_axis];
    for (size_t sample = 0; sample < lengths->count; sample++) {
        const int64_t length = lengths->i64[sample], first = (int64_t)sample * strides[attrs->batch_axis];
        if (length < 0 || length > steps)
            return invalid_input("sequence length %" PRId64 " is outside [0, %" PRId64 "]", length, steps);
        const int64_t rest = first + length * step;
        if (length > 0)
            TRY(copy_rows(call, size, length, strides[1], tensor_at(x, rest - step), -step,
                          tensor_at(y, first), step));
        if (length < steps)
            TRY(copy_rows(call, size, steps - length, strides[1], tensor_at(x, rest), step,
                          tensor_at(y, rest), step));
        if ((sample + 1) % SAMPLES_PER_CHECKPOINT == 0)
            TRY(op_checkpoint(call));
    }
    return OK;
}

static Status tensor_scatter_prepare(Node *node, Compiler *compiler) {
    const TensorScatterAttrs *attrs = node->attrs;
    int *circular;
    TRY(OP_PARAMS(node, compiler, circular));
    return OP_CHOICE("mode", attrs->mode, circular, "linear", "circular");
}

/* Of one sample: its outer size leaves out the batch axis. */
typedef struct {
    AxisSpan cache;
    int64_t length; /* of the update */
} CacheUpdate;

static Status tensor_scatter_shape(OpCall *call) {
    const TensorScatterAttrs *attrs = call->attrs;
    const Shape *cache = &call->in[0]->shape, *update = &call->in[1]->shape;
    int axis;
    TRY(resolve_axis(attrs->axis, cache->rank, &axis));
    if (axis == 0)
        return invalid_input("axis %" PRId64 " is the batch axis", attrs->axis);
    if (!shape_equal_except(cache, update, axis) || update->dims[axis] > cache->dims[axis])
        return invalid_input("an update of shape %s does not fit a cache of shape %s along axis %d",
                             SHAPE_TEXT(update), SHAPE_TEXT(cache), axis);
    TRY(expect_shape(call->in[2], "write_indices", SHAPE(cache->dims[0])));
    CacheUpdate *state;
    TRY(OP_STATE(call, state));
    *state = (CacheUpdate){axis_span(cache, axis), update->dims[axis]};
    state->cache.outer = shape_product(cache, 1, axis);
    return op_same_shape(call);
}

static Status write_steps(OpCall *call, int64_t sample, int64_t from, int64_t to, int64_t count) {
    const CacheUpdate *state = call->state;
    const int64_t rows = state->cache.outer, inner = state->cache.inner;
    const int64_t update_row = state->length * inner, cache_row = state->cache.length * inner;
    return copy_rows(call, dtype_size(call->in[1]->dtype), rows, count * inner,
                     tensor_at(call->in[1], sample * rows * update_row + from * inner), update_row,
                     tensor_at(call->out[0], sample * rows * cache_row + to * inner), cache_row);
}

static Status tensor_scatter_run(OpCall *call) {
    const CacheUpdate *state = call->state;
    const bool circular = *(const int *)call->params;
    const int64_t capacity = state->cache.length, length = state->length;
    TRY(copy_tensor(call, call->in[0], call->out[0]->data));
    for (int64_t sample = 0; sample < call->in[0]->shape.dims[0]; sample++) {
        const int64_t index = call->in[2] ? call->in[2]->i64[sample] : 0;
        if (!circular && (index < 0 || index > capacity - length))
            return invalid_input("write index %" PRId64 " is outside [0, %" PRId64 "]", index,
                                 capacity - length);
        const int64_t start = (index % capacity + capacity) % capacity;
        const int64_t before_end = MIN(length, capacity - start);
        TRY(write_steps(call, sample, 0, start, before_end));
        TRY(write_steps(call, sample, before_end, 0, length - before_end));
        if ((sample + 1) % SAMPLES_PER_CHECKPOINT == 0)
            TRY(op_checkpoint(call));
    }
    return OK;
}

static bool infer_on_matrices(Inference *in) {
    in->out->worked_axes = AXES_FROM(MAX(in->out->rank - 2, 0));
    return true;
}

static const OpImpl rows[] = {
    {OP_Trilu, .in_place = INPUT_BIT(0), .shape = trilu_shape, .run = trilu_run,
     .rules = RULES(infer_on_matrices)},
    {OP_ReverseSequence, .prepare = reverse_sequence_prepare, .shape = reverse_sequence_shape,
     .run = reverse_sequence_run},
    {OP_TensorScatter, .in_place = INPUT_BIT(0), .prepare = tensor_scatter_prepare,
     .shape = tensor_scatter_shape, .run = tensor_scatter_run},
};
OP_FAMILY(spans, rows);
