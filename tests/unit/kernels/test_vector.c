/* The vector kernels against plain loops in double precision, for each instruction set of the machine. */
#include "kernels/vector/vector.h"
#include "tests/unit/kernels/harness.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define UNTOUCHED 77.0f

static float *guarded(size_t count) {
    float *numbers = random_floats(count + 16);
    for (size_t i = 0; i < count + 16; i++)
        numbers[i] = UNTOUCHED;
    return numbers;
}

static void free_guarded(float *numbers, size_t count) {
    for (size_t i = count; i < count + 16; i++)
        assert_near(numbers[i], UNTOUCHED, 0);
    free(numbers);
}

/* Steps through the bit patterns of all floats: every magnitude, both signs, and NaNs. */
static void sweep(ActivationKind kind, double relative_error) {
    enum { BLOCK = 1024, STEP = 4099 };
    float x[BLOCK], y[BLOCK];
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (size_t i = 0; i < BLOCK; i++, bits += STEP)
            memcpy(&x[i], &(uint32_t){(uint32_t)bits}, sizeof x[i]);
        x[0] = INFINITY;
        x[1] = -INFINITY;
        vector_kernels()->activate((Activation){kind}, x, y, BLOCK);
        for (size_t i = 0; i < BLOCK; i++) {
            const double exact = reference_activation(kind, 0, 0, x[i]);
            assert_near(y[i], exact > FLT_MAX ? INFINITY : exact, relative_error * fabs(exact) + FLT_MIN);
        }
    }
}

static void elementary_functions_keep_their_bounds(void **state) {
    (void)state;
    sweep(ACTIVATION_EXP, 2e-7);
    sweep(ACTIVATION_TANH, 6e-7);
    sweep(ACTIVATION_ERF, 6e-7);
    sweep(ACTIVATION_SIGMOID, 4e-7);
}

static void check_activation(Activation activation, size_t count) {
    float *x = random_floats(count), *y = guarded(count), *rows = guarded(2 * count + 1);
    for (size_t i = 0; i < count; i++)
        rows[i] = rows[count + 1 + i] = x[i] = i == 5 ? NAN : 9 * x[i];
    vector_kernels()->activate(activation, x, y, count);
    vector_kernels()->activate_rows(activation, rows, count + 1, 2, count);
    for (size_t i = 0; i < count; i++) {
        const double exact = reference_activation(activation.kind, activation.alpha, activation.beta, x[i]);
        assert_near(y[i], exact, 2e-6 * (1 + fabs(exact)));
        assert_near(rows[i], y[i], 0);
        assert_near(rows[count + 1 + i], y[i], 0);
    }
    assert_near(rows[count], UNTOUCHED, 0);
    free(x);
    free_guarded(y, count);
    free_guarded(rows, 2 * count + 1);
}

static void activations(void **state) {
    (void)state;
    for (ActivationKind kind = ACTIVATION_NONE; kind < ACTIVATION_COUNT; kind++)
        FOR_COUNTS(count) {
            check_activation((Activation){kind, 0.25f, 0.625f}, count);
        }
}

static void check_softmaxes(size_t count, float offset) {
    float *x = random_floats(count);
    float *plain = guarded(count), *logs = guarded(count);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        x[i] = 5 * x[i] + offset;
        total += exp((double)x[i] - offset);
    }
    vector_kernels()->softmax(x, plain, count);
    vector_kernels()->log_softmax(x, logs, count);
    for (size_t i = 0; i < count; i++) {
        const double term = (double)x[i] - offset;
        assert_near(plain[i], exp(term) / total, 3e-6 * plain[i]);
        assert_near(logs[i], term - log(total), 4e-6);
    }
    free(x);
    free_guarded(plain, count);
    free_guarded(logs, count);
}

static void softmaxes(void **state) {
    (void)state;
    FOR_COUNTS(count) {
        check_softmaxes(count, -300);
        check_softmaxes(count, 300);
    }
    float undefined[][3] = {{1, NAN, 2}, {1, 2, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (size_t i = 0; i < COUNT_OF(undefined); i++) {
        vector_kernels()->softmax(undefined[i], undefined[i], 3);
        assert_true(isnan(undefined[i][0]));
    }
}

/* The offset is large beside the spread, which a variance from raw squares would not survive. */
static void check_normalize(size_t count, int options) {
    float *x = random_floats(count), *scale = random_floats(count), *bias = random_floats(count);
    float *y = guarded(count);
    const NormParams params = {options & 1 ? scale : NULL, options & 2 ? bias : NULL, 0.1f, options & 4};
    double mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++) {
        x[i] += 100;
        mean += params.uncentred ? 0 : x[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)count;
    const double inverse = 1 / sqrt(variance + params.epsilon);
    const NormStats stats = vector_kernels()->normalize(&params, x, y, count);
    assert_near(stats.mean, mean, 3e-5);
    assert_near(stats.inverse_deviation, inverse, 1e-5 * inverse);
    for (size_t i = 0; i < count; i++)
        assert_near(y[i],
                    (x[i] - mean) * inverse * (params.scale ? scale[i] : 1) + (params.bias ? bias[i] : 0),
                    1e-4);
    free(x);
    free(scale);
    free(bias);
    free_guarded(y, count);
}

static void normalization(void **state) {
    (void)state;
    for (int options = 0; options < 8; options++)
        FOR_COUNTS(count) {
            check_normalize(count + 1, options);
        }
}

static void sums_and_scalings(void **state) {
    (void)state;
    FOR_COUNTS(count) {
        float *a = random_floats(count), *b = random_floats(count), *y = guarded(count);
        vector_kernels()->affine(a, 3, -1, y, count);
        vector_kernels()->accumulate(b, 0.5f, y, count);
        double sum = 0, dot = 0;
        for (size_t i = 0; i < count; i++) {
            assert_near(y[i], 3.0 * a[i] - 1 + 0.5 * b[i], 1e-6);
            sum += a[i];
            dot += (double)a[i] * b[i];
        }
        assert_near(vector_kernels()->sum(a, count), sum, 2e-5);
        assert_near(vector_kernels()->dot(a, b, count), dot, 2e-5);
        free(a);
        free(b);
        free_guarded(y, count);
    }
}

static void check_vector_products(size_t rows, size_t columns) {
    const size_t stride = columns + 3;
    float *matrix = random_floats(rows * stride), *x = random_floats(MAX(rows, columns));
    float *by_row = guarded(rows), *by_column = guarded(columns);
    vector_kernels()->dot_rows(x, matrix, stride, rows, columns, by_row);
    vector_kernels()->combine_rows(x, matrix, stride, rows, columns, by_column);
    for (size_t row = 0; row < rows; row++) {
        double sum = 0;
        for (size_t column = 0; column < columns; column++)
            sum += (double)matrix[row * stride + column] * x[column];
        assert_near(by_row[row], sum, 1e-4);
    }
    for (size_t column = 0; column < columns; column++) {
        double sum = 0;
        for (size_t row = 0; row < rows; row++)
            sum += (double)matrix[row * stride + column] * x[row];
        assert_near(by_column[column], sum, 1e-4);
    }
    free(matrix);
    free(x);
    free_guarded(by_row, rows);
    free_guarded(by_column, columns);
}

static void check_moves(size_t rows, size_t columns) {
    const size_t stride = columns + 3, turned_count = columns * (rows + 1), copy_count = rows * (columns + 1);
    float *matrix = random_floats(rows * stride), *turned = guarded(turned_count),
          *copy = guarded(copy_count);
    vector_kernels()->transpose(matrix, stride, turned, rows + 1, rows, columns);
    vector_kernels()->copy_rows(matrix, stride, copy, columns + 1, rows, columns);
    for (size_t i = 0; i < turned_count; i++) {
        const size_t row = i % (rows + 1);
        assert_near(turned[i], row < rows ? matrix[row * stride + i / (rows + 1)] : UNTOUCHED, 0);
    }
    for (size_t i = 0; i < copy_count; i++) {
        const size_t column = i % (columns + 1);
        assert_near(copy[i], column < columns ? matrix[i / (columns + 1) * stride + column] : UNTOUCHED, 0);
    }
    free(matrix);
    free_guarded(turned, turned_count);
    free_guarded(copy, copy_count);
}

static void matrices(void **state) {
    (void)state;
    for (const size_t *rows = test_counts; *rows < 1000; rows++) {
        for (const size_t *columns = test_counts; *columns < 1000; columns++) {
            check_vector_products(*rows, *columns);
            check_moves(*rows, *columns);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementary_functions_keep_their_bounds),
        cmocka_unit_test(activations),
        cmocka_unit_test(softmaxes),
        cmocka_unit_test(normalization),
        cmocka_unit_test(sums_and_scalings),
        cmocka_unit_test(matrices),
    };
    return RUN_ON_EACH_ISA(tests, NULL);
}
