/* WEIGHTS_BYTES. A panel has, for each four of k, a word for each column: a quad.
 *
 * Where the dot product saturates, two neighbouring weights are safe together if they differ in sign or add
 * up to at most 128 in size. Trained weights nearly always are. Of a pair that is not, packing moves the
 * second into a *spill*: a vector of quads that is multiplied apart. So sums are exact, at little more than
 * the fast instruction's cost, and at most twice that. */
#include "kernels/gemm/tile.h"

#define SPILL_WORDS (1 + LANES)

typedef VecI Sums[DOT_ROWS][VECTORS];

/* ---- Packing ---- */

/* The quads of rows from `row` on and a vector of columns, with zeros beyond the matrix. */
static VecI gather_quads(size_t k, size_t n, Strided b, bool is_unsigned, size_t row, size_t column) {
    const uint8_t *corner = (const uint8_t *)b.data + row * b.row_step + column * b.column_step;
    const size_t rows = MIN(k - row, (size_t)4), columns = MIN(n - column, (size_t)LANES);
    VecU quads = {0};
    if (rows == 4 && columns == LANES && b.column_step == 1) {
        UNROLL
        for (int i = 0; i < 4; i++)
            quads |= (VecU)vec_load_bytes(corner + i * b.row_step) << 8 * i;
    } else if (rows == 4 && b.row_step == 1) {
        for (size_t j = 0; j < columns; j++)
            quads[j] = (uint32_t)int_broadcast(corner + j * b.column_step)[0];
    } else {
        for (size_t j = 0; j < columns; j++)
            for (size_t i = 0; i < rows; i++)
                quads[j] |= (uint32_t)corner[i * b.row_step + j * b.column_step] << 8 * i;
    }
    const int32_t flip = is_unsigned ? (int32_t)(0x80808080u >> 8 * (4 - rows)) : 0;
    return (VecI)quads ^ (flip & (vec_lane_numbers() < (int32_t)columns));
}

INLINE VecI signed_byte(VecI quads, int i) {
    return (VecI)((VecU)quads << (24 - 8 * i)) >> 24;
}

/* The bytes that must be spilled, in their places. */
INLINE VecI unsafe_bytes(VecI quads) {
    const VecI first = signed_byte(quads, 0) + signed_byte(quads, 1),
               second = signed_byte(quads, 2) + signed_byte(quads, 3);
    return quads & ((((first > 128) | (first < -128)) & 0xff00) |
                    (((second > 128) | (second < -128)) & (int32_t)0xff000000));
}

static size_t count_spills(size_t k, size_t n, Strided b, bool is_unsigned) {
    if (!DOT_SATURATES || !b.data)
        return DOT_SATURATES ? CEIL_DIV(k, 4) * CEIL_DIV(n, LANES) : 0;
    size_t count = 0;
    for (size_t column = 0; column < n; column += LANES)
        for (size_t row = 0; row < k; row += 4)
            count += vec_any(unsafe_bytes(gather_quads(k, n, b, is_unsigned, row, column)) != 0);
    return count;
}

static void pack(const PackedMatrix *packed, Strided b, bool is_unsigned) {
    const ByteExtras extras = byte_extras(packed);
    uint32_t spills = extras.first_spills[0] = 0;
    for (size_t column = 0; column < packed->n; column += LANES) {
        const size_t panel = column / PANEL * PANEL, width = panel_width(packed, panel);
        int32_t *target = (int32_t *)panel_at(packed, panel, 0) + (column - panel);
        VecI sums = {0};
        for (size_t row = 0; row < packed->k; row += 4, target += width) {
            const VecI quads = gather_quads(packed->k, packed->n, b, is_unsigned, row, column),
                       unsafe = DOT_SATURATES ? unsafe_bytes(quads) : (VecI){0};
            sums = vec_dot_quads(sums, int_splat(0x01010101), quads);
            int_store(target, quads ^ unsafe);
            if (vec_any(unsafe != 0)) {
                int32_t *spill = extras.spills + (size_t)spills++ * SPILL_WORDS;
                spill[0] = (int32_t)(row / 4);
                int_store(spill + 1, unsafe);
            }
        }
        int_store(extras.sums + column, sums);
        extras.first_spills[column / LANES + 1] = spills;
    }
}

static int32_t sum(const uint8_t *row, size_t count) {
    VecI sums = {0};
    size_t i = 0;
    for (; i + sizeof sums <= count; i += sizeof sums)
        sums = vec_dot_quads(sums, vec_dot_operand(int_load(row + i)), int_splat(0x01010101));
    int32_t total = (int32_t)i * DOT_OFFSET;
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    for (; i < count; i++)
        total += row[i];
    return total;
}

/* ---- The sums of one tile ---- */

/* A row may end within its last quad. */
INLINE VecI load_quad(const char *row, size_t at, size_t depth) {
    if (__builtin_expect(at + 4 <= depth, 1))
        return vec_dot_operand(int_broadcast(row + at));
    uint32_t word = 0;
    for (size_t i = at; i < depth; i++)
        word |= (uint32_t)(uint8_t)row[i] << 8 * (i - at);
    return vec_dot_operand(int_splat((int32_t)word));
}

/* What is the same in every row is where the sums start. */
INLINE VecI starting_sums(const GemmTile *tile, const int32_t *column_sums, int v, int vectors) {
    const IntegerTerms *terms = tile->product->integers;
    VecI start = (DOT_OFFSET - terms->a_zero) * int_load(column_sums + v * LANES);
    if (terms->addend.data && !terms->addend.row_step)
        start +=
            terms->addend.column_step
                ? (VecI)load_columns(tile, (const int32_t *)terms->addend.data + tile->column, v, vectors)
                : int_broadcast(terms->addend.data);
    return start;
}

INLINE void sum_tile(const GemmTile *tile, const int32_t *column_sums, Sums result, int rows, int vectors) {
    Sums sums;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const VecI start = starting_sums(tile, column_sums, v, vectors);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = start;
    }
    const VecI *b = tile->b;
    Prefetch ahead = tile->ahead[0];
    const size_t whole = tile->depth / 4 * 4;
    for (size_t piece = 0; piece < tile->pieces; piece++) {
        const char *a[DOT_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            a[r] = tile_row(tile, r, piece);
        for (size_t k = 0; k < whole; k += 4, b += vectors) {
            prefetch_step(&ahead);
            VecI weights[VECTORS];
            UNROLL
            for (int v = 0; v < vectors; v++)
                weights[v] = int_load(b + v);
            UNROLL
            for (int r = 0; r < rows; r++) {
                const VecI quad = vec_dot_operand(int_broadcast(a[r] + k));
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vec_dot_quads(sums[r][v], quad, weights[v]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        result[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
}

static void add_last_quad(const GemmTile *tile, Sums sums, size_t rows, int vectors) {
    const size_t whole = tile->depth / 4 * 4;
    const VecI *b = (const VecI *)tile->b + whole / 4 * vectors;
    for (size_t r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vec_dot_quads(sums[r][v], load_quad(tile_row(tile, r, 0), whole, tile->depth),
                                       int_load(b + v));
}

/* Of vector `v`. A short tile's missing rows repeat its last. */
static void add_spills(const GemmTile *tile, const ByteExtras *extras, Sums result, size_t rows, int v) {
    const uint32_t *bounds = extras->first_spills + tile->column / LANES + v;
    const int32_t *spill = extras->spills + (size_t)bounds[0] * SPILL_WORDS,
                  *end = extras->spills + (size_t)bounds[1] * SPILL_WORDS;
    const size_t depth = tile->depth;
    VecI sums[DOT_ROWS] = {0};
    for (size_t piece = 0, first = 0; spill < end; piece++, first += depth) {
        const char *a[DOT_ROWS];
        UNROLL
        for (size_t r = 0; r < DOT_ROWS; r++)
            a[r] = tile_row(tile, MIN(r, rows - 1), piece);
        for (; spill < end && 4 * (size_t)spill[0] < first + depth; spill += SPILL_WORDS) {
            const size_t at = 4 * (size_t)spill[0] - first;
            const VecI weights = int_load(spill + 1);
            UNROLL
            for (int r = 0; r < DOT_ROWS; r++)
                sums[r] = vec_dot_quads(sums[r], load_quad(a[r], at, depth), weights);
        }
    }
    UNROLL
    for (size_t r = 0; r < DOT_ROWS; r++)
        if (r < rows)
            result[r][v] += sums[r];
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

typedef struct {
    Vec scale[VECTORS], bias[VECTORS];
    const float *row_scales;
} Scaling;

INLINE Scaling load_scaling(const GemmTile *tile, int vectors) {
    const float *row_scales = tile->product->integers->a_scales;
    Scaling scaling = {.row_scales = row_scales ? row_scales + tile->row : NULL};
    UNROLL
    for (int v = 0; v < vectors; v++) {
        scaling.scale[v] = tile->scale ? load_columns(tile, tile->scale, v, vectors) : vec_splat(1);
        scaling.bias[v] = tile->bias ? load_columns(tile, tile->bias, v, vectors) : (Vec){0};
    }
    return scaling;
}

INLINE Vec real_of(const Scaling *scaling, VecI total, size_t r, int v) {
    const Vec scale = scaling->row_scales ? scaling->scale[v] * scaling->row_scales[r] : scaling->scale[v];
    return vec_fma(vec_from_int(total), scale, scaling->bias[v]);
}

INLINE void store_floats(const GemmTile *tile, Sums sums, size_t rows, int vectors) {
    const Scaling scaling = load_scaling(tile, vectors);
    const TileEnd end = tile_end(tile, vectors);
    const bool as_integers = tile->product->integers->result == RESULT_INT32;
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            finish_vector(&end, r, v, as_integers ? (Vec)sums[r][v] : real_of(&scaling, sums[r][v], r, v),
                          v == vectors - 1);
    }
}

INLINE void store_bytes(const GemmTile *tile, Sums sums, size_t rows, int vectors) {
    const Scaling scaling = load_scaling(tile, vectors);
    const bool is_signed = tile->product->integers->result == RESULT_INT8;
    const int32_t zero = tile->product->integers->c_zero + (is_signed ? 128 : 0);
    const float least = (float)-zero, most = (float)(UINT8_MAX - zero);
    const Vec low = vec_splat(tile->clips ? CLAMP(tile->low, least, most) : least),
              high = vec_splat(tile->clips ? CLAMP(tile->high, least, most) : most);
    const int32_t flip = is_signed ? (int32_t)0x80808080 : 0;
    const size_t columns = tile->columns, stride = tile->c_stride;
    uint8_t *c = tile->c;
    for (size_t r = 0; r < rows; r++, c += stride) {
        VecI rounded[4] = {0};
        UNROLL
        for (int v = 0; v < vectors; v++)
            rounded[v] = vec_round(vec_min(vec_max(real_of(&scaling, sums[r][v], r, v), low), high)) + zero;
        const VecI bytes = vec_pack_bytes(rounded[0], rounded[1], rounded[2], rounded[3]) ^ flip;
        if (columns == (size_t)vectors * LANES)
            memcpy(c, &bytes, (size_t)vectors * LANES);
        else
            vec_store_first_bytes(c, bytes, columns);
    }
}

INLINE void finish_tile(const GemmTile *tile, const ByteExtras *extras, Sums sums, size_t rows, int vectors) {
    const IntegerTerms *terms = tile->product->integers;
    if (tile->depth % 4)
        add_last_quad(tile, sums, rows, vectors);
    for (int v = 0; DOT_SATURATES && v < vectors; v++)
        add_spills(tile, extras, sums, rows, v);
    if (terms->a_zeros || terms->b_zeros || terms->addend.row_step)
        add_row_terms(tile, extras->sums + tile->column, sums, rows, vectors);
    if (terms->result >= RESULT_UINT8)
        store_bytes(tile, sums, rows, vectors);
    else
        store_floats(tile, sums, rows, vectors);
}

#define DEFINE_FINISH(X, vectors)                                                                          \
    __attribute__((noinline)) static void finish_##vectors(const GemmTile *tile, Sums sums, size_t rows) { \
        finish_tile(tile, &tile->extras, sums, rows, vectors);                                             \
    }
EACH_TILE(DEFINE_FINISH, 0)

#define DEFINE_TILE(rows, vectors)                                             \
    static void tile_##rows##x##vectors(const GemmTile *tile) {                \
        Sums sums;                                                             \
        sum_tile(tile, tile->extras.sums + tile->column, sums, rows, vectors); \
        finish_##vectors(tile, sums, rows);                                    \
    }
#define TILE_NAME(rows, vectors) tile_##rows##x##vectors,
EACH_TILE(DOT_HEIGHTS, DEFINE_TILE)
static TileKernel *const kernels[] = {EACH_TILE(DOT_HEIGHTS, TILE_NAME)};

const ByteTiles ISA_NAME(byte_tiles) = {{kernels, DOT_ROWS, 4}, count_spills, pack, sum};
