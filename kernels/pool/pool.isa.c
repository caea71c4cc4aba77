#include "kernels/pool/pool.h"

#include "kernels/isa/simd.h"

#include <math.h>

/* Independent accumulators, to cover the latency of an addition. */
#define BLOCK_VECTORS 4

/* Reduces `vectors` vectors of `lanes` channels each, from channel `first` on. */
INLINE void reduce_block(const PoolTaps *taps, bool is_max, float scale, float *y, size_t first,
                         size_t vectors, size_t lanes) {
    Vec totals[BLOCK_VECTORS];
    UNROLL
    for (size_t i = 0; i < vectors; i++)
        totals[i] = vec_splat(is_max ? -INFINITY : 0);
    for (size_t row = 0; row < taps->rows; row++)
        for (size_t column = 0; column < taps->columns; column++) {
            const float *x =
                (const float *)taps->first + row * taps->row_step + column * taps->column_step + first;
            UNROLL
            for (size_t i = 0; i < vectors; i++) {
                const Vec term = lanes == LANES ? vec_load(x + i * LANES) : vec_load_first(x, lanes);
                totals[i] = is_max ? vec_max(term, totals[i]) : totals[i] + term;
            }
        }
    UNROLL
    for (size_t i = 0; i < vectors; i++) {
        const Vec result = is_max ? totals[i] : totals[i] * scale;
        if (lanes == LANES)
            vec_store(y + first + i * LANES, result);
        else
            vec_store_first(y + first, result, lanes);
    }
}

INLINE void reduce(const PoolTaps *taps, bool is_max, float scale, float *y, size_t channels) {
    size_t first = 0;
    for (; first + BLOCK_VECTORS * LANES <= channels; first += BLOCK_VECTORS * LANES)
        reduce_block(taps, is_max, scale, y, first, BLOCK_VECTORS, LANES);
    for (; first + LANES <= channels; first += LANES)
        reduce_block(taps, is_max, scale, y, first, 1, LANES);
    if (first < channels)
        reduce_block(taps, is_max, scale, y, first, 1, channels - first);
}

static void pool_max(const PoolTaps *taps, float *y, size_t channels) {
    reduce(taps, true, 1, y, channels);
}

static void pool_sum(const PoolTaps *taps, float scale, float *y, size_t channels) {
    reduce(taps, false, scale, y, channels);
}

static float largest(const float *x, size_t count) {
    Vec lanes = vec_splat(-INFINITY);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        lanes = vec_max(vec_load(x + i), lanes);
    float result = vec_largest(lanes);
    for (; i < count; i++)
        result = MAX(x[i], result);
    return result;
}

static void add_pixels(const float *x, size_t x_step, float *y, size_t y_step, size_t pixels,
                       size_t channels) {
    const size_t rest = channels % LANES, whole = channels - rest;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const float *from = x + pixel * x_step;
        float *to = y + pixel * y_step;
        for (size_t i = 0; i < whole; i += LANES)
            vec_store(to + i, vec_load(to + i) + vec_load(from + i));
        if (rest)
            vec_store_first(to + whole, vec_load_first(to + whole, rest) + vec_load_first(from + whole, rest),
                            rest);
    }
}

const PoolKernels ISA_NAME(pool_kernels) = {pool_max, pool_sum, largest, add_pixels};
