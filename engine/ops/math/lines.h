/* A tensor seen as lines along one axis. */
#ifndef ENGINE_OPS_MATH_LINES_H
#define ENGINE_OPS_MATH_LINES_H

#include "engine/value/shape.h"

/* The shape [outer, length, inner]. There are outer * inner lines, whose elements are `inner` apart. */
typedef struct {
    size_t outer, length, inner;
} Lines;

static inline Lines lines_along(const Shape *shape, int axis) {
    return (Lines){shape_product(shape, 0, axis), shape->dims[axis],
                   shape_product(shape, axis + 1, shape->rank)};
}

/* The position of the first element of line number `line`. */
static inline size_t line_start(Lines lines, size_t line) {
    return line / lines.inner * lines.length * lines.inner + line % lines.inner;
}

/* How many lines from number `line` on, and before number `end`, lie side by side: at most `limit`. */
static inline size_t adjacent_lines(Lines lines, size_t line, size_t end, size_t limit) {
    return MIN(MIN(end - line, limit), lines.inner - line % lines.inner);
}

#endif
