/* Products of bytes against a plain loop, for each instruction set of the machine. */
#include "kernels/gemm/bytes.h"
#include "tests/unit/kernels/harness.h"

#include <math.h>
#include <stdlib.h>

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

/* As trained weights are: small, with a few large ones. They have spills. A quarter of the range is
 * coupled, and half of it is not. */
static void shrink_most(uint8_t *weights, size_t count, int divisor) {
    for (size_t i = 0; i < count; i++)
        if (i % 1499 >= 8 && i % 611)
            weights[i] = (uint8_t)((int8_t)weights[i] / divisor);
}

enum {
    SMALL_B = 16,
    MIDDLING_B = 32,
    UNSIGNED_B = 1,
    TRANSPOSED_B = 2,
    WITH_ROW_TERMS = 4,
    IN_PIECES = 8,
    MOST = 130
};

typedef struct {
    const uint8_t *a;
    Strided b;
    size_t k;
    int options;
    IntegerTerms terms;
} Case;

static int32_t plain_sum(const Case *c, size_t row, size_t column) {
    const IntegerTerms *terms = &c->terms;
    int32_t sum = ((const int32_t *)
                       terms->addend.data)[row * terms->addend.row_step + column * terms->addend.column_step];
    for (size_t d = 0; d < c->k; d++) {
        const uint8_t byte = ((const uint8_t *)c->b.data)[d * c->b.row_step + column * c->b.column_step];
        sum += (c->a[row * c->k + d] - terms->a_zero - (terms->a_zeros ? terms->a_zeros[row] : 0)) *
               ((c->options & UNSIGNED_B ? byte - 128 : (int8_t)byte) -
                (terms->b_zeros ? terms->b_zeros[column] : 0));
    }
    return sum;
}

/* `alone` is the result without the residual, which is added in place. */
static void check_residual(Case *c, PackedGemm product, const uint8_t *alone) {
    const size_t count = product.m * product.b->n;
    const ByteBinary sum = {{0.5f, c->terms.c_zero}, {0.25f, 200}, {1, 31, 20, 140}};
    uint8_t *residual = extreme_bytes(count, 3), *y = extreme_bytes(count, 3);
    c->terms.result = RESULT_UINT8;
    c->terms.residual = product.c = y;
    c->terms.sum = &sum;
    gemm_packed(&product);
    for (size_t i = 0; i < count; i++) {
        const double rounded = rint((alone[i] - sum.a.zero) * 0.5 + (residual[i] - 200) * 0.25) + 31;
        assert_near(y[i], CLAMP(rounded, 20, 140), 0);
    }
    free(residual);
    free(y);
}

/* The scales are powers of two, so every result is exact. */
static void check_results(Case *c, PackedGemm product) {
    const size_t n = product.b->n, count = product.m * n;
    float scales[MOST], row_scales[MOST];
    for (size_t i = 0; i < MOST; i++) {
        scales[i] = ldexpf(1, -10 - (int)(i % 3));
        row_scales[i] = ldexpf(1, -(int)(i % 2));
    }
    c->terms.a_scales = c->options & WITH_ROW_TERMS ? row_scales : NULL;
    c->terms.c_zero = 9;
    product.integers = &c->terms;
    product.epilogue.scale = scales;
    void *results[RESULT_INT8 + 1];
    for (IntegerResult kind = RESULT_FLOAT; kind <= RESULT_INT8; kind++) {
        c->terms.result = kind;
        product.c = results[kind] = malloc(count * (kind >= RESULT_UINT8 ? 1 : 4));
        gemm_packed(&product);
    }
    for (size_t i = 0; i < count; i++) {
        const int32_t sum = plain_sum(c, i / n, i % n);
        const float real = (float)sum * scales[i % n] * (c->terms.a_scales ? row_scales[i / n] : 1),
                    rounded = rintf(real) + 9;
        assert_int_equal(((int32_t *)results[RESULT_INT32])[i], sum);
        assert_near(((float *)results[RESULT_FLOAT])[i], real, 0);
        assert_near(((uint8_t *)results[RESULT_UINT8])[i], CLAMP(rounded, 0, 255), 0);
        assert_near(((int8_t *)results[RESULT_INT8])[i], CLAMP(rounded, -128, 127), 0);
    }
    check_residual(c, product, results[RESULT_UINT8]);
    for (size_t kind = 0; kind < COUNT_OF(results); kind++)
        free(results[kind]);
}

static void check_product(size_t m, size_t n, size_t k, int options) {
    uint8_t *a = extreme_bytes(m * k, 1), *b = extreme_bytes(k * n, 2);
    if (options & (SMALL_B | MIDDLING_B))
        shrink_most(b, k * n, options & SMALL_B ? 4 : 2);
    int32_t zeros[MOST], sums[MOST];
    for (size_t i = 0; i < MOST; i++) {
        zeros[i] = (int32_t)(i * 29 % 256) - 128;
        sums[i] = i < m ? gemm_sum_bytes(a + i * k, k) : 0;
    }
    Case c = {a,
              options & TRANSPOSED_B ? (Strided){b, 1, k} : (Strided){b, n, 1},
              k,
              options,
              {131, .addend = {zeros, 0, 1}}};
    if (options & WITH_ROW_TERMS)
        c.terms = (IntegerTerms){128, zeros, zeros, sums, {zeros, 1, 0}};
    PackedMatrix packed = {GEMM_PACKED, k, n, NULL, WEIGHTS_BYTES};
    packed.data = test_block(gemm_bytes_size(k, n, c.b, options & UNSIGNED_B));
    gemm_pack_bytes(&packed, c.b, options & UNSIGNED_B);
    const void *pieces[3 * MOST];
    for (size_t i = 0; i < 3 * m; i++)
        pieces[i] = a + i * (k / 3);
    const bool in_pieces = (options & IN_PIECES) && k % 12 == 0;
    check_results(&c, (PackedGemm){m, a, k, &packed, NULL, n, .a_pieces = in_pieces ? pieces : NULL, 3});
    free(a);
    free(b);
}

static void sums_are_exact(void **state) {
    (void)state;
    static const size_t widths[] = {1, 17, 40, 64, 130}, depths[] = {0, 1, 4, 7, 24, 70};
    int options = 0;
    for (size_t m = 1; m <= 13; m++)
        for (size_t i = 0; i < COUNT_OF(widths) * COUNT_OF(depths); i++)
            check_product(m, widths[i / COUNT_OF(depths)], depths[i % COUNT_OF(depths)], options++ % 17);
    for (size_t k = 180; k <= 195; k++) {
        check_product(11, 70, k, SMALL_B | IN_PIECES | TRANSPOSED_B);
        check_product(11, 70, k, MIDDLING_B | IN_PIECES | TRANSPOSED_B);
    }
    check_product(19, 17, 3000, IN_PIECES);
    check_product(130, 17, 9001, UNSIGNED_B); /* several bands */
}

static void the_self_check_passes(void **state) {
    (void)state;
    assert_true(gemm_self_check());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_exact),
        cmocka_unit_test(the_self_check_passes),
    };
    return RUN_ON_EACH_ISA(tests, NULL);
}
