/* The transforms of F(4, 4) along one axis, on the points 0, 1, -1, 2, -2, 1/2 and infinity. */
#include "kernels/conv/finish.h"

static const float to_inputs[SIGNAL_POINTS][SIGNAL_POINTS] = {
    {-2, 4, 2.5f, -5, -0.5f, 1, 0}, {0, 2, -2, -4.5f, 0.5f, 1, 0}, {0, -2, 6, -3.5f, -1.5f, 1, 0},
    {0, 1, -1.5f, -2, 1.5f, 1, 0},  {0, -1, 2.5f, 0, -2.5f, 1, 0}, {0, 4, 0, -5, 0, 1, 0},
    {0, -2, 4, 2.5f, -5, -0.5f, 1}};
/* Each point's powers, for filters and outputs alike. */
static const float powers[SIGNAL_POINTS][SIGNAL_TILE] = {
    {1, 0, 0, 0}, {1, 1, 1, 1}, {1, -1, 1, -1}, {1, 2, 4, 8}, {1, -2, 4, -8}, {1, 0.5f, 0.25f, 0.125f},
    {0, 0, 0, 1}};
/* The product of each point's distances from the others. */
static const float divisors[SIGNAL_POINTS] = {-2, -3, 9, 36, -60, 45.0f / 32, 1};

/* Once the loops are unrolled, the zeros cost nothing. */
INLINE Vec combine(const float *factors, const Vec *terms, int count) {
    Vec sum = {0};
    UNROLL
    for (int i = 0; i < count; i++)
        if (factors[i] != 0)
            sum = vec_fma(vec_splat(factors[i]), terms[i], sum);
    return sum;
}

static void transform_input(const ConvImages *signals, size_t signal, int64_t first, WinogradPoints points) {
    const ConvAxis axis = signals->width;
    const size_t channels = signals->input_channels;
    const float *pixels[SIGNAL_POINTS];
    UNROLL
    for (int i = 0; i < SIGNAL_POINTS; i++) {
        const int64_t position = conv_position(&axis, first, i);
        pixels[i] =
            conv_inside(&axis, position) ? signals->x + (signal * axis.input + position) * channels : NULL;
    }
    for (size_t channel = 0; channel < channels; channel += LANES) {
        const size_t lanes = MIN(channels - channel, (size_t)LANES);
        Vec inputs[SIGNAL_POINTS];
        UNROLL
        for (int i = 0; i < SIGNAL_POINTS; i++)
            inputs[i] = pixels[i] ? vec_load_some(pixels[i] + channel, lanes) : (Vec){0};
        UNROLL
        for (int point = 0; point < SIGNAL_POINTS; point++)
            vec_store(points.data + point * points.point_stride + channel,
                      combine(to_inputs[point], inputs, SIGNAL_POINTS));
    }
}

static void transform_output(const ConvImages *signals, size_t signal, int64_t first, WinogradPoints points) {
    const ConvAxis axis = signals->width;
    const size_t channels = signals->output_channels, at = (signal * axis.output + first) * channels,
                 step = axis.dilation * channels;
    for (size_t channel = 0; channel < channels; channel += LANES) {
        const Finish finish = finish_channels(signals, channel, MIN(channels - channel, (size_t)LANES));
        Vec sums[SIGNAL_TILE] = {0};
        UNROLL
        for (int point = 0; point < SIGNAL_POINTS; point++) {
            const Vec product =
                vec_load_some(points.data + point * points.point_stride + channel, finish.lanes);
            UNROLL
            for (int i = 0; i < SIGNAL_TILE; i++)
                if (powers[point][i] != 0)
                    sums[i] = vec_fma(vec_splat(powers[point][i]), product, sums[i]);
        }
        UNROLL
        for (int i = 0; i < SIGNAL_TILE; i++)
            if (first + i * axis.dilation < axis.output)
                finish_store(&finish, at + i * step, sums[i]);
    }
    for (int i = 0; i < SIGNAL_TILE && first + i * axis.dilation < axis.output; i++)
        finish_pixels(signals, at + i * step, 1);
}

static void transform_filters(const float *taps, float *points, size_t stride, size_t count) {
    for (size_t at = 0; at < count; at += LANES) {
        Vec weights[SIGNAL_TILE];
        for (int tap = 0; tap < SIGNAL_TILE; tap++)
            weights[tap] = vec_load(taps + tap * stride + at);
        UNROLL
        for (int point = 0; point < SIGNAL_POINTS; point++)
            vec_store(points + point * stride + at,
                      combine(powers[point], weights, SIGNAL_TILE) / divisors[point]);
    }
}

const SignalKernels ISA_NAME(signal_kernels) = {transform_input, transform_output, transform_filters};
