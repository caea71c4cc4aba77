/* Folds, pools, distances and quantization against plain loops in double precision. */
#include "kernels/distance/distance.h"
#include "kernels/pool/pool.h"
#include "kernels/quant/quantize.h"
#include "kernels/reduce/reduce.h"
#include "tests/unit/kernels/harness.h"

static double plain_fold(FoldKind kind, double total, const float *x, size_t length, size_t stride) {
    for (size_t i = 0; i < length; i++) {
        const double term = x[i * stride];
        switch (kind) {
        case FOLD_SUM: total += term; break;
        case FOLD_SUM_ABS: total += fabs(term); break;
        case FOLD_SUM_SQUARES: total += term * term; break;
        case FOLD_PRODUCT: total *= term; break;
        case FOLD_MAX: total = isunordered(total, term) ? NAN : fmax(total, term); break;
        case FOLD_MIN: total = isunordered(total, term) ? NAN : fmin(total, term); break;
        default: fail_msg("fold %d has no reference", kind);
        }
    }
    return total;
}

static void check_fold(FoldKind kind, size_t length, size_t count) {
    float *x = test_floats(length * (count + 1));
    double *rows = result_block(count * 8), *columns = result_block(count * 8);
    for (size_t i = 0; i < count; i++) {
        rows[i] = columns[i] = 0.25;
        if (length && i % 4 == 1)
            x[i * length + i * 5 % length] = NAN;
    }
    reduce_kernels()->folds[kind].rows(x, length, rows, count);
    reduce_kernels()->folds[kind].columns(x, length, count + 1, columns, count);
    for (size_t i = 0; i < count; i++) {
        const double error = kind < FOLD_PRODUCT ? 1e-10 : 0;
        assert_near(rows[i], plain_fold(kind, 0.25, x + i * length, length, 1), error);
        assert_near(columns[i], plain_fold(kind, 0.25, x + i, length, count + 1), error);
    }
}

static void folds(void **state) {
    (void)state;
    for (FoldKind kind = FOLD_SUM; kind < FOLD_COUNT; kind++)
        FOR_COUNTS(length) {
            check_fold(kind, length, 3);
            check_fold(kind, length, 37);
        }
}

static void finding(void **state) {
    (void)state;
    for (size_t count = 1; count < 70; count++)
        for (size_t first = 0; first < count; first++) {
            float *x = test_floats(count);
            const size_t last = (first + count) / 2;
            const float value = x[first] = x[last] = count % 3 ? 2 : NAN;
            assert_int_equal(reduce_kernels()->find(x, count, value, false), first);
            assert_int_equal(reduce_kernels()->find(x, count, value, true), last);
        }
}

static void check_window(size_t rows, size_t columns, size_t channels) {
    const size_t step = channels + 1, row_step = 4 * step;
    float *x = test_floats(rows * row_step + 1), *largest = result_block(channels * 4),
          *sum = result_block(channels * 4);
    x[0] = NAN;
    const PoolTaps taps = {x, rows, row_step, columns, step};
    pool_kernels()->max(&taps, largest, channels);
    pool_kernels()->sum(&taps, 0.5f, sum, channels);
    for (size_t channel = 0; channel < channels; channel++) {
        double most = -INFINITY, total = 0;
        for (size_t i = 0; i < rows * columns; i++) {
            const double term = x[i / columns * row_step + i % columns * step + channel];
            most = fmax(most, term);
            total += term;
        }
        assert_near(largest[channel], most, 0);
        assert_near(sum[channel], total / 2, 1e-6);
    }
}

static void pools(void **state) {
    (void)state;
    FOR_COUNTS(count) {
        for (size_t rows = 0; rows < 4; rows++)
            check_window(rows, 3, count);
        float *x = test_floats(3 * count), *before = test_floats(2 * (count + 1)),
              *y = result_block(8 * (count + 1));
        memcpy(y, before, 8 * (count + 1));
        pool_kernels()->add_pixels(x, 2 * count, y, count + 1, 2, count);
        for (size_t i = 0; i < 2 * (count + 1); i++) {
            const size_t channel = i % (count + 1);
            assert_near(y[i], before[i] + (channel < count ? x[i / (count + 1) * 2 * count + channel] : 0),
                        0);
        }
        double most = -INFINITY;
        for (size_t i = 0; i < count; i++) {
            x[i] = i % 5 == 2 ? NAN : x[i] - 2;
            most = fmax(most, x[i]);
        }
        assert_near(pool_kernels()->largest(x, count), most, 0);
    }
}

static void distances(void **state) {
    (void)state;
    enum { POINTS = 3 * DISTANCE_PANEL };
    for (size_t dimensions = 0; dimensions < 20; dimensions += 3) {
        float *x = test_floats(dimensions), *points = test_floats(dimensions * POINTS),
              *y = result_block(POINTS * 4);
        distance_kernels()->squared(x, points, dimensions, POINTS / DISTANCE_PANEL, y);
        for (size_t point = 0; point < POINTS; point++) {
            const float *first =
                points + point / DISTANCE_PANEL * dimensions * DISTANCE_PANEL + point % DISTANCE_PANEL;
            double sum = 0;
            for (size_t i = 0; i < dimensions; i++)
                sum += pow((double)first[i * DISTANCE_PANEL] - x[i], 2);
            assert_near(y[point], sum, 1e-6 * sum);
        }
    }
}

/* Halves of steps, so that there are ties, and some beyond the range. */
static void check_quantization(ByteQuantization q, size_t count) {
    float *x = test_floats(count), *back = result_block(count * 4);
    uint8_t *y = result_block(count);
    FloatRange range = {0, 0};
    for (size_t i = 0; i < count; i++) {
        x[i] = i % 11 == 5 ? NAN : i == 40 ? 1e30f : roundf(x[i] * 400) / 2 * q.scale;
        range = (FloatRange){fminf(range.low, x[i]), fmaxf(range.high, x[i])};
    }
    quantize_kernels()->quantize(q, x, y, count);
    quantize_kernels()->dequantize(q, y, back, count);
    for (size_t i = 0; i < count; i++) {
        const int32_t exact = (int32_t)fminf(fmaxf(rintf(x[i] / q.scale) + q.zero, q.low), q.high);
        assert_int_equal(y[i], (uint8_t)exact);
        assert_near(back[i], (float)(exact - q.zero) * q.scale, 0);
    }
    assert_near(quantize_kernels()->range(x, count).low, range.low, 0);
    assert_near(quantize_kernels()->range(x, count).high, range.high, 0);
}

static void quantization(void **state) {
    (void)state;
    FOR_COUNTS(count) {
        check_quantization((ByteQuantization){0.25f, 131, 0, 255}, count);
        check_quantization((ByteQuantization){0.3f, -7, -128, 127}, count);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds),     cmocka_unit_test(finding),      cmocka_unit_test(pools),
        cmocka_unit_test(distances), cmocka_unit_test(quantization),
    };
    return RUN_ON_EACH_ISA(tests, NULL);
}
