/* Loops from unsigned bytes to unsigned bytes. A target may be the same as a source, except in windows. */
#ifndef KERNELS_QUANT_BYTEWISE_H
#define KERNELS_QUANT_BYTEWISE_H

#include "kernels/pool/pool.h"
#include "kernels/quant/quantize.h"

typedef struct {
    void (*look_up)(const uint8_t table[256], const uint8_t *x, uint8_t *y, size_t count);
    /* Each step is 1, or 0 for one byte that serves all. */
    void (*combine)(const ByteBinary *binary, const uint8_t *a, size_t a_step, const uint8_t *b,
                    size_t b_step, uint8_t *y, size_t count);
    /* 0 for an empty window. */
    void (*pool_max)(const PoolTaps *taps, uint8_t *y, size_t channels);
    /* The real sum times `factor`, quantized. */
    void (*pool_sum)(const PoolTaps *taps, ByteQuantization from, float factor, ByteQuantization to,
                     uint8_t *y, size_t channels);
    /* From one to four planes to pixels of four bytes. The bytes left over are `filler`. */
    void (*interleave)(const uint8_t *x, size_t planes, size_t plane_step, uint8_t filler, uint8_t *y,
                       size_t pixels);
} BytewiseKernels;

ISA_TABLE(BytewiseKernels, bytewise_kernels)

#endif
