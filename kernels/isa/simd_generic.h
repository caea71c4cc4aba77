/* simd.h in plain C, for any processor. */
#ifndef KERNELS_ISA_SIMD_GENERIC_H
#define KERNELS_ISA_SIMD_GENERIC_H

#define LANES 4
#define REGISTERS 16
#define DOT_SATURATES 0
#define DOT_OFFSET 0
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7

#include "kernels/isa/half.h"
#include "kernels/isa/simd_types.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef int16_t Shorts __attribute__((vector_size(LANES * 4)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(LANES * 4)));

INLINE Vec vec_in_register(Vec v) {
    return v;
}

INLINE Vec vec_load_first(const float *source, size_t count) {
    Vec v = {0};
    memcpy(&v, source, count * sizeof(float));
    return v;
}

INLINE void vec_store_first(float *target, Vec v, size_t count) {
    memcpy(target, &v, count * sizeof(float));
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return a * b + c;
}

INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b) {
    return vec_fma(a, b, sum);
}

INLINE Vec vec_select(VecI mask, Vec yes, Vec no) {
    return (Vec)((mask & (VecI)yes) | (~mask & (VecI)no));
}

INLINE bool vec_any(VecI mask) {
    return (mask[0] | mask[1]) | (mask[2] | mask[3]);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return vec_select(a > b, a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return vec_select(a < b, a, b);
}

INLINE Vec vec_sqrt(Vec v) {
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = __builtin_sqrtf(v[lane]);
    return v;
}

INLINE float vec_sum(Vec v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}

INLINE float vec_largest(Vec v) {
    const float even = MAX(v[0], v[2]), odd = MAX(v[1], v[3]);
    return MAX(even, odd);
}

/* From 2^23 on a float has no fraction, and consecutive integers have consecutive bit patterns. */
INLINE VecI vec_round(Vec v) {
    const Vec shift = vec_splat(0x1.8p23f);
    return (VecI)(v + shift) - (VecI)shift;
}

INLINE Vec vec_scale_by_power(Vec v, Vec n) {
    return scale_by_two_powers(v, vec_round(n));
}

INLINE Wide wide_load(const float *source) {
    return (Wide){source[0], source[1]};
}

INLINE Vec vec_load_halves(const uint16_t *source) {
    return (Vec){widen_half(source[0]), widen_half(source[1]), widen_half(source[2]), widen_half(source[3])};
}

INLINE void vec_store_halves(uint16_t *target, Vec v) {
    for (int lane = 0; lane < LANES; lane++)
        target[lane] = narrow_half(v[lane]);
}

INLINE VecI vec_load_shorts(const uint16_t *source) {
    return (VecI){source[0], source[1], source[2], source[3]};
}

INLINE VecI vec_load_bytes(const uint8_t *source) {
    return (VecI){source[0], source[1], source[2], source[3]};
}

INLINE VecI vec_load_first_bytes(const uint8_t *source, size_t count) {
    return count == LANES ? vec_load_bytes(source) : load_bytes_singly(source, count);
}

INLINE VecI vec_look_up_bytes(const uint8_t table[256], VecI bytes) {
    uint8_t entries[sizeof bytes];
    int_store(entries, bytes);
    for (size_t i = 0; i < sizeof entries; i++)
        entries[i] = table[entries[i]];
    return int_load(entries);
}

INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count) {
    for (size_t i = 0; i < count; i++)
        target[i] = (uint8_t)v[i];
}

INLINE void vec_store_first_bytes(uint8_t *target, VecI bytes, size_t count) {
    memcpy(target, &bytes, count);
}

INLINE VecI vec_pack_bytes(VecI a, VecI b, VecI c, VecI d) {
    const VecI parts[] = {a, b, c, d};
    uint8_t bytes[sizeof(VecI)];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)CLAMP(parts[i / LANES][i % LANES], 0, UINT8_MAX);
    return int_load(bytes);
}

INLINE VecI vec_dot_pairs(VecI a, VecI b) {
#ifdef __SSE2__
    return (VecI)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return ((VecI)((VecU)a << 16) >> 16) * ((VecI)((VecU)b << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    const Shorts even = (Shorts)((UnsignedShorts)s << 8) >> 8, odd = (Shorts)s >> 8;
    return sum + vec_dot_pairs(u & 0x00ff00ff, (VecI)even) +
           vec_dot_pairs((VecI)((UnsignedShorts)u >> 8), (VecI)odd);
}

#endif
