/* Pad and CenterCropPad. What is kept of the input is copied into place; then the margins are filled one axis
 * at a time, innermost first, each from the part of the output that is already done. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

#include <inttypes.h>

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

typedef struct {
    PadMode mode;
    Shape kept;               /* of the input, after cropping */
    int64_t before[MAX_RANK]; /* negative to crop */
} PadPlan;

static Status plan_padding(OpCall *call, PadMode mode, const int64_t *before, const int64_t *after) {
    const Shape *input = &call->in[0]->shape;
    Shape shape = *input;
    PadPlan *padding;
    TRY(OP_STATE(call, padding));
    padding->mode = mode;
    padding->kept.rank = input->rank;
    bool changed = false;
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t size = input->dims[axis], begin = before[axis], end = after[axis];
        shape.dims[axis] = size + begin + end;
        if (MIN(begin, end) < -SHAPE_MAX_ELEMENTS || MAX(begin, end) > SHAPE_MAX_ELEMENTS ||
            shape.dims[axis] < 0)
            return invalid_input("pads %" PRId64 " and %" PRId64 " do not suit axis %d, of size %" PRId64,
                                 begin, end, axis, size);
        const int64_t kept = size + MIN(begin, 0) + MIN(end, 0);
        if (mode != PAD_CONSTANT && kept <= 0 && shape.dims[axis] > 0)
            return invalid_input("axis %d has no elements to pad with", axis);
        padding->kept.dims[axis] = MAX(kept, 0);
        padding->before[axis] = begin;
        changed |= begin != 0 || end != 0;
    }
    return changed ? op_set_shape(call, 0, &shape) : op_set_view(call, 0, 0, &shape);
}

/* The finished box of the output, and the axis along which it is being extended. */
typedef struct {
    OpCall *call;
    PadMode mode;
    const void *constant;
    int64_t strides[MAX_RANK];
    Shape done;
    int64_t first; /* the element number of the box's corner */
    int axis;
} PaddedBox;

/* Fills `count` layers from `to` on with those at `from`, `from + step`, ..., counted from the box's corner.
 */
static Status copy_layers(const PaddedBox *box, int64_t to, int64_t count, int64_t from, int64_t step) {
    const Value *y = box->call->out[0];
    const int64_t stride = box->strides[box->axis];
    int64_t source_strides[MAX_RANK] = {0};
    const void *source = box->constant;
    if (box->mode != PAD_CONSTANT) {
        memcpy(source_strides, box->strides, sizeof(source_strides));
        source_strides[box->axis] *= step;
        source = tensor_at(y, box->first + from * stride);
    }
    Shape layers = box->done;
    layers.dims[box->axis] = count;
    return copy_strided(box->call, dtype_size(y->dtype), &layers, source, source_strides,
                        tensor_at(y, box->first + to * stride), box->strides);
}

/* Adds `margin` layers on one side of the `length` that were kept. Wrapping, and reflecting after the first
 * mirror image, are periodic, so each step can copy all the whole periods that there are so far. */
static Status fill_margin(const PaddedBox *box, int64_t length, int64_t margin, bool at_end) {
    if (margin == 0)
        return OK;
    if (box->mode == PAD_CONSTANT || box->mode == PAD_EDGE || length == 1)
        return copy_layers(box, at_end ? length : -margin, margin, at_end ? length - 1 : 0, 0);
    int64_t filled = 0, period = length;
    if (box->mode == PAD_REFLECT) {
        filled = MIN(margin, length - 1);
        period = 2 * (length - 1);
        TRY(copy_layers(box, at_end ? length : -filled, filled, at_end ? length - 2 : filled, -1));
    }
    while (filled < margin) {
        const int64_t distance = (length + filled) / period * period, count = MIN(distance, margin - filled);
        const int64_t to = at_end ? length + filled : -filled - count;
        TRY(copy_layers(box, to, count, at_end ? to - distance : to + distance, 1));
        filled += count;
    }
    return OK;
}

static Status pad_run(OpCall *call) {
    const PadPlan *padding = call->state;
    const Value *x = call->in[0], *constant = call->in[2];
    Value *y = call->out[0];
    PaddedBox box = {call, padding->mode, constant && constant->count ? constant->data : &zero_element,
                     .done = padding->kept};
    if (shape_product(&box.done, 0, box.done.rank) == 0)
        return copy_fill(call, box.constant, y);
    int64_t input_strides[MAX_RANK], first = 0;
    shape_strides(&x->shape, input_strides);
    shape_strides(&y->shape, box.strides);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        first += MAX(-padding->before[axis], 0) * input_strides[axis];
        box.first += MAX(padding->before[axis], 0) * box.strides[axis];
    }
    TRY(copy_strided(call, dtype_size(x->dtype), &box.done, tensor_at(x, first), input_strides,
                     tensor_at(y, box.first), box.strides));
    for (box.axis = x->shape.rank - 1; box.axis >= 0; box.axis--) {
        const int64_t size = y->shape.dims[box.axis], length = box.done.dims[box.axis];
        const int64_t before = MAX(padding->before[box.axis], 0);
        TRY(fill_margin(&box, length, before, false));
        TRY(fill_margin(&box, length, size - length - before, true));
        box.first -= before * box.strides[box.axis];
        box.done.dims[box.axis] = size;
    }
    return OK;
}

static Status pad_prepare(Node *node, Compiler *compiler) {
    const PadAttrs *attrs = node->attrs;
    int *mode;
    TRY(OP_PARAMS(node, compiler, mode));
    TRY(OP_CHOICE("mode", attrs->mode, mode, "constant", "reflect", "edge", "wrap"));
    if (node_version(node) >= 11)
        return OK;
    const DType dtype = node->inputs[0]->type.dtype;
    double value;
    onnxd_convert(ONNXD_FLOAT, &attrs->value, dtype, &value, 1);
    TRY(set_list_input(node, compiler, 1, attrs->has.paddings ? attrs->paddings : attrs->pads));
    return op_set_constant(node, compiler, 2, dtype, SCALAR_SHAPE, &value);
}

static Status pad_shape(OpCall *call) {
    const int rank = call->in[0]->shape.rank;
    const Value *pads = call->in[1], *constant = call->in[2];
    Axes axes;
    TRY(axes_from_tensor(call->in[3], rank, rank, &axes));
    if (pads->count != 2 * (size_t)axes.count)
        return invalid_input("pads has %zu values, but %d axes need %d", pads->count, axes.count,
                             2 * axes.count);
    if (constant && shape_product(&constant->shape, 0, constant->shape.rank) > 1)
        return require_single(constant, "constant_value");
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        before[axes.items[i]] = pads->i64[i];
        after[axes.items[i]] = pads->i64[axes.count + i];
    }
    return plan_padding(call, *(const int *)call->params, before, after);
}

static Status center_crop_pad_shape(OpCall *call) {
    const CenterCropPadAttrs *attrs = call->attrs;
    const Shape *input = &call->in[0]->shape;
    Shape window;
    Axes axes;
    TRY(read_list(call->in[1], "shape", &window));
    TRY(attrs->has.axes ? axes_from_ints(attrs->axes, input->rank, &axes)
                        : axes_from_tensor(NULL, input->rank, input->rank, &axes));
    if (window.rank != axes.count)
        return invalid_input("shape %s must have one size for each of %d axes", SHAPE_TEXT(&window),
                             axes.count);
    size_t count;
    TRY(shape_check(&window, &count));
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.items[i];
        const int64_t growth = window.dims[i] - input->dims[axis];
        before[axis] = growth / 2;
        after[axis] = growth - before[axis];
    }
    return plan_padding(call, PAD_CONSTANT, before, after);
}

/* ---- Rules ---- */

static bool infer_pad(Inference *in) {
    const Edge *pads = node_input(in->node, 1);
    Symbolic *out = in->out;
    AxisList axes;
    if (!axes_of_edge(node_input(in->node, 3), out->rank, out->rank, &axes))
        return forget_sizes(out);
    out->worked_axes = 0;
    for (int i = 0; i < axes.count; i++) {
        const Size before = edge_element(pads, i), after = edge_element(pads, axes.count + i);
        Size *size = &out->dims[axes.items[i]];
        *size = size_add(in->symbols, *size, size_add(in->symbols, before, after));
        if (!size_is(before, 0) || !size_is(after, 0))
            out->worked_axes |= AXIS_BIT(axes.items[i]);
    }
    return true;
}

static Status move_pad(Node *node, Compiler *compiler) {
    const int rank = exit_rank(node->inputs[0]);
    if (rank && !node_input(node, 3))
        move_by_lists(compiler, node, rank, INPUT_BIT(1), 2);
    return OK;
}

static Status pad_11(Raising *raising) {
    TRY(attribute_move_to_input(raising, "pads", 1));
    return attribute_move_to_typed_input(raising, "value", 2);
}

static const OpImpl rows[] = {
    {OP_Pad, .shape_reads = INPUT_BIT(1) | INPUT_BIT(3), .prepare = pad_prepare, .shape = pad_shape,
     .run = pad_run,
     .rules = RULES(infer_pad, .channels_last = move_pad, .versions = VERSION_CHANGES({11, pad_11}))},
    {OP_CenterCropPad, .shape_reads = INPUT_BIT(1), .shape = center_crop_pad_shape, .run = pad_run},
};
OP_FAMILY(pad, rows);
