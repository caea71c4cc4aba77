/* Elementary functions on one vector, for *.isa.c files. NaN gives NaN. The rational approximations are
 * weighted least-squares fits on their ranges; tests/unit/kernels/test_vector.c holds each to its stated
 * error. */
#ifndef KERNELS_VECTOR_FUNCTIONS_H
#define KERNELS_VECTOR_FUNCTIONS_H

#include "kernels/isa/simd.h"

/* Coefficients run from the highest power down. */
INLINE Vec vec_polynomial(Vec x, const float *coefficients, int count) {
    Vec y = vec_splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        y = vec_fma(y, x, vec_splat(coefficients[i]));
    return y;
}

INLINE Vec vec_clamp(Vec x, float low, float high) {
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

/* Within 2e-7 relative. x = n ln 2 + r, and the result is 2^n times a polynomial in r. */
INLINE Vec vec_exp(Vec x) {
    static const float series[] = {0.00139465032f, 0.00836918876f, 0.0416662619f, 0.166665152f, 0.5f, 1, 1};
    const float rounder = 0x1.8p23f, log2_e = 1.44269504f, ln2_high = 0.693359375f, ln2_low = -2.12194440e-4f;
    x = vec_clamp(x, -105, 89);
    const Vec shifted = vec_fma(x, vec_splat(log2_e), vec_splat(rounder)), n = shifted - rounder;
    const Vec r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));
    const Vec y = vec_polynomial(r, series, COUNT_OF(series));
    return vec_scale_by_power(y, n);
}

INLINE Vec vec_sigmoid(Vec x) {
    return 1 / (1 + vec_exp(-x));
}

/* x P(x^2) / Q(x^2) for an odd function that is 1 from `limit` on. Each fit passes 1 just before it. */
INLINE Vec vec_saturating(Vec x, float limit, const float *above, int above_count, const float *below,
                          int below_count) {
    x = vec_clamp(x, -limit, limit);
    const Vec square = x * x;
    return vec_clamp(
        x * vec_polynomial(square, above, above_count) / vec_polynomial(square, below, below_count), -1, 1);
}

/* Within 6e-7 relative. */
INLINE Vec vec_tanh(Vec x) {
    static const float above[] = {1.33549021e-08f, 2.06092773e-05f, 0.00349560101f, 0.133810371f, 1},
                       below[] = {7.77666287e-07f, 0.000328565511f, 0.0258770324f, 0.467143536f, 1};
    return vec_saturating(x, 8.82003021f, above, COUNT_OF(above), below, COUNT_OF(below));
}

/* Within 6e-7 relative. */
INLINE Vec vec_erf(Vec x) {
    static const float above[] = {2.02592355e-06f, 0.0002846852f, 0.0038080595f,
                                  0.0528751351f,   0.19154796f,   1.12837911f},
                       below[] = {3.78318291e-05f, 0.00117070053f, 0.0150548872f,
                                  0.114558652f,    0.50308764f,    1};
    return vec_saturating(x, 3.87113857f, above, COUNT_OF(above), below, COUNT_OF(below));
}

#endif
