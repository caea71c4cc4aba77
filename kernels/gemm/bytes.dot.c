/* The tiles of WEIGHTS_BYTES. bytes_packing.dot.c says what quads, spills, coupling and widening are. */
#include "kernels/gemm/tile.h"
#include "kernels/quant/requantize.h"

typedef VecI Sums[DOT_ROWS][VECTORS];

/* What is the same for all the tiles of a panel. With a short k, working it out would take longer than a
 * tile. */
typedef struct {
    VecI start[VECTORS]; /* the terms that are the same in every row */
    Vec scale[VECTORS], bias[VECTORS];
    ByteRounding rounding;
    ByteAdder adder;
    const int32_t *column_sums;
    const int32_t *spills[VECTORS + 1]; /* where each vector's begin */
    bool coupled, widened;
    bool direct; /* the sums go from their registers to unsigned bytes */
} BytePanel;

_Static_assert(sizeof(BytePanel) <= PREPARED_BYTES, "the driver holds it");

static bool has_row_terms(const IntegerTerms *terms) {
    return terms->a_zeros || terms->b_zeros || terms->addend.row_step;
}

static void prepare(const GemmTile *tile, void *prepared) {
    const IntegerTerms *terms = tile->product->integers;
    const ByteExtras extras = byte_extras(tile->product->b);
    const int vectors = (int)CEIL_DIV(tile->columns, LANES);
    BytePanel *panel = prepared;
    panel->column_sums = extras.sums + tile->column;
    for (int v = 0; v < vectors; v++) {
        panel->start[v] = (DOT_OFFSET - terms->a_zero) * int_load(panel->column_sums + v * LANES);
        if (terms->addend.data && !terms->addend.row_step)
            panel->start[v] +=
                terms->addend.column_step
                    ? (VecI)load_columns(tile, (const int32_t *)terms->addend.data + tile->column, v, vectors)
                    : int_broadcast(terms->addend.data);
        panel->scale[v] = tile->scale ? load_columns(tile, tile->scale, v, vectors) : vec_splat(1);
        panel->bias[v] = tile->bias ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
    }
    for (int v = 0; DOT_SATURATES && v <= vectors; v++)
        panel->spills[v] =
            extras.spills + (size_t)extras.first_spills[tile->column / LANES + v] * SPILL_WORDS;
    panel->rounding = clipped_rounding(terms->c_zero + (terms->result == RESULT_INT8 ? 128 : 0), tile->clips,
                                       tile->low, tile->high);
    if (terms->residual)
        panel->adder = byte_adder(terms->sum);
    if (terms->residual && terms->sum->a.high > UINT8_MAX) /* fine steps, which are never stored */
        panel->rounding = byte_rounding(terms->sum->a);
    panel->widened = *extras.method == QUADS_WIDENED;
    panel->coupled = *extras.method == QUADS_COUPLED && (tile->pieces == 1 || tile->depth % 8 == 0);
    panel->direct =
        terms->result == RESULT_UINT8 && !has_row_terms(terms) && !terms->a_scales && tile->depth % 4 == 0;
}

/* ---- The sums of one tile ---- */

INLINE VecI quad_at(const char *row, size_t at) {
    return vec_dot_operand(int_broadcast(row + at));
}

INLINE void add_quads(Sums sums, const char *const *a, size_t at, const VecI *b, int rows, int vectors) {
    VecI weights[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = int_load(b + v);
    UNROLL
    for (int r = 0; r < rows; r++) {
        const VecI quad = quad_at(a[r], at);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vec_dot_quads(sums[r][v], quad, weights[v]);
    }
}

INLINE void add_couples(Sums sums, const char *const *a, size_t at, const VecI *b, int rows, int vectors) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        const VecI first = quad_at(a[r], at), second = quad_at(a[r], at + 4);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vec_dot_couple(sums[r][v], first, b[v], second, b[vectors + v]);
    }
}

#if DOT_SATURATES
typedef int16_t SignedLanes16 __attribute__((vector_size(sizeof(VecI))));
typedef uint16_t UnsignedLanes16 __attribute__((vector_size(sizeof(VecI))));

/* The even or the odd bytes of quads, in 16 bits each. */
INLINE VecI widen_signed(VecI quads, int odd) {
    return (VecI)((SignedLanes16)(odd ? quads : (VecI)((VecU)quads << 8)) >> 8);
}

INLINE VecI widen_unsigned(VecI quads, int odd) {
    return odd ? (VecI)((UnsignedLanes16)quads >> 8) : quads & 0x00ff00ff;
}

INLINE void add_widened(Sums sums, const char *const *a, size_t at, const VecI *b, int rows, int vectors) {
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        VecI weights[VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            weights[v] = widen_signed(int_load(b + v), odd);
        UNROLL
        for (int r = 0; r < rows; r++) {
            const VecI pair = widen_unsigned(ints_in_register(quad_at(a[r], at)), odd);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = ints_accumulate(sums[r][v], vec_dot_pairs(pair, weights[v]));
        }
        __asm__ volatile("" ::: "memory"); /* loading again is cheaper than the registers to keep it all */
    }
}
#else
#define add_widened add_quads
#endif

/* Those of vector `v` in the piece that has `length` of k from `first` on. Returns the next. */
INLINE const int32_t *add_spills(Sums sums, const char *const *a, const int32_t *spill, const int32_t *end,
                                 size_t first, size_t length, int rows, int v) {
    for (size_t at; spill < end && (at = 4 * (size_t)spill[0] - first) < length; spill += SPILL_WORDS) {
        const VecI weights = int_load(spill + 1);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = vec_dot_quads(sums[r][v], quad_at(a[r], at), weights);
    }
    return spill;
}

INLINE void sum_tile(const GemmTile *tile, Sums sums, int rows, int vectors) {
    const BytePanel *panel = tile->prepared;
    const int32_t *spills[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        spills[v] = DOT_SATURATES ? panel->spills[v] : NULL;
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = panel->start[v];
    }
    const VecI *b = tile->b;
    Prefetch ahead = tile->ahead[0];
    const size_t whole = tile->depth / 4 * 4,
                 in_couples = DOT_SATURATES && panel->coupled ? whole / 8 * 8 : 0,
                 in_pairs = DOT_SATURATES && panel->widened ? whole : 0;
    for (size_t piece = 0; piece < tile->pieces; piece++) {
        const char *a[DOT_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            a[r] = tile_row(tile, r, piece);
        size_t k = 0;
        for (; k < in_couples; k += 8, b += 2 * vectors) {
            prefetch_step(&ahead);
            prefetch_step(&ahead);
            add_couples(sums, a, k, b, rows, vectors);
        }
        for (; k < in_pairs; k += 4, b += vectors) {
            prefetch_step(&ahead);
            add_widened(sums, a, k, b, rows, vectors);
        }
        /* With one instruction a product, the loop's own ones show. */
        for (; !DOT_SATURATES && k + 16 <= whole; k += 16, b += 4 * vectors) {
            UNROLL
            for (int i = 0; i < 4; i++) {
                prefetch_step(&ahead);
                add_quads(sums, a, k + 4 * i, b + i * vectors, rows, vectors);
            }
        }
        for (; k < whole; k += 4, b += vectors) {
            prefetch_step(&ahead);
            add_quads(sums, a, k, b, rows, vectors);
        }
        UNROLL
        for (int v = 0; v < (DOT_SATURATES ? vectors : 0); v++)
            spills[v] = add_spills(sums, a, spills[v], panel->spills[v + 1], piece * whole, whole, rows, v);
    }
}

/* A row may end within its last quad. */
static void add_last_quad(const GemmTile *tile, Sums sums, size_t rows, int vectors) {
    const BytePanel *panel = tile->prepared;
    const size_t last = tile->depth / 4;
    for (size_t r = 0; r < rows; r++) {
        char bytes[4] = {0};
        for (size_t i = 4 * last; i < tile->depth; i++)
            bytes[i % 4] = tile_row(tile, r, 0)[i];
        const VecI quad = quad_at(bytes, 0);
        for (int v = 0; v < vectors; v++) {
            const VecI weights = ((const VecI *)tile->b)[last * vectors + v];
            /* One byte of each pair at a time cannot saturate. */
            sums[r][v] = vec_dot_quads(vec_dot_quads(sums[r][v], quad, weights & 0x00ff00ff), quad,
                                       weights & ~0x00ff00ff);
            for (const int32_t *end = DOT_SATURATES ? panel->spills[v + 1] : NULL;
                 DOT_SATURATES && end > panel->spills[v] && (size_t)end[-SPILL_WORDS] == last;
                 end -= SPILL_WORDS)
                sums[r][v] = vec_dot_quads(sums[r][v], quad, int_load(end - LANES));
        }
    }
}

/* The terms that differ from row to row. */
INLINE void add_row_terms(const GemmTile *tile, const int32_t *column_sums, Sums sums, size_t rows,
                          int vectors) {
    const IntegerTerms terms = *tile->product->integers;
    const int32_t k = (int32_t)tile->product->b->k;
    for (size_t r = 0, row = tile->row; r < rows; r++, row++) {
        const int32_t a_zero = terms.a_zeros ? terms.a_zeros[row] : 0;
        const int32_t centred = terms.b_zeros ? terms.a_sums[row] - k * (terms.a_zero + a_zero) : 0;
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (terms.a_zeros)
                sums[r][v] -= a_zero * int_load(column_sums + v * LANES);
            if (terms.b_zeros)
                sums[r][v] -= centred * (VecI)load_columns(tile, terms.b_zeros + tile->column, v, vectors);
            if (!terms.addend.data || !terms.addend.row_step)
                continue;
            const int32_t *addend = (const int32_t *)terms.addend.data + row * terms.addend.row_step;
            sums[r][v] += terms.addend.column_step
                              ? (VecI)load_columns(tile, addend + tile->column, v, vectors)
                              : int_broadcast(addend);
        }
    }
}

/* ---- From sums to results ---- */

INLINE Vec real_of(const BytePanel *panel, const float *row_scales, VecI total, size_t r, int v) {
    return vec_fma(vec_from_int(total), row_scales ? panel->scale[v] * row_scales[r] : panel->scale[v],
                   panel->bias[v]);
}

INLINE void store_floats(const GemmTile *tile, Sums sums, const float *row_scales, size_t rows, int vectors) {
    const BytePanel *panel = tile->prepared;
    const TileEnd end = tile_end(tile, vectors);
    const bool as_integers = tile->product->integers->result == RESULT_INT32;
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            finish_vector(&end, r, v,
                          as_integers ? (Vec)sums[r][v] : real_of(panel, row_scales, sums[r][v], r, v),
                          v == vectors - 1);
    }
}

INLINE const uint8_t *tile_residual(const GemmTile *tile) {
    const uint8_t *residual = tile->product->integers->residual;
    return residual ? residual + tile->row * tile->c_stride + tile->column : NULL;
}

/* Row `r` of the tile. `residual` is that row's, or NULL. */
INLINE VecI row_of_bytes(const BytePanel *panel, const ByteRounding *rounding, Sums sums,
                         const float *row_scales, const uint8_t *residual, size_t columns, size_t r,
                         int vectors) {
    VecI bytes[4] = {0};
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const VecI steps = round_to_steps(rounding, real_of(panel, row_scales, sums[r][v], r, v));
        bytes[v] = residual ? add_to_byte(&panel->adder, steps, load_row_bytes(residual, columns, v, vectors))
                            : steps + rounding->zero;
    }
    return vec_pack_bytes(bytes[0], bytes[1], bytes[2], bytes[3]);
}

INLINE void store_bytes(const GemmTile *tile, Sums sums, const float *row_scales, size_t rows, int vectors) {
    const BytePanel *panel = tile->prepared;
    const int32_t flip = tile->product->integers->result == RESULT_INT8 ? (int32_t)0x80808080 : 0;
    const size_t columns = tile->columns, stride = tile->c_stride;
    const uint8_t *residual = tile_residual(tile);
    uint8_t *c = tile->c;
    for (size_t r = 0; r < rows; r++) {
        const VecI bytes = row_of_bytes(panel, &panel->rounding, sums, row_scales,
                                        residual ? residual + r * stride : NULL, columns, r, vectors);
        store_row_bytes(c + r * stride, bytes ^ flip, columns, vectors);
    }
}

/* The same for the usual case, unrolled so that the sums need never be stored. */
INLINE void store_directly(const GemmTile *tile, Sums sums, const uint8_t *residual, size_t columns, int rows,
                           int vectors) {
    const BytePanel *panel = tile->prepared;
    const ByteRounding rounding = panel->rounding;
    const size_t stride = tile->c_stride;
    uint8_t *c = tile->c;
    UNROLL
    for (int r = 0; r < rows; r++) {
        const uint8_t *other = residual ? residual + r * stride : NULL;
        if (residual)
            __builtin_prefetch(other + 2 * rows * stride, 0, 3);
        __builtin_prefetch(c + (r + 2 * rows) * stride, 1, 3);
        store_row_bytes(c + r * stride,
                        row_of_bytes(panel, &rounding, sums, NULL, other, columns, r, vectors), columns,
                        vectors);
    }
}

INLINE void finish_tile(const GemmTile *tile, Sums sums, size_t rows, int vectors) {
    const IntegerTerms *terms = tile->product->integers;
    const float *row_scales = terms->a_scales ? terms->a_scales + tile->row : NULL;
    if (tile->depth % 4)
        add_last_quad(tile, sums, rows, vectors);
    if (has_row_terms(terms))
        add_row_terms(tile, ((const BytePanel *)tile->prepared)->column_sums, sums, rows, vectors);
    if (terms->result >= RESULT_UINT8)
        store_bytes(tile, sums, row_scales, rows, vectors);
    else
        store_floats(tile, sums, row_scales, rows, vectors);
}

#define DEFINE_FINISH(X, vectors)                                                                          \
    __attribute__((noinline)) static void finish_##vectors(const GemmTile *tile, Sums sums, size_t rows) { \
        finish_tile(tile, sums, rows, vectors);                                                            \
    }
EACH_TILE(DEFINE_FINISH, 0)

typedef void TileFinisher(const GemmTile *tile, Sums sums, size_t rows);

INLINE void multiply_tile(const GemmTile *tile, TileFinisher *finish, int rows, int vectors) {
    Sums sums, stored;
    sum_tile(tile, sums, rows, vectors);
    if (((const BytePanel *)tile->prepared)->direct && tile->columns == (size_t)vectors * LANES) {
        const uint8_t *residual = tile_residual(tile);
        if (residual)
            store_directly(tile, sums, residual, (size_t)vectors * LANES, rows, vectors);
        else
            store_directly(tile, sums, NULL, (size_t)vectors * LANES, rows, vectors);
        return;
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        stored[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
    finish(tile, stored, rows);
}

#define DEFINE_TILE(rows, vectors)                              \
    static void tile_##rows##x##vectors(const GemmTile *tile) { \
        multiply_tile(tile, finish_##vectors, rows, vectors);   \
    }
#define TILE_NAME(rows, vectors) tile_##rows##x##vectors,
EACH_TILE(DOT_HEIGHTS, DEFINE_TILE)
static TileKernel *const kernels[] = {EACH_TILE(DOT_HEIGHTS, TILE_NAME)};

const TileMethod ISA_NAME(byte_tiles) = {kernels, DOT_ROWS, 4, .prepare = prepare};
