/* Across a row, each output has weights of its own and pixels are three bytes apart. So that pass turns a
 * piece of the band on its side, where a lane is a row, and turns its results back. */
#include "kernels/resample/resample.h"

#include "kernels/vector/transpose.h"

INLINE VecI nearest_byte(VecI sum) {
    const VecI whole = (sum + (1 << (PILLOW_WEIGHT_BITS - 1))) >> PILLOW_WEIGHT_BITS;
    return ((whole & (whole > 0)) | (whole > UINT8_MAX)) & UINT8_MAX;
}

/* A vector for each of the bytes [at, end) of LANES rows that are `size` long. */
static void turn_bytes(const uint8_t *const *rows, size_t at, size_t end, size_t size, VecI *columns) {
    for (; at < end; at += sizeof(Vec)) {
        Vec words[LANES];
        UNROLL
        for (int row = 0; row < LANES; row++) {
            VecI bytes = {0};
            if (at + sizeof bytes <= size) {
                bytes = int_load(rows[row] + at);
            } else {
                uint8_t rest[sizeof bytes] = {0};
                bytes = int_load(memcpy(rest, rows[row] + at, size - at));
            }
            words[row] = (Vec)bytes;
        }
        vec_transpose(words);
        UNROLL
        for (int i = 0; i < LANES; i++) {
            UNROLL
            for (int shift = 0; shift < 32; shift += 8)
                *columns++ = (VecI)words[i] >> shift & UINT8_MAX;
        }
    }
}

/* Up to LANES outputs from `first` on, of LANES rows. */
static void across_square(const AcrossPass *pass, size_t first, const uint8_t *const *rows,
                          int32_t *const *targets) {
    const ResampleTaps *taps = pass->taps + first;
    const size_t count = MIN(pass->outputs - first, (size_t)LANES);
    VecI *columns = pass->scratch;
    turn_bytes(rows, (size_t)taps[0].first * RESAMPLE_CHANNELS,
               (size_t)(taps[count - 1].first + taps[count - 1].count) * RESAMPLE_CHANNELS,
               pass->inputs * RESAMPLE_CHANNELS, columns);
    Vec planes[RESAMPLE_CHANNELS][LANES];
    for (size_t i = 0; i < LANES; i++) {
        const ResampleTaps output = i < count ? taps[i] : (ResampleTaps){taps[0].first};
        const VecI *pixel = columns + (output.first - taps[0].first) * RESAMPLE_CHANNELS;
        VecI sums[RESAMPLE_CHANNELS] = {0};
        for (int32_t tap = 0; tap < output.count; tap++, pixel += RESAMPLE_CHANNELS) {
            UNROLL
            for (int channel = 0; channel < RESAMPLE_CHANNELS; channel++)
                sums[channel] += pixel[channel] * output.weights[tap];
        }
        UNROLL
        for (int channel = 0; channel < RESAMPLE_CHANNELS; channel++)
            planes[channel][i] =
                (Vec)(pass->rounding == ROUND_AS_PILLOW ? nearest_byte(sums[channel]) : sums[channel] >> 4);
    }
    for (int channel = 0; channel < RESAMPLE_CHANNELS; channel++) {
        vec_transpose(planes[channel]);
        UNROLL
        for (int row = 0; row < LANES; row++)
            int_store(targets[row] + channel * pass->plane_stride + first, (VecI)planes[channel][row]);
    }
}

static void across(const AcrossPass *pass, const uint8_t *const *rows, int32_t *const *targets) {
    for (size_t row = 0; row < RESAMPLE_BAND; row += LANES)
        for (size_t first = 0; first < pass->outputs; first += LANES)
            across_square(pass, first, rows + row, targets + row);
}

INLINE VecI down_bytes(const DownPass *pass, size_t at, PassRounding rounding) {
    VecI sum = {0};
    for (int32_t tap = 0; tap < pass->taps.count; tap++)
        sum += int_load(pass->rows[tap] + at) * pass->taps.weights[tap] >>
               (rounding == ROUND_AS_PILLOW ? 0 : 16);
    return rounding == ROUND_AS_PILLOW ? nearest_byte(sum) : (sum + 2) >> 2;
}

static void down(const DownPass *pass, size_t offset, float scale, float shift, float *y, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        const VecI bytes = pass->rounding == ROUND_AS_PILLOW ? down_bytes(pass, offset + i, ROUND_AS_PILLOW)
                                                             : down_bytes(pass, offset + i, ROUND_AS_OPENCV);
        vec_store_some(y + i, vec_from_int(bytes) * scale + shift, MIN(count - i, (size_t)LANES));
    }
}

const ResampleKernels ISA_NAME(resample_kernels) = {across, down};
