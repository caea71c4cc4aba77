/* Operators that make a tensor from a few numbers: ConstantOfShape, Range, EyeLike and OneHot. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

#include <inttypes.h>
#include <math.h>

static Status constant_of_shape_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const ConstantOfShapeAttrs *attrs = node->attrs;
    if (attrs->has.value && attrs->value->count != 1)
        return invalid_model("value must hold one element, but has shape %s",
                             SHAPE_TEXT(&attrs->value->shape));
    op_set_type(node, 0, tensor_type(attrs->has.value ? attrs->value->dtype : ONNXD_FLOAT));
    return OK;
}

static Status constant_of_shape_shape(OpCall *call) {
    Shape shape;
    TRY(read_list(call->in[0], "shape", &shape));
    return op_set_shape(call, 0, &shape);
}

static Status constant_of_shape_run(OpCall *call) {
    const ConstantOfShapeAttrs *attrs = call->attrs;
    if (!attrs->has.value || attrs->value->dtype == call->out[0]->dtype)
        return copy_fill(call, attrs->has.value ? attrs->value->data : NULL, call->out[0]);
    /* The value is a half, and the output has been widened. */
    return copy_fill(call, &(float){(float)tensor_double(attrs->value, 0)}, call->out[0]);
}

typedef struct {
    bool is_float;
    int64_t int_start, int_delta;
    double start, delta;
} Progression;

/* The distance between two int64 values, and the size of a step, may need all 64 bits. */
static uint64_t int_range_count(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    const uint64_t distance = delta > 0 ? limit - start : start - limit, step = delta > 0 ? delta : -delta;
    return (distance - 1) / step + 1;
}

static Status range_shape(OpCall *call) {
    static const char *const names[] = {"start", "limit", "delta"};
    double values[3];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        TRY(require_single(call->in[i], names[i]));
        values[i] = tensor_double(call->in[i], 0);
    }
    if (values[2] == 0)
        return invalid_input("delta is 0");
    Progression *range;
    TRY(OP_STATE(call, range));
    *range = (Progression){dtype_table[call->in[0]->dtype].is_float, .start = values[0], .delta = values[2]};
    double count = ceil((values[1] - values[0]) / values[2]);
    if (!range->is_float) {
        range->int_start = int_at(call->in[0], 0);
        range->int_delta = int_at(call->in[2], 0);
        count = (double)int_range_count(range->int_start, int_at(call->in[1], 0), range->int_delta);
    }
    if (!(count <= (double)SHAPE_MAX_ELEMENTS))
        return invalid_input("the range from %g to %g by %g is too long", values[0], values[1], values[2]);
    return op_set_shape(call, 0, SHAPE(count > 0 ? (int64_t)count : 0));
}

static void range_tile(void *argument, Tile tile) {
    enum { BLOCK = 256 };
    const OpCall *call = argument;
    const Progression *range = call->state;
    union {
        int64_t ints[BLOCK];
        double floats[BLOCK];
    } block;
    for (int64_t first = (int64_t)tile.begin; first < (int64_t)tile.end; first += BLOCK) {
        const int64_t count = MIN((int64_t)tile.end - first, BLOCK);
        if (range->is_float)
            for (int64_t i = 0; i < count; i++)
                block.floats[i] = range->start + (double)(first + i) * range->delta;
        else
            for (int64_t i = 0; i < count; i++)
                block.ints[i] = range->int_start + (first + i) * range->int_delta;
        onnxd_convert(range->is_float ? ONNXD_DOUBLE : ONNXD_INT64, &block, call->out[0]->dtype,
                      tensor_at(call->out[0], first), count);
    }
}

static Status range_run(OpCall *call) {
    return op_parallel(call, call->out[0]->count, 2, range_tile, call);
}

static Status eye_like_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const EyeLikeAttrs *attrs = node->attrs;
    return op_set_dtype(node, 0, attrs->has.dtype ? attrs->dtype : node->inputs[0]->type.dtype);
}

static Status eye_like_shape(OpCall *call) {
    if (call->in[0]->shape.rank != 2)
        return invalid_input("the input must have 2 axes, not %d", call->in[0]->shape.rank);
    return op_same_shape(call);
}

static Status eye_like_run(OpCall *call) {
    const int64_t k = ((const EyeLikeAttrs *)call->attrs)->k;
    Value *y = call->out[0];
    const int64_t rows = y->shape.dims[0], columns = y->shape.dims[1];
    TRY(copy_fill(call, NULL, y));
    if (k <= -rows || k >= columns)
        return OK;
    const int64_t row = MAX(-k, 0), column = MAX(k, 0);
    String one = zero_element;
    onnxd_convert(ONNXD_FLOAT, &(float){1}, y->dtype, &one, 1);
    return copy_rows(call, dtype_size(y->dtype), MIN(rows - row, columns - column), 1, &one, 0,
                     tensor_at(y, row * columns + column), columns + 1);
}

static Status one_hot_shape(OpCall *call) {
    const OneHotAttrs *attrs = call->attrs;
    const Shape *values = &call->in[2]->shape;
    Shape shape = call->in[0]->shape;
    int64_t depth;
    int axis;
    TRY(read_single_int(call->in[1], "depth", &depth));
    if (depth < 0)
        return invalid_input("depth %" PRId64 " is negative", depth);
    if (shape_product(values, 0, values->rank) != 2)
        return invalid_input("values must be [off, on], but has shape %s", SHAPE_TEXT(values));
    TRY(resolve_axis(attrs->axis, shape.rank + 1, &axis));
    TRY(shape_splice(&shape, axis, 0, SHAPE(depth)));
    TRY(op_set_shape(call, 0, &shape));
    AxisSpan *span;
    TRY(OP_STATE(call, span));
    *span = axis_span(&shape, axis);
    return OK;
}

static void one_hot_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const AxisSpan *span = call->state;
    const Value *indices = call->in[0], *values = call->in[2];
    const bool counts_back = node_version(call->node) >= 11 && indices->dtype != ONNXD_UINT64;
    for (int64_t i = (int64_t)tile.begin; i < (int64_t)tile.end; i++) {
        int64_t index = int_at(indices, i);
        if (index < 0 && counts_back)
            index += span->length;
        if (index < 0 || index >= span->length)
            continue;
        const int64_t position = (i / span->inner * span->length + index) * span->inner + i % span->inner;
        memcpy(tensor_at(call->out[0], position), tensor_at(values, 1), dtype_size(values->dtype));
    }
}

static Status one_hot_run(OpCall *call) {
    TRY(copy_fill(call, call->in[2]->data, call->out[0]));
    return op_parallel(call, call->in[0]->count, 40, one_hot_tile, call);
}

/* ---- Rules ---- */

static bool infer_fill(Inference *in) {
    in->out->rank = edge_length(in->x, MAX_RANK);
    for (int axis = 0; axis < in->out->rank; axis++)
        in->out->dims[axis] = edge_element(in->x, axis);
    return in->out->rank >= 0;
}

static Size fill_element(const Inference *in, int index) {
    (void)index;
    const Value *value = ((const ConstantOfShapeAttrs *)in->node->attrs)->value;
    return value && value->count == 1 ? size_of(tensor_int(value, 0)) : SIZE_UNKNOWN;
}

static const char *follow_fill(const Following *following) {
    return require_sizes(following, 0, following->out->axis);
}

/* Whether a Range gives 0, 1, 2 and so on. */
static bool counts_from_zero(const Node *range) {
    return size_is(edge_element(range->inputs[0], 0), 0) && size_is(edge_element(range->inputs[2], 0), 1);
}

static bool infer_range(Inference *in) {
    in->out->rank = 0;
    return append_size(in->out,
                       counts_from_zero(in->node) ? edge_element(in->node->inputs[1], 0) : SIZE_UNKNOWN);
}

static Size range_bound(const Following *following) {
    return counts_from_zero(following->node) ? edge_size(following->result, 0) : SIZE_UNKNOWN;
}

static const char *follow_range(const Following *following) {
    if (following->result->type.dtype != ONNXD_INT64 ||
        !size_equal(edge_size(following->result, 0), BATCH_SIZE))
        return LEAKS_SIZE;
    *following->out = (Flow){FLOW_ROW_NUMBERS, 0, size_of(1), size_of(1)};
    return NULL;
}

static bool infer_one_hot(Inference *in) {
    const int rank = in->out->rank,
              axis = axis_within(((const OneHotAttrs *)in->node->attrs)->axis, rank + 1);
    if (axis < 0)
        return false;
    in->out->rank = axis;
    in->out->worked_axes = 0;
    return append_size(in->out, edge_element(in->node->inputs[1], 0)) &&
           append_sizes(in->out, in->x, axis, rank);
}

static const OpImpl rows[] = {
    {OP_ConstantOfShape, .shape_reads = INPUT_BIT(0), .types = constant_of_shape_types,
     .shape = constant_of_shape_shape, .run = constant_of_shape_run,
     .rules = RULES(infer_fill, .elements = fill_element, .rows = follow_fill)},
    {OP_Range, .shape_reads = INPUT_BIT(0) | INPUT_BIT(1) | INPUT_BIT(2), .shape = range_shape,
     .run = range_run,
     .rules = RULES(infer_range, .takes_any_rank = true, .rows = follow_range, .bound = range_bound)},
    {OP_EyeLike, .flags = OP_SHAPE_ONLY, .types = eye_like_types, .shape = eye_like_shape,
     .run = eye_like_run},
    {OP_OneHot, .shape_reads = INPUT_BIT(1), .shape = one_hot_shape, .run = one_hot_run,
     .rules =
         RULES(infer_one_hot, .versions = VERSION_CHANGES(
                                  {11, .obstacle = "negative indices count from the end from opset 11 on"}))},
};
OP_FAMILY(generate, rows);
