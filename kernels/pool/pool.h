/* Reductions over a window of pixels, vectorized along the contiguous floats of each pixel.
 * Steps are in elements. A maximum passes over NaN, and is -infinity for an empty window. */
#ifndef KERNELS_POOL_POOL_H
#define KERNELS_POOL_POOL_H

#include "kernels/isa/isa.h"

#include <stddef.h>

typedef struct {
    const void *first; /* floats here, and bytes in kernels/quant */
    size_t rows, row_step, columns, column_step;
} PoolTaps;

typedef struct {
    void (*max)(const PoolTaps *taps, float *y, size_t channels);
    /* y = scale times the sum */
    void (*sum)(const PoolTaps *taps, float scale, float *y, size_t channels);
    float (*largest)(const float *x, size_t count);
    /* Adds each of `pixels` pixels of x to its counterpart in y. */
    void (*add_pixels)(const float *x, size_t x_step, float *y, size_t y_step, size_t pixels,
                       size_t channels);
} PoolKernels;

ISA_TABLE(PoolKernels, pool_kernels)

#endif
