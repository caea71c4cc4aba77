/* Operators that give the same elements another shape. */
#include "engine/op/analysis/rules.h"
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

/* ---- Rules ---- */

/* Whether a size that turns out to be 0 would leave Reshape's result as if it had been taken literally. */
static bool zero_is_harmless(const Inference *in, Size size, int axis) {
    if (axis >= edge_rank(in->x))
        return edge_rank(in->x) >= 0; /* there is nothing to copy, so the node would fail */
    if (size_equal(size, edge_size(in->x, axis)))
        return true;
    /* For batching: the batch size is never 0, and if another factor of the input is, there is nothing to
     * mix. */
    const Size count = edge_count(in->x);
    size.factor = 1;
    return size_equal(size, BATCH_SIZE) ||
           (size_has_batch(count) && size_is_known(size_divide_exactly(count, size)));
}

static bool infer_reshape(Inference *in) {
    const bool copies_zero = !((const ReshapeAttrs *)in->node->attrs)->allowzero;
    const Edge *shape = node_input(in->node, 1);
    Symbolic *out = in->out;
    out->rank = edge_length(shape, MAX_RANK);
    int rest = -1;
    for (int axis = 0; axis < out->rank; axis++) {
        Size size = edge_element(shape, axis);
        if (size_is(size, -1) && rest < 0) {
            rest = axis;
            size = size_of(1);
        } else if (copies_zero && size_is(size, 0)) {
            size = edge_size(in->x, axis);
        } else if (!size_is_natural(size) ||
                   (copies_zero && !size_is_constant(size) && !zero_is_harmless(in, size, axis))) {
            size = SIZE_UNKNOWN;
        }
        out->dims[axis] = size;
    }
    if (rest >= 0)
        out->dims[rest] =
            size_quotient(in->symbols, edge_count(in->x), 0, size_product(out->dims, 0, out->rank));
    return out->rank >= 0;
}

static bool infer_flatten(Inference *in) {
    const int rank = in->out->rank;
    const int64_t given = ((const FlattenAttrs *)in->node->attrs)->axis;
    const int axis = given == rank ? rank : axis_within(given, rank);
    in->out->rank = 2;
    in->out->dims[0] = axis < 0 ? SIZE_UNKNOWN : edge_product(in->x, 0, axis);
    in->out->dims[1] = axis < 0 ? SIZE_UNKNOWN : edge_product(in->x, axis, rank);
    return true;
}

static bool infer_squeeze(Inference *in) {
    const Edge *listed = node_input(in->node, 1);
    const int rank = in->out->rank;
    AxisList axes;
    if (!axes_of_edge(listed, 0, rank, &axes))
        return false;
    in->out->rank = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (!listed && edge_dim(in->x, axis) < 0)
            return false;
        if (listed ? !(axes.mask & AXIS_BIT(axis)) : edge_dim(in->x, axis) != 1)
            append_size(in->out, edge_size(in->x, axis));
    }
    in->out->worked_axes = axes.mask;
    return true;
}

static bool infer_unsqueeze(Inference *in) {
    const Edge *listed = node_input(in->node, 1);
    const int added = edge_length(listed, MAX_RANK - in->out->rank);
    AxisList axes;
    in->out->rank += added;
    if (added < 0 || !axes_of_edge(listed, 0, in->out->rank, &axes))
        return false;
    for (int axis = 0, kept = 0; axis < in->out->rank; axis++)
        in->out->dims[axis] = axes.mask & AXIS_BIT(axis) ? size_of(1) : edge_size(in->x, kept++);
    in->out->worked_axes = 0;
    return true;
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

static Size same_bound(const Following *following) {
    return following->in[0].bound;
}

static Status reshape_5(Raising *raising) {
    return attribute_move_to_input(raising, "shape", 1);
}

#define VIEW_RULES(...) RULES(__VA_ARGS__, .copies_elements = true, .rows = follow_view, .bound = same_bound)
#define VIEW_OP(id, name, ...)                                                                               \
    {                                                                                                        \
        id, .flags = OP_VIEW, .shape_reads = INPUT_BIT(1), .prepare = name##_prepare, .shape = name##_shape, \
            .rules = VIEW_RULES(infer_##name, .elements = same_element, __VA_ARGS__)                         \
    }

static const OpImpl rows[] = {
    VIEW_OP(OP_Reshape, reshape, .takes_any_rank = true, .versions = VERSION_CHANGES({5, reshape_5})),
    VIEW_OP(OP_Squeeze, squeeze, .versions = VERSION_CHANGES({13, axes_to_input})),
    VIEW_OP(OP_Unsqueeze, unsqueeze, .versions = VERSION_CHANGES({13, axes_to_input})),
    {OP_Flatten, .flags = OP_VIEW, .shape = flatten_shape,
     .rules = VIEW_RULES(infer_flatten, .takes_any_rank = true)},
};
OP_FAMILY(reshape, rows);
