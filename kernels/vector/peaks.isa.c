#include "kernels/vector/peaks.h"
#include "kernels/vector/functions.h"

#include <math.h>

#define LEAST_EXPONENT (-69.0f)
/* Sums stay in floats for this many blocks, which keeps counts exact and the rounding small. */
enum { SUMMED_BLOCKS = 32 };

static float find(float *scores, const uint64_t *mask, size_t blocks, float *peaks) {
    VecI bad = {0}, lane_bits;
    for (int lane = 0; lane < LANES; lane++)
        lane_bits[lane] = 1 << lane;
    float largest = -INFINITY;
    for (size_t block = 0; block < blocks; block++, scores += PEAK_BLOCK) {
        Vec peak = vec_splat(-INFINITY);
        UNROLL
        for (int i = 0; i < PEAK_BLOCK; i += LANES) {
            Vec x = vec_load(scores + i);
            bad |= ~(x < INFINITY);
            if (mask) {
                x = vec_select((lane_bits & (int32_t)(mask[block] >> i)) != 0, x, vec_splat(-INFINITY));
                vec_store(scores + i, x);
            }
            peak = vec_max(x, peak);
        }
        peaks[block] = vec_largest(peak);
        largest = MAX(largest, peaks[block]);
    }
    return vec_any(bad) ? NAN : largest;
}

static void weigh(float *scores, float *peaks, size_t blocks, float largest, float scale) {
    for (size_t block = 0; block < blocks; block++, scores += PEAK_BLOCK) {
        Vec peak = {0};
        UNROLL
        for (int i = 0; i < PEAK_BLOCK; i += LANES) {
            const Vec exponent = (vec_load(scores + i) - largest) * scale;
            const Vec weight = vec_select(exponent > LEAST_EXPONENT,
                                          vec_exp(vec_max(exponent, vec_splat(LEAST_EXPONENT))), (Vec){0});
            vec_store(scores + i, weight);
            peak = vec_max(weight, peak);
        }
        peaks[block] = vec_largest(peak);
    }
}

static double tally(const float *weights, const float *peaks, size_t blocks, float floor, bool counts) {
    double total = 0;
    for (size_t first = 0; first < blocks; first += SUMMED_BLOCKS) {
        const size_t count = MIN(blocks - first, (size_t)SUMMED_BLOCKS);
        uint64_t reaching = 0;
        for (size_t i = count; i--;)
            reaching = reaching * 2 + (peaks[first + i] >= floor);
        if (!reaching)
            continue;
        Vec sums = {0};
        for (; reaching; reaching &= reaching - 1) {
            const float *block = weights + (first + __builtin_ctzll(reaching)) * PEAK_BLOCK;
            Vec sum = {0};
            UNROLL
            for (int i = 0; i < PEAK_BLOCK; i += LANES) {
                const Vec weight = vec_load(block + i);
                sum += vec_select(weight >= floor, counts ? vec_splat(1) : weight, (Vec){0});
            }
            sums += sum;
        }
        total += vec_sum(sums);
    }
    return total;
}

const PeakKernels ISA_NAME(peak_kernels) = {find, weigh, tally};
