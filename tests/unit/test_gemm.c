/* Both GEMM routes against a plain loop, for each instruction set of the machine. */
#include "kernels/gemm/blas.h"
#include "kernels/gemm/gemm.h"
#include "tests/unit/support.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    size_t m, n, k, pieces;
} Sizes;

static const Sizes sizes[] = {{0, 3, 2, 1},    {2, 0, 3, 1},     {3, 5, 0, 1},    {1, 1, 1, 1},
                              {1, 131, 35, 5}, {2, 17, 6, 3},    {4, 33, 9, 9},   {5, 49, 1, 1},
                              {6, 64, 16, 2},  {7, 65, 21, 7},   {13, 9, 770, 1}, {3, 70, 1557, 9},
                              {2, 5, 1600, 2}, {190, 3, 780, 3}, {25, 100, 14, 2}};

static double element(Matrix matrix, size_t row, size_t column, bool is_double) {
    const size_t at = matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column;
    return is_double ? ((const double *)matrix.data)[at] : ((const float *)matrix.data)[at];
}

static double plain_product(Matrix a, Matrix b, size_t row, size_t column, size_t k, bool is_double) {
    double sum = 0;
    for (size_t i = 0; i < k; i++)
        sum += element(a, row, i, is_double) * element(b, i, column, is_double);
    return sum;
}

static Matrix random_matrix(size_t rows, size_t columns, bool transposed, bool is_double) {
    const size_t stride = (transposed ? rows : columns) + 2, count = stride * (transposed ? columns : rows);
    float *floats = random_floats(count);
    if (!is_double)
        return (Matrix){floats, stride, transposed};
    double *doubles = (double *)random_floats(2 * count);
    for (size_t i = 0; i < count; i++)
        doubles[i] = floats[i] / 3.0;
    free(floats);
    return (Matrix){doubles, stride, transposed};
}

/* With beta 0 the result starts as NaN, which must not be read. */
static void check_general(Sizes size, bool a_transposed, bool b_transposed, bool is_double, double beta) {
    const Matrix a = random_matrix(size.m, size.k, a_transposed, is_double),
                 b = random_matrix(size.k, size.n, b_transposed, is_double),
                 before = random_matrix(size.m, size.n, false, is_double),
                 c = random_matrix(size.m, size.n, false, is_double);
    const size_t bytes = size.m * c.stride * (is_double ? sizeof(double) : sizeof(float));
    if (beta == 0)
        memset((void *)before.data, 0xff, bytes);
    memcpy((void *)c.data, before.data, bytes);
    gemm(&(Gemm){size.m, size.n, size.k, a, b, (void *)c.data, c.stride, -0.5, beta, is_double});
    for (size_t row = 0; row < size.m; row++) {
        for (size_t column = 0; column < c.stride; column++) {
            double exact = element(before, row, column, is_double);
            if (column < size.n)
                exact =
                    (beta == 0 ? 0 : beta * exact) - plain_product(a, b, row, column, size.k, is_double) / 2;
            assert_near(element(c, row, column, is_double), exact, is_double ? 1e-12 : 1e-4);
        }
    }
    free((void *)a.data);
    free((void *)b.data);
    free((void *)c.data);
    free((void *)before.data);
}

static void general_products(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (int options = 0; options < 16; options++)
            check_general(sizes[i], options & 1, options & 2, options & 4, options & 8 ? 1.5 : 0);
}

/* In two blocks of rows and blocks of one panel, as the pool would cut it. */
static void multiply_in_blocks(const PackedGemm *product) {
    const size_t half = product->m / 2, n = product->b->n, step = gemm_column_step();
    for (size_t column = 0; column < n; column += step) {
        gemm_packed_block(product, (GemmBlock){half, product->m - half, column, MIN(step, n - column)});
        gemm_packed_block(product, (GemmBlock){0, half, column, MIN(step, n - column)});
    }
}

enum { WITH_BIAS = 1, WITH_RESIDUAL = 2, IN_PLACE = 4, IN_BLOCKS = 8, OPTIONS_END = 16 };

/* `sums` is the exact product, laid out like c. */
static void check_epilogue(PackedGemm product, const double *sums, ActivationKind kind, int options) {
    const size_t n = product.b->n, count = product.m * product.c_stride;
    float *bias = random_floats(n), *before = random_floats(count), *c = random_floats(count);
    float *residual = options & IN_PLACE ? c : random_floats(count);
    memcpy(c, before, count * sizeof *c);
    product.c = c;
    product.epilogue = (Epilogue){
        options & WITH_BIAS ? bias : NULL, options & WITH_RESIDUAL ? residual : NULL, {kind, 0.25f, 0.625f}};
    (options & IN_BLOCKS ? multiply_in_blocks : gemm_packed)(&product);
    for (size_t i = 0; i < count; i++) {
        const size_t column = i % product.c_stride;
        if (column >= n) {
            assert_near(c[i], before[i], 0);
            continue;
        }
        const double added = options & WITH_RESIDUAL ? (options & IN_PLACE ? before : residual)[i] : 0;
        const double exact = reference_activation(kind, 0.25, 0.625,
                                                  sums[i] + added + (options & WITH_BIAS ? bias[column] : 0));
        assert_near(c[i], exact, 1e-4 * (1 + fabs(exact)));
    }
    if (residual != c)
        free(residual);
    free(bias);
    free(before);
    free(c);
}

static void check_packed(GemmRoute route, Sizes size, bool transposed, bool by_pieces) {
    const Matrix a = random_matrix(size.m, size.k, false, false),
                 b = random_matrix(size.k, size.n, transposed, false);
    Arena arena = {0};
    PackedMatrix packed = {route, size.k, size.n};
    assert_ok(arena_block(&arena, NULL, gemm_packed_count(route, size.k, size.n), sizeof(float),
                          (void *)&packed.data));
    gemm_pack(&packed, b);
    PackedGemm product = {size.m, a.data, a.stride, &packed, NULL, size.n + 3};
    double *sums;
    const float **pieces;
    assert_ok(ARENA_NEW(&arena, sums, size.m * product.c_stride));
    assert_ok(ARENA_NEW(&arena, pieces, size.m * size.pieces));
    for (size_t row = 0; row < size.m; row++) {
        for (size_t column = 0; column < size.n; column++)
            sums[row * product.c_stride + column] = plain_product(a, b, row, column, size.k, false);
        for (size_t i = 0; i < size.pieces; i++)
            pieces[row * size.pieces + i] = product.a + row * a.stride + i * (size.k / size.pieces);
    }
    if (by_pieces) {
        product.a = NULL;
        product.a_pieces = pieces;
        product.pieces = size.pieces;
    }
    for (int options = 0; options < OPTIONS_END; options++)
        check_epilogue(product, sums, options % 3 ? ACTIVATION_NONE : ACTIVATION_CLIP, options);
    for (ActivationKind kind = ACTIVATION_NONE; kind < ACTIVATION_COUNT; kind++)
        check_epilogue(product, sums, kind, WITH_BIAS | WITH_RESIDUAL);
    arena_free(&arena);
    free((void *)a.data);
    free((void *)b.data);
}

static void weights_on_the_openblas_route(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_packed(GEMM_OPENBLAS, sizes[i], i % 2, false);
}

static void weights_on_the_packed_route(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_packed(GEMM_PACKED, sizes[i], i % 2, false);
        check_packed(GEMM_PACKED, sizes[i], i % 2 == 0, true);
    }
}

static void every_shape_of_tile(void **state) {
    (void)state;
    for (size_t m = 1; m <= gemm_row_step() + 1; m++)
        for (size_t n = 1; n <= gemm_column_step() + 1; n += 5)
            check_packed(GEMM_PACKED, (Sizes){m, n, 3, 1}, false, false);
}

static int start_blas(void **state) {
    (void)state;
    return blas_start(isa_active) != NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(general_products),
        cmocka_unit_test(weights_on_the_openblas_route),
        cmocka_unit_test(weights_on_the_packed_route),
        cmocka_unit_test(every_shape_of_tile),
    };
    int failures = 0;
    for (isa_active = ISA_GENERIC; isa_active <= MIN(isa_best(), ISA_AVX512); isa_active++)
        failures += cmocka_run_group_tests_name(isa_name(isa_active), tests, start_blas, NULL);
    return failures;
}
