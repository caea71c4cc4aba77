/* WEIGHTS_BLOCKS: weights of 2, 4 or 8 bits with a scale for each block of k. They stay at that width.
 *
 * Rows of floats are multiplied by the weights' exact values. Rows that were rounded to 8 bits, with a scale
 * for each span, are multiplied in integers, on either route, which is several times faster. */
#ifndef KERNELS_GEMM_BLOCKS_H
#define KERNELS_GEMM_BLOCKS_H

#include "kernels/gemm/gemm.h"

/* As files have it: each column is `blocks` blocks of `block_size` weights, the first in a byte's low bits.
 */
typedef struct {
    const uint8_t *weights;
    const float *scales;
    const float *zeros;          /* like the scales; or */
    const uint8_t *packed_zeros; /* packed like the weights, each column from a new byte; or mid-range */
    size_t blocks, block_size;
    int bits;
} LowBitMatrix;

/* Field number `index` of those packed in `bytes`. */
static inline unsigned low_bit_field(const uint8_t *bytes, size_t index, int bits) {
    const size_t bit = index * (size_t)bits;
    return bytes[bit / 8] >> bit % 8 & ((1u << bits) - 1);
}

float low_bit_zero(const LowBitMatrix *matrix, size_t column, size_t block);

BlockLayout gemm_block_layout(const LowBitMatrix *matrix, size_t n);
void gemm_pack_blocks(const PackedMatrix *packed, const LowBitMatrix *matrix);

bool gemm_takes_rounded_rows(const PackedMatrix *packed);
/* In bytes, which is also the unit of `a_stride` for such rows. */
size_t gemm_rounded_row_size(const PackedMatrix *packed);
/* A row with a NaN or an infinity gives NaN. */
void gemm_round_row(const PackedMatrix *packed, const float *row, void *rounded);

#endif
