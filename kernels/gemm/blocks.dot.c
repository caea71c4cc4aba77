/* WEIGHTS_BLOCKS with rounded rows. The weights are the unsigned side of the dot product and the rows the
 * signed one. A span's integer sums are exact and are added as floats in the order of k, so every kernel here
 * gives the same bits. */
#include "kernels/gemm/tile.h"

#include <float.h>

/* vec_dot_small takes eight steps. */
#define LONGEST_SPAN (DOT_SATURATES ? 32 : 128)
/* What quantizers choose by default, with no zero points. It has loops of its own, which are unrolled. */
#define USUAL_SPAN 32
/* A run of an expanded panel stays in a first cache of 48 KiB. */
#define LONGEST_RUN 640
/* One row reads its weights as fast as memory gives them, so it fetches them itself, this far ahead. */
#define PREFETCH_BYTES 3072
/* A few rows fetch the next panel in one or two tiles, so they need a prefetch for every line that they read.
 */
#define NIBBLE_STEP (PANEL > 16 ? 2 : 4)

/* Expanded, a column of spans of 16 takes 21 bytes for each. */
_Static_assert(LONGEST_RUN / 16 * 21 * PANEL <= EXPANDED_BYTES, "an expanded run must fit");

/* ---- Rounding rows, LANES spans at a time ---- */

/* Compilers make one instruction of it. */
INLINE VecI int_max(VecI a, VecI b) {
    for (int i = 0; i < LANES; i++)
        a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

/* Lane i of the result is the largest, or else the sum, of the lanes of parts[i]. It overwrites them. */
INLINE VecI fold_each(VecI parts[LANES], bool takes_largest) {
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++) {
            const VecI low = __builtin_shufflevector(parts[i], parts[i + half], LOW_HALVES),
                       high = __builtin_shufflevector(parts[i], parts[i + half], HIGH_HALVES);
            parts[i] = takes_largest ? int_max(low, high) : low + high;
        }
    }
    return parts[0];
}

/* As integers, sizes keep their order, and infinity and NaN are above all. */
INLINE Vec span_scales(const float *x, size_t spans, size_t span) {
    VecI sizes[LANES];
    for (size_t i = 0; i < LANES; i++) {
        VecI largest = {0};
        for (size_t at = 0; i < spans && at < span; at += LANES)
            largest = int_max(largest, int_load(x + i * span + at) & INT32_MAX);
        sizes[i] = largest;
    }
    const Vec largest = (Vec)fold_each(sizes, true);
    return largest / INT8_MAX + (largest - largest); // NOLINT(misc-redundant-expression)
}

INLINE void round_spans(const float *x, size_t spans, size_t span, int32_t factor, char *target) {
    const size_t stride = span + sizeof(RoundedTail);
    const Vec scales = span_scales(x, spans, span);
    const VecI is_usable = scales >= FLT_MIN;
    const Vec inverses = vec_select(is_usable, 1 / scales, (Vec){0});
    VecI sums[LANES];
    for (size_t i = 0; i < LANES; i++) {
        VecI sum = {0};
        for (size_t at = 0; i < spans && at < span; at += LANES) {
            const VecI rounded = vec_round((Vec)(int_load(x + i * span + at) & is_usable[i]) * inverses[i]);
            vec_store_bytes((uint8_t *)target + i * stride + at, rounded, LANES);
            sum += rounded;
        }
        sums[i] = sum;
    }
    const VecI corrections = -factor * fold_each(sums, false);
    for (size_t i = 0; i < spans; i++)
        memcpy(target + i * stride + span, &(RoundedTail){scales[i], corrections[i]}, sizeof(RoundedTail));
}

static void round_some(const float *x, size_t spans, size_t span, int32_t factor, char *target) {
    if (span == USUAL_SPAN)
        round_spans(x, spans, USUAL_SPAN, factor, target);
    else
        round_spans(x, spans, span, factor, target);
}

static void round_row(const PackedMatrix *b, const float *row, void *rounded) {
    const size_t span = MIN(b->blocks.span, LONGEST_SPAN), whole = b->k / span,
                 stride = span + sizeof(RoundedTail);
    const int32_t factor = b->blocks.zero_size ? 1 : 1 << (b->blocks.bits - 1);
    char *target = rounded;
    for (size_t i = 0; i < whole; i += LANES)
        round_some(row + i * span, MIN(whole - i, (size_t)LANES), span, factor, target + i * stride);
    for (size_t i = whole; i * span < ROUND_UP(b->k, b->blocks.span); i++) {
        float padded[LONGEST_SPAN] = {0};
        if (i == whole)
            memcpy(padded, row + i * span, b->k % span * sizeof(float));
        round_some(padded, 1, span, factor, target + i * stride);
    }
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

INLINE void fetch_ahead(const void *at, int vectors) {
    UNROLL
    for (size_t line = 0; line < vectors * sizeof(Vec); line += CACHE_LINE)
        __builtin_prefetch((const char *)at + PREFETCH_BYTES + line, 0, 3);
}

INLINE void add_words(Cursor *cursor, VecI sums[DOT_ROWS][VECTORS], size_t k, int rows, int vectors,
                      int bits) {
    if (rows <= 2)
        fetch_ahead(cursor->words, vectors);
    const int fetches = rows <= 2 ? 0 : bits == 4 ? 8 / NIBBLE_STEP : 1;
    UNROLL
    for (int i = 0; i < fetches; i++)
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

INLINE void add_span(Cursor *cursor, Vec totals[DOT_ROWS][VECTORS], int rows, int vectors, int bits,
                     bool is_usual) {
    VecI sums[DOT_ROWS][VECTORS];
    if (cursor->has_zeros)
        start_sums(cursor, sums, rows, vectors, true);
    else
        start_sums(cursor, sums, rows, vectors, false);
    if (is_usual) {
        UNROLL
        for (size_t k = 0; k < USUAL_SPAN; k += 32 / bits)
            add_words(cursor, sums, k, rows, vectors, bits);
    } else {
        for (size_t k = 0; k < cursor->span; k += 32 / bits)
            add_words(cursor, sums, k, rows, vectors, bits);
    }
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

INLINE void finish_rows(const GemmTile *tile, Vec totals[DOT_ROWS][VECTORS], int rows, int vectors,
                        bool is_whole) {
    const TileEnd end = tile_end(tile, vectors);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const Vec scale = tile->scale ? load_columns(tile, tile->scale, v, vectors) : vec_splat(1),
                  bias = tile->bias ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
        for (int r = 0; r < rows; r++)
            finish_vector(&end, r, v, vec_fma(totals[r][v], scale, bias), !is_whole && v == vectors - 1);
    }
}

__attribute__((noinline)) static void finish_tile(const GemmTile *tile, Vec totals[DOT_ROWS][VECTORS],
                                                  int rows, int vectors) {
    if (tile->columns == PANEL)
        finish_rows(tile, totals, rows, VECTORS, true);
    else
        finish_rows(tile, totals, rows, vectors, false);
}

/* `bits` is that of the records at tile->b, which may have been expanded. */
INLINE void multiply_spans(const GemmTile *tile, int rows, int vectors, int bits, bool is_usual) {
    const BlockLayout layout = is_usual ? (BlockLayout){.span = USUAL_SPAN} : tile->product->b->blocks;
    Cursor cursor = {.span = MIN(layout.span, LONGEST_SPAN),
                     .words = tile->b,
                     .has_zeros = layout.zero_size,
                     .ahead = tile->ahead[0]};
    Vec storage[DOT_ROWS][VECTORS], (*totals)[VECTORS] = storage;
    UNROLL
    for (int r = 0; r < rows; r++) {
        cursor.a[r] = tile_row(tile, r, 0);
        UNROLL
        for (int v = 0; v < vectors; v++)
            totals[r][v] = (Vec){0};
    }
    if (rows > 2)
        prefetch_next_results(tile, rows, vectors);
    for (size_t first = 0, depth = tile->depth; first < depth; first += layout.span) {
        /* Totals that do not fit beside the sums stay in memory. Left to itself, GCC copies them all each
         * time. */
        if (2 * rows * vectors + vectors >= REGISTERS)
            __asm__("" : "+r"(totals));
        if (rows <= 2)
            fetch_ahead(cursor.words, vectors);
        cursor.record = (const char *)cursor.words;
        cursor.words = (const VecI *)(cursor.record + (size_t)vectors * LANES * record_head_size(layout));
        for (size_t part = 0; part < layout.span; part += cursor.span)
            add_span(&cursor, totals, rows, vectors, bits, is_usual);
    }
    finish_tile(tile, totals, rows, vectors);
}

INLINE void multiply_tile(const GemmTile *tile, int rows, int vectors, int bits) {
    const BlockLayout layout = tile->product->b->blocks;
    if (vectors == VECTORS && layout.span == USUAL_SPAN && !layout.zero_size)
        multiply_spans(tile, rows, vectors, bits, true);
    else
        multiply_spans(tile, rows, vectors, bits, false);
}

#define DEFINE_NIBBLES(rows, vectors)                              \
    static void nibbles_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, rows, vectors, 4);                     \
    }
#define DEFINE_BYTES(rows, vectors)                              \
    static void bytes_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, rows, vectors, 8);                   \
    }
#define NIBBLES_NAME(rows, vectors) nibbles_##rows##x##vectors,
#define BYTES_NAME(rows, vectors) bytes_##rows##x##vectors,
/* With three rows the totals fit in registers too. Only taking nibbles apart repays a taller tile. */
#define BYTE_ROWS 3
#define BYTE_HEIGHTS(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors)
EACH_TILE(DOT_HEIGHTS, DEFINE_NIBBLES)
EACH_TILE(BYTE_HEIGHTS, DEFINE_BYTES)
static TileKernel *const on_nibbles[] = {EACH_TILE(DOT_HEIGHTS, NIBBLES_NAME)};
static TileKernel *const on_bytes[] = {EACH_TILE(BYTE_HEIGHTS, BYTES_NAME)};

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
    .nibbles = {on_nibbles, DOT_ROWS, NIBBLE_STEP, LONGEST_RUN},
    .bytes = {on_bytes, BYTE_ROWS, 4, LONGEST_RUN},
    .expanded = {on_bytes, BYTE_ROWS, 4, LONGEST_RUN, expand},
    .most_bits = DOT_SATURATES || DOT_OFFSET ? 4 : 8,
    .longest_span = LONGEST_SPAN,
    .round_row = round_row,
};
