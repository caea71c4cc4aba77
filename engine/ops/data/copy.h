/* Strided copies, threaded when they are large: transposes, slices, broadcasts and fills of any element type.
 * Call them from `run`, not from a tile. No element may be both read and written by one copy.
 * Strides are in elements; a source stride may be negative, or 0 to repeat. Copied strings are not sealed. */
#ifndef ENGINE_OPS_DATA_COPY_H
#define ENGINE_OPS_DATA_COPY_H

#include "engine/ops/op.h"
#include "kernels/move/move.h"

#define WALK_MAX_RANK (2 * MAX_RANK)

/* The order in which a copy visits elements, with axes of one element dropped and adjoining ones merged. */
typedef struct {
    int rank;
    MoveAxis axes[WALK_MAX_RANK];
} MoveWalk;

/* NULL strides are the row-major ones of `sizes`. */
void walk_init(MoveWalk *walk, int rank, const int64_t *sizes, const int64_t *source_strides,
               const int64_t *target_strides);
/* Whether it reads one run of elements and writes one. */
bool walk_is_run(const MoveWalk *walk);
Status copy_walk(OpCall *call, const MoveWalk *walk, size_t element_size, const void *source, void *target);

/* walk_init and copy_walk in one. */
Status copy_strided(OpCall *call, size_t element_size, const Shape *shape, const void *source,
                    const int64_t *source_strides, void *target, const int64_t *target_strides);
/* `rows` runs of `length` elements. */
Status copy_rows(OpCall *call, size_t element_size, int64_t rows, int64_t length, const void *source,
                 int64_t source_stride, void *target, int64_t target_stride);
/* All of `tensor`. Does nothing if `target` is its own data, as when a node runs in place. */
Status copy_tensor(OpCall *call, const Value *tensor, void *target);
/* Fills `target` with `tensor`, which broadcasts to it. */
Status copy_broadcast(OpCall *call, const Value *tensor, Value *target);
/* Sets every element of `tensor` to *element, or to zero bits if that is NULL. */
Status copy_fill(OpCall *call, const void *element, Value *tensor);

/* Zero, false or the empty string, for any element type. */
extern const String zero_element;

static inline char *tensor_at(const Value *tensor, int64_t index) {
    return (char *)tensor->data + index * (int64_t)dtype_size(tensor->dtype);
}

#endif
