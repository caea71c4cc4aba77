/* Moving elements of any size, bit for bit. Sizes and strides are in bytes, and nothing need be aligned.
 * No element is both read and written by one call. */
#ifndef KERNELS_MOVE_MOVE_H
#define KERNELS_MOVE_MOVE_H

#include <stddef.h>
#include <stdint.h>

/* A source stride may be negative, or 0 to repeat. */
typedef struct {
    int64_t count, source_stride, target_stride;
} MoveAxis;

/* Copies rows x columns elements. The plane should fit the first-level cache unless its rows are runs. */
void move_plane(size_t size, MoveAxis rows, MoveAxis columns, const char *source, char *target);

/* Element i of `target` is read from source + positions[i] * stride + i * step. */
void move_gather(size_t size, const char *source, const int64_t *positions, int64_t stride, int64_t step,
                 char *target, size_t count);

/* Element i of `source` becomes element positions[i] of `target`, in order. */
void move_scatter(size_t size, const char *source, const int64_t *positions, char *target, size_t count);

#endif
