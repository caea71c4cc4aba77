/* simd.h for AVX2, with or without the 256-bit form of VNNI. */
#ifndef KERNELS_ISA_SIMD_AVX2_H
#define KERNELS_ISA_SIMD_AVX2_H

#define LANES 8
#define REGISTERS 16
#define DOT_OFFSET 0
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15

#include "kernels/isa/simd_types.h"
#include "kernels/isa/x86.h"

INLINE Vec vec_load_first(const float *source, size_t count) {
    return _mm256_maskload_ps(source, (__m256i)(vec_lane_numbers() < (int32_t)count));
}

/* The masked store is microcoded on AMD. */
INLINE void vec_store_first(float *target, Vec v, size_t count) {
    if (count == LANES) {
        vec_store(target, v);
        return;
    }
    for (size_t i = 0; i < count; i++)
        target[i] = v[i];
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vec vec_accumulate(Vec sum, Vec a, Vec b) {
    IN_PLACE("vfmadd231ps", sum, a, b, vec_fma(a, b, sum));
    return sum;
}

INLINE Vec vec_select(VecI mask, Vec yes, Vec no) {
    return _mm256_blendv_ps(no, yes, (Vec)mask);
}

INLINE bool vec_any(VecI mask) {
    return _mm256_movemask_ps((Vec)mask);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return _mm256_min_ps(a, b);
}

INLINE Vec vec_sqrt(Vec v) {
    return _mm256_sqrt_ps(v);
}

INLINE float vec_sum(Vec v) {
    const __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    return (half[0] + half[2]) + (half[1] + half[3]);
}

INLINE float vec_largest(Vec v) {
    __m128 largest = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    largest = _mm_max_ps(largest, _mm_movehl_ps(largest, largest));
    return MAX(largest[0], largest[1]);
}

INLINE VecI vec_round(Vec v) {
    return (VecI)_mm256_cvtps_epi32(v);
}

INLINE Vec vec_scale_by_power(Vec v, Vec n) {
    return scale_by_two_powers(v, vec_round(n));
}

INLINE Wide wide_load(const float *source) {
    return _mm256_cvtps_pd(_mm_loadu_ps(source));
}

INLINE Vec vec_load_halves(const uint16_t *source) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)source));
}

INLINE void vec_store_halves(uint16_t *target, Vec v) {
    _mm_storeu_si128((void *)target, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE VecI vec_load_shorts(const uint16_t *source) {
    return (VecI)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)source));
}

INLINE VecI vec_load_bytes(const uint8_t *source) {
    int64_t bytes;
    memcpy(&bytes, source, sizeof bytes);
    return (VecI)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

INLINE VecI vec_load_first_bytes(const uint8_t *source, size_t count) {
    return count == LANES ? vec_load_bytes(source) : load_bytes_singly(source, count);
}

/* Sixteen entries at a time. An index past them gets its top bit set, for which the shuffle gives 0. */
INLINE VecI vec_look_up_bytes(const uint8_t table[256], VecI bytes) {
    __m256i found = {0}, indices = (__m256i)bytes;
    UNROLL
    for (int first = 0; first < 256; first += 16) {
        const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + first)));
        found |= _mm256_shuffle_epi8(entries, _mm256_adds_epu8(indices, _mm256_set1_epi8(0x70)));
        indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
    }
    return (VecI)found;
}

INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count) {
    const __m256i halves = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    if (count == LANES) {
        memcpy(target, &bytes, sizeof bytes);
        return;
    }
    for (size_t i = 0; i < count; i++, bytes >>= 8)
        target[i] = (uint8_t)bytes;
}

INLINE void vec_store_first_bytes(uint8_t *target, VecI bytes, size_t count) {
    memcpy(target, &bytes, count);
}

/* Packing works within each 128 bits, which interleaves the four. */
INLINE VecI vec_pack_bytes(VecI a, VecI b, VecI c, VecI d) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                              _mm256_packs_epi32((__m256i)c, (__m256i)d));
    const VecI order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (VecI)_mm256_permutevar8x32_epi32(bytes, (__m256i)order);
}

INLINE VecI vec_dot_pairs(VecI a, VecI b) {
    return (VecI)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#ifdef SIMD_DOT
#define DOT_SATURATES 0

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    IN_PLACE("%{vex%} vpdpbusd", sum, u, s, (VecI)_mm256_dpbusd_epi32((__m256i)sum, (__m256i)u, (__m256i)s));
    return sum;
}
#else
#define DOT_SATURATES 1

/* The first step of vec_dot_small. */
INLINE VecI vec_dot_halves(VecI u, VecI s) {
    return (VecI)_mm256_maddubs_epi16((__m256i)u, (__m256i)s);
}

INLINE VecI vec_dot_quads(VecI sum, VecI u, VecI s) {
    return ints_accumulate(sum, vec_dot_pairs(vec_dot_halves(u, s), int_splat(0x00010001)));
}

INLINE VecI vec_dot_small(VecI partial, VecI u, VecI s) {
    return ints_in_register(
        (VecI)_mm256_add_epi16((__m256i)partial, _mm256_maddubs_epi16((__m256i)u, (__m256i)s)));
}
#endif

#endif
