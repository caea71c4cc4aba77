/* From sums of bytes back to bytes, for files on the vector layer. */
#ifndef KERNELS_QUANT_REQUANTIZE_H
#define KERNELS_QUANT_REQUANTIZE_H

#include "kernels/isa/simd.h"
#include "kernels/quant/quantize.h"

/* The bounds are counted from the zero point, which is added after rounding so that ties go to even. */
typedef struct {
    Vec low, high;
    VecI zero;
} ByteRounding;

INLINE ByteRounding byte_rounding(ByteQuantization q) {
    return (ByteRounding){vec_splat((float)(q.low - q.zero)), vec_splat((float)(q.high - q.zero)),
                          int_splat(q.zero)};
}

/* For unsigned bytes, with a clip whose bounds are in steps. */
INLINE ByteRounding clipped_rounding(int32_t zero, bool clips, float low, float high) {
    const float least = (float)-zero, most = (float)(UINT8_MAX - zero);
    return (ByteRounding){vec_splat(clips ? CLAMP(low, least, most) : least),
                          vec_splat(clips ? CLAMP(high, least, most) : most), int_splat(zero)};
}

INLINE VecI round_to_steps(const ByteRounding *rounding, Vec steps) {
    return vec_round(vec_min(vec_max(steps, rounding->low), rounding->high));
}

INLINE VecI round_to_byte(const ByteRounding *rounding, Vec steps) {
    return round_to_steps(rounding, steps) + rounding->zero;
}

/* A ByteBinary that adds, in steps of its result. */
typedef struct {
    Vec a_scale, b_scale, b_offset;
    ByteRounding rounding;
} ByteAdder;

INLINE ByteAdder byte_adder(const ByteBinary *sum) {
    const float b_scale = sum->b.scale / sum->y.scale;
    return (ByteAdder){vec_splat(sum->a.scale / sum->y.scale), vec_splat(b_scale),
                       vec_splat(-b_scale * (float)sum->b.zero), byte_rounding(sum->y)};
}

/* `a` is counted from its zero point, and `b` is the bytes as they are. */
INLINE VecI add_to_byte(const ByteAdder *adder, VecI a, VecI b) {
    const Vec other = vec_fma(vec_from_int(b), adder->b_scale, adder->b_offset);
    return round_to_byte(&adder->rounding, vec_fma(vec_from_int(a), adder->a_scale, other));
}

/* Vector `v` of a row of `count` bytes, which ends within the last of `vectors`. */
INLINE VecI load_row_bytes(const uint8_t *row, size_t count, int v, int vectors) {
    const uint8_t *first = row + v * LANES;
    return v < vectors - 1 ? vec_load_bytes(first) : vec_load_first_bytes(first, count - (size_t)v * LANES);
}

INLINE void store_row_bytes(uint8_t *row, VecI bytes, size_t count, int vectors) {
    if (__builtin_expect(count == (size_t)vectors * LANES, 1))
        memcpy(row, &bytes, (size_t)vectors * LANES);
    else
        vec_store_first_bytes(row, bytes, count);
}

#endif
