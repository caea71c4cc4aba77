/* Plain loops that the compiler vectorizes, and F16C where there is one. */
#include "kernels/convert/convert.h"

#include "kernels/isa/simd.h"

INLINE uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* What to add to the bits of a float16, once shifted into place, to give it a float's exponent bias. */
#define HALF_REBIAS ((127u - 15) << 23)

/* No step meets a denormal float, so these hold while denormals are flushed. */
INLINE float widen_half(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffu;
    const uint32_t bits = magnitude < 0x400    ? bits_of((float)(int32_t)magnitude * 0x1p-24f)
                          : magnitude < 0x7c00 ? (magnitude << 13) + HALF_REBIAS
                                               : (magnitude << 13) | 0x7f800000;
    return float_of(bits | (half & 0x8000u) << 16);
}

INLINE uint16_t narrow_half(float x) {
    const uint32_t magnitude = bits_of(x) & 0x7fffffff;
    /* Floats near one half are 2^-24 apart, as denormal halves are, so the addition does the rounding. */
    const uint32_t denormal = bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f);
    const uint32_t normal = (magnitude - HALF_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t code = magnitude > 0x7f800000          ? 0x7e00
                          : magnitude < bits_of(0x1p-14f) ? denormal
                                                          : MIN(normal, 0x7c00u);
    return code | (bits_of(x) >> 16 & 0x8000);
}

INLINE uint16_t narrow_bfloat(float x) {
    const uint32_t bits = bits_of(x);
    return ((bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* truncate_to_int32 as selections, which vectorize. */
INLINE int32_t truncate_float(float x) {
    const float low = x > -0x1p31f ? x : x < 0 ? -0x1p31f : 0;
    return (int32_t)(low < 0x1p31f ? low : 0) | (low < 0x1p31f ? 0 : INT32_MAX);
}

static void f16_to_float(const void *source, float *target, size_t count) {
    const uint16_t *halves = source;
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(target + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(halves + i))));
#endif
    for (; i < count; i++)
        target[i] = widen_half(halves[i]);
}

static void f16_from_float(const float *source, void *target, size_t count) {
    uint16_t *halves = target;
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(halves + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(source + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; i < count; i++)
        halves[i] = narrow_half(source[i]);
}

#define DEFINE_CONVERSION(name, T, widen, narrow)                                                      \
    static void name##_to_float(const void *restrict source, float *restrict target, size_t count) {   \
        for (size_t i = 0; i < count; i++) {                                                           \
            const T x = ((const T *)source)[i];                                                        \
            target[i] = widen;                                                                         \
        }                                                                                              \
    }                                                                                                  \
    static void name##_from_float(const float *restrict source, void *restrict target, size_t count) { \
        for (size_t i = 0; i < count; i++) {                                                           \
            const float x = source[i];                                                                 \
            ((T *)target)[i] = narrow;                                                                 \
        }                                                                                              \
    }
DEFINE_CONVERSION(bf16, uint16_t, float_of((uint32_t)x << 16), narrow_bfloat(x))
DEFINE_CONVERSION(f64, double, x, x)
DEFINE_CONVERSION(boolean, uint8_t, x, x != 0)
DEFINE_CONVERSION(i8, int8_t, x, truncate_float(x))
DEFINE_CONVERSION(u8, uint8_t, x, truncate_float(x))
DEFINE_CONVERSION(i16, int16_t, x, truncate_float(x))
DEFINE_CONVERSION(u16, uint16_t, x, truncate_float(x))
DEFINE_CONVERSION(i32, int32_t, x, truncate_float(x))
DEFINE_CONVERSION(i64, int64_t, x, truncate_to_int64(x))

#define ENTRY(name) .name = {name##_to_float, name##_from_float}

const ConvertKernels ISA_NAME(convert_kernels) = {
    ENTRY(f16), ENTRY(bf16), ENTRY(f64), ENTRY(boolean), ENTRY(i8),
    ENTRY(u8),  ENTRY(i16),  ENTRY(u16), ENTRY(i32),     ENTRY(i64),
};
