/* Packing WEIGHTS_BLOCKS. */
#include "kernels/gemm/format.h"

#include <string.h>

#define LONGEST_SPAN 128

static unsigned mid_range(int bits) {
    return 1u << (bits - 1);
}

float low_bit_zero(const LowBitMatrix *matrix, size_t column, size_t block) {
    const int bits = matrix->bits;
    if (matrix->packed_zeros)
        return (float)low_bit_field(matrix->packed_zeros + column * CEIL_DIV(matrix->blocks * bits, 8), block,
                                    bits);
    return matrix->zeros ? matrix->zeros[column * matrix->blocks + block] : (float)mid_range(bits);
}

/* Files often list zero points that are all mid-range, or whole numbers as floats. */
BlockLayout gemm_block_layout(const LowBitMatrix *matrix, size_t n) {
    BlockLayout layout = {(uint8_t)matrix->bits, 0, (uint16_t)MIN(matrix->block_size, LONGEST_SPAN)};
    for (size_t column = 0; column < n && (matrix->zeros || matrix->packed_zeros); column++) {
        for (size_t block = 0; block < matrix->blocks; block++) {
            const float zero = low_bit_zero(matrix, column, block);
            if (!(zero >= 0 && zero <= UINT8_MAX && zero == (float)(int)zero))
                layout.zero_size = sizeof(float);
            else if (zero != (float)mid_range(matrix->bits))
                layout.zero_size = MAX(layout.zero_size, 1);
        }
    }
    return layout;
}

/* From fields in the order of k to the order of format.h. */
static uint32_t reorder_fields(uint32_t word, int bits) {
    if (bits == 8)
        return word;
    if (bits == 4) {
        const uint32_t middle = (word ^ word >> 8) & 0x0000ff00u;
        word ^= middle | middle << 8;
        const uint32_t nibbles = (word ^ word >> 4) & 0x00f000f0u;
        return word ^ (nibbles | nibbles << 4);
    }
    uint32_t result = 0;
    for (int i = 0; i < 16; i++)
        result |= (word >> 2 * i & 3) << (i % 4 * 8 + i / 4 * 2);
    return result;
}

static void pack_column(const PackedMatrix *packed, const LowBitMatrix *matrix, size_t column, size_t lane,
                        size_t width, char *record) {
    const BlockLayout layout = packed->blocks;
    const uint8_t *source =
        matrix->weights + column * (matrix->blocks * matrix->block_size * layout.bits / 8);
    for (size_t first = 0; first < packed->k; first += layout.span, record += width * record_size(layout)) {
        const size_t block = first / matrix->block_size;
        float *scales = (float *)record;
        scales[lane] = matrix->scales[column * matrix->blocks + block];
        if (layout.zero_size == 1)
            ((uint8_t *)(scales + width))[lane] = (uint8_t)low_bit_zero(matrix, column, block);
        else if (layout.zero_size)
            scales[width + lane] = low_bit_zero(matrix, column, block);
        uint32_t *words = (uint32_t *)(record + width * record_head_size(layout)), word;
        for (size_t i = 0; i < (size_t)layout.span * layout.bits / 32; i++, source += sizeof word) {
            memcpy(&word, source, sizeof word);
            words[i * width + lane] = reorder_fields(word, layout.bits);
        }
    }
}

void gemm_pack_blocks(const PackedMatrix *packed, const LowBitMatrix *matrix) {
    for (size_t first = 0; first < packed->n; first += gemm_column_step()) {
        const size_t width = panel_width(packed, first), columns = MIN(width, packed->n - first);
        char *panel = panel_at(packed, first, 0);
        if (columns < width)
            memset(panel, 0, width * column_size(packed, packed->k));
        for (size_t lane = 0; lane < columns; lane++)
            pack_column(packed, matrix, first + lane, lane, width, panel);
    }
}

bool gemm_takes_rounded_rows(const PackedMatrix *packed) {
    return packed->blocks.bits <= block_tiles()->most_bits && packed->blocks.zero_size <= 1;
}

size_t gemm_rounded_row_size(const PackedMatrix *packed) {
    const size_t span = MIN(packed->blocks.span, block_tiles()->longest_span);
    return ROUND_UP(packed->k, packed->blocks.span) / span * (span + sizeof(RoundedTail));
}

void gemm_round_row(const PackedMatrix *packed, const float *row, void *rounded) {
    block_tiles()->round_row(packed, row, rounded);
}
