/* Folds along one axis. Each adds its terms to totals that the caller has started, which are doubles for
 * floats and doubles, and 64 bits wide for integers. The largest or smallest of terms with a NaN is NaN. */
#ifndef KERNELS_REDUCE_REDUCE_H
#define KERNELS_REDUCE_REDUCE_H

#include "kernels/isa/isa.h"

#include <stddef.h>

typedef enum {
    FOLD_SUM,
    FOLD_SUM_ABS,
    FOLD_SUM_SQUARES,
    FOLD_PRODUCT,
    FOLD_MAX,
    FOLD_MIN,
    FOLD_COUNT
} FoldKind;

typedef struct {
    /* totals[i] takes in x[i * length ...], `length` terms, for each of `count` rows. */
    void (*rows)(const void *x, size_t length, void *totals, size_t count);
    /* totals[i] takes in x[i], x[i + stride] ..., `length` terms, for each of `count` columns. */
    void (*columns)(const void *x, size_t length, size_t stride, void *totals, size_t count);
} Fold;

/* The loops of a Fold, from an expression of `total` and `term`. */
#define DEFINE_FOLD_ROWS(name, T, Total, expression)                                    \
    static void name##_rows(const void *x, size_t length, void *totals, size_t count) { \
        for (size_t row = 0; row < count; row++) {                                      \
            Total total = ((Total *)totals)[row];                                       \
            for (size_t i = 0; i < length; i++) {                                       \
                const Total term = ((const T *)x)[row * length + i];                    \
                total = expression;                                                     \
            }                                                                           \
            ((Total *)totals)[row] = total;                                             \
        }                                                                               \
    }

#define DEFINE_FOLD_COLUMNS(name, T, Total, expression)                                                     \
    static void name##_columns(const void *restrict x, size_t length, size_t stride, void *restrict totals, \
                               size_t count) {                                                              \
        for (size_t row = 0; row < length; row++)                                                           \
            for (size_t i = 0; i < count; i++) {                                                            \
                const Total total = ((Total *)totals)[i], term = ((const T *)x)[row * stride + i];          \
                ((Total *)totals)[i] = expression;                                                          \
            }                                                                                               \
    }

#define DEFINE_FOLD(name, T, Total, expression)  \
    DEFINE_FOLD_ROWS(name, T, Total, expression) \
    DEFINE_FOLD_COLUMNS(name, T, Total, expression)

#define FOLD_OF(name) \
    { name##_rows, name##_columns }

typedef struct {
    Fold folds[FOLD_COUNT]; /* of floats */
    /* The position of the first or last element that equals `value`, or is NaN as it is. There is one. */
    size_t (*find)(const float *x, size_t count, float value, bool last);
} ReduceKernels;

ISA_TABLE(ReduceKernels, reduce_kernels)

extern const Fold folds_f64[FOLD_COUNT], folds_i64[FOLD_COUNT], folds_u64[FOLD_COUNT];

#endif
