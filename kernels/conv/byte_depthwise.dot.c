/* A dot product sums within a lane, and a lane here is a channel. So a column of the window is *stacked*:
 * each channel's bytes from several rows go into one word. For the usual kernels a column is stacked once,
 * and added to every output whose window covers it. */
#include "kernels/conv/byte_depthwise.h"

#include "kernels/quant/requantize.h"

#define LARGEST_UNROLLED 7

#ifdef SIMD_DOT
#define MOST_ROWS_PER_WORD 4
#else
#define MOST_ROWS_PER_WORD 2
#endif

/* ---- Packing ---- */

static ByteFilters choose_layout(CentredFilters filters) {
    bool fit_bytes = true;
    for (size_t i = 0; i < filters.channels * filters.height * filters.width; i++)
        fit_bytes &= filters.weights[i] == (int8_t)filters.weights[i];
    return (ByteFilters){fit_bytes ? MOST_ROWS_PER_WORD : 2, ROUND_UP(filters.channels, LANES)};
}

static size_t packed_count(CentredFilters filters) {
    const ByteFilters layout = choose_layout(filters);
    return (CEIL_DIV(filters.height, layout.rows_per_word) * filters.width + 1) * layout.stride;
}

static ByteFilters pack(CentredFilters filters, int32_t *memory) {
    ByteFilters packed = choose_layout(filters);
    packed.sums = memset(memory, 0, packed_count(filters) * sizeof *memory);
    packed.words = memory + packed.stride;
    const size_t bits = 32 / packed.rows_per_word;
    const int16_t *weight = filters.weights;
    for (size_t channel = 0; channel < filters.channels; channel++)
        for (size_t row = 0; row < filters.height; row++)
            for (size_t column = 0; column < filters.width; column++, weight++) {
                const size_t tap = row / packed.rows_per_word * filters.width + column;
                const uint32_t field = (uint32_t)*weight & ((1U << bits) - 1);
                packed.words[tap * packed.stride + channel] |=
                    (int32_t)(field << row % packed.rows_per_word * bits);
                packed.sums[channel] += *weight;
            }
    return packed;
}

/* ---- One vector of channels ---- */

/* Some outputs of one row. */
typedef struct {
    const ByteImages *images;
    const uint8_t *image;
    int64_t top, left;  /* where the first window begins; may be negative */
    size_t at, outputs; /* the first output's place in y */
    ByteRounding rounding;
    VecI padding; /* the zero point in every byte */
} DepthwiseSpan;

/* Copied, so that the compiler sees that no store changes them. */
typedef struct {
    VecI start;
    Vec scale, bias;
    ByteRounding rounding;
    IntegerResult result;
    void *y;
} ChannelTerms;

INLINE ChannelTerms channel_terms(const DepthwiseSpan *span, size_t channel, size_t lanes, bool quads) {
    const ByteImages *images = span->images;
    const float *scale = images->epilogue.scale, *bias = images->epilogue.bias,
                *addend = images->terms->addend.data;
    return (ChannelTerms){((quads ? DOT_OFFSET : 0) - images->terms->a_zero) *
                                  int_load(images->filters.sums + channel) +
                              (VecI)vec_load_some(addend + channel, lanes),
                          vec_load_some(scale + channel, lanes),
                          vec_load_some(bias + channel, lanes),
                          span->rounding,
                          images->terms->result,
                          images->y};
}

INLINE void store_sum(const ChannelTerms *terms, size_t at, VecI sum, size_t lanes) {
    const Vec real = vec_fma(vec_from_int(sum), terms->scale, terms->bias);
    if (__builtin_expect(terms->result == RESULT_UINT8, 1))
        vec_store_bytes((uint8_t *)terms->y + at, round_to_byte(&terms->rounding, real), lanes);
    else
        vec_store_some((float *)terms->y + at, terms->result == RESULT_INT32 ? (Vec)sum : real, lanes);
}

/* Row `row` of a window in its place in a word. */
INLINE VecU stacked(VecI bytes, int64_t row, bool quads) {
    return (VecU)bytes << (quads ? row % 4 * 8 : row % 2 * 16);
}

INLINE VecI add_word(VecI sum, VecU word, VecI weights, bool quads) {
    return quads ? vec_dot_quads(sum, vec_dot_operand((VecI)word), weights)
                 : sum + vec_dot_pairs((VecI)word, weights);
}

INLINE void convolve_any(const DepthwiseSpan *span, size_t channel, size_t lanes, bool quads) {
    const ByteImages *images = span->images;
    const ConvAxis height = images->height, width = images->width;
    const ChannelTerms terms = channel_terms(span, channel, lanes, quads);
    const size_t pixel = images->channels, stride = images->filters.stride;
    const int64_t per_word = quads ? 4 : 2;
    const uint8_t *image = span->image + channel;
    const VecI padding = span->padding & 0xff;
    for (size_t output = 0; output < span->outputs; output++) {
        const int32_t *weights = images->filters.words + channel;
        VecI sum = terms.start;
        for (int64_t first = 0; first < height.kernel; first += per_word)
            for (int64_t tap = 0; tap < width.kernel; tap++, weights += stride) {
                const int64_t column = span->left + (int64_t)output * width.stride + tap * width.dilation;
                VecU word = {0};
                UNROLL
                for (int64_t r = 0; r < per_word; r++) {
                    if (first + r >= height.kernel)
                        continue;
                    const int64_t row = span->top + (first + r) * height.dilation;
                    const bool inside = conv_inside(&height, row) && conv_inside(&width, column);
                    word |= stacked(
                        inside ? vec_load_first_bytes(image + (row * width.input + column) * pixel, lanes)
                               : padding,
                        r, quads);
                }
                sum = add_word(sum, word, int_load(weights), quads);
            }
        store_sum(&terms, span->at + output * pixel + channel, sum, lanes);
    }
}

/* The rows under a window. One of padding is the same pixel again and again. */
typedef struct {
    const uint8_t *first[LARGEST_UNROLLED];
    size_t steps[LARGEST_UNROLLED];
} WindowRows;

INLINE WindowRows window_rows(const DepthwiseSpan *span, size_t channel, int size) {
    const ByteImages *images = span->images;
    WindowRows rows;
    UNROLL
    for (int r = 0; r < size; r++) {
        const bool inside = conv_inside(&images->height, span->top + r);
        rows.first[r] = inside
                            ? span->image + (span->top + r) * images->width.input * images->channels + channel
                            : (const uint8_t *)&span->padding;
        rows.steps[r] = inside ? images->channels : 0;
    }
    return rows;
}

/* Each step takes the last `stride` columns of one output's window. sums[i] is of the output `i` after it. */
INLINE void convolve_square(const DepthwiseSpan *span, size_t channel, int size, int stride, bool quads) {
    const ByteImages *images = span->images;
    const int per_word = quads ? 4 : 2, stacks = CEIL_DIV(size, per_word), open = CEIL_DIV(size, stride);
    const ChannelTerms terms = channel_terms(span, channel, LANES, quads);
    const WindowRows rows = window_rows(span, channel, size);
    const VecU padding = (VecU)span->padding & (quads ? 0xffffffff : 0x00ff00ff);
    VecI weights[CEIL_DIV(LARGEST_UNROLLED, 2) * LARGEST_UNROLLED], sums[LARGEST_UNROLLED];
    UNROLL
    for (int i = 0; i < stacks * size; i++)
        weights[i] = int_load(images->filters.words + i * images->filters.stride + channel);
    UNROLL
    for (int i = 0; i < open; i++)
        sums[i] = terms.start;
    const size_t pixel = images->channels, columns = images->width.input, at = span->at + channel;
    size_t column = (size_t)(span->left + size - (int64_t)open * stride);
    for (int64_t output = 1 - open, end = (int64_t)span->outputs; output < end; output++) {
        UNROLL
        for (int tap = size - stride; tap < size; tap++, column++) {
            UNROLL
            for (int stack = 0; stack < stacks; stack++) {
                VecU word = padding;
                if (__builtin_expect(column < columns, 1)) {
                    word = (VecU){0};
                    UNROLL
                    for (int r = stack * per_word; r < MIN(size, (stack + 1) * per_word); r++)
                        word |= stacked(vec_load_bytes(rows.first[r] + column * rows.steps[r]), r, quads);
                }
                UNROLL
                for (int i = 0; i <= tap / stride; i++)
                    sums[i] = add_word(sums[i], word, weights[stack * size + tap - i * stride], quads);
            }
        }
        if (output >= 0)
            store_sum(&terms, at + output * pixel, sums[0], LANES);
        UNROLL
        for (int i = 0; i < open; i++)
            sums[i] = i + 1 < open ? sums[i + 1] : terms.start;
    }
}

/* ---- All channels ---- */

/* `size` is 0 for any other geometry than the unrolled ones. With those, the last vector overlaps the others.
 */
INLINE void convolve_channels(const DepthwiseSpan *span, int size, int stride, bool quads) {
    const size_t channels = span->images->channels;
    for (size_t channel = 0; channel < channels; channel += LANES) {
        if (size)
            convolve_square(span, MIN(channel, channels - LANES), size, stride, quads);
        else
            convolve_any(span, channel, MIN(channels - channel, (size_t)LANES), quads);
    }
}

typedef void SpanFunction(const DepthwiseSpan *span);

#define EACH_SQUARE(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
#define DEFINE_SPAN(size, stride)                                                \
    static void span_##size##_##stride(const DepthwiseSpan *span) {              \
        if (MOST_ROWS_PER_WORD == 4 && span->images->filters.rows_per_word == 4) \
            convolve_channels(span, size, stride, true);                         \
        else                                                                     \
            convolve_channels(span, size, stride, false);                        \
    }
EACH_SQUARE(DEFINE_SPAN)
DEFINE_SPAN(0, 0)

static SpanFunction *span_function(const ByteImages *images) {
    const ConvAxis *height = &images->height, *width = &images->width;
    if (images->channels < LANES || height->kernel != width->kernel || height->dilation != 1 ||
        width->dilation != 1)
        return span_0_0;
#define CHOOSE(size, step)                              \
    if (width->kernel == size && width->stride == step) \
        return span_##size##_##step;
    EACH_SQUARE(CHOOSE)
    return span_0_0;
}

static void convolve(const ByteImages *images, size_t row, size_t first, size_t count) {
    const ConvAxis *height = &images->height, *width = &images->width;
    const Activation activation = images->epilogue.activation;
    const size_t channels = images->channels;
    const DepthwiseSpan span = {images,
                                images->x + row / height->output * height->input * width->input * channels,
                                conv_position(height, (int64_t)row % height->output, 0),
                                conv_position(width, (int64_t)first, 0),
                                (row * width->output + first) * channels,
                                count,
                                clipped_rounding(images->terms->c_zero, activation.kind == ACTIVATION_CLIP,
                                                 activation.alpha, activation.beta),
                                (VecI)((VecU)int_splat(images->terms->a_zero) * 0x01010101U)};
    span_function(images)(&span);
    if (images->terms->result == RESULT_FLOAT && activation.kind != ACTIVATION_NONE) {
        float *y = (float *)images->y + span.at;
        vector_kernels()->activate(activation, y, y, count * channels);
    }
}

const ByteDepthwiseKernels ISA_NAME(byte_depthwise_kernels) = {packed_count, pack, convolve};
