/* A tensor seen as lines along one axis. */
#ifndef ENGINE_RUNTIME_SPAN_H
#define ENGINE_RUNTIME_SPAN_H

#include "engine/runtime/shape.h"

/* The shape [outer, length, inner]. There are outer * inner lines, whose elements are `inner` apart. */
typedef struct {
    int64_t outer, length, inner;
} AxisSpan;

static inline AxisSpan axis_span(const Shape *shape, int axis) {
    return (AxisSpan){shape_product(shape, 0, axis), shape->dims[axis],
                      shape_product(shape, axis + 1, shape->rank)};
}

/* The position of the first element of line number `line`. */
static inline size_t span_line_start(AxisSpan span, size_t line) {
    return line / span.inner * span.length * span.inner + line % span.inner;
}

/* How many lines from number `line` on, and before number `end`, lie side by side: at most `limit`. */
static inline size_t span_adjacent_lines(AxisSpan span, size_t line, size_t end, size_t limit) {
    return MIN(MIN(end - line, limit), span.inner - line % span.inner);
}

#endif
