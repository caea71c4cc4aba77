/* Tiles for rows of floats. Halves and blocks are expanded to floats, a run of a panel at a time: for many
 * rows that is a small part of the work. One or two rows widen halves in registers, while they stream in. */
#include "kernels/gemm/tile.h"

#define ROWS MOST_TILE_ROWS
#define LONGEST_RUN 768
#define EXPANDED_RUN MIN(LONGEST_RUN, ((size_t)64 << 10) / sizeof(float) / PANEL)
#define STRIDE 4

INLINE void multiply_step(Vec sums[][VECTORS], int rows, int vectors, const float *const *a, size_t k,
                          const float *b, bool halves) {
    Vec weights[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = halves     ? vec_load_halves((const uint16_t *)b + v * LANES)
                     : rows > 1 ? vec_in_register(vec_load(b + v * LANES))
                                : vec_load(b + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        const Vec x = vec_splat(a[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vec_accumulate(sums[r][v], x, weights[v]);
    }
}

INLINE void store_tile(const GemmTile *tile, Vec sums[ROWS][VECTORS], int rows, int vectors, bool whole) {
    const TileEnd end = tile_end(tile, vectors);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        UNROLL
        for (int r = 0; r < rows; r++)
            finish_vector(&end, r, v, sums[r][v], !whole && v == vectors - 1);
    }
}

INLINE void scale_tile(const GemmTile *tile, Vec sums[ROWS][VECTORS], int rows, int vectors) {
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const Vec scale = load_columns(tile, tile->scale, v, vectors),
                  bias = tile->bias ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = vec_fma(sums[r][v], scale, bias);
    }
}

/* One or two rows of two vectors have too few sums to hide an FMA's latency, so the tile's spare rows each
 * take a part of k. The processor fetches those parts side by side, which is faster than prefetching one
 * stream. Returns how many steps it took. */
INLINE size_t multiply_in_parts(Vec sums[ROWS][VECTORS], int rows, int vectors, const float *const *a,
                                size_t depth, const float *b) {
    const int parts = 4 / rows;
    const size_t length = depth / parts;
    UNROLL
    for (int i = rows * vectors; i < parts * rows * vectors; i++)
        sums[i / vectors][i % vectors] = (Vec){0};
    for (size_t step = 0; step < length; step++) {
        UNROLL
        for (int part = 0; part < parts; part++) {
            const size_t k = part * length + step;
            multiply_step(sums + part * rows, rows, vectors, a, k, b + k * vectors * LANES, false);
        }
    }
    UNROLL
    for (int i = rows * vectors; i < parts * rows * vectors; i++)
        sums[i / vectors % rows][i % vectors] += sums[i / vectors][i % vectors];
    return parts * length;
}

/* A step of two vectors is so short that its counters and prefetch count, most of all on a core that another
 * thread shares. So where the stream is slow enough, several steps have one of each. Returns how many it
 * took. */
INLINE size_t multiply_in_strides(Vec sums[ROWS][VECTORS], int rows, int vectors, const float *const *a,
                                  size_t depth, const float *b, Prefetch *stream) {
    size_t k = 0;
    for (; stream->step <= CACHE_LINE / STRIDE && k + STRIDE <= depth; k += STRIDE) {
        __builtin_prefetch(stream->at, 0, 2);
        stream->at += STRIDE * stream->step;
        UNROLL
        for (int i = 0; i < STRIDE; i++)
            multiply_step(sums, rows, vectors, a, k + i, b + (k + i) * vectors * LANES, false);
    }
    return k;
}

INLINE void multiply_tile(const GemmTile *tile, int rows, int vectors, bool halves) {
    Vec sums[ROWS][VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const Vec bias = tile->bias && !tile->scale ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = bias;
    }
    prefetch_next_results(tile, rows, vectors);
    const float *b = tile->b;
    Prefetch first = tile->ahead[0], second = tile->ahead[1];
    const size_t depth = tile->depth;
    for (size_t piece = 0; piece < tile->pieces; piece++) {
        const float *a[ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            a[r] = (const float *)tile_row(tile, r, piece);
        size_t k = VECTORS > 2 || halves ? 0
                   : rows <= 2 && !tile->product->steady
                       ? multiply_in_parts(sums, rows, vectors, a, depth, b)
                       : multiply_in_strides(sums, rows, vectors, a, depth, b, &first);
        for (b += k * vectors * LANES; k < depth; k++, b += vectors * LANES / (1 + halves)) {
            prefetch_step(&first);
            if (vectors > 2)
                prefetch_step(&second);
            multiply_step(sums, rows, vectors, a, k, b, halves);
        }
    }
    if (tile->scale)
        scale_tile(tile, sums, rows, vectors);
    if (tile->columns == (size_t)vectors * LANES)
        store_tile(tile, sums, rows, vectors, true);
    else
        store_tile(tile, sums, rows, vectors, false);
}

#define DEFINE_TILE(rows, vectors)                              \
    static void tile_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, rows, vectors, false);              \
    }
#define TILE_NAME(rows, vectors) tile_##rows##x##vectors,
EACH_TILE(UP_TO_6_ROWS, DEFINE_TILE)
static TileKernel *const kernels[] = {EACH_TILE(UP_TO_6_ROWS, TILE_NAME)};

#define DEFINE_HALF_TILE(rows, vectors)                              \
    static void half_tile_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, rows, vectors, true);                    \
    }
#define HALF_TILE_NAME(rows, vectors) half_tile_##rows##x##vectors,
#define UP_TO_2_ROWS(X, vectors) X(1, vectors) X(2, vectors)
EACH_TILE(UP_TO_2_ROWS, DEFINE_HALF_TILE)
static TileKernel *const half_kernels[] = {EACH_TILE(UP_TO_2_ROWS, HALF_TILE_NAME)};

/* ---- Expanding ---- */

static void expand_halves(const PackedMatrix *b, const void *panel, size_t width, size_t depth,
                          void *target) {
    (void)b;
    for (size_t i = 0; i < width * depth; i += LANES)
        vec_store((float *)target + i, vec_load_halves((const uint16_t *)panel + i));
}

static void expand_bfloats(const PackedMatrix *b, const void *panel, size_t width, size_t depth,
                           void *target) {
    (void)b;
    for (size_t i = 0; i < width * depth; i += LANES)
        vec_store((float *)target + i, (Vec)((VecU)vec_load_shorts((const uint16_t *)panel + i) << 16));
}

INLINE Vec record_zeros(BlockLayout layout, const char *record, size_t width, size_t column) {
    const char *zeros = record + width * sizeof(float);
    return layout.zero_size == 1 ? vec_from_int(vec_load_bytes((const uint8_t *)zeros + column))
           : layout.zero_size    ? vec_load((const float *)zeros + column)
                                 : vec_splat((float)(1 << (layout.bits - 1)));
}

/* One vector of columns of one record. */
INLINE void expand_record(BlockLayout layout, const char *record, size_t width, size_t column, float *target,
                          int bits) {
    const Vec scale = vec_load((const float *)record + column),
              zero = record_zeros(layout, record, width, column);
    const int32_t *words = (const int32_t *)(record + width * record_head_size(layout)) + column;
    for (const float *end = target + layout.span * width; target < end; words += width) {
        const VecU word = (VecU)int_load(words);
        UNROLL
        for (int i = 0; i < 32 / bits; i++, target += width) {
            const VecI field = (VecI)(word >> (i % 4 * 8 + i / 4 * bits) & ((1u << bits) - 1));
            vec_store(target, (vec_from_int(field) - zero) * scale);
        }
    }
}

static void expand_blocks(const PackedMatrix *b, const void *panel, size_t width, size_t depth,
                          void *target) {
    const BlockLayout layout = b->blocks;
    const char *record = panel;
    for (size_t first = 0; first < depth; first += layout.span, record += width * record_size(layout)) {
        for (size_t column = 0; column < width; column += LANES) {
            float *corner = (float *)target + first * width + column;
            if (layout.bits == 4)
                expand_record(layout, record, width, column, corner, 4);
            else if (layout.bits == 8)
                expand_record(layout, record, width, column, corner, 8);
            else
                expand_record(layout, record, width, column, corner, 2);
        }
    }
}

const FloatTiles ISA_NAME(float_tiles) = {
    LANES,
    PANEL,
    {
        [WEIGHTS_FLOAT] = {kernels, ROWS, 1, LONGEST_RUN, NULL},
        [WEIGHTS_HALF] = {kernels, ROWS, 1, EXPANDED_RUN, expand_halves},
        [WEIGHTS_BFLOAT] = {kernels, ROWS, 1, EXPANDED_RUN, expand_bfloats},
        [WEIGHTS_BLOCKS] = {kernels, ROWS, 1, EXPANDED_RUN, expand_blocks},
    },
    {half_kernels, 2, 1, EXPANDED_RUN, NULL}};
