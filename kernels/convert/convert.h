/* Vectorized conversions between float and the other common number types. Source and target do not overlap.
 */
#ifndef KERNELS_CONVERT_CONVERT_H
#define KERNELS_CONVERT_CONVERT_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

/* These truncate and saturate, and give 0 for NaN, where a C cast would be undefined. */
static inline int32_t truncate_to_int32(double x) {
    return x >= 0x1p31 ? INT32_MAX : x > -0x1p31 ? (int32_t)x : x < 0 ? INT32_MIN : 0;
}

static inline int64_t truncate_to_int64(double x) {
    return x >= 0x1p63 ? INT64_MAX : x > -0x1p63 ? (int64_t)x : x < 0 ? INT64_MIN : 0;
}

/* A negative number wraps. */
static inline uint64_t truncate_to_uint64(double x) {
    return x >= 0x1p64 ? UINT64_MAX : x >= 0 ? (uint64_t)x : (uint64_t)truncate_to_int64(x);
}

typedef struct {
    void (*to_float)(const void *source, float *target, size_t count);
    void (*from_float)(const float *source, void *target, size_t count);
} FloatConversion;

typedef struct {
    FloatConversion f16, bf16, f64, boolean, i8, u8, i16, u16, i32, i64;
} ConvertKernels;

ISA_TABLE(ConvertKernels, convert_kernels)

#endif
