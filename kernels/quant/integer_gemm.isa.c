/* One kernel, written on VNNI's vpdpbusd. Where that is missing, dot_quads emulates it by widening to
 * 16 bits, so the plain AVX-512 kernel is the VNNI source, tile for tile, with one instruction replaced.
 * With narrower vectors the widening would take a third of the time, so there a band of rows is widened once
 * for all the panels. */
#include "kernels/quant/integer_gemm.h"
#include "kernels/quant/rounding.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define TILE_ROWS (LANES == 16 ? 6 : 4)
#define VECTORS (LANES == 16 ? 4 : 2)
#define PANEL ((size_t)VECTORS * LANES)
/* So many bytes of `a` are used on every panel before the next ones, to keep them in the second-level cache.
 */
#define LEFT_BYTES ((size_t)256 * 1024)

/* The stack that a band of widened rows may take. */
#define WIDENED_WORDS (LANES == 16 ? 1 : (size_t)16 * 1024)

typedef int16_t Shorts __attribute__((vector_size(LANES * 4)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(LANES * 4)));

typedef union {
    VecI sums[TILE_ROWS][VECTORS];
    Vec reals[TILE_ROWS][VECTORS];
    int32_t words[TILE_ROWS][PANEL];
    float floats[TILE_ROWS * PANEL];
} Sums;

INLINE VecI dot_pairs(Shorts a, Shorts b) {
#if LANES == 16
    return (VecI)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif LANES == 8
    return (VecI)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return (VecI)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return (VecI){a[0] * b[0] + a[1] * b[1], a[2] * b[2] + a[3] * b[3], a[4] * b[4] + a[5] * b[5],
                  a[6] * b[6] + a[7] * b[7]};
#endif
}

INLINE Shorts even_signed(VecI bytes) {
    return (Shorts)((UnsignedShorts)bytes << 8) >> 8;
}

INLINE Shorts odd_signed(VecI bytes) {
    return (Shorts)bytes >> 8;
}

INLINE Shorts even_unsigned(VecI bytes) {
    return (Shorts)bytes & 255;
}

INLINE Shorts odd_unsigned(VecI bytes) {
    return (Shorts)((UnsignedShorts)bytes >> 8);
}

/* Adds to each lane the four products of its unsigned bytes in `a` and its signed bytes in `b`. */
INLINE VecI dot_quads(VecI sum, VecI a, VecI b, bool vnni) {
#if LANES == 16
    if (vnni) {
        /* Unlike the intrinsic, this can share a function with code for CPUs that lack it. */
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
#endif
    (void)vnni;
    return sum + dot_pairs(even_unsigned(a), even_signed(b)) + dot_pairs(odd_unsigned(a), odd_signed(b));
}

INLINE VecI load_words(const int32_t *source) {
    return (VecI)vec_load((const float *)source);
}

/* Vector number `v` of a panel's row that has only `columns` elements. */
INLINE Vec load_part(const void *row, int v, size_t columns) {
    const size_t first = MIN((size_t)v * LANES, columns);
    return vec_load_first((const float *)row + first, MIN(columns - first, (size_t)LANES));
}

/* ---- Packing ---- */

static void pack_four_rows(int32_t *restrict quads, const uint8_t *restrict b, size_t step, size_t columns,
                           uint32_t flip) {
    for (size_t j = 0; j < columns; j++)
        quads[j] = (int32_t)(flip ^ (b[j] | b[step + j] << 8 | b[2 * step + j] << 16 |
                                     (uint32_t)b[3 * step + j] << 24));
}

static void pack_rows(int32_t *quads, const uint8_t *first, Strided b, size_t rows, size_t columns,
                      uint8_t flip) {
    if (rows < 4 || columns < PANEL)
        memset(quads, 0, PANEL * sizeof *quads);
    if (rows == 4 && b.column_step == 1) {
        pack_four_rows(quads, first, b.row_step, columns, flip * 0x01010101u);
        return;
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            ((uint8_t *)quads)[4 * j + i] = first[i * b.row_step + j * b.column_step] ^ flip;
}

static void pack(const PackedIntegers *packed, Strided b, bool is_unsigned) {
    int32_t *quads = packed->quads;
    for (size_t column = 0; column < packed->n; column += PANEL) {
        VecI sums[VECTORS] = {0};
        for (size_t row = 0; row < packed->k; row += 4, quads += PANEL) {
            pack_rows(quads, (const uint8_t *)b.data + row * b.row_step + column * b.column_step, b,
                      MIN(packed->k - row, 4), MIN(packed->n - column, PANEL), is_unsigned ? 128 : 0);
            for (int v = 0; v < VECTORS; v++)
                sums[v] = dot_quads(sums[v], (VecI){0} + 0x01010101, load_words(quads + v * LANES), false);
        }
        memcpy(packed->sums + column, sums, sizeof sums);
    }
}

static int32_t sum(const uint8_t *row, size_t count) {
    VecI sums = {0};
    size_t i = 0;
    for (; i + sizeof sums <= count; i += sizeof sums) {
        VecI bytes;
        memcpy(&bytes, row + i, sizeof bytes);
        sums = dot_quads(sums, bytes, (VecI){0} + 0x01010101, false);
    }
    int32_t total = 0;
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    for (; i < count; i++)
        total += row[i];
    return total;
}

/* ---- The sums of one tile ---- */

typedef struct {
    const uint8_t *a;
    const int32_t *b;
    const int32_t *upcoming; /* part of the next panel, to fetch meanwhile */
    size_t k;
} TileOperands;

INLINE void add_step(VecI sums[TILE_ROWS][VECTORS], const uint8_t *a, size_t a_stride, const int32_t *b,
                     int rows, bool vnni) {
    VecI right[VECTORS];
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        right[v] = load_words(b + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        int32_t quad;
        memcpy(&quad, a + r * a_stride, sizeof quad);
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[r][v] = dot_quads(sums[r][v], (VecI){0} + quad, right[v], vnni);
    }
}

INLINE void sum_rows(TileOperands tile, Sums *result, int rows, bool vnni) {
    VecI sums[TILE_ROWS][VECTORS];
    UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = (VecI){0};
    for (size_t step = 0; step < tile.k / 4; step++) {
        __builtin_prefetch(tile.upcoming + step * PANEL, 0, 2);
        add_step(sums, tile.a + 4 * step, tile.k, tile.b + step * PANEL, rows, vnni);
    }
    UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        result->sums[i / VECTORS][i % VECTORS] = sums[i / VECTORS][i % VECTORS];
}

INLINE void sum_tile(TileOperands tile, Sums *result, size_t rows, bool vnni) {
    switch (rows) {
    case 1: sum_rows(tile, result, 1, vnni); break;
    case 2: sum_rows(tile, result, 2, vnni); break;
    case 3: sum_rows(tile, result, 3, vnni); break;
#if LANES == 16
    case 4: sum_rows(tile, result, 4, vnni); break;
    case 5: sum_rows(tile, result, 5, vnni); break;
#endif
    default: sum_rows(tile, result, TILE_ROWS, vnni);
    }
    const size_t whole = tile.k / 4 * 4;
    for (size_t r = 0; whole < tile.k && r < rows; r++) {
        uint8_t last[4] = {0};
        for (size_t i = whole; i < tile.k; i++)
            last[i - whole] = tile.a[r * tile.k + i];
        add_step(result->sums + r, last, 0, tile.b + whole / 4 * PANEL, 1, vnni);
    }
}

/* ---- The same from widened rows ---- */

/* A widened row is the even bytes of each quad as one word, for all its quads, and then the odd ones. */
static size_t widened_half(size_t k) {
    return CEIL_DIV(k, sizeof(VecI)) * LANES;
}

static void widen_row(const uint8_t *row, size_t k, int32_t *words) {
    const size_t half = widened_half(k);
    for (size_t at = 0; at < k; at += sizeof(VecI), words += LANES) {
        VecI bytes = {0};
        if (k - at >= sizeof bytes)
            memcpy(&bytes, row + at, sizeof bytes);
        else
            memcpy(&bytes, row + at, k - at);
        vec_store((float *)words, (Vec)even_unsigned(bytes));
        vec_store((float *)words + half, (Vec)odd_unsigned(bytes));
    }
}

INLINE void add_pairs(VecI sums[TILE_ROWS][VECTORS], const int32_t *a, size_t a_stride, const Shorts *right) {
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        const Shorts left = (Shorts)((VecI){0} + a[r * a_stride]);
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[r][v] = (VecI)vec_in_register((Vec)(sums[r][v] + dot_pairs(left, right[v])));
    }
}

/* Of a whole tile's rows. */
static void sum_widened(TileOperands tile, const int32_t *a, Sums *result) {
    const size_t half = widened_half(tile.k);
    VecI sums[TILE_ROWS][VECTORS];
    UNROLL
    for (int i = 0; i < TILE_ROWS * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = (VecI){0};
    for (size_t step = 0; step < CEIL_DIV(tile.k, 4); step++) {
        __builtin_prefetch(tile.upcoming + step * PANEL, 0, 2);
        Shorts even[VECTORS], odd[VECTORS];
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            const VecI quads = load_words(tile.b + step * PANEL + v * LANES);
            even[v] = even_signed(quads);
            odd[v] = odd_signed(quads);
        }
        add_pairs(sums, a + step, 2 * half, even);
        add_pairs(sums, a + half + step, 2 * half, odd);
    }
    UNROLL
    for (int i = 0; i < TILE_ROWS * VECTORS; i++)
        result->sums[i / VECTORS][i % VECTORS] = sums[i / VECTORS][i % VECTORS];
}

/* ---- From sums to results ---- */

typedef struct {
    VecI sums[VECTORS], zero[VECTORS];
    Vec scale[VECTORS], bias[VECTORS];
} PanelTerms;

static void load_terms(const IntegerGemm *p, size_t column, size_t columns, PanelTerms *terms) {
    for (int v = 0; v < VECTORS; v++) {
        terms->sums[v] = load_words(p->b->sums + column + v * LANES);
        terms->zero[v] = p->b_zero ? (VecI)load_part(p->b_zero + column, v, columns) : (VecI){0};
        terms->scale[v] = p->b_scale ? load_part(p->b_scale + column, v, columns) : vec_splat(1);
        terms->bias[v] = p->bias ? load_part(p->bias + column, v, columns) : vec_splat(0);
    }
}

INLINE void finish_row(const IntegerGemm *p, const PanelTerms *terms, size_t row, GemmBlock tile,
                       VecI *sums) {
    const int32_t a_zero = p->a_zero[row];
    const int32_t centred_sum = p->b_zero ? p->a_sums[row] - (int32_t)p->b->k * a_zero : 0;
    const float a_scale = p->a_scale ? p->a_scale[row] : 1;
    const int32_t *addend = p->addend.data;
    if (addend)
        addend += row * p->addend.row_step + tile.column * p->addend.column_step;
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        VecI total = sums[v] - a_zero * terms->sums[v];
        if (p->b_zero)
            total -= centred_sum * terms->zero[v];
        if (addend)
            total += p->addend.column_step ? (VecI)load_part(addend, v, tile.columns) : (VecI){0} + *addend;
        const Vec real = __builtin_convertvector(total, Vec) * (a_scale * terms->scale[v]) + terms->bias[v];
        sums[v] = p->result == RESULT_INT32 ? total : (VecI)real;
    }
}

INLINE void store_row(const IntegerGemm *p, const Vec *reals, size_t first, size_t columns) {
    if (p->result == RESULT_INT32 || p->result == RESULT_FLOAT) {
        for (size_t j = 0; j < columns; j += LANES)
            vec_store_first((float *)p->c + first + j, reals[j / LANES], MIN(columns - j, (size_t)LANES));
        return;
    }
    const int32_t low = p->result == RESULT_INT8 ? INT8_MIN : 0;
    for (size_t j = 0; j < columns; j += LANES)
        vec_store_bytes((uint8_t *)p->c + first + j,
                        vec_quantize(reals[j / LANES], p->c_zero, low, low + 255),
                        MIN(columns - j, (size_t)LANES));
}

static void finish_tile(const IntegerGemm *product, const PanelTerms *terms, GemmBlock tile, Sums *sums) {
    const IntegerGemm p = *product; /* a copy, which the stores below cannot alias */
    for (size_t r = 0; r < tile.rows; r++)
        finish_row(&p, terms, tile.row + r, tile, sums->sums[r]);
    if (p.activation.kind != ACTIVATION_NONE)
        vector_kernels()->activate(p.activation, sums->floats, sums->floats, tile.rows * PANEL);
    for (size_t r = 0; r < tile.rows; r++)
        store_row(&p, sums->reals[r], (tile.row + r) * p.c_stride + tile.column, tile.columns);
}

/* `widened` is the panel's rows, or NULL. */
INLINE void multiply_panel(const IntegerGemm *p, GemmBlock panel, const int32_t *widened, bool vnni) {
    const size_t k = p->b->k, panel_quads = CEIL_DIV(k, 4) * PANEL;
    const int32_t *b = p->b->quads + panel.column / PANEL * panel_quads;
    const int32_t *next = panel.column + PANEL < p->b->n ? b + panel_quads : b;
    PanelTerms terms;
    load_terms(p, panel.column, panel.columns, &terms);
    for (size_t r = 0; r < panel.rows; r += TILE_ROWS) {
        const GemmBlock tile = {panel.row + r, MIN(panel.rows - r, TILE_ROWS), panel.column, panel.columns};
        const size_t share = k ? r / TILE_ROWS % VECTORS * LANES : 0;
        const TileOperands operands = {p->a + tile.row * k, b, next + share, k};
        Sums sums;
        if (widened && tile.rows == TILE_ROWS)
            sum_widened(operands, widened + r * 2 * widened_half(k), &sums);
        else
            sum_tile(operands, &sums, tile.rows, vnni);
        finish_tile(p, &terms, tile, &sums);
    }
}

INLINE void multiply_block(const IntegerGemm *p, GemmBlock block, bool vnni) {
    int32_t words[WIDENED_WORDS];
    const size_t k = p->b->k, row_words = 2 * widened_half(k);
    const size_t fitting = LANES < 16 && k ? WIDENED_WORDS / row_words / TILE_ROWS * TILE_ROWS : 0;
    const size_t band = fitting ? fitting : ROUND_UP(LEFT_BYTES / (k + 1) + 1, TILE_ROWS);
    for (size_t r = 0; r < block.rows; r += band) {
        const size_t row = block.row + r, rows = MIN(block.rows - r, band);
        for (size_t i = 0; fitting && i < rows / TILE_ROWS * TILE_ROWS; i++)
            widen_row(p->a + (row + i) * k, k, words + i * row_words);
        for (size_t j = 0; j < block.columns; j += PANEL)
            multiply_panel(p, (GemmBlock){row, rows, block.column + j, MIN(block.columns - j, PANEL)},
                           fitting ? words : NULL, vnni);
    }
}

#if LANES == 16
void integer_multiply_vnni(const IntegerGemm *product, GemmBlock block) {
    multiply_block(product, block, true);
}
#endif

static void multiply(const IntegerGemm *product, GemmBlock block) {
#if LANES == 16
    if (isa_active == ISA_AVX512VNNI) {
        integer_multiply_vnni(product, block);
        return;
    }
#endif
    multiply_block(product, block, false);
}

const IntegerKernels ISA_NAME(integer_kernels) = {PANEL, pack, sum, multiply};
