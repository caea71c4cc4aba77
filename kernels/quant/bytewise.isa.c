#include "kernels/quant/bytewise.h"

#include "kernels/quant/requantize.h"

#define VECTOR_BYTES sizeof(VecI)
/* How many bytes are summed as integers before the sum moves to a float, so that none can overflow. */
#define LONGEST_INTEGER_SUM ((size_t)1 << 16)

static void look_up(const uint8_t table[256], const uint8_t *x, uint8_t *y, size_t count) {
    size_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES)
        int_store(y + i, vec_look_up_bytes(table, int_load(x + i)));
    for (; i < count; i++)
        y[i] = table[x[i]];
}

/* ---- Two operands ---- */

typedef struct {
    ByteAdder adder;
    Vec product_scale;
    int32_t a_zero, b_zero;
    bool multiplies;
} Combiner;

INLINE VecI load_operand(const uint8_t *x, size_t step, size_t at, size_t lanes) {
    return !step            ? int_splat(*x)
           : lanes == LANES ? vec_load_bytes(x + at)
                            : vec_load_first_bytes(x + at, lanes);
}

INLINE VecI combine_vector(const Combiner *combiner, VecI a, VecI b) {
    a -= combiner->a_zero;
    if (!combiner->multiplies)
        return add_to_byte(&combiner->adder, a, b);
    return round_to_byte(&combiner->adder.rounding,
                         vec_from_int(a) * vec_from_int(b - combiner->b_zero) * combiner->product_scale);
}

static void combine(const ByteBinary *binary, const uint8_t *a, size_t a_step, const uint8_t *b,
                    size_t b_step, uint8_t *y, size_t count) {
    const Combiner combiner = {byte_adder(binary),
                               vec_splat(binary->a.scale * binary->b.scale / binary->y.scale), binary->a.zero,
                               binary->b.zero, binary->multiplies};
    size_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        VecI parts[4];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            parts[v] = combine_vector(&combiner, load_operand(a, a_step, i + v * LANES, LANES),
                                      load_operand(b, b_step, i + v * LANES, LANES));
        int_store(y + i, vec_pack_bytes(parts[0], parts[1], parts[2], parts[3]));
    }
    for (; i < count; i += LANES) {
        const size_t lanes = MIN(count - i, (size_t)LANES);
        vec_store_bytes(
            y + i,
            combine_vector(&combiner, load_operand(a, a_step, i, lanes), load_operand(b, b_step, i, lanes)),
            lanes);
    }
}

/* ---- Windows ---- */

/* Takes `width` channels at a time while there are so many, in a loop that the compiler vectorizes. */
INLINE size_t max_blocks(const PoolTaps *taps, uint8_t *y, size_t first, size_t channels, size_t width) {
    for (; first + width <= channels; first += width) {
        uint8_t largest[VECTOR_BYTES] = {0};
        for (size_t row = 0; row < taps->rows; row++)
            for (size_t column = 0; column < taps->columns; column++) {
                const uint8_t *x =
                    (const uint8_t *)taps->first + row * taps->row_step + column * taps->column_step + first;
                for (size_t i = 0; i < width; i++)
                    largest[i] = MAX(largest[i], x[i]);
            }
        memcpy(y + first, largest, width);
    }
    return first;
}

static void pool_max(const PoolTaps *taps, uint8_t *y, size_t channels) {
    size_t done = max_blocks(taps, y, 0, channels, VECTOR_BYTES);
    done = max_blocks(taps, y, done, channels, 16);
    max_blocks(taps, y, done, channels, 1);
}

INLINE Vec centred_sum(const PoolTaps *taps, int32_t zero, size_t channel, size_t lanes) {
    Vec total = {0};
    for (size_t row = 0; row < taps->rows; row++)
        for (size_t first = 0; first < taps->columns; first += LONGEST_INTEGER_SUM) {
            const uint8_t *x = (const uint8_t *)taps->first + row * taps->row_step + channel;
            const size_t count = MIN(taps->columns - first, LONGEST_INTEGER_SUM);
            VecI sum = int_splat(-zero * (int32_t)count);
            for (size_t column = first; column < first + count; column++)
                sum += load_operand(x, 1, column * taps->column_step, lanes);
            total += vec_from_int(sum);
        }
    return total;
}

static void pool_sum(const PoolTaps *taps, ByteQuantization from, float factor, ByteQuantization to,
                     uint8_t *y, size_t channels) {
    const ByteRounding rounding = byte_rounding(to);
    const float scale = from.scale * factor / to.scale;
    size_t i = 0;
    for (; i + LANES <= channels; i += LANES)
        vec_store_bytes(y + i, round_to_byte(&rounding, centred_sum(taps, from.zero, i, LANES) * scale),
                        LANES);
    if (i < channels)
        vec_store_bytes(y + i,
                        round_to_byte(&rounding, centred_sum(taps, from.zero, i, channels - i) * scale),
                        channels - i);
}

static void interleave(const uint8_t *x, size_t planes, size_t plane_step, uint8_t filler, uint8_t *y,
                       size_t pixels) {
    const uint32_t rest = (uint32_t)((uint64_t)(filler * 0x01010101U) << 8 * planes);
    for (size_t i = 0; i < pixels; i += LANES) {
        const size_t lanes = MIN(pixels - i, (size_t)LANES);
        VecU words = rest + (VecU){0};
        for (size_t plane = 0; plane < planes; plane++)
            words |= (VecU)load_operand(x, 1, plane * plane_step + i, lanes) << 8 * plane;
        store_row_bytes(y + 4 * i, (VecI)words, 4 * lanes, 4);
    }
}

const BytewiseKernels ISA_NAME(bytewise_kernels) = {look_up, combine, pool_max, pool_sum, interleave};
