/* In place of <immintrin.h>, for a CPU that lacks the instructions: SIMDe, and those that its 0.7.4 does not
 * have, as Intel's manual describes them. The makefile includes this before each kernel. */
#ifndef TESTS_UNIT_KERNELS_SIMDE_H
#define TESTS_UNIT_KERNELS_SIMDE_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

#include "kernels/isa/half.h"

#include <math.h>

#define __mmask16 simde__mmask16 // NOLINT(bugprone-reserved-identifier)

/* A vector of type Result whose lanes, of type To, are `expression` of x, the same lane of `source`. */
#define EACH_LANE(Result, To, From, source, expression)    \
    ({                                                     \
        const __auto_type whole_ = source;                 \
        To lanes_[sizeof(Result) / sizeof(To)];            \
        for (size_t i_ = 0; i_ < COUNT_OF(lanes_); i_++) { \
            const From x = ((const From *)&whole_)[i_];    \
            lanes_[i_] = (To)(expression);                 \
        }                                                  \
        Result result_;                                    \
        memcpy(&result_, lanes_, sizeof result_);          \
        result_;                                           \
    })

static inline void copy_masked(void *target, const void *source, uint64_t mask, size_t lanes, size_t size) {
    for (size_t i = 0; i < lanes; i++)
        if (mask >> i & 1)
            memcpy((char *)target + i * size, (const char *)source + i * size, size);
}

#define STORE_MASKED(target, mask, v, size)                             \
    ({                                                                  \
        const __auto_type whole = v;                                    \
        copy_masked(target, &whole, mask, sizeof whole / (size), size); \
    })
#define LOAD_MASKED(Result, mask, source, size)                         \
    ({                                                                  \
        Result whole = {0};                                             \
        copy_masked(&whole, source, mask, sizeof whole / (size), size); \
        whole;                                                          \
    })

/* By halves, as compilers do it. */
static inline float reduce_lanes(simde__m512 v, int largest) {
    for (int half = 8; half; half /= 2)
        for (int i = 0; i < half; i++)
            v[i] = largest ? MAX(v[i], v[i + half]) : v[i] + v[i + half];
    return v[0];
}

#define _mm512_cvtepi32_epi8(v) EACH_LANE(simde__m128i, uint8_t, int32_t, v, x)
#define _mm512_cvtepu16_epi32(v) EACH_LANE(simde__m512i, int32_t, uint16_t, v, x)
#define _mm512_cvtepu8_epi32(v) EACH_LANE(simde__m512i, int32_t, uint8_t, v, x)
#define _mm512_cvtph_ps(v) EACH_LANE(simde__m512, float, uint16_t, v, widen_half(x))
#define _mm512_cvtps_ph(v, rounding) EACH_LANE(simde__m256i, uint16_t, float, v, narrow_half(x))
#define _mm512_cvtps_pd(v) EACH_LANE(simde__m512d, double, float, v, x)
#define _mm512_cvtps_epi32(v) \
    EACH_LANE(simde__m512i, int32_t, float, v, fabsf(x) < 0x1p31f ? rintf(x) : -0x1p31f)
#define _mm512_maskz_loadu_ps(mask, source) LOAD_MASKED(simde__m512, mask, source, 4)
#define _mm_maskz_loadu_epi8(mask, source) LOAD_MASKED(simde__m128i, mask, source, 1)
#define _mm512_mask_srli_epi16(others, mask, v, count) \
    _mm512_mask_mov_epi16(others, mask, _mm512_srli_epi16(v, count))
#define _mm512_mask_storeu_ps(target, mask, v) STORE_MASKED(target, mask, v, 4)
#define _mm512_mask_storeu_epi8(target, mask, v) STORE_MASKED(target, mask, v, 1)
#define _mm_mask_storeu_epi8(target, mask, v) STORE_MASKED(target, mask, v, 1)
#define _mm512_reduce_add_ps(v) reduce_lanes(v, 0)
#define _mm512_reduce_max_ps(v) reduce_lanes(v, 1)

/* Its alias has the wrong arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* SIMDe's own round twice, overflow in between, or read the lanes that are masked off. */
#undef _mm256_fmadd_ps
#undef _mm512_fmadd_ps
#undef _mm512_scalef_ps
#undef _mm256_maskload_ps
#define FUSED(a, b, c)                                                           \
    ({                                                                           \
        const __auto_type b_ = b;                                                \
        const __auto_type c_ = c;                                                \
        EACH_LANE(__typeof__(c_ + 0), float, float, a, fmaf(x, b_[i_], c_[i_])); \
    })
#define _mm256_fmadd_ps(a, b, c) FUSED(a, b, c)
#define _mm512_fmadd_ps(a, b, c) FUSED(a, b, c)
#define _mm512_scalef_ps(v, n) EACH_LANE(simde__m512, float, float, v, x *exp2((double)floorf((n)[i_])))
#define _mm256_maskload_ps(source, mask) \
    LOAD_MASKED(simde__m256, simde_mm256_movemask_ps((simde__m256)(mask)), source, 4)

#endif
