/* One vector of the instruction set being compiled, for *.isa.c files. Arithmetic, bitwise and comparison
 * operators apply to the types directly; a comparison gives a VecI of all-ones and zeros.
 * Nothing here needs alignment or touches memory past the count given. */
#ifndef KERNELS_ISA_SIMD_H
#define KERNELS_ISA_SIMD_H

#include "kernels/isa/arithmetic.h"
#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
/* Before a loop with a small constant count, so that arrays of vectors stay in registers. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLL /* with a check on every access, the unrolled kernels take minutes to compile */
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float Vec __attribute__((vector_size(LANES * 4)));
typedef int32_t VecI __attribute__((vector_size(LANES * 4)));
typedef Vec UnalignedVec __attribute__((aligned(4)));

INLINE Vec vec_splat(float x) {
    return x - (Vec){0};
}

INLINE Vec vec_load(const float *source) {
    return *(const UnalignedVec *)source;
}

INLINE void vec_store(float *target, Vec v) {
    *(UnalignedVec *)target = v;
}

/* Keeps the compiler from loading `v` again for each instruction that uses it. */
INLINE Vec vec_in_register(Vec v) {
#if LANES > 4
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE VecI vec_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    VecI v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

/* The first `count` (at most LANES) elements; the other lanes are zero. */
INLINE Vec vec_load_first(const float *source, size_t count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)_bzhi_u32(0xffff, (unsigned)count), source);
#elif LANES == 8
    return _mm256_maskload_ps(source, (__m256i)(vec_lane_numbers() < (int32_t)count));
#else
    Vec v = {0};
    memcpy(&v, source, count * sizeof(float));
    return v;
#endif
}

INLINE void vec_store_first(float *target, Vec v, size_t count) {
#if LANES == 16
    _mm512_mask_storeu_ps(target, (__mmask16)_bzhi_u32(0xffff, (unsigned)count), v);
#elif LANES == 8
    /* AVX2's masked store is microcoded on AMD. */
    if (count == LANES) {
        vec_store(target, v);
        return;
    }
    for (size_t i = 0; i < count; i++)
        target[i] = v[i];
#else
    memcpy(target, &v, count * sizeof(float));
#endif
}

/* a * b + c */
INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
#if LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE Vec vec_select(VecI mask, Vec yes, Vec no) {
#if LANES == 16
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)mask), no, yes);
#elif LANES == 8
    return _mm256_blendv_ps(no, yes, (Vec)mask);
#else
    return (Vec)((mask & (VecI)yes) | (~mask & (VecI)no));
#endif
}

/* Both give `b` when either is NaN, so vec_max(bound, x) keeps a NaN in x. */
INLINE Vec vec_max(Vec a, Vec b) {
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#else
    return vec_select(a > b, a, b);
#endif
}

INLINE Vec vec_min(Vec a, Vec b) {
#if LANES == 16
    return _mm512_min_ps(a, b);
#elif LANES == 8
    return _mm256_min_ps(a, b);
#else
    return vec_select(a < b, a, b);
#endif
}

INLINE Vec vec_abs(Vec v) {
    return (Vec)((VecI)v & INT32_MAX);
}

INLINE Vec vec_sqrt(Vec v) {
#if LANES == 16
    return _mm512_sqrt_ps(v);
#elif LANES == 8
    return _mm256_sqrt_ps(v);
#else
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = __builtin_sqrtf(v[lane]);
    return v;
#endif
}

INLINE float vec_sum(Vec v) {
#if LANES == 16
    return _mm512_reduce_add_ps(v);
#elif LANES == 8
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    return (half[0] + half[2]) + (half[1] + half[3]);
#else
    return (v[0] + v[2]) + (v[1] + v[3]);
#endif
}

INLINE float vec_largest(Vec v) {
#if LANES == 16
    return _mm512_reduce_max_ps(v);
#else
    float largest = v[0];
    UNROLL
    for (int lane = 1; lane < LANES; lane++)
        largest = MAX(largest, v[lane]);
    return largest;
#endif
}

#endif
