/* Compress and NonZero, whose output sizes depend on their inputs' values. */
#include "engine/ops/data/copy.h"
#include "engine/ops/data/indices.h"

#include <inttypes.h>

static Status find_true(OpCall *call, const uint8_t *flags, size_t size, int64_t **positions, size_t *count) {
    size_t total = 0;
    for (size_t i = 0; i < size; i++)
        total += flags[i] != 0;
    int64_t *found;
    TRY(OP_SCRATCH(call, found, total));
    /* A store that is overwritten costs less than a branch that is mispredicted. */
    for (size_t i = 0, done = 0; done < total; i++) {
        found[done] = (int64_t)i;
        done += flags[i] != 0;
    }
    *positions = found;
    *count = total;
    return OK;
}

static Status compress_run(OpCall *call) {
    const CompressAttrs *attrs = call->attrs;
    const Value *x = call->in[0], *condition = call->in[1];
    if (condition->shape.rank > 1)
        return invalid_input("condition must be a list, but has shape %s", SHAPE_TEXT(&condition->shape));
    Shape shape = attrs->has.axis ? x->shape : *SHAPE((int64_t)x->count);
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    const AxisSpan span = axis_span(&shape, axis);
    int64_t *positions;
    size_t count;
    TRY(find_true(call, condition->u8, condition->count, &positions, &count));
    if (count && positions[count - 1] >= span.length)
        return invalid_input("condition selects index %" PRId64 ", which is out of range for size %" PRId64,
                             positions[count - 1], span.length);
    shape.dims[axis] = (int64_t)count;
    TRY(op_output(call, 0, &shape));
    return gather_slices(call, x, span, positions, count, call->out[0]);
}

typedef struct {
    const Value *x;
    uint8_t *flags;
} Flags;

static void flag_tile(void *argument, Tile tile) {
    const Value *x = ((Flags *)argument)->x;
    uint8_t *flags = ((Flags *)argument)->flags;
    if (x->dtype != ONNXD_STRING && x->dtype != ONNXD_COMPLEX64 && x->dtype != ONNXD_COMPLEX128) {
        onnxd_convert(x->dtype, tensor_at(x, tile.begin), ONNXD_BOOL, flags + tile.begin,
                      tile.end - tile.begin);
        return;
    }
    for (size_t i = tile.begin; i < tile.end; i++)
        flags[i] = x->dtype == ONNXD_STRING      ? x->strings[i].size != 0
                   : x->dtype == ONNXD_COMPLEX64 ? x->f32[2 * i] != 0 || x->f32[2 * i + 1] != 0
                                                 : x->f64[2 * i] != 0 || x->f64[2 * i + 1] != 0;
}

typedef struct {
    const Shape *shape;
    const int64_t *positions;
    size_t count;
    int64_t *coordinates;
} NonZeros;

/* Positions ascend, so only a step to another row needs dividing. */
static void coordinates_tile(void *argument, Tile tile) {
    const NonZeros *found = argument;
    const int last = found->shape->rank - 1;
    int64_t index[MAX_RANK];
    for (size_t i = tile.begin; i < tile.end; i++) {
        if (i > tile.begin)
            index[last] += found->positions[i] - found->positions[i - 1];
        if (i == tile.begin || index[last] >= found->shape->dims[last])
            shape_unravel(found->shape, found->positions[i], index);
        for (int axis = 0; axis <= last; axis++)
            found->coordinates[axis * found->count + i] = index[axis];
    }
}

static Status non_zero_run(OpCall *call) {
    const Value *x = call->in[0];
    Flags flags = {x, x->u8};
    if (x->dtype != ONNXD_BOOL) {
        TRY(OP_SCRATCH(call, flags.flags, x->count));
        TRY(op_parallel(call, x->count, 1, flag_tile, &flags));
    }
    int64_t *positions;
    size_t count;
    TRY(find_true(call, flags.flags, x->count, &positions, &count));
    TRY(op_output(call, 0, SHAPE(x->shape.rank, (int64_t)count)));
    NonZeros found = {&x->shape, positions, count, call->out[0]->i64};
    return x->shape.rank ? op_parallel(call, count, 10, coordinates_tile, &found) : OK;
}

static const OpImpl rows[] = {
    {OP_Compress, .run = compress_run},
    {OP_NonZero, .flags = OP_KEEPS_DENORMALS, .run = non_zero_run},
};
OP_FAMILY(select, rows);
