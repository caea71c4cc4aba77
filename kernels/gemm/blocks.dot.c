/* WEIGHTS_BLOCKS with rounded rows. The weights are the unsigned side of the dot product and the rows the
 * signed one. A span's integer sums are exact and are added as floats in the order of k, so every kernel here
 * gives the same bits. */
#include "kernels/gemm/tile.h"

#include <math.h>

/* vec_dot_small takes eight steps. */
#define LONGEST_SPAN (DOT_SATURATES ? 32 : 128)
/* Expanded, a column of spans of 16 takes 21 bytes for each. */
#define LONGEST_RUN 896
/* One row reads its weights as fast as memory gives them, so it fetches them itself, this far ahead. */
#define PREFETCH_BYTES 3072

_Static_assert(LONGEST_RUN / 16 * 21 * PANEL <= EXPANDED_BYTES, "an expanded run must fit");

static void round_span(const float *x, size_t count, size_t span, int32_t factor, char *target) {
    Vec values[LONGEST_SPAN / LANES], largest = {0}, nan_if_not_finite = {0};
    for (size_t i = 0; i < span; i += LANES) {
        const Vec v = values[i / LANES] =
            i < count ? vec_load_some(x + i, MIN(count - i, (size_t)LANES)) : (Vec){0};
        largest = vec_max(largest, vec_abs(v));
        nan_if_not_finite += v - v; // NOLINT(misc-redundant-expression)
    }
    RoundedTail tail = {vec_largest(largest) / INT8_MAX + vec_sum(nan_if_not_finite)};
    const float inverse = isnormal(tail.scale) ? 1 / tail.scale : 0;
    Vec total = {0};
    for (size_t i = 0; i < span; i += LANES) {
        const VecI rounded = inverse ? vec_round(values[i / LANES] * inverse) : (VecI){0};
        vec_store_bytes((uint8_t *)target + i, rounded, LANES);
        total += vec_from_int(rounded);
    }
    tail.correction = -factor * (int32_t)vec_sum(total);
    memcpy(target + span, &tail, sizeof tail);
}

static void round_row(const PackedMatrix *b, const float *row, void *rounded) {
    const size_t span = MIN(b->blocks.span, LONGEST_SPAN);
    const int32_t factor = b->blocks.zero_size ? 1 : 1 << (b->blocks.bits - 1);
    char *target = rounded;
    for (size_t first = 0; first < ROUND_UP(b->k, b->blocks.span);
         first += span, target += span + sizeof(RoundedTail))
        round_span(row + MIN(first, b->k), b->k - MIN(first, b->k), span, factor, target);
}

/* ---- Tiles ---- */

typedef struct {
    const char *a[DOT_ROWS]; /* at the same span of each row, less `at` */
    size_t at, span;
    const char *record;
    const VecI *words;
    bool has_zeros;
    Prefetch ahead;
} Cursor;

INLINE const RoundedTail *tail_of(const Cursor *cursor, int r) {
    return (const RoundedTail *)(cursor->a[r] + cursor->at + cursor->span);
}

/* What takes the zero points out of a span's sums. */
INLINE VecI correction(const Cursor *cursor, int r, int v, int vectors, bool has_zeros) {
    const VecI by_row = int_splat(tail_of(cursor, r)->correction);
    const uint8_t *zeros = (const uint8_t *)cursor->record + vectors * sizeof(Vec);
    return has_zeros ? vec_dot_pairs(vec_load_bytes(zeros + v * LANES), by_row) : by_row;
}

INLINE void start_sums(const Cursor *cursor, VecI sums[DOT_ROWS][VECTORS], int rows, int vectors,
                       bool has_zeros) {
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            DOT_SATURATES ? (VecI){0} : correction(cursor, i / vectors, i % vectors, vectors, has_zeros);
}

INLINE void add_words(Cursor *cursor, VecI sums[DOT_ROWS][VECTORS], size_t k, int rows, int vectors,
                      int bits) {
    const size_t fetched = rows <= 2 ? vectors * sizeof(Vec) : 0;
    UNROLL
    for (size_t at = 0; at < fetched; at += CACHE_LINE)
        __builtin_prefetch((const char *)cursor->words + PREFETCH_BYTES + at, 0, 3);
    if (rows > 2)
        prefetch_step(&cursor->ahead);
    UNROLL
    for (int field = 0; field < 8 / bits; field++) {
        VecI weights[VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            weights[v] = bits == 8 ? int_load(cursor->words + v)
                                   : int_load(cursor->words + v) >> 4 * field & 0x0f0f0f0f;
        UNROLL
        for (int r = 0; r < rows; r++) {
            const VecI quad = int_broadcast(cursor->a[r] + cursor->at + k + 4 * field);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_dot_small(sums[r][v], weights[v], quad);
        }
    }
    cursor->words += vectors;
}

INLINE void add_span(Cursor *cursor, Vec totals[DOT_ROWS][VECTORS], int rows, int vectors, int bits) {
    VecI sums[DOT_ROWS][VECTORS];
    if (cursor->has_zeros)
        start_sums(cursor, sums, rows, vectors, true);
    else
        start_sums(cursor, sums, rows, vectors, false);
    for (size_t k = 0; k < cursor->span; k += 32 / bits)
        add_words(cursor, sums, k, rows, vectors, bits);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const Vec scale = vec_load((const float *)cursor->record + v * LANES);
        UNROLL
        for (int r = 0; r < rows; r++) {
            VecI sum = vec_dot_small_total(sums[r][v]);
            if (DOT_SATURATES)
                sum += correction(cursor, r, v, vectors, cursor->has_zeros);
            totals[r][v] =
                vec_fma(vec_from_int(sum) * scale, vec_splat(tail_of(cursor, r)->scale), totals[r][v]);
        }
    }
    cursor->at += cursor->span + sizeof(RoundedTail);
}

__attribute__((noinline)) static void finish_tile(const GemmTile *tile, Vec totals[DOT_ROWS][VECTORS],
                                                  size_t rows, int vectors) {
    const TileEnd end = tile_end(tile, vectors);
    for (int v = 0; v < vectors; v++) {
        const Vec scale = tile->scale ? load_columns(tile, tile->scale, v, vectors) : vec_splat(1),
                  bias = tile->bias ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
        for (size_t r = 0; r < rows; r++)
            finish_vector(&end, r, v, vec_fma(totals[r][v], scale, bias), v == vectors - 1);
    }
}

/* `bits` is that of the records at tile->b, which may have been expanded. */
INLINE void multiply_tile(const GemmTile *tile, int rows, int vectors, int bits) {
    const BlockLayout layout = tile->product->b->blocks;
    Cursor cursor = {.span = MIN(layout.span, LONGEST_SPAN),
                     .words = tile->b,
                     .has_zeros = layout.zero_size,
                     .ahead = tile->ahead[0]};
    Vec totals[DOT_ROWS][VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        cursor.a[r] = tile_row(tile, r, 0);
        UNROLL
        for (int v = 0; v < vectors; v++)
            totals[r][v] = (Vec){0};
    }
    for (size_t first = 0, depth = tile->depth; first < depth; first += layout.span) {
        cursor.record = (const char *)cursor.words;
        cursor.words = (const VecI *)(cursor.record + (size_t)vectors * LANES * record_head_size(layout));
        for (size_t part = 0; part < layout.span; part += cursor.span)
            add_span(&cursor, totals, rows, vectors, bits);
    }
    finish_tile(tile, totals, rows, vectors);
}

#define DEFINE_TILES(rows, vectors)                                \
    static void nibbles_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, rows, vectors, 4);                     \
    }                                                              \
    static void bytes_##rows##x##vectors(const GemmTile *tile) {   \
        multiply_tile(tile, rows, vectors, 8);                     \
    }
#define NIBBLES_NAME(rows, vectors) nibbles_##rows##x##vectors,
#define BYTES_NAME(rows, vectors) bytes_##rows##x##vectors,
EACH_TILE(DOT_HEIGHTS, DEFINE_TILES)
static TileKernel *const on_nibbles[] = {EACH_TILE(DOT_HEIGHTS, NIBBLES_NAME)};
static TileKernel *const on_bytes[] = {EACH_TILE(DOT_HEIGHTS, BYTES_NAME)};

static void expand(const PackedMatrix *b, const void *panel, size_t width, size_t depth, void *expanded) {
    const BlockLayout layout = b->blocks;
    const size_t head = width * record_head_size(layout), line = width * sizeof(int32_t);
    const int32_t mask = 0x01010101 * ((1 << layout.bits) - 1);
    const char *source = panel;
    char *target = expanded;
    for (size_t first = 0; first < depth; first += layout.span) {
        memcpy(target, source, head);
        source += head;
        target += head;
        for (size_t word = 0; word < (size_t)layout.span * layout.bits / 32; word++, source += line)
            for (int shift = 0; shift < 8; shift += layout.bits, target += line)
                for (size_t at = 0; at < line; at += sizeof(VecI))
                    int_store(target + at, int_load(source + at) >> shift & mask);
    }
}

const BlockTiles ISA_NAME(block_tiles) = {
    .nibbles = {on_nibbles, DOT_ROWS, 8, LONGEST_RUN},
    .bytes = {on_bytes, DOT_ROWS, 4, LONGEST_RUN},
    .expanded = {on_bytes, DOT_ROWS, 4, LONGEST_RUN, expand},
    .most_bits = DOT_SATURATES || DOT_OFFSET ? 4 : 8,
    .longest_span = LONGEST_SPAN,
    .round_row = round_row,
};
