/* Both GEMM routes against a plain loop, for each instruction set of the machine. */
#include "kernels/convert/convert.h"
#include "kernels/gemm/blas.h"
#include "kernels/gemm/blocks.h"
#include "tests/unit/kernels/harness.h"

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

/* In two blocks of rows and blocks of one panel, as the pool would cut it. */
static void multiply_in_blocks(const PackedGemm *product) {
    const size_t half = product->m / 2, n = product->b->n, step = gemm_column_step();
    for (size_t column = 0; column < n; column += step) {
        gemm_packed_block(product, (GemmBlock){half, product->m - half, column, MIN(step, n - column)});
        gemm_packed_block(product, (GemmBlock){0, half, column, MIN(step, n - column)});
    }
}

enum { WITH_BIAS = 1, WITH_RESIDUAL = 2, IN_PLACE = 4, IN_BLOCKS = 8, WITH_SCALE = 16, OPTIONS_END = 32 };

/* `sums` is the exact product, laid out like c. */
static void check_epilogue(PackedGemm product, const double *sums, ActivationKind kind, int options) {
    const size_t n = product.b->n, count = product.m * product.c_stride;
    float *bias = random_floats(n), *scale = random_floats(n), *before = random_floats(count),
          *c = random_floats(count);
    float *residual = options & IN_PLACE ? c : random_floats(count);
    memcpy(c, before, count * sizeof *c);
    product.c = c;
    product.epilogue = (Epilogue){options & WITH_BIAS ? bias : NULL,
                                  options & WITH_RESIDUAL ? residual : NULL,
                                  {kind, 0.25f, 0.625f},
                                  options & WITH_SCALE ? scale : NULL};
    (options & IN_BLOCKS ? multiply_in_blocks : gemm_packed)(&product);
    for (size_t i = 0; i < count; i++) {
        const size_t column = i % product.c_stride;
        if (column >= n) {
            assert_near(c[i], before[i], 0);
            continue;
        }
        const double added = options & WITH_RESIDUAL ? (options & IN_PLACE ? before : residual)[i] : 0;
        const double exact = reference_activation(kind, 0.25, 0.625,
                                                  sums[i] * (options & WITH_SCALE ? scale[column] : 1) +
                                                      added + (options & WITH_BIAS ? bias[column] : 0));
        assert_near(c[i], exact, 1e-4 * (1 + fabs(exact)));
    }
    if (residual != c)
        free(residual);
    free(bias);
    free(scale);
    free(before);
    free(c);
}

/* Rounds `b` to halves, and returns those. */
static Matrix narrowed(Matrix b, size_t count, WeightFormat format) {
    const FloatConversion conversion =
        format == WEIGHTS_HALF ? convert_kernels()->f16 : convert_kernels()->bf16;
    uint16_t *halves = test_block(count * sizeof *halves);
    conversion.from_float(b.data, halves, count);
    conversion.to_float(halves, (void *)b.data, count);
    b.data = halves;
    return b;
}

static void assert_unpacks(const PackedMatrix *packed, Matrix stored, size_t bytes) {
    Matrix copy = stored;
    copy.data = memcpy(malloc(bytes + 1), stored.data, bytes);
    const size_t size = packed->format == WEIGHTS_FLOAT ? 4 : 2,
                 length = stored.transposed ? packed->k : packed->n;
    for (size_t at = 0; at < bytes; at += stored.stride * size)
        memset((char *)copy.data + at, 0x55, length * size);
    gemm_unpack(packed, copy);
    assert_memory_equal(copy.data, stored.data, bytes);
    free((void *)copy.data);
}

static void check_format(GemmRoute route, WeightFormat format, Sizes size, bool transposed, bool by_pieces) {
    const Matrix a = random_matrix(size.m, size.k, false, false),
                 b = random_matrix(size.k, size.n, transposed, false);
    const size_t count = b.stride * (transposed ? size.n : size.k);
    const Matrix stored = format == WEIGHTS_FLOAT ? b : narrowed(b, count, format);
    PackedMatrix packed = {route, size.k, size.n, NULL, format};
    packed.data = test_block(gemm_packed_size(&packed));
    gemm_pack(&packed, stored);
    assert_unpacks(&packed, stored, count * (format == WEIGHTS_FLOAT ? 4 : 2));
    PackedGemm product = {size.m, a.data, a.stride, &packed, NULL, size.n + 3};
    double *sums = test_block(size.m * product.c_stride * sizeof *sums);
    const void **pieces = test_block(size.m * size.pieces * sizeof *pieces);
    for (size_t row = 0; row < size.m; row++) {
        for (size_t column = 0; column < size.n; column++)
            sums[row * product.c_stride + column] = plain_product(a, b, row, column, size.k, false);
        for (size_t i = 0; i < size.pieces; i++)
            pieces[row * size.pieces + i] =
                (const float *)a.data + row * a.stride + i * (size.k / size.pieces);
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
    free((void *)a.data);
    free((void *)b.data);
}

static void check_packed(GemmRoute route, Sizes size, bool transposed, bool by_pieces) {
    check_format(route, WEIGHTS_FLOAT, size, transposed, by_pieces);
    check_format(route, size.m % 3 ? WEIGHTS_HALF : WEIGHTS_BFLOAT, size, transposed, by_pieces);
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

/* Each row alone, and the first two together, against all at once. */
static void assert_steady(PackedGemm product, size_t row_bytes) {
    const size_t n = product.b->n;
    float *together = random_floats(product.m * n), *apart = random_floats(2 * n);
    product.steady = true;
    product.c = together;
    gemm_packed(&product);
    product.c = apart;
    for (size_t row = 0, m = product.m; row < m; row++, product.a = (const char *)product.a + row_bytes) {
        product.m = row ? 1 : MIN(m, 2);
        multiply_in_blocks(&product);
        assert_memory_equal(apart, together + row * n, n * sizeof(float));
    }
    free(together);
    free(apart);
}

static void a_steady_row_does_not_depend_on_the_others(void **state) {
    (void)state;
    enum { M = 23, N = 70, K = 1601 };
    float *a = random_floats(M * K), *b = random_floats(K * N);
    PackedMatrix packed = {GEMM_PACKED, K, N};
    packed.data = test_block(gemm_packed_size(&packed));
    gemm_pack(&packed, (Matrix){b, N});
    assert_steady((PackedGemm){M, a, K, &packed, NULL, N, {b}}, K * sizeof(float));
    free(a);
    free(b);
}

/* ---- Weights in blocks ---- */

enum { MID_RANGE, WHOLE_ZEROS, REAL_ZEROS };

/* Whole numbers with 127 in each 16, times a power of two, so that rounding them to 8 bits loses nothing. */
static float *roundable_rows(size_t m, size_t k) {
    float *a = random_floats(m * k);
    for (size_t i = 0; i < m * k; i++)
        a[i] = (i % k % 16 ? roundf(a[i] * 127) : copysignf(127, a[i])) /
               (float)(128 << (i / k + i % k / 128) % 3);
    return a;
}

static double *exact_block_sums(const float *a, const LowBitMatrix *b, Sizes size) {
    double *sums = test_block(size.m * size.n * sizeof *sums);
    for (size_t column = 0; column < size.n; column++) {
        for (size_t i = 0; i < size.k; i++) {
            const size_t block = i / b->block_size;
            const unsigned field = low_bit_field(b->weights, column * b->blocks * b->block_size + i, b->bits);
            const double weight =
                ((double)field - low_bit_zero(b, column, block)) * b->scales[column * b->blocks + block];
            for (size_t row = 0; row < size.m; row++)
                sums[row * size.n + column] += a[row * size.k + i] * weight;
        }
    }
    return sums;
}

static void check_blocks(GemmRoute route, Sizes size, int bits, size_t block_size, int zeros) {
    const size_t blocks = CEIL_DIV(size.k, block_size), count = size.n * blocks;
    float *a = roundable_rows(size.m, size.k), *scales = random_floats(count),
          *real_zeros = random_floats(count);
    float *noise = random_floats(count * block_size / 4);
    for (size_t i = 0; i < count; i++)
        scales[i] /= (float)(1 << bits);
    const LowBitMatrix b = {(uint8_t *)noise,
                            scales,
                            zeros == REAL_ZEROS ? real_zeros : NULL,
                            zeros == WHOLE_ZEROS ? (uint8_t *)real_zeros : NULL,
                            blocks,
                            block_size,
                            bits};
    PackedMatrix packed = {route, size.k, size.n, NULL, WEIGHTS_BLOCKS, gemm_block_layout(&b, size.n)};
    packed.data = test_block(gemm_packed_size(&packed));
    gemm_pack_blocks(&packed, &b);
    const double *sums = exact_block_sums(a, &b, size);
    PackedGemm product = {size.m, a, size.k, &packed, NULL, size.n};
    check_epilogue(product, sums, ACTIVATION_CLIP, OPTIONS_END - 1);
    if (route == GEMM_PACKED)
        assert_steady(product, size.k * sizeof(float));
    assert_true(gemm_takes_rounded_rows(&packed) || bits == 8 || zeros == REAL_ZEROS);
    if (gemm_takes_rounded_rows(&packed)) {
        product.a_stride = gemm_rounded_row_size(&packed);
        char *rounded = test_block(size.m * product.a_stride);
        for (size_t row = 0; row < size.m; row++)
            gemm_round_row(&packed, a + row * size.k, rounded + row * product.a_stride);
        product.a = rounded;
        product.rounded_rows = true;
        check_epilogue(product, sums, ACTIVATION_NONE, 0);
        check_epilogue(product, sums, ACTIVATION_GELU, OPTIONS_END - 1);
        assert_steady(product, product.a_stride);
    }
    free(a);
    free(scales);
    free(real_zeros);
    free(noise);
}

/* Takes one case in `every`. */
static void check_block_shapes(GemmRoute route, size_t every) {
    static const Sizes shapes[] = {{1, 1, 1},    {2, 70, 100},   {5, 33, 48},
                                   {7, 64, 256}, {21, 19, 1900}, {40, 49, 33}};
    size_t turn = 0;
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int bits = 2; bits <= 8; bits *= 2)
            for (size_t block_size = 16; block_size <= 256; block_size *= 2, turn++)
                if (turn % every == 0)
                    check_blocks(route, shapes[i], bits, block_size, (int)((turn + i) % 3));
}

static void weights_in_blocks(void **state) {
    (void)state;
    check_block_shapes(GEMM_PACKED, 1);
}

#ifndef EMULATED
/* ---- Through OpenBLAS ---- */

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

static void weights_on_the_openblas_route(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_packed(GEMM_OPENBLAS, sizes[i], i % 2, false);
}

static void blocks_on_the_openblas_route(void **state) {
    (void)state;
    check_block_shapes(GEMM_OPENBLAS, 7);
}
#endif

static int start_blas(void **state) {
    (void)state;
#ifndef EMULATED
    assert_false(blas_start(isa_active));
#endif
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef EMULATED
        cmocka_unit_test(general_products),
        cmocka_unit_test(weights_on_the_openblas_route),
        cmocka_unit_test(blocks_on_the_openblas_route),
#endif
        cmocka_unit_test(weights_on_the_packed_route),
        cmocka_unit_test(every_shape_of_tile),
        cmocka_unit_test(a_steady_row_does_not_depend_on_the_others),
        cmocka_unit_test(weights_in_blocks),
    };
    return RUN_ON_EACH_ISA(tests, start_blas);
}
