/* What the formats' kernels share, for files on the vector layer: the shape of a tile, and the epilogue. */
#ifndef KERNELS_GEMM_TILE_H
#define KERNELS_GEMM_TILE_H

#include "kernels/gemm/format.h"
#include "kernels/isa/simd.h"

/* Six rows of this many vectors leave just enough registers for the operands. */
#define VECTORS (REGISTERS / 8)
#define PANEL ((size_t)VECTORS * LANES)

/* X(rows, vectors) for each shape of tile, in the order of TileMethod.kernels. */
#define UP_TO_4_ROWS(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6_ROWS(X, vectors) UP_TO_4_ROWS(X, vectors) X(5, vectors) X(6, vectors)
#if VECTORS == 4
#define EACH_TILE(HEIGHTS, X) HEIGHTS(X, 1) HEIGHTS(X, 2) HEIGHTS(X, 3) HEIGHTS(X, 4)
#else
#define EACH_TILE(HEIGHTS, X) HEIGHTS(X, 1) HEIGHTS(X, 2)
#endif

/* Products of bytes need registers for what is in between, unless one instruction makes them. */
#if REGISTERS == 32 || defined(SIMD_DOT)
#define DOT_ROWS 6
#define DOT_HEIGHTS UP_TO_6_ROWS
#else
#define DOT_ROWS 4
#define DOT_HEIGHTS UP_TO_4_ROWS
#endif

/* A spill of WEIGHTS_BYTES: see ByteExtras. */
#define SPILL_WORDS (1 + LANES)

INLINE const char *tile_row(const GemmTile *tile, size_t row, size_t piece) {
    return (const char *)tile->a[row * tile->a_step + piece] + tile->a_offset;
}

/* Vector number `v` of one value for each of the tile's columns. */
INLINE Vec load_columns(const GemmTile *tile, const void *values, int v, int vectors) {
    const float *first = (const float *)values + v * LANES;
    return v < vectors - 1 ? vec_load(first) : vec_load_first(first, tile->columns - (size_t)v * LANES);
}

/* A tile's epilogue, copied so that the compiler sees that no store changes it. */
typedef struct {
    float *c;
    const float *addend;
    size_t stride, last_count;
    bool clips;
    Vec low, high;
} TileEnd;

INLINE TileEnd tile_end(const GemmTile *tile, int vectors) {
    return (TileEnd){tile->c,
                     tile->addend,
                     tile->c_stride,
                     tile->columns - (size_t)(vectors - 1) * LANES,
                     tile->clips,
                     vec_splat(tile->low),
                     vec_splat(tile->high)};
}

/* Adds the addend to vector `v` of a row, clips it and stores it. Only the last vector can be `partial`. */
INLINE void finish_vector(const TileEnd *end, size_t row, int v, Vec y, bool partial) {
    const size_t at = row * end->stride + (size_t)v * LANES;
    if (end->addend)
        y += partial ? vec_load_first(end->addend + at, end->last_count) : vec_load(end->addend + at);
    if (end->clips)
        y = vec_min(end->high, vec_max(end->low, y));
    if (partial)
        vec_store_first(end->c + at, y, end->last_count);
    else
        vec_store(end->c + at, y);
}

/* The next tile's results and addends are fetched while this one computes: with a short k, waiting for
 * them would take longer than the arithmetic. */
INLINE void prefetch_next_results(const GemmTile *tile, int rows, int vectors) {
    const size_t stride = tile->c_stride;
    const float *c = (const float *)tile->c + rows * stride,
                *addend = tile->addend == tile->c ? NULL : tile->addend;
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

INLINE void prefetch_step(Prefetch *ahead) {
    __builtin_prefetch(ahead->at, 0, 2);
    ahead->at += ahead->step;
}

#endif
