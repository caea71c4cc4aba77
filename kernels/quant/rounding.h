/* Between vectors of floats and bytes, for *.isa.c files. */
#ifndef KERNELS_QUANT_ROUNDING_H
#define KERNELS_QUANT_ROUNDING_H

#include "kernels/isa/simd.h"

/* saturate(round(v) + zero), with ties to even. NaN gives `low`. */
INLINE VecI vec_quantize(Vec v, int32_t zero, int32_t low, int32_t high) {
    /* From 2^23 on a float has no fraction, and consecutive integers have consecutive bit patterns. */
    const Vec shift = vec_splat(0x1.8p23f);
    const Vec bounded = vec_min(vec_max(v, vec_splat(low - zero)), vec_splat(high - zero));
    return (VecI)(bounded + shift) - ((VecI)shift - zero);
}

/* The low bytes of the first `count` lanes. */
INLINE void vec_store_bytes(uint8_t *target, VecI v, size_t count) {
#if LANES == 16
    _mm_mask_storeu_epi8(target, (__mmask16)_bzhi_u32(0xffff, (unsigned)count),
                         _mm512_cvtepi32_epi8((__m512i)v));
#else
#if LANES == 8
    if (count == LANES) {
        const __m256i bytes = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
        _mm_storel_epi64((__m128i *)target, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes),
                                                               _mm256_extracti128_si256(bytes, 1)));
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        target[i] = (uint8_t)v[i];
#endif
}

/* LANES bytes, one to a lane. */
INLINE VecI vec_load_bytes(const uint8_t *source) {
#if LANES == 16
    return (VecI)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)source));
#elif LANES == 8
    return (VecI)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)source));
#else
    return (VecI){source[0], source[1], source[2], source[3]};
#endif
}

#endif
