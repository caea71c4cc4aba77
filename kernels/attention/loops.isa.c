#include "kernels/attention/loops.h"
#include "kernels/vector/functions.h"

#include <math.h>

/* ---- Products ---- */

#define TILE_ROWS 6
#define TILE_VECTORS 4
/* What leaves registers for the operands. */
#define WIDEST(rows) (REGISTERS == 32 || (rows) <= 2 ? TILE_VECTORS : 2)

/* Fetches one line from `ahead` for each step, or as many as it reads if the rows are so few that memory is
 * what it waits for. Returns where the next tile should go on. */
INLINE const float *multiply_tile(const PageProduct *p, size_t row, size_t column, const float *ahead,
                                  int rows, int vectors) {
    const size_t a_stride = p->a_stride, b_stride = p->b_stride, c_stride = p->c_stride, depth = p->depth;
    const float *a = p->a + row * a_stride, *b = p->b + column;
    float *c = p->c + row * c_stride + column;
    const int lines = rows < TILE_ROWS ? CEIL_DIV(vectors * LANES, ATTENTION_LINE) : 1;
    Vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            p->continues ? vec_load(c + i / vectors * c_stride + i % vectors * LANES) : (Vec){0};
    for (size_t k = 0; k < depth; k++, b += b_stride) {
        Vec operands[TILE_VECTORS];
        UNROLL
        for (int line = 0; line < lines; line++, ahead += ATTENTION_LINE)
            __builtin_prefetch(ahead, 0, 2);
        UNROLL
        for (int v = 0; v < vectors; v++)
            operands[v] = vec_in_register(vec_load(b + v * LANES));
        UNROLL
        for (int r = 0; r < rows; r++) {
            const Vec x = vec_splat(a[r * a_stride + k]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_accumulate(sums[r][v], x, operands[v]);
        }
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        vec_store(c + i / vectors * c_stride + i % vectors * LANES, sums[i / vectors][i % vectors]);
    return ahead;
}

INLINE const float *multiply_strip(const PageProduct *p, size_t row, const float *ahead, int rows) {
    for (size_t column = 0; column < p->columns; column += WIDEST(rows) * LANES) {
        const size_t left = (p->columns - column) / LANES;
        /* Once all is fetched, b itself is a harmless target. */
        if (ahead >= p->next + p->depth * p->b_stride || ahead < p->next)
            ahead = p->b;
        if (left >= WIDEST(rows))
            ahead = multiply_tile(p, row, column, ahead, rows, WIDEST(rows));
        else if (LANES == ATTENTION_LINE && left == 3)
            ahead = multiply_tile(p, row, column, ahead, rows, 3);
        else if (LANES < ATTENTION_LINE || left == 2)
            ahead = multiply_tile(p, row, column, ahead, rows, 2);
        else
            ahead = multiply_tile(p, row, column, ahead, rows, 1);
    }
    return ahead;
}

#define DEFINE_STRIP(rows)                                                                   \
    static const float *strip_##rows(const PageProduct *p, size_t row, const float *ahead) { \
        return multiply_strip(p, row, ahead, rows);                                          \
    }
DEFINE_STRIP(1)
DEFINE_STRIP(2)
DEFINE_STRIP(3)
DEFINE_STRIP(4)
DEFINE_STRIP(5)
DEFINE_STRIP(6)

static void multiply(const PageProduct *p) {
    static const float *(*const strips[TILE_ROWS])(const PageProduct *, size_t, const float *) = {
        strip_1, strip_2, strip_3, strip_4, strip_5, strip_6};
    const float *ahead = p->next;
    for (size_t row = 0; row < p->rows; row += TILE_ROWS)
        ahead = strips[MIN(p->rows - row, TILE_ROWS) - 1](p, row, ahead);
}

/* ---- Softmax ---- */

/* exp(x) for x <= 0, in two thirds of vec_exp's steps: within 3e-7 + 2e-8 |x| relative, and exactly 0 below
 * -88. The rounder holds the exponent's bias, so that its sum's low bits are the power of two. */
INLINE Vec exp_of_gap(Vec x) {
    static const float series[] = {1.32647273e-3f, 9.67151299e-3f, 5.55073358e-2f,
                                   0.240222424f,   0.693147004f,   1};
    const Vec log2_e = vec_splat(1.44269504f), rounder = vec_splat(0x1.8p23f + 127);
    x = vec_max(vec_splat(-88), x);
    const Vec shifted = vec_fma(x, log2_e, rounder), fraction = vec_fma(x, log2_e, rounder - shifted);
    return vec_polynomial(fraction, series, COUNT_OF(series)) * (Vec)((VecU)shifted << 23);
}

/* A vector at an end of the range, with -infinity in the lanes outside it. */
INLINE Vec edge_terms(const float *terms, const float *addend, KeyRange range, size_t at) {
    Vec v = vec_load(terms + at);
    if (addend)
        v += vec_load_some(addend + at, MIN(range.end - at, LANES));
    const VecI keys = vec_lane_numbers() + (int32_t)at;
    return vec_select((keys >= (int32_t)range.begin) & (keys < (int32_t)range.end), v, vec_splat(-INFINITY));
}

INLINE Vec inner_terms(float *terms, const float *addend, size_t at) {
    if (!addend)
        return vec_load(terms + at);
    const Vec v = vec_load(terms + at) + vec_load(addend + at);
    vec_store(terms + at, v);
    return v;
}

INLINE RowWeights exponentiate_row(float *terms, const float *addend, KeyRange range, float floor) {
    const size_t first = range.begin / LANES * LANES, last = (range.end - 1) / LANES * LANES;
    const Vec head = edge_terms(terms, addend, range, first), tail = edge_terms(terms, addend, range, last);
    vec_store(terms + first, head);
    vec_store(terms + last, tail);
    Vec even = vec_max(head, vec_splat(floor)), odd = vec_max(tail, even);
    size_t at = first + LANES;
    for (; at + LANES < last; at += 2 * LANES) {
        even = vec_max(inner_terms(terms, addend, at), even);
        odd = vec_max(inner_terms(terms, addend, at + LANES), odd);
    }
    if (at < last)
        even = vec_max(inner_terms(terms, addend, at), even);
    const float largest = vec_largest(vec_max(even, odd));
    Vec total = {0};
    for (at = first; at <= last; at += LANES) {
        const Vec weights = exp_of_gap(vec_load(terms + at) - largest);
        vec_store(terms + at, weights);
        total += weights;
    }
    return (RowWeights){largest, vec_sum(total)};
}

static RowWeights exponentiate(float *terms, const float *addend, KeyRange range, float floor) {
    return addend ? exponentiate_row(terms, addend, range, floor)
                  : exponentiate_row(terms, NULL, range, floor);
}

static bool scale_row(const float *source, float factor, float *target, size_t count) {
    Vec probe = {0}; /* zero times what is not finite is NaN */
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        const Vec v = vec_load(source + at) * factor + 0.0f;
        probe += v * 0;
        vec_store(target + at, v);
    }
    if (at < count) {
        const Vec v = vec_load_first(source + at, count - at) * factor + 0.0f;
        probe += v * 0;
        vec_store_first(target + at, v, count - at);
    }
    return !vec_any(probe != 0);
}

static void round_row(AttentionRounding rounding, float factor, float *terms, KeyRange range) {
    const Vec to_steps = vec_splat(factor / rounding.step), rounder = vec_splat(0x1.8p23f),
              low = rounder + (float)rounding.low, high = rounder + (float)rounding.high;
    for (size_t at = range.begin / LANES * LANES; at < range.end; at += LANES) {
        const Vec steps = vec_min(vec_max(vec_fma(vec_load(terms + at), to_steps, rounder), low), high);
        vec_store(terms + at, (steps - rounder) * rounding.step);
    }
}

/* ---- Masks ---- */

static void fill_where(const uint8_t *flags, bool when, float fill, float *terms, size_t count) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        vec_store(terms + at, vec_select(vec_load_bytes(flags + at) == (int32_t)when, vec_splat(fill),
                                         vec_load(terms + at)));
    for (; at < count; at++)
        terms[at] = flags[at] == when ? fill : terms[at];
}

static float magnitude(const float *matrix, size_t stride, size_t rows, size_t columns) {
    Vec largest = {0};
    VecI has_nan = {0};
    for (size_t row = 0; row < rows; row++) {
        for (size_t at = 0; at < columns; at += LANES) {
            const Vec v = vec_abs(vec_load_some(matrix + row * stride + at, MIN(columns - at, LANES)));
            largest = vec_max(v, largest);
            has_nan |= (VecI)v > (VecI)vec_splat(INFINITY);
        }
    }
    return vec_any(has_nan) ? NAN : vec_largest(largest);
}

/* NaN is passed over. */
INLINE float largest_of(const float *x, size_t count) {
    Vec lanes = vec_splat(-INFINITY);
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        lanes = vec_max(vec_load(x + at), lanes);
    float largest = vec_largest(lanes);
    for (; at < count; at++)
        largest = x[at] > largest ? x[at] : largest;
    return largest;
}

/* Terms this far below the largest are taken to be meant as hidden. Whether they are depends on the scores.
 */
#define HIDING_GAP 1000

static MaskSurvey survey(const float *mask, size_t count) {
    const float top = largest_of(mask, count);
    if (!isfinite(top))
        return (MaskSurvey){0, (uint32_t)count};
    const float rounding = fabsf(top) * 1e-6f, limit = top - rounding - HIDING_GAP;
    size_t begin = 0, end = count;
    while (begin + LANES <= end && !vec_any(~(vec_load(mask + begin) <= limit)))
        begin += LANES;
    while (mask[begin] <= limit)
        begin++;
    while (begin + LANES <= end && !vec_any(~(vec_load(mask + end - LANES) <= limit)))
        end -= LANES;
    while (mask[end - 1] <= limit)
        end--;
    const float hidden = fmaxf(largest_of(mask, begin), largest_of(mask + end, count - end));
    return (MaskSurvey){(uint32_t)begin, (uint32_t)end, top - hidden - rounding,
                        magnitude(mask + begin, 0, 1, end - begin) == 0};
}

const AttentionLoops ISA_NAME(attention_loops) = {multiply,   exponentiate, scale_row, round_row,
                                                  fill_where, magnitude,    survey};
