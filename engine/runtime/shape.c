#include "engine/runtime/shape.h"

#include <inttypes.h>
#include <stdio.h>

static Status rank_error(size_t rank) {
    return invalid_input("rank %zu is above the limit of %d", rank, MAX_RANK);
}

Status shape_from(const int64_t *dims, size_t rank, Shape *shape) {
    if (rank > MAX_RANK)
        return rank_error(rank);
    shape->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++)
        shape->dims[axis] = dims[axis];
    return OK;
}

Status shape_append(Shape *shape, int64_t size) {
    if (shape->rank == MAX_RANK)
        return rank_error(MAX_RANK + 1);
    shape->dims[shape->rank++] = size;
    return OK;
}

Status shape_check(const Shape *shape, size_t *count) {
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = shape->dims[axis];
        if (size < 0)
            return invalid_input("shape %s has the negative size %" PRId64, SHAPE_TEXT(shape), size);
        empty |= size == 0;
        if (size && (__builtin_mul_overflow(product, size, &product) || product > SHAPE_MAX_ELEMENTS))
            return too_large("shape %s has too many elements", SHAPE_TEXT(shape));
    }
    *count = empty ? 0 : (size_t)product;
    return OK;
}

void shape_strides(const Shape *shape, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

void shape_unravel(const Shape *shape, int64_t flat, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = flat % shape->dims[axis];
        flat /= shape->dims[axis];
    }
}

Status resolve_axis(int64_t axis, int rank, int *resolved) {
    if (axis < -rank || axis >= rank)
        return invalid_input("axis %" PRId64 " is out of range for rank %d", axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return OK;
}

/* The size on `axis` once the shape is padded in front to `rank`. */
static int64_t aligned_size(const Shape *shape, int rank, int axis) {
    const int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->dims[own];
}

Status shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    Shape both = {.rank = MAX(a->rank, b->rank)};
    for (int axis = 0; axis < both.rank; axis++) {
        const int64_t x = aligned_size(a, both.rank, axis), y = aligned_size(b, both.rank, axis);
        if (x != y && x != 1 && y != 1)
            return invalid_input("shapes %s and %s do not broadcast", SHAPE_TEXT(a), SHAPE_TEXT(b));
        both.dims[axis] = x == 1 ? y : x;
    }
    *result = both;
    return OK;
}

bool shape_broadcasts_to(const Shape *from, const Shape *to) {
    if (from->rank > to->rank)
        return false;
    for (int axis = 0; axis < to->rank; axis++) {
        const int64_t size = aligned_size(from, to->rank, axis);
        if (size != 1 && size != to->dims[axis])
            return false;
    }
    return true;
}

void shape_broadcast_strides(const Shape *from, const Shape *to, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        const int64_t size = aligned_size(from, to->rank, axis);
        strides[axis] = size == 1 ? 0 : stride;
        stride *= size;
    }
}

onnxd_text shape_as_text(const Shape *shape) {
    onnxd_text result = {"["};
    const size_t room = sizeof result.text - sizeof ", -9223372036854775808, ...]";
    size_t length = 1;
    int axis = 0;
    for (; axis < shape->rank && length < room; axis++)
        length += snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, axis ? ", " : "",
                           shape->dims[axis]);
    snprintf(result.text + length, sizeof result.text - length, "%s]", axis < shape->rank ? ", ..." : "");
    return result;
}
