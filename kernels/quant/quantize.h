/* Linear quantization of contiguous floats to bytes and back, with one scale and zero point. */
#ifndef KERNELS_QUANT_QUANTIZE_H
#define KERNELS_QUANT_QUANTIZE_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    float scale;
    int32_t zero;
    int32_t low, high; /* the range of the integers; they are signed if `low` is negative */
} ByteQuantization;

/* y = a + b, or a b, on the real numbers that unsigned bytes stand for. */
typedef struct {
    ByteQuantization a, b, y;
    bool multiplies;
} ByteBinary;

typedef struct {
    float low, high;
} FloatRange;

typedef struct {
    /* y = saturate(round(x / scale) + zero), with ties to even. NaN gives `low`. */
    void (*quantize)(ByteQuantization quantization, const float *x, uint8_t *y, size_t count);
    void (*dequantize)(ByteQuantization quantization, const uint8_t *x, float *y, size_t count);
    /* The least range that holds 0 and every element but NaN. */
    FloatRange (*range)(const float *x, size_t count);
} QuantizeKernels;

ISA_TABLE(QuantizeKernels, quantize_kernels)

#endif
