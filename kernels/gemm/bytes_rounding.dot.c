#include "kernels/gemm/bytes_rounding.h"

#include "kernels/isa/arithmetic.h"
#include "kernels/isa/simd.h"

#include <float.h>
#include <math.h>

#define GROUP ((size_t)4 * LANES)
/* Four weights that share 16 bits may add up to 128, and rounding adds up to a half to each. */
#define MOST_WEIGHT_STEPS (DOT_SATURATES ? 126 : 127)

/* 0, or NaN if `v` is not finite. */
INLINE Vec poison_of(Vec v) {
    return v - v; // NOLINT(misc-redundant-expression)
}

static void round_row(const float *x, size_t k, uint8_t *bytes, float *scale, int32_t *zero) {
    Vec lows[4] = {0}, highs[4] = {0}, poisons[4] = {0};
    const size_t whole = k / GROUP * GROUP;
    for (size_t i = 0; i < whole; i += GROUP) {
        UNROLL
        for (int j = 0; j < 4; j++) {
            const Vec v = vec_load(x + i + j * LANES);
            lows[j] = vec_min(lows[j], v);
            highs[j] = vec_max(highs[j], v);
            poisons[j] = vec_fma(v, (Vec){0}, poisons[j]);
        }
    }
    Vec low = vec_min(vec_min(lows[0], lows[1]), vec_min(lows[2], lows[3])),
        high = vec_max(vec_max(highs[0], highs[1]), vec_max(highs[2], highs[3])),
        poison = poisons[0] + poisons[1] + (poisons[2] + poisons[3]);
    for (size_t i = whole; i < k; i += LANES) {
        const Vec v = vec_load_some(x + i, MIN(k - i, (size_t)LANES));
        low = vec_min(low, v);
        high = vec_max(high, v);
        poison += poison_of(v);
    }
    const float below = vec_largest(-low), step = vec_largest(high) / UINT8_MAX + below / UINT8_MAX;
    *scale = step + vec_sum(poison);
    *zero = 0;
    if (!isnormal(*scale)) {
        memset(bytes, 0, k);
        return;
    }
    const float inverse = 1 / step;
    const VecI offset = vec_round(vec_splat(below * inverse));
    *zero = offset[0];
    for (size_t i = 0; i < whole; i += GROUP) {
        VecI steps[4];
        UNROLL
        for (int j = 0; j < 4; j++)
            steps[j] = vec_round(vec_load(x + i + j * LANES) * inverse) + offset;
        int_store(bytes + i, vec_pack_bytes(steps[0], steps[1], steps[2], steps[3]));
    }
    for (size_t i = whole; i < k; i += LANES) {
        const size_t count = MIN(k - i, (size_t)LANES);
        vec_store_bytes(bytes + i, vec_quantize(vec_load_some(x + i, count) * inverse, *zero, 0, UINT8_MAX),
                        count);
    }
}

/* Of `count` columns. In each eight of k, weights 0, 1, 4 and 5 share 16 bits, as do the other four. */
static Vec column_scales(const float *weights, size_t k, size_t stride, size_t count) {
    Vec largest = {0}, poison = {0};
    for (size_t first = 0; first < k; first += 8) {
        Vec up[2] = {0}, down[2] = {0};
        for (size_t i = 0; i < MIN(k - first, (size_t)8); i++) {
            const Vec v = vec_load_some(weights + (first + i) * stride, count) * (1.0F / MOST_WEIGHT_STEPS);
            up[i / 2 % 2] += vec_max(v, (Vec){0});
            down[i / 2 % 2] -= vec_min(v, (Vec){0});
            largest = vec_max(largest, vec_abs(v));
            poison += poison_of(v);
        }
        if (DOT_SATURATES)
            largest = vec_max(largest, vec_max(vec_max(up[0], up[1]), vec_max(down[0], down[1])));
    }
    return largest + poison;
}

static void round_columns(const float *weights, size_t k, size_t n, int8_t *bytes, size_t bytes_stride,
                          float *scales) {
    for (size_t column = 0; column < n; column += LANES) {
        const size_t count = MIN(n - column, (size_t)LANES);
        const Vec scale = column_scales(weights + column, k, n, count);
        const Vec inverse = vec_select(scale >= FLT_MIN, 1 / scale, (Vec){0});
        vec_store_some(scales + column, scale, count);
        for (size_t row = 0; row < k; row++)
            vec_store_bytes((uint8_t *)bytes + row * bytes_stride + column,
                            vec_quantize(vec_load_some(weights + row * n + column, count) * inverse, 0,
                                         -INT8_MAX, INT8_MAX),
                            count);
    }
}

const RoundingKernels ISA_NAME(rounding_kernels) = {round_row, round_columns};
