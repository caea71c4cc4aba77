/* The types of simd.h, and what every instruction set does alike. LANES is defined before. */
#ifndef KERNELS_ISA_SIMD_TYPES_H
#define KERNELS_ISA_SIMD_TYPES_H

#include "kernels/isa/arithmetic.h"
#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
/* Before a loop with a small constant count, so that arrays of vectors stay in registers. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(SIMD_PORTABLE)
#define UNROLL /* with a check on every access, the unrolled kernels take minutes to compile */
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#define CACHE_LINE 64

typedef float Vec __attribute__((vector_size(LANES * 4)));
typedef int32_t VecI __attribute__((vector_size(LANES * 4)));
typedef uint32_t VecU __attribute__((vector_size(LANES * 4)));
typedef double Wide __attribute__((vector_size(LANES * 4)));
typedef Vec UnalignedVec __attribute__((aligned(4)));
typedef VecI UnalignedVecI __attribute__((aligned(1)));

INLINE Vec vec_splat(float x) {
    return x - (Vec){0};
}

INLINE VecI int_splat(int32_t x) {
    return x + (VecI){0};
}

INLINE Vec vec_load(const float *source) {
    return *(const UnalignedVec *)source;
}

INLINE void vec_store(float *target, Vec v) {
    *(UnalignedVec *)target = v;
}

INLINE VecI int_load(const void *source) {
    return *(const UnalignedVecI *)source;
}

INLINE void int_store(void *target, VecI v) {
    *(UnalignedVecI *)target = v;
}

/* Four bytes in every lane. */
INLINE VecI int_broadcast(const void *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return int_splat(word);
}

INLINE Vec vec_from_int(VecI v) {
    return __builtin_convertvector(v, Vec);
}

INLINE Vec vec_abs(Vec v) {
    return (Vec)((VecI)v & INT32_MAX);
}

INLINE VecI vec_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return int_load(numbers);
}

/* vec_load_first_bytes for sets with no masked load of bytes. */
INLINE VecI load_bytes_singly(const uint8_t *source, size_t count) {
    VecI v = {0};
    for (size_t i = 0; i < count; i++)
        v[i] = source[i];
    return v;
}

/* vec_scale_by_power for sets with no instruction for it: in two halves, since 2^n may be out of range. */
INLINE Vec scale_by_two_powers(Vec v, VecI n) {
    const VecI half = n >> 1;
    return v * (Vec)((VecU)(half + 127) << 23) * (Vec)((VecU)(n - half + 127) << 23);
}

#endif
