#include "kernels/vector/vector.h"

#include "kernels/vector/functions.h"
#include "kernels/vector/transpose.h"

#include <math.h>

/* Runs the statement for each vector of `count` elements, with `at` and `n` (LANES but for the last) set.
 * It is written out twice so that the main loop has no masks. */
#define FOR_VECTORS(count, ...)                                    \
    do {                                                           \
        size_t at = 0;                                             \
        for (const size_t n = LANES; at + n <= (count); at += n) { \
            __VA_ARGS__;                                           \
        }                                                          \
        const size_t n = (count)-at;                               \
        if (n) {                                                   \
            __VA_ARGS__;                                           \
        }                                                          \
    } while (0)
#define LOAD(source) (n == LANES ? vec_load((source) + at) : vec_load_first((source) + at, n))
#define STORE(target, v) (n == LANES ? vec_store((target) + at, v) : vec_store_first((target) + at, v, n))
/* `v`, with `filler` in the lanes past the end. */
#define PAD(v, filler) (n == LANES ? (v) : vec_select(vec_lane_numbers() < (int32_t)n, v, vec_splat(filler)))

INLINE Vec apply(ActivationKind kind, float alpha, float beta, Vec x) {
    switch (kind) {
    case ACTIVATION_CLIP: return vec_clamp(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU: return vec_select(x < 0, alpha * x, x);
    case ACTIVATION_HARD_SIGMOID: return vec_clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_HARD_SWISH: return x * vec_clamp(alpha * x + beta, 0, 1);
    case ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case ACTIVATION_SWISH: return x / (1 + vec_exp(-alpha * x));
    case ACTIVATION_TANH: return vec_tanh(x);
    case ACTIVATION_GELU: return vec_fma(0.5f * x, vec_erf(x * 0.707106781f), 0.5f * x);
    /* (1 + tanh u) / 2 is sigmoid(2u), which keeps its precision in the negative tail. */
    case ACTIVATION_GELU_TANH:
        return x / (1 + vec_exp(x * vec_fma(x * x, vec_splat(-0.0713548163f), vec_splat(-1.59576912f))));
    case ACTIVATION_ERF: return vec_erf(x);
    case ACTIVATION_EXP: return vec_exp(x);
    default: return x;
    }
}

typedef struct {
    const float *x;
    float *y;
    size_t stride, rows, columns;
} Rows;

INLINE void activate_as(ActivationKind kind, Activation activation, Rows rows) {
    for (size_t row = 0; row < rows.rows; row++, rows.x += rows.stride, rows.y += rows.stride)
        FOR_VECTORS(rows.columns,
                    STORE(rows.y, apply(kind, activation.alpha, activation.beta, LOAD(rows.x))));
}

static void activate_any(Activation activation, Rows rows) {
#define CASE(kind) \
    case kind: activate_as(kind, activation, rows); break
    switch (activation.kind) {
        CASE(ACTIVATION_CLIP);
        CASE(ACTIVATION_LEAKY_RELU);
        CASE(ACTIVATION_HARD_SIGMOID);
        CASE(ACTIVATION_HARD_SWISH);
        CASE(ACTIVATION_SIGMOID);
        CASE(ACTIVATION_SWISH);
        CASE(ACTIVATION_TANH);
        CASE(ACTIVATION_GELU);
        CASE(ACTIVATION_GELU_TANH);
        CASE(ACTIVATION_ERF);
        CASE(ACTIVATION_EXP);
    default: activate_as(ACTIVATION_NONE, activation, rows);
    }
}

static void activate(Activation activation, const float *x, float *y, size_t count) {
    activate_any(activation, (Rows){x, y, 0, 1, count});
}

static void activate_rows(Activation activation, float *x, size_t stride, size_t rows, size_t columns) {
    activate_any(activation, (Rows){x, x, stride, rows, columns});
}

static void affine(const float *x, float scale, float shift, float *y, size_t count) {
    FOR_VECTORS(count, STORE(y, vec_fma(LOAD(x), vec_splat(scale), vec_splat(shift))));
}

static void accumulate(const float *x, float scale, float *y, size_t count) {
    FOR_VECTORS(count, STORE(y, vec_fma(LOAD(x), vec_splat(scale), LOAD(y))));
}

/* Sums go block by block into a double, which bounds the error on long rows, and on two accumulators that
 * take turns, which hides the latency of adding. */
#define SUM_BLOCK ((size_t)64 * LANES)
#define DEFINE_SUM(name, term)                                                                             \
    static double name(const float *a, const float *b, float centre, size_t count) {                       \
        (void)centre;                                                                                      \
        double total = 0;                                                                                  \
        for (size_t first = 0; first < count; first += SUM_BLOCK) {                                        \
            Vec sum = {0}, other = {0};                                                                    \
            FOR_VECTORS(MIN(SUM_BLOCK, count - first), const Vec x = LOAD(a + first), y = LOAD(b + first); \
                        (void)y; const Vec next = other + (term); other = sum; sum = next);                \
            total += vec_sum(sum + other);                                                                 \
        }                                                                                                  \
        return total;                                                                                      \
    }
DEFINE_SUM(sum_of_products, x *y)
DEFINE_SUM(sum_of_offsets, PAD(x - centre, 0))
DEFINE_SUM(sum_of_squares, PAD((x - centre) * (x - centre), 0))

static float sum(const float *x, size_t count) {
    return (float)sum_of_offsets(x, x, 0, count);
}

static float dot(const float *a, const float *b, size_t count) {
    return (float)sum_of_products(a, b, 0, count);
}

static void dot_rows(const float *x, const float *matrix, size_t stride, size_t rows, size_t columns,
                     float *y) {
    for (size_t row = 0; row < rows; row++) {
        Vec sums = {0};
        FOR_VECTORS(columns, sums = vec_fma(LOAD(x), LOAD(matrix + row * stride), sums));
        y[row] = vec_sum(sums);
    }
}

static void combine_rows(const float *x, const float *matrix, size_t stride, size_t rows, size_t columns,
                         float *y) {
    enum { WIDE = 4 };
    size_t column = 0;
    for (; column + WIDE * LANES <= columns; column += WIDE * LANES) {
        Vec sums[WIDE] = {0};
        for (size_t row = 0; row < rows; row++) {
            UNROLL
            for (int v = 0; v < WIDE; v++)
                sums[v] =
                    vec_fma(vec_splat(x[row]), vec_load(matrix + row * stride + column + v * LANES), sums[v]);
        }
        memcpy(y + column, sums, sizeof sums);
    }
    for (; column < columns; column += LANES) {
        const size_t count = MIN(columns - column, (size_t)LANES);
        Vec sums = {0};
        for (size_t row = 0; row < rows; row++)
            sums = vec_fma(vec_splat(x[row]), vec_load_first(matrix + row * stride + column, count), sums);
        vec_store_first(y + column, sums, count);
    }
}

/* The sum of exp(x - shift), with the terms stored in `y`. */
INLINE float sum_exponentials(const float *x, float shift, float *y, size_t count) {
    double total = 0;
    for (size_t first = 0; first < count; first += SUM_BLOCK) {
        Vec sums = {0};
        FOR_VECTORS(MIN(SUM_BLOCK, count - first), const Vec term = vec_exp(LOAD(x + first) - shift);
                    sums += PAD(term, 0); STORE(y + first, term));
        total += vec_sum(sums);
    }
    return (float)total;
}

INLINE float largest_of(const float *x, size_t count) {
    Vec largest = vec_splat(-INFINITY);
    FOR_VECTORS(count, largest = vec_max(PAD(LOAD(x), -INFINITY), largest));
    return vec_largest(largest);
}

static void softmax(const float *x, float *y, size_t count) {
    const float inverse = 1 / sum_exponentials(x, largest_of(x, count), y, count);
    FOR_VECTORS(count, STORE(y, LOAD(y) * inverse));
}

/* The sum of exp(x - largest), less 1. The ones are counted apart, since they would swallow tiny terms. */
INLINE double excess_exponentials(const float *x, float largest, size_t count) {
    double total = 0, ones = 0;
    for (size_t first = 0; first < count; first += SUM_BLOCK) {
        Vec sums = {0}, ties = {0};
        FOR_VECTORS(MIN(SUM_BLOCK, count - first), const Vec gap = PAD(LOAD(x + first) - largest, -INFINITY);
                    sums += vec_select(gap == 0, (Vec){0}, vec_exp(gap));
                    ties += vec_select(gap == 0, vec_splat(1), (Vec){0}));
        total += vec_sum(sums);
        ones += vec_sum(ties);
    }
    return total + (ones - 1);
}

static void log_softmax(const float *x, float *y, size_t count) {
    const float shift = largest_of(x, count), log_total = log1pf((float)excess_exponentials(x, shift, count));
    FOR_VECTORS(count, STORE(y, LOAD(x) - shift - log_total));
}

static NormStats normalize(const NormParams *params, const float *x, float *y, size_t count) {
    const float mean = params->uncentred ? 0 : (float)(sum_of_offsets(x, x, 0, count) / (double)count);
    const float variance = (float)(sum_of_squares(x, x, mean, count) / (double)count);
    const float inverse = 1 / sqrtf(variance + params->epsilon), *scale = params->scale, *bias = params->bias;
    FOR_VECTORS(count, Vec v = (LOAD(x) - mean) * inverse; if (scale) v *= LOAD(scale);
                if (bias) v += LOAD(bias); STORE(y, v));
    return (NormStats){mean, inverse};
}

INLINE void transpose_square(const float *source, size_t source_stride, float *target, size_t target_stride,
                             size_t rows, size_t columns) {
    Vec square[LANES];
    UNROLL
    for (size_t row = 0; row < LANES; row++)
        square[row] = row >= rows        ? (Vec){0}
                      : columns == LANES ? vec_load(source + row * source_stride)
                                         : vec_load_first(source + row * source_stride, columns);
    vec_transpose(square);
    UNROLL
    for (size_t column = 0; column < LANES; column++) {
        if (column < columns && rows == LANES)
            vec_store(target + column * target_stride, square[column]);
        else if (column < columns)
            vec_store_first(target + column * target_stride, square[column], rows);
    }
}

static void transpose(const float *source, size_t source_stride, float *target, size_t target_stride,
                      size_t rows, size_t columns) {
    /* Bands of rows, so that whole cache lines of the target are written while the source's are still near.
     */
    const size_t band = 64;
    for (size_t first = 0; first < rows; first += band) {
        for (size_t column = 0; column < columns; column += LANES) {
            for (size_t row = first; row < MIN(first + band, rows); row += LANES) {
                const float *from = source + row * source_stride + column;
                float *to = target + column * target_stride + row;
                if (row + LANES <= rows && column + LANES <= columns)
                    transpose_square(from, source_stride, to, target_stride, LANES, LANES);
                else
                    transpose_square(from, source_stride, to, target_stride, MIN(rows - row, (size_t)LANES),
                                     MIN(columns - column, (size_t)LANES));
            }
        }
    }
}

static void copy_rows(const float *source, size_t source_stride, float *target, size_t target_stride,
                      size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++)
        FOR_VECTORS(columns, STORE(target + row * target_stride, LOAD(source + row * source_stride)));
}

const VectorKernels ISA_NAME(vector_kernels) = {
    .activate = activate,
    .activate_rows = activate_rows,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .normalize = normalize,
    .affine = affine,
    .accumulate = accumulate,
    .sum = sum,
    .dot = dot,
    .dot_rows = dot_rows,
    .combine_rows = combine_rows,
    .transpose = transpose,
    .copy_rows = copy_rows,
};
