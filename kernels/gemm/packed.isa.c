/* The product on packed weights.
 *
 * A tile of ROWS by VECTORS accumulators stays in registers for a whole run of k, and reads the left side
 * in place. Blocks are sized so that a panel and the rows that meet it stay in the L2 cache. Weights are
 * used once per run of a model, so they come from memory: while the tiles of one panel compute, each
 * prefetches its share of the next. */
#include "kernels/gemm/packed.h"
#include "kernels/isa/simd.h"

#define ROWS 6
#define VECTORS (LANES == 16 ? 4 : 2)
#define PANEL ((size_t)VECTORS * LANES)
#define LONGEST_RUN 768
#define ROW_BLOCK_FLOATS (LANES == 16 ? 96 * 1024 : 72 * 1024)
#define CACHE_LINE 64
#define STRIDE 4

/* Memory to prefetch, a step for each k. */
typedef struct {
    const char *at;
    size_t step;
} Stream;

typedef struct {
    const float *const *a; /* a[row * a_step + piece] + a_offset */
    size_t a_step, a_offset, pieces, depth;
    const float *b;
    float *c;
    size_t c_stride, columns;
    const float *bias, *addend; /* the addend is laid out like c */
    bool clips;
    float low, high;
    Stream streams[2];
} Tile;

/* With 15 of AVX2's 16 registers in use, the compiler's own choice among the forms of FMA moves sums about.
 */
INLINE Vec accumulate(Vec sum, Vec a, Vec b) {
#if LANES == 8
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

INLINE void multiply_step(Vec sums[][VECTORS], int rows, int vectors, const float *const *a, size_t k,
                          const float *b) {
    Vec weights[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = rows > 1 ? vec_in_register(vec_load(b + v * LANES)) : vec_load(b + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        const Vec x = vec_splat(a[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = accumulate(sums[r][v], x, weights[v]);
    }
}

INLINE void store_tile(const Tile *tile, Vec sums[ROWS][VECTORS], int rows, int vectors, bool whole) {
    const Vec low = vec_splat(tile->low), high = vec_splat(tile->high);
    const float *const addend = tile->addend;
    float *const c = tile->c;
    const size_t stride = tile->c_stride, last_count = tile->columns - (size_t)(vectors - 1) * LANES;
    const bool clips = tile->clips;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const bool partial = !whole && v == vectors - 1;

        UNROLL
        for (int r = 0; r < rows; r++) {
            const size_t at = r * stride + (size_t)v * LANES;
            Vec y = sums[r][v];
            if (addend)
                y += partial ? vec_load_first(addend + at, last_count) : vec_load(addend + at);
            if (clips)
                y = vec_min(high, vec_max(low, y));
            if (partial)
                vec_store_first(c + at, y, last_count);
            else
                vec_store(c + at, y);
        }
    }
}

/* The next tile's results and addends are fetched while this one computes: with a short k, waiting for
 * them would take longer than the arithmetic. */
INLINE void prefetch_next_results(const Tile *tile, int rows, int vectors) {
    const size_t stride = tile->c_stride;
    const float *c = tile->c + rows * stride, *addend = tile->addend == tile->c ? NULL : tile->addend;
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int at = 0; at < vectors * LANES; at += CACHE_LINE / sizeof(float)) {
            __builtin_prefetch(c + r * stride + at, 1, 3);
            if (addend)
                __builtin_prefetch(addend + (rows + r) * stride + at, 0, 3);
        }
    }
}

/* One or two rows of AVX2 have too few sums to hide an FMA's latency, so the tile's spare rows each take a
 * part of k. The processor fetches those parts side by side, which is faster than prefetching one stream.
 * Returns how many steps it took. */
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
            multiply_step(sums + part * rows, rows, vectors, a, k, b + k * vectors * LANES);
        }
    }
    UNROLL
    for (int i = rows * vectors; i < parts * rows * vectors; i++)
        sums[i / vectors % rows][i % vectors] += sums[i / vectors][i % vectors];
    return parts * length;
}

/* An AVX2 step is so short that its counters and prefetch count, most of all on a core that another thread
 * shares. So where the stream is slow enough, several steps have one of each. Returns how many it took. */
INLINE size_t multiply_in_strides(Vec sums[ROWS][VECTORS], int rows, int vectors, const float *const *a,
                                  size_t depth, const float *b, Stream *stream) {
    size_t k = 0;
    for (; stream->step <= CACHE_LINE / STRIDE && k + STRIDE <= depth; k += STRIDE) {
        __builtin_prefetch(stream->at, 0, 2);
        stream->at += STRIDE * stream->step;
        UNROLL
        for (int i = 0; i < STRIDE; i++)
            multiply_step(sums, rows, vectors, a, k + i, b + (k + i) * vectors * LANES);
    }
    return k;
}

INLINE void multiply_tile(const Tile *tile, int rows, int vectors) {
    Vec sums[ROWS][VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const size_t count = v < vectors - 1 ? LANES : tile->columns - (size_t)v * LANES;
        const Vec bias = tile->bias ? vec_load_first(tile->bias + v * LANES, count) : (Vec){0};
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = bias;
    }
    prefetch_next_results(tile, rows, vectors);
    const float *b = tile->b;
    Stream first = tile->streams[0], second = tile->streams[1];
    const size_t depth = tile->depth;
    for (size_t piece = 0; piece < tile->pieces; piece++) {
        const float *a[ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            a[r] = tile->a[r * tile->a_step + piece] + tile->a_offset;
        size_t k = LANES != 8  ? 0
                   : rows <= 2 ? multiply_in_parts(sums, rows, vectors, a, depth, b)
                               : multiply_in_strides(sums, rows, vectors, a, depth, b, &first);
        for (b += k * vectors * LANES; k < depth; k++, b += vectors * LANES) {
            __builtin_prefetch(first.at, 0, 2);
            first.at += first.step;
            if (vectors > 2) {
                __builtin_prefetch(second.at, 0, 2);
                second.at += second.step;
            }
            multiply_step(sums, rows, vectors, a, k, b);
        }
    }
    if (tile->columns == (size_t)vectors * LANES)
        store_tile(tile, sums, rows, vectors, true);
    else
        store_tile(tile, sums, rows, vectors, false);
}

#define DEFINE_TILE(rows, vectors)                          \
    static void tile_##rows##x##vectors(const Tile *tile) { \
        multiply_tile(tile, rows, vectors);                 \
    }
#define TILE_NAME(rows, vectors) tile_##rows##x##vectors,
#define EACH_HEIGHT(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if LANES == 16
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif
EACH_TILE(DEFINE_TILE)
static void (*const tile_functions[VECTORS * ROWS])(const Tile *) = {EACH_TILE(TILE_NAME)};

/* A part of k: whole pieces, or a part of the only one. */
typedef struct {
    size_t first_piece, pieces, offset, depth;
    size_t first, length; /* the same, counted along k */
} Run;

static Run run_at(size_t first, size_t k, size_t pieces) {
    const size_t runs = MAX(CEIL_DIV(k, LONGEST_RUN), (size_t)1);
    if (pieces == 1) {
        const size_t length = MIN(CEIL_DIV(k, runs), k - first);
        return (Run){0, 1, first, length, first, length};
    }
    const size_t depth = k / pieces, piece = depth ? first / depth : 0;
    const size_t count = MIN(CEIL_DIV(pieces, runs), pieces - piece);
    return (Run){piece, count, 0, depth, first, count * depth};
}

static size_t panel_width(const PackedMatrix *b, size_t column) {
    return MIN(PANEL, ROUND_UP(b->n - column, LANES));
}

static const float *panel_at(const PackedMatrix *b, size_t column, size_t first) {
    return b->data + column * b->k + first * panel_width(b, column);
}

/* All the rows of `block` against one panel, over one run. `next` is the weights that come after. */
static void multiply_panel(const PackedGemm *product, GemmBlock block, const Run *run, const float *next) {
    const Epilogue *epilogue = &product->epilogue;
    const size_t width = panel_width(product->b, block.column), tiles = CEIL_DIV(block.rows, ROWS);
    const bool first = run->first == 0, last = run->first + run->length == product->b->k;
    const float *addend = first ? epilogue->residual : product->c;
    const float *dense_rows[ROWS];
    Tile tile = {
        dense_rows,
        1,
        run->offset,
        run->pieces,
        run->depth,
        panel_at(product->b, block.column, run->first),
        .c_stride = product->c_stride,
        .columns = block.columns,
        .bias = first && epilogue->bias ? epilogue->bias + block.column : NULL,
        .clips = last && epilogue->activation.kind == ACTIVATION_CLIP,
        .low = epilogue->activation.alpha,
        .high = epilogue->activation.beta,
    };
    const size_t step = MIN(CEIL_DIV(PANEL * sizeof(float), tiles), (size_t)2 * CACHE_LINE);
    tile.streams[0] = (Stream){(const char *)next, step};
    /* Where the weights need only one stream, the other fetches the next tile's rows. */
    const bool fetches_rows =
        step <= CACHE_LINE && !product->a_pieces && run->length && product->a_stride <= 2 * run->length;
    const size_t row_step =
        fetches_rows ? CEIL_DIV(ROWS * product->a_stride * sizeof(float), run->length) : 0;
    /* Tiles of nearly equal height: a last one of one or two rows would be bound by latency. */
    const size_t short_rows = block.rows / tiles, tall_tiles = block.rows % tiles;
    for (size_t i = 0, row = block.row; i < tiles; i++) {
        const size_t rows = short_rows + (i < tall_tiles), at = row * product->c_stride + block.column;
        if (product->a_pieces) {
            tile.a = product->a_pieces + row * product->pieces + run->first_piece;
            tile.a_step = product->pieces;
        }
        for (size_t r = 0; r < rows && !product->a_pieces; r++)
            dense_rows[r] = product->a + (row + r) * product->a_stride;
        tile.streams[1] = (Stream){tile.streams[0].at + CACHE_LINE, step};
        if (row_step)
            tile.streams[1] =
                (Stream){(const char *)(product->a + (row + rows) * product->a_stride), row_step};
        tile.c = product->c + at;
        tile.addend = addend ? addend + at : NULL;
        tile_functions[(width / LANES - 1) * ROWS + rows - 1](&tile);
        if (last && epilogue->activation.kind > ACTIVATION_CLIP)
            ISA_NAME(vector_kernels)
                .activate_rows(epilogue->activation, tile.c, tile.c_stride, rows, tile.columns);
        tile.streams[0].at += step * run->length;
        row += rows;
    }
}

static void multiply_rows(const PackedGemm *product, GemmBlock block) {
    const PackedMatrix *b = product->b;
    const size_t end = block.column + block.columns;
    size_t first = 0;
    do {
        const Run run = run_at(first, b->k, product->a_pieces ? product->pieces : 1);
        first += run.length;
        for (size_t column = block.column; column < end; column += PANEL) {
            const float *next = column + PANEL < end ? panel_at(b, column + PANEL, run.first)
                                : first < b->k       ? panel_at(b, block.column, first)
                                                     : b->data + (column + panel_width(b, column)) * b->k;
            multiply_panel(product, (GemmBlock){block.row, block.rows, column, MIN(PANEL, end - column)},
                           &run, next);
        }
    } while (first < b->k);
}

static void multiply(const PackedGemm *product, GemmBlock block) {
    const size_t most_rows = ROW_BLOCK_FLOATS / CLAMP(product->b->k, (size_t)64, (size_t)LONGEST_RUN);
    const size_t blocks = MAX((block.rows + most_rows / 2) / most_rows, (size_t)1);
    const size_t step = ROUND_UP(CEIL_DIV(block.rows, blocks), ROWS);
    for (size_t row = 0; row < block.rows; row += step)
        multiply_rows(product,
                      (GemmBlock){block.row + row, MIN(step, block.rows - row), block.column, block.columns});
}

const PackedKernels ISA_NAME(packed_kernels) = {LANES, PANEL, ROWS, multiply};
