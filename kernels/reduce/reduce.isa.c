/* Folds of floats. Sums are kept in double, so their error does not grow with the length of the axis. */
#include "kernels/reduce/reduce.h"

#include "kernels/isa/simd.h"

#include <math.h>

#define WIDE_LANES (LANES / 2)
typedef int64_t WideI __attribute__((vector_size(LANES * 4)));

/* Independent totals, to hide the latency of an addition. */
#define CHAINS 4

INLINE Wide wide_terms(FoldKind kind, const float *x) {
    const Wide v = wide_load(x);
    return kind == FOLD_SUM ? v : kind == FOLD_SUM_ABS ? (Wide)((WideI)v & INT64_MAX) : v * v;
}

INLINE double scalar_term(FoldKind kind, double x) {
    return kind == FOLD_SUM ? x : kind == FOLD_SUM_ABS ? fabs(x) : x * x;
}

INLINE double sum_row(FoldKind kind, const float *x, size_t length) {
    double total = 0;
    size_t i = 0;
    if (length >= WIDE_LANES) {
        Wide sums[CHAINS] = {{0}};
        for (; i + CHAINS * WIDE_LANES <= length; i += CHAINS * WIDE_LANES) {
            UNROLL
            for (size_t chain = 0; chain < CHAINS; chain++)
                sums[chain] += wide_terms(kind, x + i + chain * WIDE_LANES);
        }
        Wide sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; i + WIDE_LANES <= length; i += WIDE_LANES)
            sum += wide_terms(kind, x + i);
        UNROLL
        for (int lane = 0; lane < WIDE_LANES; lane += 2)
            total += sum[lane] + sum[lane + 1];
    }
    for (; i < length; i++)
        total += scalar_term(kind, x[i]);
    return total;
}

/* Four rows at a time, so that the totals are loaded and stored a quarter as often. */
INLINE void sum_columns(FoldKind kind, const float *restrict x, size_t length, size_t stride,
                        double *restrict totals, size_t count) {
    size_t row = 0;
    for (; row + 4 <= length; row += 4) {
        const float *first = x + row * stride;
        for (size_t i = 0; i < count; i++)
            totals[i] +=
                (scalar_term(kind, first[i]) + scalar_term(kind, first[stride + i])) +
                (scalar_term(kind, first[2 * stride + i]) + scalar_term(kind, first[3 * stride + i]));
    }
    for (; row < length; row++)
        for (size_t i = 0; i < count; i++)
            totals[i] += scalar_term(kind, x[row * stride + i]);
}

#define DEFINE_SUM(name, kind)                                                                            \
    static void name##_rows(const void *x, size_t length, void *totals, size_t count) {                   \
        for (size_t row = 0; row < count; row++)                                                          \
            ((double *)totals)[row] += sum_row(kind, (const float *)x + row * length, length);            \
    }                                                                                                     \
    static void name##_columns(const void *x, size_t length, size_t stride, void *totals, size_t count) { \
        sum_columns(kind, x, length, stride, totals, count);                                              \
    }
DEFINE_SUM(plain_sum, FOLD_SUM)
DEFINE_SUM(sum_abs, FOLD_SUM_ABS)
DEFINE_SUM(sum_squares, FOLD_SUM_SQUARES)

DEFINE_FOLD(product, float, double, (total * term))

INLINE VecI is_nan(Vec v) {
    return ((VecI)v & INT32_MAX) > (VecI)vec_splat(INFINITY);
}

/* The largest of sign x. `length` is at least LANES; the last vector overlaps the one before. */
INLINE float largest_of_row(const float *x, size_t length, float sign) {
    Vec even = vec_load(x + length - LANES) * sign, odd = vec_load(x + (length - LANES) / 2) * sign;
    VecI unordered = is_nan(even);
    size_t i = 0;
    for (; i + 2 * LANES <= length; i += 2 * LANES) {
        const Vec first = vec_load(x + i) * sign, second = vec_load(x + i + LANES) * sign;
        even = vec_max(first, even);
        odd = vec_max(second, odd);
        unordered |= is_nan(first) | is_nan(second);
    }
    const Vec rest = vec_load(x + MIN(i, length - LANES)) * sign;
    return vec_any(unordered | is_nan(rest)) ? NAN : vec_largest(vec_max(vec_max(even, odd), rest));
}

#define DEFINE_EXTREMUM(name, sign, expression)                                                       \
    DEFINE_FOLD_COLUMNS(name, float, double, expression)                                              \
    DEFINE_FOLD_ROWS(name##_short, float, double, expression)                                         \
    static void name##_rows(const void *x, size_t length, void *totals, size_t count) {               \
        if (length < LANES) {                                                                         \
            name##_short_rows(x, length, totals, count);                                              \
            return;                                                                                   \
        }                                                                                             \
        for (size_t row = 0; row < count; row++) {                                                    \
            const double total = ((double *)totals)[row];                                             \
            const double term = (sign)*largest_of_row((const float *)x + row * length, length, sign); \
            ((double *)totals)[row] = expression;                                                     \
        }                                                                                             \
    }
DEFINE_EXTREMUM(max, 1.0f, (term > total) | isnan(term) ? term : total)
DEFINE_EXTREMUM(min, -1.0f, (term < total) | isnan(term) ? term : total)

static size_t find(const float *x, size_t count, float value, bool last) {
    size_t passed = 0;
    for (; passed + LANES <= count; passed += LANES) {
        const Vec v = vec_load(x + (last ? count - passed - LANES : passed));
        if (vec_any((v == value) | is_nan(v)))
            break;
    }
    for (; passed + 1 < count; passed++) {
        const float element = x[last ? count - 1 - passed : passed];
        if (element == value || isnan(element))
            break;
    }
    return last ? count - 1 - passed : passed;
}

const ReduceKernels ISA_NAME(reduce_kernels) = {
    {FOLD_OF(plain_sum), FOLD_OF(sum_abs), FOLD_OF(sum_squares), FOLD_OF(product), FOLD_OF(max),
     FOLD_OF(min)},
    find,
};
