/* Operators whose output is their input read with other strides: Transpose, Slice, Expand, Tile, DepthToSpace
 * and SpaceToDepth. When the strides turn out to read one run of elements, the output is a view. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

#include <inttypes.h>

typedef struct {
    int64_t first;
    MoveWalk walk;
} Reading;

/* The output, of `shape`, holds the elements that `sizes` and `strides` visit from number `first` on. */
static Status plan_reading(OpCall *call, const Shape *shape, int64_t first, int rank, const int64_t *sizes,
                           const int64_t *strides) {
    size_t count;
    TRY(shape_check(shape, &count));
    if (count == 0)
        return op_set_shape(call, 0, shape);
    MoveWalk walk;
    walk_init(&walk, rank, sizes, strides, NULL);
    if (walk_is_run(&walk))
        return op_set_view(call, 0, first, shape);
    Reading *reading;
    TRY(OP_STATE(call, reading));
    *reading = (Reading){first, walk};
    return op_set_shape(call, 0, shape);
}

static Status reading_run(OpCall *call) {
    const Reading *reading = call->state;
    const Value *x = call->in[0];
    return copy_walk(call, &reading->walk, dtype_size(x->dtype), tensor_at(x, reading->first),
                     call->out[0]->data);
}

/* Reads the input as a tensor of shape `input`, with its axes in the given order. */
static Status plan_permuted(OpCall *call, const Shape *input, const int *order, const Shape *output) {
    int64_t input_strides[MAX_RANK], strides[MAX_RANK];
    Shape permuted = {.rank = input->rank};
    shape_strides(input, input_strides);
    for (int axis = 0; axis < input->rank; axis++) {
        permuted.dims[axis] = input->dims[order[axis]];
        strides[axis] = input_strides[order[axis]];
    }
    return plan_reading(call, output ? output : &permuted, 0, permuted.rank, permuted.dims, strides);
}

static Status transpose_shape(OpCall *call) {
    const TransposeAttrs *attrs = call->attrs;
    const Shape *input = &call->in[0]->shape;
    if (attrs->has.perm && attrs->perm.count != (size_t)input->rank)
        return invalid_input("perm has %zu values, but the input has %d axes", attrs->perm.count,
                             input->rank);
    Axes order;
    TRY(axes_from_ints(attrs->perm, input->rank, &order));
    for (int axis = order.count; axis < input->rank; axis++)
        order.items[axis] = input->rank - 1 - axis;
    return plan_permuted(call, input, order.items, NULL);
}

static Status slice_prepare(Node *node, Compiler *compiler) {
    const SliceAttrs *attrs = node->attrs;
    if (node_version(node) >= 10)
        return OK;
    TRY(set_list_input(node, compiler, 1, attrs->starts));
    TRY(set_list_input(node, compiler, 2, attrs->ends));
    return attrs->has.axes ? set_list_input(node, compiler, 3, attrs->axes) : OK;
}

/* Clamps *start into an axis of `size`, and counts the elements from there to `end`. */
static int64_t slice_length(int64_t size, int64_t *start, int64_t end, int64_t step) {
    const int64_t from = *start < 0 ? *start + size : *start, to = end < 0 ? end + size : end;
    *start = CLAMP(from, 0, step > 0 ? size : size - 1);
    const int64_t distance = step > 0 ? CLAMP(to, 0, size) - *start : *start - CLAMP(to, -1, size - 1);
    if (distance <= 0)
        return 0;
    return 1 + (step > 0 ? (distance - 1) / step : (1 - distance) / step);
}

static Status slice_shape(OpCall *call) {
    Shape shape = call->in[0]->shape, starts, ends, steps;
    Axes axes;
    TRY(read_list(call->in[1], "starts", &starts));
    TRY(read_list(call->in[2], "ends", &ends));
    TRY(axes_from_tensor(call->in[3], starts.rank, shape.rank, &axes));
    steps.rank = starts.rank;
    if (call->in[4])
        TRY(read_list(call->in[4], "steps", &steps));
    if (ends.rank != starts.rank || axes.count != starts.rank || steps.rank != starts.rank)
        return invalid_input("there are %d starts, %d ends, %d axes and %d steps", starts.rank, ends.rank,
                             axes.count, steps.rank);
    int64_t strides[MAX_RANK], first = 0;
    shape_strides(&shape, strides);
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.items[i];
        const int64_t step = call->in[4] ? steps.dims[i] : 1;
        if (step == 0)
            return invalid_input("the step of axis %d is 0", axis);
        shape.dims[axis] = slice_length(shape.dims[axis], &starts.dims[i], ends.dims[i], step);
        first += starts.dims[i] * strides[axis];
        strides[axis] *= shape.dims[axis] > 1 ? step : 1;
    }
    return plan_reading(call, &shape, first, shape.rank, shape.dims, strides);
}

static Status expand_shape(OpCall *call) {
    const Shape *input = &call->in[0]->shape;
    Shape shape;
    int64_t strides[MAX_RANK];
    TRY(read_list(call->in[1], "shape", &shape));
    TRY(shape_broadcast(input, &shape, &shape));
    shape_broadcast_strides(input, &shape, strides);
    return plan_reading(call, &shape, 0, shape.rank, shape.dims, strides);
}

/* The first version repeats one axis, and takes the count and the axis in the data's own type. */
static Status tile_one_axis_expand(Node *node, Compiler *compiler) {
    Edge *x = node->inputs[0], *one = emit_ints(compiler, INTS(1));
    Edge *ones = EMIT(compiler, OP_Expand, one, EMIT(compiler, OP_Shape, EMIT(compiler, OP_Shape, x)));
    Edge *tiles = EMIT(compiler, OP_Reshape, emit_cast(compiler, node->inputs[1], ONNXD_INT64), one);
    Edge *axis = EMIT(compiler, OP_Reshape, emit_cast(compiler, node->inputs[2], ONNXD_INT64), one);
    emit_output(compiler, 0,
                EMIT(compiler, OP_Tile, x, EMIT(compiler, OP_ScatterElements, ones, axis, tiles)));
    return OK;
}

static Status tile_shape(OpCall *call) {
    const Shape *input = &call->in[0]->shape;
    Shape repeats, shape = *input;
    TRY(read_list(call->in[1], "repeats", &repeats));
    if (repeats.rank != input->rank)
        return invalid_input("repeats %s must have one value for each of %d axes", SHAPE_TEXT(&repeats),
                             input->rank);
    int64_t input_strides[MAX_RANK], sizes[WALK_MAX_RANK], strides[WALK_MAX_RANK];
    shape_strides(input, input_strides);
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t times = repeats.dims[axis];
        if (times < 0 || __builtin_mul_overflow(times, input->dims[axis], &shape.dims[axis]))
            return invalid_input("axis %d cannot be repeated %" PRId64 " times", axis, times);
        sizes[2 * axis] = times;
        strides[2 * axis] = 0;
        sizes[2 * axis + 1] = input->dims[axis];
        strides[2 * axis + 1] = input_strides[axis];
    }
    return plan_reading(call, &shape, 0, 2 * input->rank, sizes, strides);
}

typedef struct {
    int64_t size;
    bool channel_first; /* CRD: the position within a block is the faster part of the depth */
} Blocks;

static Status blocks_prepare(Node *node, Compiler *compiler) {
    const DepthToSpaceAttrs *attrs = node->attrs;
    if (attrs->blocksize < 1 || attrs->blocksize > 1 << 24)
        return invalid_model("blocksize %" PRId64 " is out of range", attrs->blocksize);
    int mode = 0;
    if (attrs->has.mode)
        TRY(OP_CHOICE("mode", attrs->mode, &mode, "DCR", "CRD"));
    Blocks *blocks;
    TRY(OP_PARAMS(node, compiler, blocks));
    *blocks = (Blocks){attrs->blocksize, mode == 1};
    return OK;
}

static Status depth_to_space_shape(OpCall *call) {
    const Blocks *blocks = call->params;
    const Shape *input = &call->in[0]->shape;
    const int64_t side = blocks->size, *dims = input->dims;
    if (input->rank != 4 || dims[1] % (side * side) != 0 || MAX(dims[2], dims[3]) > SHAPE_MAX_ELEMENTS / side)
        return invalid_input("the input must be [N, C, H, W] with C a multiple of %" PRId64, side * side);
    const int64_t channels = dims[1] / (side * side);
    const Shape *output = SHAPE(dims[0], channels, dims[2] * side, dims[3] * side);
    if (blocks->channel_first)
        return plan_permuted(call, SHAPE(dims[0], channels, side, side, dims[2], dims[3]),
                             (int[]){0, 1, 4, 2, 5, 3}, output);
    return plan_permuted(call, SHAPE(dims[0], side, side, channels, dims[2], dims[3]),
                         (int[]){0, 3, 4, 1, 5, 2}, output);
}

static Status space_to_depth_shape(OpCall *call) {
    const Blocks *blocks = call->params;
    const Shape *input = &call->in[0]->shape;
    const int64_t side = blocks->size, *dims = input->dims;
    if (input->rank != 4 || dims[2] % side || dims[3] % side || dims[1] > SHAPE_MAX_ELEMENTS / (side * side))
        return invalid_input("the input must be [N, C, H, W] with H and W multiples of %" PRId64, side);
    const int64_t height = dims[2] / side, width = dims[3] / side;
    return plan_permuted(call, SHAPE(dims[0], dims[1], height, side, width, side),
                         blocks->channel_first ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4},
                         SHAPE(dims[0], dims[1] * side * side, height, width));
}

/* ---- Rules ---- */

static bool infer_transpose(Inference *in) {
    const Ints perm = ((const TransposeAttrs *)in->node->attrs)->perm;
    const int rank = in->out->rank;
    AxisList axes;
    if (!axes_of_ints(perm, rank, rank, &axes) || axes.count != rank)
        return false;
    for (int axis = 0; axis < rank; axis++)
        in->out->dims[axis] = edge_size(in->x, perm.count ? axes.items[axis] : rank - 1 - axis);
    in->out->worked_axes = 0;
    return true;
}

static bool infer_slice(Inference *in) {
    Symbolic *out = in->out;
    AxisList axes;
    if (!axes_of_edge(node_input(in->node, 3), edge_length(node_input(in->node, 1), MAX_RANK), out->rank,
                      &axes))
        return forget_sizes(out);
    out->worked_axes = 0;
    for (int i = 0; i < axes.count; i++) {
        Size *size = &out->dims[axes.items[i]];
        const SliceRange range = slice_range(in->symbols, in->node, i, *size);
        if (range.step != 1 || !size_equal(range.length, *size))
            out->worked_axes |= AXIS_BIT(axes.items[i]);
        *size = range.length;
    }
    return true;
}

static Size slice_element(const Inference *in, int index) {
    const Edge *data = in->node->inputs[0];
    if (edge_length(data, SYMBOLIC_MAX_ELEMENTS) < 0 || edge_length(node_input(in->node, 1), 1) != 1)
        return SIZE_UNKNOWN;
    const SliceRange range = slice_range(in->symbols, in->node, 0, edge_size(data, 0));
    return range.step ? edge_element(data, (int)(range.start.factor + index * range.step)) : SIZE_UNKNOWN;
}

/* Slice may be told the batch size, only to leave the rows as they are. */
static const char *follow_slice(const Following *following) {
    enum { ENDS = 2 };
    const bool takes_all =
        following->in[ENDS].kind == FLOW_SIZES && following->result->known->worked_axes == 0;
    return takes_all ? follow_data_except(following, ENDS) : follow_data(following);
}

static Status move_slice(Node *slice, Compiler *compiler) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    const int rank = exit_rank(slice->inputs[0]);
    const Value *stated = node_constant(slice, AXES);
    if (!rank || !stated || stated->shape.rank != 1 || stated->count > (size_t)rank)
        return OK;
    int64_t axes[MAX_RANK];
    for (size_t i = 0; i < stated->count; i++) {
        const int axis = axis_within(tensor_int(stated, i), rank);
        if (axis < 0)
            return OK;
        axes[i] = axis_when_last(axis, rank);
    }
    const Edges inputs =
        EDGES(emit_entry(compiler, slice->inputs[0], rank), slice->inputs[STARTS], slice->inputs[ENDS],
              emit_ints(compiler, (Ints){axes, stated->count}), node_input(slice, STEPS));
    emit_exit(compiler, 0, emit_like(compiler, slice, inputs), rank);
    return OK;
}

static Status slice_10(Raising *raising) {
    TRY(attribute_move_to_input(raising, "starts", 1));
    TRY(attribute_move_to_input(raising, "ends", 2));
    return attribute_move_to_input(raising, "axes", 3);
}

static bool infer_expand(Inference *in) {
    const Edge *shape = in->node->inputs[1];
    const int rank = in->out->rank, length = edge_length(shape, MAX_RANK);
    in->out->rank = MAX(rank, length);
    for (int from_end = 1; from_end <= in->out->rank; from_end++) {
        const Size own = from_end <= rank ? edge_size(in->x, -from_end) : size_of(1);
        const Size wanted = from_end <= length ? edge_element(shape, length - from_end) : size_of(1);
        in->out->dims[in->out->rank - from_end] = size_broadcast(in->symbols, own, wanted);
    }
    return length >= 0;
}

static Size expand_element(const Inference *in, int index) {
    return operand_element(in, 0, index);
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

static bool infer_tile(Inference *in) {
    in->out->worked_axes = 0;
    for (int axis = 0; axis < in->out->rank; axis++) {
        const Size repeats = edge_element(in->node->inputs[1], axis);
        in->out->dims[axis] = size_multiply(in->out->dims[axis], repeats);
        if (!size_is(repeats, 1))
            in->out->worked_axes |= AXIS_BIT(axis);
    }
    return true;
}

static const char *follow_tile(const Following *following) {
    return is_shared(following, 0) ? require_sizes(following, 1, following->out->axis)
                                   : follow_data(following);
}

static const OpImpl rows[] = {
    {OP_Transpose, .shape = transpose_shape, .run = reading_run,
     .rules = RULES(infer_transpose, .channels_last = adopt_exit)},
    {OP_Slice, .shape_reads = INPUT_BIT(1) | INPUT_BIT(2) | INPUT_BIT(3) | INPUT_BIT(4),
     .prepare = slice_prepare, .shape = slice_shape, .run = reading_run,
     .rules = RULES(infer_slice, .elements = slice_element, .rows = follow_slice, .channels_last = move_slice,
                    .versions = VERSION_CHANGES({10, slice_10}))},
    {OP_Expand, .shape_reads = INPUT_BIT(1), .shape = expand_shape, .run = reading_run,
     .rules = RULES(infer_expand, .elements = expand_element, .rows = follow_expand)},
    {OP_Tile, .until = 1, .expand = tile_one_axis_expand},
    {OP_Tile, .since = 6, .shape_reads = INPUT_BIT(1), .shape = tile_shape, .run = reading_run,
     .rules = RULES(infer_tile, .rows = follow_tile)},
    {OP_DepthToSpace, .prepare = blocks_prepare, .shape = depth_to_space_shape, .run = reading_run,
     .rules = RULES(infer_new_samples)},
    {OP_SpaceToDepth, .prepare = blocks_prepare, .shape = space_to_depth_shape, .run = reading_run,
     .rules = RULES(infer_new_samples)},
};
OP_FAMILY(strided, rows);
