/* simd.h for AVX-512, with or without VNNI. */
#ifndef KERNELS_ISA_SIMD_AVX512_H
#define KERNELS_ISA_SIMD_AVX512_H

#define LANES 16
#define REGISTERS 32
#define DOT_OFFSET 0
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

#include "kernels/isa/simd_types.h"
#include "kernels/isa/x86.h"

INLINE __mmask16 first_lanes(size_t count) {
    return (__mmask16)((1u << count) - 1);
}

INLINE Vec vec_load_first(const float *source, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), source);
}

INLINE void vec_store_first(float *target, Vec v, size_t count) {
    _mm512_mask_storeu_ps(target, first_lanes(count), v);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b) {
    return vec_fma(a, b, sum);
}

INLINE Vec vec_select(VecI mask, Vec yes, Vec no) {
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)mask), no, yes);
}

INLINE bool vec_any(VecI mask) {
    return _mm512_movepi32_mask((__m512i)mask);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return _mm512_min_ps(a, b);
}

INLINE Vec vec_sqrt(Vec v) {
    return _mm512_sqrt_ps(v);
}

INLINE float vec_sum(Vec v) {
    return _mm512_reduce_add_ps(v);
}

INLINE float vec_largest(Vec v) {
    return _mm512_reduce_max_ps(v);
}

INLINE Vec vec_scale_by_power(Vec v, Vec n) {
    return _mm512_scalef_ps(v, n);
}

INLINE VecI vec_round(Vec v) {
    return (VecI)_mm512_cvtps_epi32(v);
}

INLINE Wide wide_load(const float *source) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(source));
}

INLINE Vec vec_load_halves(const uint16_t *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)source));
}

INLINE void vec_store_halves(uint16_t *target, Vec v) {
    _mm256_storeu_si256((void *)target, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE VecI vec_load_shorts(const uint16_t *source) {
    return (VecI)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)source));
}

INLINE VecI vec_load_bytes(const uint8_t *source) {
    return (VecI)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)source));
}

INLINE VecI vec_load_first_bytes(const uint8_t *source, size_t count) {
    return (VecI)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), source));
}

/* For each 16 bits, the entry that its low byte names, in that byte. The table is read as 128 pairs. */
INLINE __m512i look_up_low_bytes(const uint8_t table[256], __m512i indices) {
    const __m512i pair = _mm512_srli_epi16(indices, 1);
    const __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pair,
                                                  _mm512_loadu_si512(table + 64)),
                  high = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pair,
                                                   _mm512_loadu_si512(table + 192));
    const __m512i pairs =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)), low, high);
    return _mm512_mask_srli_epi16(pairs, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), pairs, 8);
}

INLINE VecI vec_look_up_bytes(const uint8_t table[256], VecI bytes) {
    const __m512i even = look_up_low_bytes(table, (__m512i)bytes),
                  odd = look_up_low_bytes(table, _mm512_srli_epi16((__m512i)bytes, 8));
    return ((VecI)even & 0x00ff00ff) | (VecI)_mm512_slli_epi16(odd, 8);
}

INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count) {
    _mm_mask_storeu_epi8(target, first_lanes(count), _mm512_cvtepi32_epi8((__m512i)v));
}

INLINE void vec_store_first_bytes(uint8_t *target, VecI bytes, size_t count) {
    _mm512_mask_storeu_epi8(target, count < 64 ? (1ull << count) - 1 : ~0ull, (__m512i)bytes);
}

/* Packing works within each 128 bits, which interleaves the four. */
INLINE VecI vec_pack_bytes(VecI a, VecI b, VecI c, VecI d) {
    const VecI order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                              _mm512_packs_epi32((__m512i)c, (__m512i)d));
    return (VecI)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

INLINE VecI vec_dot_pairs(VecI a, VecI b) {
    return (VecI)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

#ifdef SIMD_DOT
#define DOT_SATURATES 0

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    IN_PLACE("vpdpbusd", sum, u, s, (VecI)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)u, (__m512i)s));
    return sum;
}
#else
#define DOT_SATURATES 1

/* The first step of vec_dot_small. */
INLINE VecI vec_dot_halves(VecI u, VecI s) {
    return (VecI)_mm512_maddubs_epi16((__m512i)u, (__m512i)s);
}

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    return ints_accumulate(sum, vec_dot_pairs(vec_dot_halves(u, s), int_splat(0x00010001)));
}

INLINE VecI vec_dot_small(VecI partial, VecI u, VecI s) {
    return ints_in_register(
        (VecI)_mm512_add_epi16((__m512i)partial, _mm512_maddubs_epi16((__m512i)u, (__m512i)s)));
}
#endif

#endif
