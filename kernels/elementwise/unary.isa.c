/* Float functions of one operand that no product fuses. The polynomials are Taylor series on reduced
 * ranges, and results are within a few units in the last place. */
#include "kernels/elementwise/elementwise.h"
#include "kernels/vector/functions.h"

#include <math.h>

/* ln 2 in two parts. The first has few bits, so that small multiples of it are exact. */
#define LN2_HIGH 0x1.62ep-1f
#define LN2_LOW ((float)(M_LN2 - 0x1.62ep-1))
/* Adding this rounds a float below 2^22 to an integer, which the low bits of the sum then hold. */
#define ROUNDER 0x1.8p23f

/* The coefficients start with that of the highest power. */
#define POLYNOMIAL(x, ...) \
    vec_polynomial(x, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

INLINE Vec with_sign_of(Vec magnitude, Vec x) {
    return (Vec)((VecI)magnitude | ((VecI)x & INT32_MIN));
}

INLINE Vec round_to_even(Vec x) {
    const Vec magnitude = vec_abs(x);
    return vec_select(magnitude < 0x1p23f, with_sign_of(magnitude + 0x1p23f - 0x1p23f, x), x);
}

INLINE Vec round_down(Vec x) {
    const Vec nearest = round_to_even(x);
    return vec_select(nearest > x, nearest - 1, nearest);
}

/* For x up to 0, and accurate near it. */
INLINE Vec exp_minus_one(Vec x) {
    x = vec_max(vec_splat(-88), x);
    const Vec shifted = x * (float)M_LOG2E + ROUNDER, n = shifted - ROUNDER;
    const Vec r = x - n * LN2_HIGH - n * LN2_LOW;
    const Vec excess = r * POLYNOMIAL(r, 1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1);
    const Vec scale = (Vec)((((VecI)shifted + 127) & 0xff) * (1 << 23));
    return vec_fma(scale, excess, scale - 1);
}

/* ln((1 + s) / (1 - s)) for s within 1/3 of 0. */
INLINE Vec log_of_ratio(Vec s) {
    return s * POLYNOMIAL(s * s, 2.f / 13, 2.f / 11, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2);
}

INLINE Vec logarithm(Vec x) {
    const VecI denormal = x < 0x1p-126f;
    const VecI bits = (VecI)vec_select(denormal, x * 0x1p23f, x);
    /* x = m 2^e, with m between the square roots of 1/2 and 2. */
    const VecI exponent = (bits - (VecI)vec_splat((float)M_SQRT1_2)) >> 23;
    const Vec m = (Vec)(bits - exponent * (1 << 23));
    const Vec e = __builtin_convertvector(exponent - (denormal & 23), Vec);
    const Vec finite = e * LN2_HIGH + (e * LN2_LOW + log_of_ratio((m - 1) / (m + 1)));
    const Vec other = vec_select(x == 0, vec_splat(-INFINITY), vec_select(x < 0, vec_splat(NAN), x));
    return vec_select((x > 0) & (x < INFINITY), finite, other);
}

INLINE Vec softplus(Vec x) {
    const Vec small = vec_exp(-vec_abs(x));
    return vec_max(vec_splat(0), x) + log_of_ratio(small / (small + 2));
}

/* tanh(ln(1 + e^x)) is a rational function of e^x. */
INLINE Vec mish(Vec x) {
    const Vec e = vec_exp(vec_min(vec_splat(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

#define DEFINE_UNARY(name, expression)                                                                       \
    INLINE Vec name##_vector(Vec x, float alpha, float beta) {                                               \
        (void)alpha, (void)beta;                                                                             \
        return expression;                                                                                   \
    }                                                                                                        \
    static void name##_loop(const float *x, float *y, size_t count, float alpha, float beta) {               \
        size_t i = 0;                                                                                        \
        for (; i + LANES <= count; i += LANES)                                                               \
            vec_store(y + i, name##_vector(vec_load(x + i), alpha, beta));                                   \
        if (i < count)                                                                                       \
            vec_store_first(y + i, name##_vector(vec_load_first(x + i, count - i), alpha, beta), count - i); \
    }
DEFINE_UNARY(abs, vec_abs(x))
DEFINE_UNARY(neg, -x)
DEFINE_UNARY(sign, vec_select(vec_abs(x) > 0, with_sign_of(vec_splat(1), x), x + 0))
DEFINE_UNARY(floor, round_down(x))
DEFINE_UNARY(ceil, -round_down(-x))
DEFINE_UNARY(round, round_to_even(x))
DEFINE_UNARY(reciprocal, 1 / x)
DEFINE_UNARY(sqrt, vec_sqrt(x))
DEFINE_UNARY(log, logarithm(x))
DEFINE_UNARY(elu, vec_select(x < 0, exp_minus_one(x) * alpha, x) * beta)
DEFINE_UNARY(celu, vec_select(x < 0, exp_minus_one(x / alpha) * alpha, x)) /* alpha is positive */
DEFINE_UNARY(softplus, softplus(x))
DEFINE_UNARY(softsign, x / (1 + vec_abs(x)))
DEFINE_UNARY(mish, mish(x))
DEFINE_UNARY(thresholded_relu, vec_select(x > alpha, x, vec_splat(0)))

/* ---- Sine and cosine ---- */

typedef double WideVec __attribute__((vector_size(LANES * 8)));

/* Up to here, subtracting quarter turns in double leaves a remainder that is good as a float. */
#define REDUCIBLE_ANGLE 0x1p20f
#define HALF_PI_HIGH 0x1.921fb544p0
#define HALF_PI_LOW 6.077100506506192e-11

INLINE Vec sine(Vec x, int quarter_turns) {
    const Vec shifted = x * (float)M_2_PI + ROUNDER;
    const WideVec n = __builtin_convertvector(shifted - ROUNDER, WideVec);
    const Vec r = __builtin_convertvector(
        __builtin_convertvector(x, WideVec) - n * HALF_PI_HIGH - n * HALF_PI_LOW, Vec);
    const Vec odd = r * POLYNOMIAL(r * r, 1.f / 362880, -1.f / 5040, 1.f / 120, -1.f / 6, 1);
    const Vec even = POLYNOMIAL(r * r, -1.f / 3628800, 1.f / 40320, -1.f / 720, 1.f / 24, -0.5f, 1);
    const VecI quadrant = (VecI)shifted + quarter_turns;
    const Vec value = vec_select((quadrant & 1) != 0, even, odd);
    return vec_select((quadrant & 2) != 0, -value, value);
}

INLINE void sine_loop(const float *x, float *y, size_t count, int quarter_turns, float (*exact)(float)) {
    for (size_t i = 0; i < count; i += LANES) {
        const size_t width = MIN(count - i, (size_t)LANES);
        const Vec angles = width == LANES ? vec_load(x + i) : vec_load_first(x + i, width);
        const VecI reducible = vec_abs(angles) < REDUCIBLE_ANGLE;
        if (vec_sum(vec_select(reducible, vec_splat(0), vec_splat(1))) != 0)
            for (size_t lane = i; lane < i + width; lane++)
                y[lane] = exact(x[lane]);
        else if (width == LANES)
            vec_store(y + i, sine(angles, quarter_turns));
        else
            vec_store_first(y + i, sine(angles, quarter_turns), width);
    }
}

static void sin_loop(const float *x, float *y, size_t count, float alpha, float beta) {
    (void)alpha, (void)beta;
    sine_loop(x, y, count, 0, sinf);
}

static void cos_loop(const float *x, float *y, size_t count, float alpha, float beta) {
    (void)alpha, (void)beta;
    sine_loop(x, y, count, 1, cosf);
}

const UnaryKernels ISA_NAME(unary_kernels) = {{
    [UNARY_ABS] = abs_loop,
    [UNARY_NEG] = neg_loop,
    [UNARY_SIGN] = sign_loop,
    [UNARY_FLOOR] = floor_loop,
    [UNARY_CEIL] = ceil_loop,
    [UNARY_ROUND] = round_loop,
    [UNARY_RECIPROCAL] = reciprocal_loop,
    [UNARY_SQRT] = sqrt_loop,
    [UNARY_LOG] = log_loop,
    [UNARY_SIN] = sin_loop,
    [UNARY_COS] = cos_loop,
    [UNARY_ELU] = elu_loop,
    [UNARY_CELU] = celu_loop,
    [UNARY_SOFTPLUS] = softplus_loop,
    [UNARY_SOFTSIGN] = softsign_loop,
    [UNARY_MISH] = mish_loop,
    [UNARY_THRESHOLDED_RELU] = thresholded_relu_loop,
}};
