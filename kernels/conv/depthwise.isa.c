/* Depthwise convolution: STRIP neighbouring outputs by one vector of channels at a time, so that for the
 * usual kernels each input is loaded once for all the outputs that it touches.
 *
 * Groups of g channels take g such turns. In each, input channel c adds to output c ^ partner, and the sums
 * change lanes between turns. The partners follow a Gray code down to 0, so a change flips one bit of the
 * lane. */
#include "kernels/conv/finish.h"

#define STRIP 7

#define FLIP_4(first, bit) \
    (first) ^ (bit), ((first) + 1) ^ (bit), ((first) + 2) ^ (bit), ((first) + 3) ^ (bit)
#if LANES == 16
#define FLIPPED(bit) FLIP_4(0, bit), FLIP_4(4, bit), FLIP_4(8, bit), FLIP_4(12, bit)
#elif LANES == 8
#define FLIPPED(bit) FLIP_4(0, bit), FLIP_4(4, bit)
#else
#define FLIPPED(bit) FLIP_4(0, bit)
#endif

/* The result is [vector of channels][turn][tap][lane]. */
static void lay_out_filters(const float *filters, size_t channels, size_t group_width, size_t taps,
                            float *result) {
    for (size_t first = 0; first < channels; first += LANES)
        for (size_t left = group_width; left--;)
            for (size_t tap = 0; tap < taps; tap++)
                for (size_t input = first; input < first + LANES; input++) {
                    const size_t output = input ^ left ^ left >> 1, member = input & (group_width - 1);
                    *result++ = input < channels ? filters[(output * group_width + member) * taps + tap] : 0;
                }
}

INLINE Vec flip_lanes(Vec v, size_t bit) {
    return bit == 1   ? __builtin_shufflevector(v, v, FLIPPED(1))
           : bit == 2 ? __builtin_shufflevector(v, v, FLIPPED(2))
           : bit == 4 ? __builtin_shufflevector(v, v, FLIPPED(4 % LANES))
                      : __builtin_shufflevector(v, v, FLIPPED(8 % LANES));
}

typedef struct {
    const float *x;       /* the first input row that the kernel meets, at column 0 */
    const float *filters; /* its taps */
    size_t rows, row_step, channels, turns, taps;
    int64_t column; /* where the first output's window begins; may be negative */
    size_t at, outputs;
} Strip;

/* What a strip's code is compiled for. A kernel of 0 is for any geometry. Of the inputs of an inner
 * strip, only the outer kernel / 2 on either side can be padding. */
typedef struct {
    int kernel, stride;
    bool has_turns, is_inner;
} StripForm;

INLINE int strip_reach(int64_t kernel, int64_t stride) {
    return (int)((STRIP - 1) * stride + kernel);
}

INLINE void add_row(Vec sums[STRIP], const ConvAxis *width, const Strip *strip, const float *x,
                    const float *filters, size_t lanes, StripForm form) {
    const int kernel = form.kernel, stride = form.stride, reach = strip_reach(kernel, stride);
    Vec weights[7];
    UNROLL
    for (int tap = 0; tap < kernel; tap++)
        weights[tap] = vec_load(filters + tap * LANES);
    int64_t at = strip->column * (int64_t)strip->channels;
    UNROLL
    for (int i = 0; i < reach; i++, at += (int64_t)strip->channels) {
        if ((!form.is_inner || i < kernel / 2 || i >= reach - kernel / 2) &&
            __builtin_expect(!conv_inside(width, strip->column + i), 0))
            continue;
        const Vec input = vec_in_register(vec_load_some(x + at, lanes));
        UNROLL
        for (int tap = 0; tap < kernel; tap++)
            if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < STRIP)
                sums[(i - tap) / stride] = vec_fma(input, weights[tap], sums[(i - tap) / stride]);
    }
}

INLINE void add_any_row(Vec sums[STRIP], const ConvAxis *width, const Strip *strip, const float *x,
                        const float *filters, size_t lanes) {
    for (int64_t tap = 0; tap < width->kernel; tap++) {
        const Vec weight = vec_load(filters + tap * LANES);
        UNROLL
        for (int i = 0; i < STRIP; i++) {
            const int64_t column = strip->column + i * width->stride + tap * width->dilation;
            if (conv_inside(width, column))
                sums[i] = vec_fma(vec_load_some(x + column * strip->channels, lanes), weight, sums[i]);
        }
    }
}

INLINE void convolve_channels(const ConvImages *images, const ConvAxis *width, const Strip *strip,
                              size_t channel, size_t lanes, StripForm form) {
    const size_t turns = form.has_turns ? strip->turns : 1,
                 row_taps = form.kernel ? form.kernel : width->kernel;
    const float *filters = strip->filters + channel * turns * strip->taps;
    Vec sums[STRIP];
    UNROLL
    for (int i = 0; i < STRIP; i++)
        sums[i] = (Vec){0};
    for (size_t left = turns; left--; filters += strip->taps * LANES) {
        for (size_t row = 0; row < strip->rows; row++) {
            const float *x = strip->x + row * strip->row_step + channel;
            if (form.kernel)
                add_row(sums, width, strip, x, filters + row * row_taps * LANES, lanes, form);
            else
                add_any_row(sums, width, strip, x, filters + row * row_taps * LANES, lanes);
        }
        if (!left)
            break;
        UNROLL
        for (int i = 0; i < STRIP; i++)
            sums[i] = flip_lanes(sums[i], left & -left);
    }
    const Finish finish = finish_channels(images, channel, lanes);
    UNROLL
    for (size_t i = 0; i < STRIP; i++)
        if (form.is_inner || i < strip->outputs)
            finish_store(&finish, strip->at + i * strip->channels, sums[i]);
}

/* The copies let the compiler see that storing outputs changes neither. */
INLINE void convolve_strip(const ConvImages *images, const Strip *shared, StripForm form) {
    const Strip strip = *shared;
    const ConvAxis width = images->width;
    size_t channel = 0;
    for (; channel + LANES <= strip.channels; channel += LANES)
        convolve_channels(images, &width, &strip, channel, LANES, form);
    if (channel < strip.channels)
        convolve_channels(images, &width, &strip, channel, strip.channels - channel,
                          (StripForm){form.kernel, form.stride, form.has_turns});
}

typedef void StripFunction(const ConvImages *images, const Strip *strip, bool is_inner);

#define EACH_FORM(X) X(3, 1, 0) X(3, 2, 0) X(5, 1, 0) X(5, 2, 0) X(7, 1, 0) X(3, 1, 1) X(3, 2, 1)
#define DEFINE_STRIP(kernel, stride, turns)                                                       \
    static void strip_##kernel##_##stride##_##turns(const ConvImages *images, const Strip *strip, \
                                                    bool is_inner) {                              \
        if ((kernel) && is_inner)                                                                 \
            convolve_strip(images, strip, (StripForm){kernel, stride, turns, true});              \
        else                                                                                      \
            convolve_strip(images, strip, (StripForm){kernel, stride, turns});                    \
    }
EACH_FORM(DEFINE_STRIP)
DEFINE_STRIP(0, 0, 1)

static StripFunction *strip_function(const ConvAxis *width, bool has_turns) {
#define CHOOSE(size, step, turns)                                                                           \
    if (width->kernel == (size) && width->stride == (step) && width->dilation == 1 && has_turns == (turns)) \
        return strip_##size##_##step##_##turns;
    EACH_FORM(CHOOSE)
    return strip_0_0_1;
}

static void depthwise(const ConvImages *images, size_t row, size_t first, size_t end) {
    const ConvAxis *height = &images->height, *width = &images->width;
    const size_t channels = images->input_channels, line = width->input * channels,
                 image = row / height->output;
    Strip strip = {images->x,
                   images->filters,
                   0,
                   height->dilation * line,
                   channels,
                   images->group_width,
                   height->kernel * width->kernel};
    for (int64_t tap = 0; tap < height->kernel; tap++) {
        const int64_t position = conv_position(height, (int64_t)row % height->output, tap);
        if (conv_inside(height, position) && !strip.rows++) {
            strip.x += (image * height->input + position) * line;
            strip.filters += tap * width->kernel * LANES;
        }
    }
    StripFunction *convolve = strip_function(width, strip.turns > 1);
    const int64_t margin = width->kernel / 2, last = strip_reach(width->kernel, width->stride) - 1 - margin;
    for (size_t column = first; column < end; column += STRIP) {
        strip.column = conv_position(width, (int64_t)column, 0);
        strip.at = (row * width->output + column) * channels;
        strip.outputs = MIN(end - column, (size_t)STRIP);
        convolve(images, &strip,
                 strip.outputs == STRIP && strip.column + margin >= 0 && strip.column + last < width->input);
        finish_pixels(images, strip.at, strip.outputs);
    }
}

const ConvKernels ISA_NAME(conv_kernels) = {LANES, lay_out_filters, depthwise};
