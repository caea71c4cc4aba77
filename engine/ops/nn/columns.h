/* Moving between channels-first images and columns: the matrix [channels * taps, positions] that holds
 * what a window covers at each of a range of output positions. */
#ifndef ENGINE_OPS_NN_COLUMNS_H
#define ENGINE_OPS_NN_COLUMNS_H

#include "engine/ops/window/window.h"

/* Visits, tap by tap, the runs of positions along the last axis at which the tap is inside the image. */
typedef struct {
    /* The current run. Its elements are `step` apart in the image. */
    size_t tap, column, count, offset, step;

    const Window *window;
    WindowRange positions, inside;
    int64_t position, tap_index[WINDOW_MAX_RANK], index[WINDOW_MAX_RANK];
} WindowWalk;

/* `positions` are flat output positions, at least one; a run's `column` counts from the first. */
WindowWalk window_walk(const Window *window, WindowRange positions);
bool window_walk_next(WindowWalk *walk);

/* How many positions to take at a time for columns of `height` elements to stay in the cache. */
size_t columns_tile_width(size_t height, size_t positions);

/* For float and double. Padding reads as zero. */
void columns_from_image(const Window *window, WindowRange positions, DType dtype, size_t channels,
                        const void *image, void *columns);
/* For float, double, the complex types, the 64-bit integers and bool. */
void columns_add_to_image(const Window *window, WindowRange positions, DType dtype, size_t channels,
                          const void *columns, void *image);

#endif
