/* Weights of 2, 4 or 8 bits with a scale for each block, multiplied as floats without being stored as floats.
 *
 * A vector of bytes unpacks most cheaply one bit field at a time, which permutes the weights. So `expand` and
 * `dot` work in an order of their own, and `arrange` puts the other operand in that order. */
#ifndef KERNELS_QUANT_LOW_BIT_H
#define KERNELS_QUANT_LOW_BIT_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

/* Each column is `blocks` blocks of `block_size` weights, the first of them in a byte's low bits. */
typedef struct {
    const uint8_t *weights;
    const float *scales;
    const float *zeros;          /* like the scales; or */
    const uint8_t *packed_zeros; /* packed like the weights, each column from a new byte; or mid-range */
    const int32_t *groups;       /* for each of the `depth` rows the block whose scale it takes, or NULL */
    size_t depth, blocks, block_size;
    int bits;
} LowBitMatrix;

typedef struct {
    /* From `depth` floats to blocks * block_size, the length of all the other arrays here. */
    void (*arrange)(const LowBitMatrix *matrix, const float *row, float *arranged);
    void (*expand)(const LowBitMatrix *matrix, size_t column, float *weights);
    float (*dot)(const LowBitMatrix *matrix, size_t column, const float *arranged);
} LowBitKernels;

ISA_TABLE(LowBitKernels, low_bit_kernels)

/* Field number `index` of those packed in `bytes`. */
static inline unsigned low_bit_field(const uint8_t *bytes, size_t index, int bits) {
    const size_t bit = index * (size_t)bits;
    return bytes[bit / 8] >> bit % 8 & ((1u << bits) - 1);
}

#endif
