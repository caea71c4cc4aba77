#include "engine/op/analysis/inference.h"

int axis_within(int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        return -1;
    return (int)(axis < 0 ? axis + rank : axis);
}

Size edge_product(const Edge *edge, int first, int end) {
    Size product = size_of(1);
    for (int axis = first; axis < end; axis++)
        product = size_multiply(product, edge_size(edge, axis));
    return product;
}

Size edge_count(const Edge *edge) {
    return edge_rank(edge) < 0 ? SIZE_UNKNOWN : edge_product(edge, 0, edge_rank(edge));
}

int edge_length(const Edge *edge, int limit) {
    const Size count = edge_count(edge);
    return size_is_constant(count) && count.factor <= limit ? (int)count.factor : -1;
}

static bool add_axis(AxisList *axes, Size given, int rank) {
    const int axis = size_is_constant(given) ? axis_within(given.factor, rank) : -1;
    if (axis < 0 || axes->mask & AXIS_BIT(axis))
        return false;
    axes->mask |= AXIS_BIT(axis);
    axes->items[axes->count++] = axis;
    return true;
}

bool axes_of_edge(const Edge *edge, int default_count, int rank, AxisList *axes) {
    const int count = edge ? edge_length(edge, MAX_RANK) : default_count;
    *axes = (AxisList){0};
    for (int i = 0; i < count; i++)
        if (!add_axis(axes, edge ? edge_element(edge, i) : size_of(i), rank))
            return false;
    return count >= 0;
}

bool axes_of_ints(Ints list, int default_count, int rank, AxisList *axes) {
    if (list.count == 0)
        return axes_of_edge(NULL, default_count, rank, axes);
    *axes = (AxisList){0};
    for (size_t i = 0; i < list.count; i++)
        if (!add_axis(axes, size_of(list.items[i]), rank))
            return false;
    return true;
}

uint32_t axes_spanned(const Edge *edge, int rank) {
    if (edge && edge_rank(edge) < 0)
        return ALL_AXES;
    uint32_t axes = 0;
    for (int from_end = 1; from_end <= MIN(edge_rank(edge), rank); from_end++)
        if (edge_dim(edge, -from_end) != 1)
            axes |= AXIS_BIT(rank - from_end);
    return axes;
}

bool append_size(Symbolic *out, Size size) {
    if (out->rank == MAX_RANK)
        return false;
    out->dims[out->rank++] = size;
    return true;
}

bool append_sizes(Symbolic *out, const Edge *edge, int first, int end) {
    for (int axis = first; axis < end; axis++)
        if (!append_size(out, edge_size(edge, axis)))
            return false;
    return true;
}

static SliceRange constant_range(int64_t size, int64_t start, int64_t end, int64_t step) {
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    start = CLAMP(start, 0, step > 0 ? size : size - 1);
    const int64_t distance = step > 0 ? CLAMP(end, 0, size) - start : start - CLAMP(end, -1, size - 1);
    const int64_t length = distance > 0 ? 1 + (step > 0 ? distance - 1 : 1 - distance) / step : 0;
    return (SliceRange){size_of(start), size_of(length), step};
}

SliceRange slice_range(Symbols *symbols, const Node *slice, int entry, Size size) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    const Size start = edge_element(node_input(slice, STARTS), entry);
    const Size end = edge_element(node_input(slice, ENDS), entry);
    const Size step = node_input(slice, STEPS) ? edge_element(slice->inputs[STEPS], entry) : size_of(1);
    if (size_is_constant(size) && size_is_constant(start) && size_is_constant(end) &&
        size_is_constant(step) && step.factor)
        return constant_range(size.factor, start.factor, end.factor, step.factor);
    if (!size_is(start, 0) || !size_is(step, 1) || !size_is_natural(end))
        return (SliceRange){SIZE_UNKNOWN, SIZE_UNKNOWN, 0};
    const bool to_the_end = size_is_constant(end) && end.factor >= INT32_MAX;
    return (SliceRange){start, to_the_end ? size : size_minimum(symbols, size, end), 1};
}

void shape_range(const Node *shape, int *start, int *end) {
    const ShapeAttrs *attrs = shape->attrs;
    const int rank = edge_rank(shape->inputs[0]);
    const SliceRange range = constant_range(rank, attrs->start, attrs->has.end ? attrs->end : rank, 1);
    *start = (int)range.start.factor;
    *end = *start + (int)range.length.factor;
}

uint32_t reduced_axes_from_end(const Node *reduce) {
    const Value *axes = node_constant(reduce, 1);
    const int rank = edge_rank(reduce->inputs[0]);
    uint32_t bits = 0;
    for (size_t i = 0; axes && i < axes->count; i++) {
        const int64_t axis = tensor_int(axes, i);
        if (axis >= MAX(rank, 0) || axis < -(rank < 0 ? MAX_RANK : rank))
            return 0;
        bits |= 1U << (axis < 0 ? -1 - axis : rank - 1 - axis);
    }
    return bits;
}
