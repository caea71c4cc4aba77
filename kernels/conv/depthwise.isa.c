/* Depthwise convolution: STRIP neighbouring outputs by one vector of channels at a time, so that for the
 * usual kernels each input is loaded once for all the outputs that it touches. */
#include "kernels/conv/finish.h"

#define STRIP 7

typedef struct {
    const float *x;       /* the first input row that the kernel meets, at column 0 */
    const float *filters; /* its taps */
    size_t rows, row_step, channels;
    int64_t column; /* where the first output's window begins; may be negative */
    size_t at, outputs;
} Strip;

INLINE void add_row(Vec sums[STRIP], const ConvAxis *width, const Strip *strip, const float *x,
                    const float *filters, size_t lanes, int kernel, int stride) {
    Vec weights[7];
    const size_t channels = strip->channels;
    UNROLL
    for (int tap = 0; tap < kernel; tap++)
        weights[tap] = vec_load_some(filters + tap * channels, lanes);
    UNROLL
    for (int i = 0; i < (STRIP - 1) * stride + kernel; i++) {
        if (__builtin_expect(!conv_inside(width, strip->column + i), 0))
            continue;
        const Vec input = vec_in_register(vec_load_some(x + (strip->column + i) * channels, lanes));
        UNROLL
        for (int tap = 0; tap < kernel; tap++)
            if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < STRIP)
                sums[(i - tap) / stride] = vec_fma(input, weights[tap], sums[(i - tap) / stride]);
    }
}

INLINE void add_any_row(Vec sums[STRIP], const ConvAxis *width, const Strip *strip, const float *x,
                        const float *filters, size_t lanes) {
    for (int64_t tap = 0; tap < width->kernel; tap++) {
        const Vec weight = vec_load_some(filters + tap * strip->channels, lanes);
        UNROLL
        for (int i = 0; i < STRIP; i++) {
            const int64_t column = strip->column + i * width->stride + tap * width->dilation;
            if (conv_inside(width, column))
                sums[i] = vec_fma(vec_load_some(x + column * strip->channels, lanes), weight, sums[i]);
        }
    }
}

/* `kernel` is 0 for any other geometry than the unrolled ones. */
INLINE void convolve_channels(const ConvImages *images, const ConvAxis *width, const Strip *strip,
                              size_t channel, size_t lanes, int kernel, int stride) {
    Vec sums[STRIP];
    UNROLL
    for (int i = 0; i < STRIP; i++)
        sums[i] = (Vec){0};
    for (size_t row = 0; row < strip->rows; row++) {
        const float *x = strip->x + row * strip->row_step + channel;
        const float *filters = strip->filters + row * width->kernel * strip->channels + channel;
        if (kernel)
            add_row(sums, width, strip, x, filters, lanes, kernel, stride);
        else
            add_any_row(sums, width, strip, x, filters, lanes);
    }
    const Finish finish = finish_channels(images, channel, lanes);
    UNROLL
    for (size_t i = 0; i < STRIP; i++)
        if (i < strip->outputs)
            finish_store(&finish, strip->at + i * strip->channels, sums[i]);
}

/* The copies let the compiler see that storing outputs changes neither. */
INLINE void convolve_strip(const ConvImages *images, const Strip *shared, int kernel, int stride) {
    const Strip strip = *shared;
    const ConvAxis width = images->width;
    size_t channel = 0;
    for (; channel + LANES <= strip.channels; channel += LANES)
        convolve_channels(images, &width, &strip, channel, LANES, kernel, stride);
    if (channel < strip.channels)
        convolve_channels(images, &width, &strip, channel, strip.channels - channel, 0, 0);
}

typedef void StripFunction(const ConvImages *images, const Strip *strip);

#define EACH_GEOMETRY(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1) X(0, 0)
#define DEFINE_STRIP(kernel, stride)                                                      \
    static void strip_##kernel##_##stride(const ConvImages *images, const Strip *strip) { \
        convolve_strip(images, strip, kernel, stride);                                    \
    }
EACH_GEOMETRY(DEFINE_STRIP)

static StripFunction *strip_function(const ConvAxis *width) {
#define CHOOSE(size, step)                                                      \
    if (width->kernel == size && width->stride == step && width->dilation == 1) \
        return strip_##size##_##step;
    EACH_GEOMETRY(CHOOSE)
    return strip_0_0;
}

static void depthwise(const ConvImages *images, size_t row, size_t first, size_t end) {
    const ConvAxis *height = &images->height, *width = &images->width;
    const size_t channels = images->input_channels, line = width->input * channels,
                 image = row / height->output;
    Strip strip = {images->x, images->filters, 0, height->dilation * line, channels};
    for (int64_t tap = 0; tap < height->kernel; tap++) {
        const int64_t position = conv_position(height, (int64_t)row % height->output, tap);
        if (conv_inside(height, position) && !strip.rows++) {
            strip.x += (image * height->input + position) * line;
            strip.filters += tap * width->kernel * channels;
        }
    }
    StripFunction *convolve = strip_function(width);
    for (size_t column = first; column < end; column += STRIP) {
        strip.column = conv_position(width, (int64_t)column, 0);
        strip.at = (row * width->output + column) * channels;
        strip.outputs = MIN(end - column, (size_t)STRIP);
        convolve(images, &strip);
        finish_pixels(images, strip.at, strip.outputs);
    }
}

const ConvKernels ISA_NAME(conv_kernels) = {depthwise};
