/* A square of LANES vectors transposed in registers, for *.isa.c files. */
#ifndef KERNELS_VECTOR_TRANSPOSE_H
#define KERNELS_VECTOR_TRANSPOSE_H

#include "kernels/isa/simd.h"

/* Each round of interleaving rotates the bits of (row, column) by one. */
INLINE void vec_transpose(Vec rows[LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        Vec mixed[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], LOW_HALVES);
            mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], HIGH_HALVES);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

#endif
