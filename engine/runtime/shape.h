/* Shapes, axes and broadcasting. */
#ifndef ENGINE_RUNTIME_SHAPE_H
#define ENGINE_RUNTIME_SHAPE_H

#include "engine/runtime/error.h"
#include "engine/runtime/util.h"

#define MAX_RANK ONNXD_MAX_RANK

/* In a Value's shape no size is negative, and the product of the non-zero sizes is at most
 * SHAPE_MAX_ELEMENTS, so that any partial product, in bytes too, fits an int64_t. */
typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

#define SHAPE_MAX_ELEMENTS ((int64_t)1 << 48)

#define SHAPE(...) (&(Shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR_SHAPE (&(Shape){0, {0}})

/* Refuses a rank above MAX_RANK. The sizes are taken as they are. */
Status shape_from(const int64_t *dims, size_t rank, Shape *shape);
Status shape_append(Shape *shape, int64_t size);
/* Refuses a shape that no Value may have, and counts the elements of any other. */
Status shape_check(const Shape *shape, size_t *count);

/* The product of dims[first..end). */
static inline int64_t shape_product(const Shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= shape->dims[axis];
    return product;
}

static inline bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

/* Row-major strides, in elements. */
void shape_strides(const Shape *shape, int64_t *strides);

/* Steps `index` to the next position in row-major order. After the last it returns false, at all zeros. */
static inline bool shape_next(const Shape *shape, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->dims[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

/* The position of element number `flat`, which exists. */
void shape_unravel(const Shape *shape, int64_t flat, int64_t *index);

/* Maps an axis in [-rank, rank) to [0, rank); the error names any other. */
Status resolve_axis(int64_t axis, int rank, int *resolved);

/* NumPy's rule. `result` may be either operand. */
Status shape_broadcast(const Shape *a, const Shape *b, Shape *result);
bool shape_broadcasts_to(const Shape *from, const Shape *to);
/* One stride for each axis of `to` that reads `from` broadcast to it: 0 on the axes that repeat. */
void shape_broadcast_strides(const Shape *from, const Shape *to, int64_t *strides);

/* "[1, 3, 224, 224]". The text lives to the end of the full expression. */
onnxd_text shape_as_text(const Shape *shape);
#define SHAPE_TEXT(shape) (shape_as_text(shape).text)

#endif
