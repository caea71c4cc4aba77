/* What the kernel tests share. They link only kernels/ and the C library, so that they cross-compile cheaply.
 * That rules out cmocka, whose names are kept here. The first failure ends the program.
 *
 * EMULATED is defined in the builds for qemu and SIMDe, which have no OpenBLAS. */
#ifndef TESTS_UNIT_KERNELS_HARNESS_H
#define TESTS_UNIT_KERNELS_HARNESS_H

#include "kernels/isa/arithmetic.h"
#include "kernels/isa/isa.h"
#include "tests/unit/numbers.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
};
#define cmocka_unit_test(function) \
    { #function, function }

/* Runs the tests on the instruction set that KERNEL_ISA names. Without it, on each that the CPU has. */
#define RUN_ON_EACH_ISA(tests, setup) run_kernel_tests(tests, COUNT_OF(tests), setup)
int run_kernel_tests(const struct CMUnitTest *tests, size_t count, int (*setup)(void **state));

__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line, const char *format,
                                                             ...);
void check_near(const char *file, int line, double actual, double expected, double tolerance);

#define fail_msg(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define assert_true(condition) ((condition) ? (void)0 : fail_msg("not so: %s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_memory_equal(actual, expected, size) assert_true(memcmp(actual, expected, size) == 0)
#define assert_near(actual, expected, tolerance) check_near(__FILE__, __LINE__, actual, expected, tolerance)
#define assert_int_equal(actual, expected) assert_near((double)(actual), (double)(expected), 0)

/* Zeros, aligned to 64 bytes and of exactly that size for the sanitizer. Freed when the test ends. */
void *test_block(size_t size);
/* random_floats() in such a block. */
float *test_floats(size_t count);
/* A block for results. The test fails, when it ends, if the 64 bytes after it were written. */
void *result_block(size_t size);

/* Lengths on both sides of every width of vector, and of the loops over several vectors. */
extern const size_t test_counts[15];
#define FOR_COUNTS(count) \
    for (size_t nth = 0, count; nth < COUNT_OF(test_counts) && (count = test_counts[nth], true); nth++)

#endif
