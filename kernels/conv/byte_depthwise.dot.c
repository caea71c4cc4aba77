/* A dot product sums within a lane, and a lane here is a channel. So the input rows that an output row reads
 * are first stacked: each channel's bytes from several rows go into one word, padding included. A word then
 * serves every output whose window covers its column. */
#include "kernels/conv/byte_depthwise.h"

#include "kernels/quant/requantize.h"

/* Of channels at once. */
#define BLOCK_VECTORS 4
#define BLOCK ((size_t)BLOCK_VECTORS * LANES)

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

/* ---- One block of channels along a span of one row ---- */

typedef struct {
    const ByteImages *images;
    const uint8_t *image;
    int64_t top, left;        /* where the first window begins; may be negative */
    size_t columns, stacks;   /* that the windows cover; words for each of them */
    size_t at, outputs;       /* the first output's place in y */
    size_t channel, channels; /* of the block */
    VecI *words;              /* [stacks, columns, vectors] */
} DepthwiseSpan;

static size_t covered_columns(const ConvAxis *width, size_t outputs) {
    return (outputs - 1) * width->stride + (width->kernel - 1) * width->dilation + 1;
}

static size_t scratch_size(const ByteImages *images) {
    return CEIL_DIV((size_t)images->height.kernel, images->filters.rows_per_word) *
           covered_columns(&images->width, BYTE_DEPTHWISE_SPAN) * BLOCK_VECTORS * sizeof(VecI);
}

/* `rows` of the kernel from `first_row` on. A row of padding is one pixel that is read again and again. */
INLINE void stack_rows(const DepthwiseSpan *span, size_t first_row, VecI *words, int rows, bool quads,
                       int vectors) {
    const ByteImages *images = span->images;
    const size_t pixel = images->channels, channels = span->channels;
    const int64_t columns = (int64_t)span->columns, begin = CLAMP(-span->left, 0, columns),
                  end = CLAMP(images->width.input - span->left, begin, columns);
    const VecI padding = (VecI)((VecU)int_splat(images->terms->a_zero) * 0x01010101U);
    const uint8_t *sources[4];
    size_t steps[4];
    UNROLL
    for (int r = 0; r < rows; r++) {
        const int64_t row = span->top + (int64_t)(first_row + r) * images->height.dilation;
        steps[r] = conv_inside(&images->height, row) && begin < end ? pixel : 0;
        sources[r] =
            steps[r] ? span->image + (row * images->width.input + span->left + begin) * pixel + span->channel
                     : (const uint8_t *)&padding;
    }
    const VecI outside = quads ? vec_dot_operand(padding) : padding & 0x00ff00ff;
    for (int64_t i = 0; i < begin * vectors; i++)
        words[i] = outside;
    for (int64_t i = end * vectors; i < columns * vectors; i++)
        words[i] = outside;
    for (int64_t column = begin; column < end; column++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            VecU word = {0};
            UNROLL
            for (int r = 0; r < rows; r++)
                word |= (VecU)load_row_bytes(sources[r], channels, v, vectors) << r * (quads ? 8 : 16);
            words[column * vectors + v] = quads ? vec_dot_operand((VecI)word) : (VecI)word;
        }
        UNROLL
        for (int r = 0; r < rows; r++)
            sources[r] += steps[r];
    }
}

INLINE void stack_window(const DepthwiseSpan *span, bool quads, int vectors) {
    const size_t height = span->images->height.kernel, per_word = quads ? 4 : 2;
    VecI *words = span->words;
    for (size_t row = 0; row < height; row += per_word, words += span->columns * vectors) {
        if (quads && height - row >= 4)
            stack_rows(span, row, words, 4, quads, vectors);
        else if (quads && height - row == 3)
            stack_rows(span, row, words, 3, quads, vectors);
        else if (height - row >= 2)
            stack_rows(span, row, words, 2, quads, vectors);
        else
            stack_rows(span, row, words, 1, quads, vectors);
    }
}

typedef struct {
    VecI start[BLOCK_VECTORS];
    Vec scale[BLOCK_VECTORS], bias[BLOCK_VECTORS];
} ChannelTerms;

INLINE ChannelTerms channel_terms(const DepthwiseSpan *span, bool quads, int vectors) {
    const ByteImages *images = span->images;
    const float *scale = images->epilogue.scale, *bias = images->epilogue.bias,
                *addend = images->terms->addend.data;
    ChannelTerms terms;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const size_t at = span->channel + (size_t)v * LANES,
                     lanes = v < vectors - 1 ? LANES : span->channels - (size_t)v * LANES;
        terms.start[v] =
            ((quads ? DOT_OFFSET : 0) - images->terms->a_zero) * int_load(images->filters.sums + at);
        if (addend)
            terms.start[v] += (VecI)vec_load_some(addend + at, lanes);
        terms.scale[v] = scale ? vec_load_some(scale + at, lanes) : vec_splat(1);
        terms.bias[v] = bias ? vec_load_some(bias + at, lanes) : (Vec){0};
    }
    return terms;
}

/* `stacks` and `across` are constants for the usual kernel, and then the loops over them unroll. */
INLINE void sum_windows(const DepthwiseSpan *span, size_t stacks, size_t across, bool as_bytes, bool quads,
                        int vectors) {
    const ByteImages *images = span->images;
    const Activation activation = images->epilogue.activation;
    const ChannelTerms terms = channel_terms(span, quads, vectors);
    const ByteRounding rounding = clipped_rounding(images->terms->c_zero, activation.kind == ACTIVATION_CLIP,
                                                   activation.alpha, activation.beta);
    const size_t tap_step = images->width.dilation * vectors, output_step = images->width.stride * vectors,
                 stack_step = span->columns * vectors, stride = images->filters.stride,
                 pixel = images->channels, channels = span->channels;
    const int32_t *filters = images->filters.words + span->channel;
    const bool as_integers = images->terms->result == RESULT_INT32;
    const VecI *window = span->words;
    void *y = images->y;
    for (size_t at = span->at + span->channel, left = span->outputs; left--;
         at += pixel, window += output_step) {
        VecI sums[BLOCK_VECTORS] = {0};
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = terms.start[v];
        _Pragma("GCC unroll 2") for (size_t stack = 0; stack < stacks; stack++) {
            _Pragma("GCC unroll 3") for (size_t tap = 0; tap < across; tap++) {
                UNROLL
                for (int v = 0; v < vectors; v++) {
                    const VecI word = window[stack * stack_step + tap * tap_step + v],
                               weights = int_load(filters + (stack * across + tap) * stride + v * LANES);
                    sums[v] = quads ? vec_dot_quads(sums[v], word, weights)
                                    : sums[v] + vec_dot_pairs(word, weights);
                }
            }
        }
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const Vec real = vec_fma(vec_from_int(sums[v]), terms.scale[v], terms.bias[v]);
            if (as_bytes)
                sums[v] = round_to_byte(&rounding, real);
            else
                vec_store_some((float *)y + at + v * LANES, as_integers ? (Vec)sums[v] : real,
                               v < vectors - 1 ? LANES : channels - (size_t)v * LANES);
        }
        if (as_bytes)
            store_row_bytes((uint8_t *)y + at, vec_pack_bytes(sums[0], sums[1], sums[2], sums[3]), channels,
                            vectors);
    }
}

INLINE void convolve_block(const DepthwiseSpan *span, bool quads, int vectors) {
    const size_t across = span->images->width.kernel, stacks_of_three = quads ? 1 : 2;
    const bool as_bytes = span->images->terms->result == RESULT_UINT8;
    stack_window(span, quads, vectors);
    if (as_bytes && across == 3 && span->stacks == stacks_of_three)
        sum_windows(span, stacks_of_three, 3, true, quads, vectors);
    else
        sum_windows(span, span->stacks, across, as_bytes, quads, vectors);
}

#define DEFINE_BLOCK(vectors)                                                    \
    static void block_##vectors(const DepthwiseSpan *span) {                     \
        if (MOST_ROWS_PER_WORD == 4 && span->images->filters.rows_per_word == 4) \
            convolve_block(span, true, vectors);                                 \
        else                                                                     \
            convolve_block(span, false, vectors);                                \
    }
DEFINE_BLOCK(1)
DEFINE_BLOCK(2)
DEFINE_BLOCK(3)
DEFINE_BLOCK(4)

static void convolve(const ByteImages *images, size_t row, size_t first, size_t count, void *scratch) {
    static void (*const blocks[])(const DepthwiseSpan *) = {block_1, block_2, block_3, block_4};
    const ConvAxis *height = &images->height, *width = &images->width;
    const size_t channels = images->channels;
    DepthwiseSpan span = {images,
                          images->x + row / height->output * height->input * width->input * channels,
                          conv_position(height, (int64_t)row % height->output, 0),
                          conv_position(width, (int64_t)first, 0),
                          covered_columns(width, count),
                          CEIL_DIV((size_t)height->kernel, images->filters.rows_per_word),
                          (row * width->output + first) * channels,
                          count,
                          .words = scratch};
    for (; span.channel < channels; span.channel += BLOCK) {
        span.channels = MIN(channels - span.channel, BLOCK);
        blocks[(span.channels - 1) / LANES](&span);
    }
    if (images->terms->result == RESULT_FLOAT && images->epilogue.activation.kind != ACTIVATION_NONE) {
        float *y = (float *)images->y + span.at;
        vector_kernels()->activate(images->epilogue.activation, y, y, count * channels);
    }
}

const ByteDepthwiseKernels ISA_NAME(byte_depthwise_kernels) = {packed_count, pack, scratch_size, convolve};
