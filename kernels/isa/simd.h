/* The vector layer: one vector of the instruction set being compiled. This folder is the only place that
 * names intrinsics. Arithmetic, bitwise and comparison operators apply to the types directly; a comparison
 * gives a VecI of all-ones and zeros. Nothing here needs alignment or touches memory past the count given.
 *
 * A set's header defines LANES and REGISTERS, includes simd_types.h, and defines what is declared
 * below. */
#ifndef KERNELS_ISA_SIMD_H
#define KERNELS_ISA_SIMD_H

#if defined(SIMD_AVX512)
#include "kernels/isa/simd_avx512.h"
#elif defined(SIMD_AVX2)
#include "kernels/isa/simd_avx2.h"
#elif defined(SIMD_NEON)
#include "kernels/isa/simd_neon.h"
#else
#include "kernels/isa/simd_generic.h"
#endif

/* Keeps the compiler from loading `v` again for each instruction that uses it. */
INLINE Vec vec_in_register(Vec v);
/* The first `count` (at most LANES) elements; the other lanes are zero. */
INLINE Vec vec_load_first(const float *source, size_t count);
INLINE void vec_store_first(float *target, Vec v, size_t count);
/* a * b + c */
INLINE Vec vec_fma(Vec a, Vec b, Vec c);
/* sum + a * b, in the register of `sum`: for loops that have none to spare. */
INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b);
INLINE Vec vec_select(VecI mask, Vec yes, Vec no);
INLINE bool vec_any(VecI mask);
/* Both give `b` when either is NaN, so vec_max(bound, x) keeps a NaN in x. */
INLINE Vec vec_max(Vec a, Vec b);
INLINE Vec vec_min(Vec a, Vec b);
INLINE Vec vec_sqrt(Vec v);
INLINE float vec_sum(Vec v);
INLINE float vec_largest(Vec v);
/* v 2^n, for whole n within +-200. */
INLINE Vec vec_scale_by_power(Vec v, Vec n);
/* To the nearest, ties to even, for numbers within +-2^22. */
INLINE VecI vec_round(Vec v);

/* LANES / 2 floats as doubles. */
INLINE Wide wide_load(const float *source);
/* LANES float16 numbers. */
INLINE Vec vec_load_halves(const uint16_t *source);
INLINE void vec_store_halves(uint16_t *target, Vec v);
/* LANES unsigned numbers, one to a lane. */
INLINE VecI vec_load_shorts(const uint16_t *source);
INLINE VecI vec_load_bytes(const uint8_t *source);
/* The first `count` (at most LANES) of them; the other lanes are zero. */
INLINE VecI vec_load_first_bytes(const uint8_t *source, size_t count);
/* Each of the vector's 4 LANES bytes replaced by that entry of the table. */
INLINE VecI vec_look_up_bytes(const uint8_t table[256], VecI bytes);
/* The low bytes of the first `count` lanes. */
INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count);
/* The first `count` of the vector's 4 LANES bytes. */
INLINE void vec_store_first_bytes(uint8_t *target, VecI bytes, size_t count);
/* The 4 LANES numbers, which fit 16 bits, each clipped to [0, 255], as bytes in order. */
INLINE VecI vec_pack_bytes(VecI a, VecI b, VecI c, VecI d);

/* In each lane, the sum of the products of the two 16-bit halves of `a` and `b`. */
INLINE VecI vec_dot_pairs(VecI a, VecI b);
/* Adds to each lane the four products of its unsigned bytes in `u` and its signed bytes in `s`. Two constants
 * tell how a set falls short of that:
 * - DOT_SATURATES: the first two products, and the last two, must have a sum that fits 16 bits.
 * - DOT_OFFSET: if it is 128, the bytes of `u` are taken as signed too. vec_dot_operand makes them so, which
 *   leaves them that much too small. Bytes below 128 need no such step. */
INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s);

INLINE VecI vec_dot_operand(VecI u) {
    return DOT_OFFSET ? u ^ (int32_t)0x80808080 : u;
}

/* For up to eight steps with `u` below 16, which may be kept in 16 bits. vec_dot_small_total then gives what
 * vec_dot_quads would have. Where DOT_SATURATES, the sums must start at zero. */
#if DOT_SATURATES
INLINE VecI vec_dot_small(VecI partial, VecI u, VecI s);

INLINE VecI vec_dot_small_total(VecI partial) {
    return vec_dot_pairs(partial, int_splat(0x00010001));
}
#else
INLINE VecI vec_dot_small(VecI partial, VecI u, VecI s) {
    return vec_dot_quads(partial, u, s);
}

INLINE VecI vec_dot_small_total(VecI partial) {
    return partial;
}
#endif

/* Two steps of vec_dot_quads. Where DOT_SATURATES, the four products in the same halves must fit 16 bits. */
INLINE VecI vec_dot_couple(VecI sum, VecI u, VecI s, VecI next_u, VecI next_s) {
#if DOT_SATURATES
    return ints_accumulate(sum, vec_dot_small_total(vec_dot_small(vec_dot_halves(u, s), next_u, next_s)));
#else
    return vec_dot_quads(vec_dot_quads(sum, u, s), next_u, next_s);
#endif
}

/* `count` is at most LANES, and nearly always that. */
INLINE Vec vec_load_some(const float *source, size_t count) {
    return count == LANES ? vec_load(source) : vec_load_first(source, count);
}

INLINE void vec_store_some(float *target, Vec v, size_t count) {
    if (count == LANES)
        vec_store(target, v);
    else
        vec_store_first(target, v, count);
}

/* saturate(round(v) + zero), with ties to even. NaN gives `low`. */
INLINE VecI vec_quantize(Vec v, int32_t zero, int32_t low, int32_t high) {
    return vec_round(vec_min(vec_max(v, vec_splat(low - zero)), vec_splat(high - zero))) + zero;
}

#endif
