/* Folds of doubles and 64-bit integers. */
#include "kernels/reduce/reduce.h"

#include <math.h>
#include <stdint.h>

DEFINE_FOLD(sum_f64, double, double, total + term)
DEFINE_FOLD(sum_abs_f64, double, double, total + fabs(term))
DEFINE_FOLD(sum_squares_f64, double, double, total + term * term)
DEFINE_FOLD(product_f64, double, double, (total * term))
DEFINE_FOLD(max_f64, double, double, term > total || isnan(term) ? term : total)
DEFINE_FOLD(min_f64, double, double, term < total || isnan(term) ? term : total)

const Fold folds_f64[FOLD_COUNT] = {FOLD_OF(sum_f64),     FOLD_OF(sum_abs_f64), FOLD_OF(sum_squares_f64),
                                    FOLD_OF(product_f64), FOLD_OF(max_f64),     FOLD_OF(min_f64)};

DEFINE_FOLD(sum_64, uint64_t, uint64_t, total + term)
DEFINE_FOLD(sum_abs_i64, uint64_t, uint64_t, total + ((int64_t)term < 0 ? -term : term))
DEFINE_FOLD(sum_squares_64, uint64_t, uint64_t, total + term * term)
DEFINE_FOLD(product_64, uint64_t, uint64_t, (total * term))
DEFINE_FOLD(max_i64, int64_t, int64_t, term > total ? term : total)
DEFINE_FOLD(min_i64, int64_t, int64_t, term < total ? term : total)
DEFINE_FOLD(max_u64, uint64_t, uint64_t, term > total ? term : total)
DEFINE_FOLD(min_u64, uint64_t, uint64_t, term < total ? term : total)

const Fold folds_i64[FOLD_COUNT] = {FOLD_OF(sum_64),     FOLD_OF(sum_abs_i64), FOLD_OF(sum_squares_64),
                                    FOLD_OF(product_64), FOLD_OF(max_i64),     FOLD_OF(min_i64)};
const Fold folds_u64[FOLD_COUNT] = {FOLD_OF(sum_64),     FOLD_OF(sum_64),  FOLD_OF(sum_squares_64),
                                    FOLD_OF(product_64), FOLD_OF(max_u64), FOLD_OF(min_u64)};
