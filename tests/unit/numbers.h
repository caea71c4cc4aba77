/* Test data and references that need nothing of the product. */
#ifndef TESTS_UNIT_NUMBERS_H
#define TESTS_UNIT_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>

/* Equal infinities are near, and so are two NaNs. */
bool is_near(double actual, double expected, double tolerance);
/* Repeatable numbers in [-1, 1), in a block of exactly that size, for free(). */
float *random_floats(size_t count);
/* The formula of an ActivationKind, in double precision. */
double reference_activation(int kind, double alpha, double beta, double x);

#endif
