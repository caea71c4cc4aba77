/* Statistics and epilogues by channel, on pixels that lie one after another. */
#include "kernels/conv/finish.h"

/* Independent sums, to cover the latency of an addition. */
#define SUMS 4

/* Of the pixels' offsets from `centre`, or of their squares. */
INLINE Vec sum_offsets(const float *x, size_t pixels, size_t channels, size_t lanes, Vec centre,
                       bool squares) {
    Vec sums[SUMS] = {0};
    for (size_t first = 0; first < pixels; first += SUMS) {
        UNROLL
        for (size_t i = 0; i < SUMS; i++) {
            const Vec offset =
                first + i < pixels ? vec_load_some(x + (first + i) * channels, lanes) - centre : (Vec){0};
            sums[i] += squares ? offset * offset : offset;
        }
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void moments(const float *x, size_t pixels, size_t channels, float *means, float *squares) {
    for (size_t channel = 0; channel < channels; channel += LANES) {
        const size_t lanes = MIN(channels - channel, (size_t)LANES);
        const Vec first = vec_load_some(x + channel, lanes);
        const Vec mean =
            first + sum_offsets(x + channel, pixels, channels, lanes, first, false) / (float)pixels;
        vec_store_some(means + channel, mean, lanes);
        vec_store_some(squares + channel, sum_offsets(x + channel, pixels, channels, lanes, mean, true),
                       lanes);
    }
}

/* Pixels that share one loading of the constants. */
#define RUN 8

INLINE void finish_run(const ConvImages *images, const float *centres, size_t at, size_t pixels,
                       size_t channel, size_t lanes) {
    const Finish finish = finish_channels(images, channel, lanes);
    const Vec centre = centres ? vec_load_some(centres + channel, lanes) : (Vec){0};
    const float *x = images->x + channel;
    for (size_t i = 0, step = images->output_channels; i < pixels; i++, at += step)
        finish_store(&finish, at, vec_load_some(x + at, lanes) - centre);
}

static void finish(const float *x, const float *centres, Epilogue epilogue, float *y, size_t pixels,
                   size_t channels) {
    const ConvImages images = {x, y, channels, channels, .epilogue = epilogue};
    for (size_t first = 0; first < pixels; first += RUN) {
        const size_t count = MIN(pixels - first, (size_t)RUN);
        size_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES)
            finish_run(&images, centres, first * channels, count, channel, LANES);
        if (channel < channels)
            finish_run(&images, centres, first * channels, count, channel, channels - channel);
        finish_pixels(&images, first * channels, count);
    }
}

const ChannelKernels ISA_NAME(channel_kernels) = {moments, finish};
