/* Shape rules of the operators that make, move and pick elements. */
#include "engine/op/analysis/rules.h"

bool infer_shape(Inference *in) {
    int start = 0, end = 0;
    const bool has_rank = in->out->rank >= 0;
    if (has_rank)
        shape_range(in->node, &start, &end);
    in->out->rank = 0;
    return append_size(in->out, has_rank ? size_of(end - start) : SIZE_UNKNOWN);
}

bool infer_size(Inference *in) {
    in->out->rank = 0;
    return true;
}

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

bool infer_reshape(Inference *in) {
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

bool infer_flatten(Inference *in) {
    const int rank = in->out->rank;
    const int64_t given = ((const FlattenAttrs *)in->node->attrs)->axis;
    const int axis = given == rank ? rank : axis_within(given, rank);
    in->out->rank = 2;
    in->out->dims[0] = axis < 0 ? SIZE_UNKNOWN : edge_product(in->x, 0, axis);
    in->out->dims[1] = axis < 0 ? SIZE_UNKNOWN : edge_product(in->x, axis, rank);
    return true;
}

bool infer_squeeze(Inference *in) {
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

bool infer_unsqueeze(Inference *in) {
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

bool infer_transpose(Inference *in) {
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

/* A part of length 0 may have any other sizes, so only a part proven longer, or all together, tell them. */
static Size concat_other_size(const Node *node, int joined, int axis) {
    Size common = edge_size(node->inputs[0], axis), certain = SIZE_UNKNOWN;
    for (size_t i = 0; i < node->input_count; i++) {
        const Size size = edge_size(node->inputs[i], axis);
        if (edge_dim(node->inputs[i], joined) > 0 && (!size_is_known(certain) || size_is_constant(size)))
            certain = size;
        if (!size_equal(size, common))
            common = SIZE_UNKNOWN;
    }
    return size_is_known(certain) ? certain : common;
}

bool infer_concat(Inference *in) {
    const ConcatAttrs *attrs = in->node->attrs;
    Symbolic *out = in->out;
    const int joined = axis_within(attrs->has.axis ? attrs->axis : 1, out->rank);
    if (joined < 0)
        return false;
    for (size_t i = 1; i < in->node->input_count; i++) {
        const Edge *part = in->node->inputs[i];
        if (edge_rank(part) != out->rank)
            return false;
        out->dims[joined] = size_add(in->symbols, out->dims[joined], edge_size(part, joined));
    }
    for (int axis = 0; axis < out->rank; axis++)
        if (axis != joined)
            out->dims[axis] = concat_other_size(in->node, joined, axis);
    out->worked_axes = AXIS_BIT(joined);
    return true;
}

bool infer_split(Inference *in) {
    const int axis = axis_within(((const SplitAttrs *)in->node->attrs)->axis, in->out->rank);
    const Edge *lengths = node_input(in->node, 1);
    if (axis < 0)
        return false;
    Size *size = &in->out->dims[axis];
    *size = lengths ? edge_element(lengths, (int)in->position)
                    : size_divide_exactly(*size, size_of((int64_t)in->node->output_count));
    in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

/* For a node that keeps the rank, when its arguments are not known. */
static bool forget_sizes(Symbolic *out) {
    for (int axis = 0; axis < out->rank; axis++)
        out->dims[axis] = SIZE_UNKNOWN;
    return true;
}

bool infer_slice(Inference *in) {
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

bool infer_pad(Inference *in) {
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

bool infer_expand(Inference *in) {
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

bool infer_tile(Inference *in) {
    in->out->worked_axes = 0;
    for (int axis = 0; axis < in->out->rank; axis++) {
        const Size repeats = edge_element(in->node->inputs[1], axis);
        in->out->dims[axis] = size_multiply(in->out->dims[axis], repeats);
        if (!size_is(repeats, 1))
            in->out->worked_axes |= AXIS_BIT(axis);
    }
    return true;
}

bool infer_fill(Inference *in) {
    in->out->rank = edge_length(in->x, MAX_RANK);
    for (int axis = 0; axis < in->out->rank; axis++)
        in->out->dims[axis] = edge_element(in->x, axis);
    return in->out->rank >= 0;
}

bool infer_range(Inference *in) {
    Edge *const *inputs = in->node->inputs;
    const bool counts = size_is(edge_element(inputs[0], 0), 0) && size_is(edge_element(inputs[2], 0), 1);
    in->out->rank = 0;
    return append_size(in->out, counts ? edge_element(inputs[1], 0) : SIZE_UNKNOWN);
}

bool infer_gather(Inference *in) {
    const Edge *indices = in->node->inputs[1];
    const int rank = in->out->rank, axis = axis_within(((const GatherAttrs *)in->node->attrs)->axis, rank);
    if (axis < 0 || edge_rank(indices) < 0)
        return false;
    in->out->rank = axis;
    in->out->worked_axes = AXIS_BIT(axis);
    return append_sizes(in->out, indices, 0, edge_rank(indices)) &&
           append_sizes(in->out, in->x, axis + 1, rank);
}

bool infer_gather_elements(Inference *in) {
    const Edge *indices = in->node->inputs[1];
    const int axis = axis_within(((const GatherElementsAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis < 0 || edge_rank(indices) != in->out->rank)
        return false;
    in->out->rank = 0;
    in->out->worked_axes = AXIS_BIT(axis);
    return append_sizes(in->out, indices, 0, edge_rank(indices));
}

bool infer_gather_nd(Inference *in) {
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

bool infer_one_hot(Inference *in) {
    const int rank = in->out->rank,
              axis = axis_within(((const OneHotAttrs *)in->node->attrs)->axis, rank + 1);
    if (axis < 0)
        return false;
    in->out->rank = axis;
    in->out->worked_axes = 0;
    return append_size(in->out, edge_element(in->node->inputs[1], 0)) &&
           append_sizes(in->out, in->x, axis, rank);
}

/* A vector counts as one row. */
bool infer_feature_extractor(Inference *in) {
    const int rank = in->out->rank;
    if (rank == 0)
        return false;
    if (rank == 1)
        in->out->dims[0] = size_of(1);
    in->out->rank = MAX(rank - 1, 1);
    in->out->worked_axes = AXIS_BIT(rank - 1);
    return append_size(in->out, edge_count(in->node->inputs[1]));
}
