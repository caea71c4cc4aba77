/* Operators that give the same elements another shape. */
#include "engine/ops/data/arguments.h"

#include <inttypes.h>

static Status reshape_prepare(Node *node, Compiler *compiler) {
    const ReshapeAttrs *attrs = node->attrs;
    return node_version(node) < 5 ? set_list_input(node, compiler, 1, attrs->shape) : OK;
}

static Status reshape_shape(OpCall *call) {
    const ReshapeAttrs *attrs = call->attrs;
    const Shape *input = &call->in[0]->shape;
    Shape wanted;
    TRY(read_list(call->in[1], "shape", &wanted));
    Shape shape = wanted;
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == -1 && inferred < 0) {
            inferred = axis;
            shape.dims[axis] = 1;
        } else if (shape.dims[axis] < 0) {
            return invalid_input("shape %s may have one -1 and no other negative size", SHAPE_TEXT(&wanted));
        } else if (shape.dims[axis] == 0 && !attrs->allowzero) {
            if (axis >= input->rank)
                return invalid_input("shape %s copies axis %d, which %s does not have", SHAPE_TEXT(&wanted),
                                     axis, SHAPE_TEXT(input));
            shape.dims[axis] = input->dims[axis];
        }
    }
    const size_t count = shape_product(input, 0, input->rank);
    size_t given;
    TRY(shape_check(&shape, &given));
    if (inferred < 0 ? given != count : given == 0 || count % given != 0)
        return invalid_input("cannot reshape %s to %s", SHAPE_TEXT(input), SHAPE_TEXT(&wanted));
    if (inferred >= 0)
        shape.dims[inferred] = (int64_t)(count / given);
    return op_set_shape(call, 0, &shape);
}

static Status flatten_shape(OpCall *call) {
    const FlattenAttrs *attrs = call->attrs;
    const Shape *input = &call->in[0]->shape;
    int axis = input->rank;
    if (attrs->axis != input->rank)
        TRY(resolve_axis(attrs->axis, input->rank, &axis));
    return op_set_shape(call, 0,
                        SHAPE(shape_product(input, 0, axis), shape_product(input, axis, input->rank)));
}

static Status squeeze_prepare(Node *node, Compiler *compiler) {
    const SqueezeAttrs *attrs = node->attrs;
    return attrs->axes.count ? set_list_input(node, compiler, 1, attrs->axes) : OK;
}

static Status squeeze_shape(OpCall *call) {
    const Shape *input = &call->in[0]->shape;
    Axes axes;
    TRY(axes_from_tensor(call->in[1], 0, input->rank, &axes));
    Shape shape = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t size = input->dims[axis];
        const bool removed = call->in[1] ? axes.mask >> axis & 1 : size == 1;
        if (!removed)
            shape.dims[shape.rank++] = size;
        else if (size != 1)
            return invalid_input("axis %d has size %" PRId64 ", not 1", axis, size);
    }
    return op_set_shape(call, 0, &shape);
}

static Status unsqueeze_prepare(Node *node, Compiler *compiler) {
    const UnsqueezeAttrs *attrs = node->attrs;
    return node_version(node) < 13 ? set_list_input(node, compiler, 1, attrs->axes) : OK;
}

static Status unsqueeze_shape(OpCall *call) {
    const Shape *input = &call->in[0]->shape;
    Shape list, shape = *input;
    TRY(read_list(call->in[1], "axes", &list));
    TRY(shape_splice(&shape, 0, 0, &list));
    Axes axes;
    TRY(axes_from_ints((Ints){list.dims, list.rank}, shape.rank, &axes));
    for (int axis = 0, kept = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes.mask >> axis & 1 ? 1 : input->dims[kept++];
    return op_set_shape(call, 0, &shape);
}

#define VIEW_OP(id, name) \
    { id, .flags = OP_VIEW, .shape_reads = INPUT_BIT(1), .prepare = name##_prepare, .shape = name##_shape }

static const OpImpl rows[] = {
    VIEW_OP(OP_Reshape, reshape),
    VIEW_OP(OP_Squeeze, squeeze),
    VIEW_OP(OP_Unsqueeze, unsqueeze),
    {OP_Flatten, .flags = OP_VIEW, .shape = flatten_shape},
};
OP_FAMILY(reshape, rows);
