/* The integer kernels against a plain loop. The avx512 kernel is the VNNI source with its instruction
 * emulated, and the others are the same with narrower vectors, so every machine tests that source. */
#include "kernels/quant/integer_gemm.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* Mostly the extremes, whose pairs of products overflow 16 bits. Exactly sized, for the sanitizer. */
static uint8_t *extreme_bytes(size_t count, uint32_t seed) {
    static const uint8_t extremes[] = {255, 255, 127, 128};
    uint8_t *bytes = malloc(MAX(count, 1));
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        bytes[i] = seed >> 30 ? extremes[seed >> 20 & 3] : (uint8_t)(seed >> 16);
    }
    return bytes;
}

static void check_product(size_t m, size_t n, size_t k, bool b_is_unsigned) {
    enum { MOST = 130 };
    uint8_t *a = extreme_bytes(m * k, 1), *b = extreme_bytes(k * n, 2);
    int32_t a_zero[MOST], a_sums[MOST], b_zero[MOST], sums[MOST + INTEGER_MAX_PANEL];
    int32_t *c = malloc(m * n * sizeof *c), *quads = malloc((integer_quad_count(k, n) + 1) * sizeof *quads);
    for (size_t i = 0; i < m; i++) {
        a_zero[i] = (int32_t)(i * 41 % 256);
        a_sums[i] = integer_kernels()->sum(a + i * k, k);
    }
    for (size_t j = 0; j < n; j++)
        b_zero[j] = (int32_t)(j * 29 % 256) - 128;
    const PackedIntegers packed = {k, n, quads, sums};
    integer_kernels()->pack(&packed, (Strided){b, n, 1}, b_is_unsigned);
    integer_kernels()->multiply(&(IntegerGemm){a, &packed, a_zero, a_sums, b_zero, .c = c, .c_stride = n},
                                (GemmBlock){0, m, 0, n});
    for (size_t i = 0; i < m * n; i++) {
        int32_t expected = 0;
        for (size_t d = 0; d < k; d++) {
            const uint8_t byte = b[d * n + i % n];
            expected += (a[i / n * k + d] - a_zero[i / n]) *
                        ((b_is_unsigned ? byte - 128 : (int8_t)byte) - b_zero[i % n]);
        }
        assert_int_equal(c[i], expected);
    }
    free(a);
    free(b);
    free(c);
    free(quads);
}

static void sums_are_exact_on_every_instruction_set(void **state) {
    (void)state;
    static const size_t widths[] = {1, 17, 64, 130}, depths[] = {0, 1, 4, 7, 70};
    for (isa_active = ISA_GENERIC; isa_active < ISA_COUNT; isa_active++) {
        if (!isa_supported(isa_active)) {
            print_message("this CPU has no %s\n", isa_name(isa_active));
            continue;
        }
        for (size_t m = 1; m <= 13; m++)
            for (size_t i = 0; i < COUNT_OF(widths) * COUNT_OF(depths); i++)
                check_product(m, widths[i / COUNT_OF(depths)], depths[i % COUNT_OF(depths)], m % 2);
        check_product(19, 17, 3001, false); /* several bands of widened rows */
        check_product(13, 17, 9001, true);  /* rows too long to widen */
    }
}

static void a_cpu_with_vnni_passes_the_self_check(void **state) {
    (void)state;
    if (!isa_supported(ISA_AVX512VNNI))
        skip();
    assert_true(vnni_self_check());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_exact_on_every_instruction_set),
        cmocka_unit_test(a_cpu_with_vnni_passes_the_self_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
