/* Where a packed matrix has what, and packing the formats that are floating-point numbers. */
#include "kernels/gemm/format.h"

#include <string.h>

static size_t element_size(const PackedMatrix *b) {
    return b->format == WEIGHTS_FLOAT ? sizeof(float) : sizeof(uint16_t);
}

size_t column_size(const PackedMatrix *b, size_t depth) {
    switch (b->format) {
    case WEIGHTS_BLOCKS: return CEIL_DIV(depth, b->blocks.span) * record_size(b->blocks);
    case WEIGHTS_BYTES: return ROUND_UP(depth, 4);
    default: return depth * element_size(b);
    }
}

/* Vectors have a power of two of lanes, and a division here would show in small products. */
static size_t whole_vectors(size_t columns) {
    const size_t rest = float_tiles()->lanes - 1;
    return (columns + rest) & ~rest;
}

size_t panel_width(const PackedMatrix *b, size_t column) {
    return MIN(float_tiles()->panel, whole_vectors(b->n - column));
}

char *panel_at(const PackedMatrix *b, size_t column, size_t first) {
    const bool apart = b->last_panel && b->n - column < float_tiles()->panel;
    char *panel = apart ? b->last_panel : (char *)b->data + column * column_size(b, b->k);
    return first ? panel + panel_width(b, column) * column_size(b, first) : panel;
}

size_t gemm_column_step(void) {
    return float_tiles()->panel;
}

size_t gemm_row_step(void) {
    return MOST_TILE_ROWS;
}

size_t gemm_packed_size(const PackedMatrix *packed) {
    return (gemm_is_plain(packed) ? packed->n : whole_vectors(packed->n)) * column_size(packed, packed->k);
}

size_t gemm_packed_count(GemmRoute route, size_t k, size_t n) {
    return gemm_packed_size(&(PackedMatrix){route, k, n}) / sizeof(float);
}

PackedMatrix gemm_columns(const PackedMatrix *packed, size_t first, size_t count) {
    PackedMatrix part = *packed;
    part.n = count;
    part.data = panel_at(packed, first, 0);
    return part;
}

/* ---- Floats and halves ---- */

static void transpose_shorts(const uint16_t *source, size_t source_stride, uint16_t *target,
                             size_t target_stride, size_t rows, size_t columns) {
    const size_t square = 32;
    for (size_t first = 0; first < columns; first += square)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = first; column < MIN(first + square, columns); column++)
                target[column * target_stride + row] = source[row * source_stride + column];
}

/* `rows` by `columns` elements of `source`, to a target that may be their transpose. */
static void copy_elements(size_t size, Matrix source, Matrix target, size_t rows, size_t columns) {
    void *to = (void *)target.data;
    if (!target.transposed && size == sizeof(float))
        vector_kernels()->copy_rows(source.data, source.stride, to, target.stride, rows, columns);
    else if (size == sizeof(float))
        vector_kernels()->transpose(source.data, source.stride, to, target.stride, rows, columns);
    else if (target.transposed)
        transpose_shorts(source.data, source.stride, to, target.stride, rows, columns);
    else
        for (size_t row = 0; row < rows; row++)
            memcpy((uint16_t *)to + row * target.stride, (const uint16_t *)source.data + row * source.stride,
                   columns * size);
}

void gemm_transpose(size_t size, const void *source, void *target, size_t rows, size_t columns) {
    if (rows == 1 || columns == 1)
        memcpy(target, source, rows * columns * size);
    else
        copy_elements(size, (Matrix){source, columns}, (Matrix){target, rows, true}, rows, columns);
}

static Matrix from_column(Matrix b, size_t column, size_t size) {
    b.data = (const char *)b.data + column * (b.transposed ? b.stride : 1) * size;
    return b;
}

static size_t stored_width(const PackedMatrix *packed, size_t column) {
    return gemm_is_plain(packed) ? packed->n : panel_width(packed, column);
}

void gemm_pack(const PackedMatrix *packed, Matrix b) {
    const size_t k = packed->k, size = element_size(packed);
    for (size_t column = 0, width; column < packed->n; column += width) {
        width = stored_width(packed, column);
        const size_t columns = MIN(width, packed->n - column);
        char *panel = panel_at(packed, column, 0);
        copy_elements(size, from_column(b, column, size), (Matrix){panel, width, b.transposed},
                      b.transposed ? columns : k, b.transposed ? k : columns);
        for (size_t row = 0; row < k && columns < width; row++)
            memset(panel + (row * width + columns) * size, 0, (width - columns) * size);
    }
}

void gemm_unpack(const PackedMatrix *packed, Matrix b) {
    const size_t size = element_size(packed);
    for (size_t column = 0, width; column < packed->n; column += width) {
        width = stored_width(packed, column);
        copy_elements(size, (Matrix){panel_at(packed, column, 0), width}, from_column(b, column, size),
                      packed->k, MIN(width, packed->n - column));
    }
}

/* ---- Bytes ---- */

ByteExtras byte_extras(const PackedMatrix *b) {
    const size_t columns = whole_vectors(b->n);
    int32_t *sums = (int32_t *)((char *)b->data + gemm_packed_size(b));
    return (ByteExtras){sums, (uint32_t *)sums + columns, (uint32_t *)sums + columns + 1,
                        sums + columns + columns / 4 + 2};
}

size_t gemm_bytes_size(size_t k, size_t n, Strided b, bool is_unsigned) {
    const size_t columns = whole_vectors(n), spills = byte_packing()->count_spills(k, n, b, is_unsigned);
    return columns * ROUND_UP(k, 4) +
           (columns + columns / 4 + 2 + spills * (1 + float_tiles()->lanes)) * sizeof(int32_t);
}

void gemm_pack_bytes(const PackedMatrix *packed, Strided b, bool is_unsigned) {
    byte_packing()->pack(packed, b, is_unsigned);
}

int32_t gemm_sum_bytes(const uint8_t *row, size_t count) {
    return byte_packing()->sum(row, count);
}
