/* A float's bits, and float16 without an instruction for it. */
#ifndef KERNELS_ISA_HALF_H
#define KERNELS_ISA_HALF_H

#include <stdint.h>
#include <string.h>

#include "kernels/isa/arithmetic.h"

static inline uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* What to add to the bits of a float16, once shifted into place, to give it a float's exponent bias. */
#define HALF_REBIAS ((127u - 15) << 23)

/* No step meets a denormal float, so these hold while denormals are flushed. */
static inline float widen_half(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffu;
    const uint32_t bits = magnitude < 0x400    ? bits_of((float)(int32_t)magnitude * 0x1p-24f)
                          : magnitude < 0x7c00 ? (magnitude << 13) + HALF_REBIAS
                                               : (magnitude << 13) | 0x7f800000;
    return float_of(bits | (half & 0x8000u) << 16);
}

static inline uint16_t narrow_half(float x) {
    const uint32_t magnitude = bits_of(x) & 0x7fffffff;
    /* Floats near one half are 2^-24 apart, as denormal halves are, so the addition does the rounding. */
    const uint32_t denormal = bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f);
    const uint32_t normal = (magnitude - HALF_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t code = magnitude > 0x7f800000          ? 0x7e00
                          : magnitude < bits_of(0x1p-14f) ? denormal
                                                          : MIN(normal, 0x7c00u);
    return code | (bits_of(x) >> 16 & 0x8000);
}

#endif
