/* Plain loops that the compiler vectorizes, and the vector layer for float16. */
#include "kernels/convert/convert.h"

#include "kernels/isa/half.h"
#include "kernels/isa/simd.h"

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
    for (; i + LANES <= count; i += LANES)
        vec_store(target + i, vec_load_halves(halves + i));
    for (; i < count; i++)
        target[i] = widen_half(halves[i]);
}

static void f16_from_float(const float *source, void *target, size_t count) {
    uint16_t *halves = target;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store_halves(halves + i, vec_load(source + i));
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
