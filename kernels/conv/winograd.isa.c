/* The transforms of F(2x2, 3x3) and F(4x4, 3x3), on the points 0, 1, -1, (2, -2,) and infinity. Each is
 * one line transform applied down the columns and then along the rows, on a vector of channels. */
#include "kernels/conv/finish.h"

#define MOST 6

INLINE Vec times_plus(float factor, Vec a, Vec b) {
    return vec_fma(vec_splat(factor), a, b);
}

INLINE void input_line(int side, const Vec d[MOST], Vec t[MOST]) {
    if (side == 2) {
        t[0] = d[0] - d[2];
        t[1] = d[1] + d[2];
        t[2] = d[2] - d[1];
        t[3] = d[1] - d[3];
        return;
    }
    const Vec even4 = times_plus(-4, d[2], d[4]), odd4 = times_plus(-4, d[1], d[3]);
    const Vec even1 = d[4] - d[2], odd1 = d[3] - d[1];
    t[0] = times_plus(4, d[0], even4 - d[2]);
    t[1] = even4 + odd4;
    t[2] = even4 - odd4;
    t[3] = times_plus(2, odd1, even1);
    t[4] = times_plus(-2, odd1, even1);
    t[5] = times_plus(-4, odd1, d[5] - d[3]);
}

INLINE void output_line(int side, const Vec m[MOST], Vec y[MOST]) {
    const Vec sum1 = m[1] + m[2], difference1 = m[1] - m[2];
    if (side == 2) {
        y[0] = m[0] + sum1;
        y[1] = difference1 - m[3];
        return;
    }
    const Vec sum2 = m[3] + m[4], difference2 = m[3] - m[4];
    y[0] = m[0] + sum1 + sum2;
    y[1] = times_plus(2, difference2, difference1);
    y[2] = times_plus(4, sum2, sum1);
    y[3] = times_plus(8, difference2, difference1) + m[5];
}

INLINE void filter_line(int side, const Vec g[MOST], Vec u[MOST]) {
    const Vec ends = g[0] + g[2];
    u[side + 1] = g[2];
    if (side == 2) {
        u[0] = g[0];
        u[1] = (ends + g[1]) * 0.5f;
        u[2] = (ends - g[1]) * 0.5f;
        return;
    }
    const Vec even = times_plus(4, g[2], g[0]);
    u[0] = g[0] * 0.25f;
    u[1] = (ends + g[1]) * (-1.0f / 6);
    u[2] = (ends - g[1]) * (-1.0f / 6);
    u[3] = times_plus(2, g[1], even) * (1.0f / 24);
    u[4] = times_plus(-2, g[1], even) * (1.0f / 24);
}

typedef struct {
    int64_t image, row, column; /* of its first output */
} Place;

INLINE Place place_of(int side, const ConvImages *images, size_t tile) {
    const size_t across = CEIL_DIV(images->width.output, side), down = CEIL_DIV(images->height.output, side);
    return (Place){tile / across / down, tile / across % down * side, tile % across * side};
}

/* `pixels` has NULL for padding. */
INLINE void input_channels(int side, const float *pixels[MOST][MOST], size_t channel, size_t lanes,
                           WinogradPoints points) {
    const int size = side + 2;
    Vec half[MOST][MOST], line[MOST], result[MOST];
    UNROLL
    for (int column = 0; column < size; column++) {
        UNROLL
        for (int row = 0; row < size; row++)
            line[row] = pixels[row][column] ? vec_load_some(pixels[row][column] + channel, lanes) : (Vec){0};
        input_line(side, line, result);
        UNROLL
        for (int row = 0; row < size; row++)
            half[row][column] = result[row];
    }
    float *target = points.data + channel;
    UNROLL
    for (int row = 0; row < size; row++) {
        input_line(side, half[row], result);
        UNROLL
        for (int column = 0; column < size; column++, target += points.point_stride)
            vec_store(target, result[column]);
    }
}

INLINE void input_tile(int side, const ConvImages *images, size_t tile, WinogradPoints points) {
    const ConvAxis *height = &images->height, *width = &images->width;
    const Place place = place_of(side, images, tile);
    const size_t channels = images->input_channels;
    const float *pixels[MOST][MOST];
    for (int down = 0; down < side + 2; down++) {
        for (int across = 0; across < side + 2; across++) {
            const int64_t row = place.row - height->pad + down, column = place.column - width->pad + across;
            const bool inside = conv_inside(height, row) && conv_inside(width, column);
            pixels[down][across] =
                inside ? images->x + ((place.image * height->input + row) * width->input + column) * channels
                       : NULL;
        }
    }
    for (size_t channel = 0; channel < channels; channel += LANES)
        input_channels(side, pixels, channel, MIN(channels - channel, (size_t)LANES), points);
}

typedef struct {
    size_t at, row_step, column_step; /* in the output */
    int rows, columns;                /* that are inside it */
} Patch;

INLINE void output_channels(int side, const ConvImages *images, Patch patch, size_t channel, size_t lanes,
                            WinogradPoints points) {
    const int size = side + 2;
    Vec half[MOST][MOST], line[MOST], result[MOST];
    const float *source = points.data + channel;
    UNROLL
    for (int row = 0; row < size; row++) {
        UNROLL
        for (int column = 0; column < size; column++, source += points.point_stride)
            line[column] = vec_load_some(source, lanes);
        output_line(side, line, result);
        UNROLL
        for (int column = 0; column < side; column++)
            half[column][row] = result[column];
    }
    const Finish finish = finish_channels(images, channel, lanes);
    UNROLL
    for (int column = 0; column < side; column++) {
        output_line(side, half[column], result);
        UNROLL
        for (int row = 0; row < side; row++)
            if (row < patch.rows && column < patch.columns)
                finish_store(&finish, patch.at + row * patch.row_step + column * patch.column_step,
                             result[row]);
    }
}

INLINE void output_tile(int side, const ConvImages *images, size_t tile, WinogradPoints points) {
    const Place place = place_of(side, images, tile);
    const int64_t height = images->height.output, width = images->width.output;
    const size_t channels = images->output_channels;
    const Patch patch = {((place.image * height + place.row) * width + place.column) * channels,
                         width * channels, channels, (int)MIN(height - place.row, side),
                         (int)MIN(width - place.column, side)};
    size_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES)
        output_channels(side, images, patch, channel, LANES, points);
    if (channel < channels)
        output_channels(side, images, patch, channel, channels - channel, points);
    for (int row = 0; row < patch.rows; row++)
        finish_pixels(images, patch.at + row * patch.row_step, patch.columns);
}

INLINE void filter_vectors(int side, const float *taps, size_t tap_stride, float *points, size_t point_stride,
                           size_t count) {
    for (size_t at = 0; at < count; at += LANES) {
        Vec half[MOST][MOST], line[MOST], result[MOST];
        UNROLL
        for (int column = 0; column < 3; column++) {
            UNROLL
            for (int row = 0; row < 3; row++)
                line[row] = vec_load(taps + (row * 3 + column) * tap_stride + at);
            filter_line(side, line, result);
            UNROLL
            for (int row = 0; row < side + 2; row++)
                half[row][column] = result[row];
        }
        UNROLL
        for (int row = 0; row < side + 2; row++) {
            filter_line(side, half[row], result);
            UNROLL
            for (int column = 0; column < side + 2; column++)
                vec_store(points + (row * (side + 2) + column) * point_stride + at, result[column]);
        }
    }
}

#define FOR_SIDE(function, ...) (side == 2 ? function(2, __VA_ARGS__) : function(4, __VA_ARGS__))

static void transform_input(size_t side, const ConvImages *images, size_t tile, WinogradPoints points) {
    FOR_SIDE(input_tile, images, tile, points);
}

static void transform_output(size_t side, const ConvImages *images, size_t tile, WinogradPoints points) {
    FOR_SIDE(output_tile, images, tile, points);
}

static void transform_filters(size_t side, const float *taps, size_t tap_stride, float *points,
                              size_t point_stride, size_t count) {
    FOR_SIDE(filter_vectors, taps, tap_stride, points, point_stride, count);
}

const WinogradKernels ISA_NAME(winograd_kernels) = {transform_input, transform_output, transform_filters};
