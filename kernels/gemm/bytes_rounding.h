/* Rounding floats to the two sides of a WEIGHTS_BYTES product: each row and each column has its own scale.
 * One that holds a NaN or an infinity gets NaN for a scale, so all that is computed from it is NaN. */
#ifndef KERNELS_GEMM_BYTES_ROUNDING_H
#define KERNELS_GEMM_BYTES_ROUNDING_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

/* A longer sum of such products could pass 32 bits. */
#define ROUNDED_MOST_TERMS ((size_t)1 << 16)

typedef struct {
    /* x = (bytes - *zero) * *scale. The bytes span the row's range, widened to hold 0. */
    void (*row)(const float *x, size_t k, uint8_t *bytes, float *scale, int32_t *zero);
    /* weights = bytes * scales, for dense [k, n]. Where the dot product saturates, the scales are the finest
     * at which quads can be coupled with no spill, which leaves a little over 7 bits. */
    void (*columns)(const float *weights, size_t k, size_t n, int8_t *bytes, size_t bytes_stride,
                    float *scales);
} RoundingKernels;

ISA_DOT_TABLE(RoundingKernels, rounding_kernels)

#endif
