/* The kernels from bytes to bytes against plain loops, for each instruction set of the machine. Scales are
 * powers of two, so that results are exact, ties included. */
#include "kernels/conv/byte_depthwise.h"
#include "kernels/quant/bytewise.h"
#include "tests/unit/kernels/harness.h"

static const size_t lengths[] = {1, 3, 8, 16, 21, 32, 47, 64, 90, 131};

static uint8_t *random_bytes(size_t count, uint32_t seed) {
    uint8_t *bytes = test_block(count);
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        bytes[i] = (uint8_t)(seed >> 24);
    }
    return bytes;
}

static double real_of(ByteQuantization q, int byte) {
    return (byte - q.zero) * (double)q.scale;
}

static double byte_of(ByteQuantization q, double real) {
    const double byte = rint(real / q.scale) + q.zero;
    return CLAMP(byte, q.low, q.high);
}

static void tables_give_every_entry(void **state) {
    (void)state;
    uint8_t *table = random_bytes(256, 1), x[515], y[515];
    for (size_t i = 0; i < sizeof x; i++)
        x[i] = (uint8_t)(i + i / 256);
    bytewise_kernels()->look_up(table, x, y, sizeof x);
    for (size_t i = 0; i < sizeof x; i++)
        assert_int_equal(y[i], table[x[i]]);
}

static void sums_and_products_are_rounded_once(void **state) {
    (void)state;
    for (size_t i = 0; i < 8 * COUNT_OF(lengths); i++) {
        const size_t count = lengths[i / 8], a_step = i & 1, b_step = i >> 1 & 1;
        const ByteBinary binary = {{0.125f, 100}, {0.0625f, 131}, {0.25f, 77, 5, 240}, i & 4};
        uint8_t *a = random_bytes(count, 2), *b = random_bytes(count, 3), *y = result_block(count);
        bytewise_kernels()->combine(&binary, a, a_step, b, b_step, y, count);
        for (size_t j = 0; j < count; j++) {
            const double left = real_of(binary.a, a[j * a_step]), right = real_of(binary.b, b[j * b_step]);
            assert_near(y[j], byte_of(binary.y, binary.multiplies ? left * right : left + right), 0);
        }
    }
}

static void check_pools(size_t rows, size_t columns, size_t channels, float factor) {
    const ByteQuantization from = {0.5f, 120}, to = {0.25f, 101, 0, 255};
    uint8_t *x = random_bytes(MAX(rows * columns, 1) * channels, 4), *largest = result_block(channels),
            *mean = result_block(channels);
    const PoolTaps taps = {x, rows, columns * channels, columns, channels};
    bytewise_kernels()->pool_max(&taps, largest, channels);
    bytewise_kernels()->pool_sum(&taps, from, factor, to, mean, channels);
    for (size_t channel = 0; channel < channels; channel++) {
        int most = 0;
        double sum = 0;
        for (size_t i = 0; i < rows * columns; i++) {
            most = MAX(most, x[i * channels + channel]);
            sum += real_of(from, x[i * channels + channel]);
        }
        assert_int_equal(largest[channel], most);
        assert_near(mean[channel], byte_of(to, sum * factor), 0);
    }
}

static void pools_reduce_their_windows(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        check_pools(i % 4, 3, lengths[i], 0.125f);
    check_pools(1, 150000, 2, 0x1p-14f);
}

static void planes_become_pixels(void **state) {
    (void)state;
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        const size_t pixels = lengths[i / 4], planes = 1 + i % 4;
        uint8_t *x = random_bytes(planes * pixels, 5), *y = result_block(4 * pixels);
        bytewise_kernels()->interleave(x, planes, pixels, 201, y, pixels);
        for (size_t j = 0; j < 4 * pixels; j++)
            assert_int_equal(y[j], j % 4 < planes ? x[j % 4 * pixels + j / 4] : 201);
    }
}

/* ---- Depthwise ---- */

static ConvAxis axis_of(int64_t input, int64_t kernel, int64_t stride, int64_t dilation, int64_t pad) {
    return (ConvAxis){
        input, (input + 2 * pad - (kernel - 1) * dilation - 1) / stride + 1, kernel, stride, dilation, pad};
}

static int32_t plain_sum(const ByteImages *images, const int16_t *weights, size_t element) {
    const ConvAxis *height = &images->height, *width = &images->width;
    const int64_t channels = (int64_t)images->channels, channel = (int64_t)element % channels,
                  pixel = (int64_t)element / channels, row = pixel / width->output;
    int32_t sum = ((const int32_t *)images->terms->addend.data)[channel];
    for (int64_t tap = 0, taps = height->kernel * width->kernel; tap < taps; tap++) {
        const int64_t down = conv_position(height, row % height->output, tap / width->kernel),
                      across = conv_position(width, pixel % width->output, tap % width->kernel);
        const int64_t at = (row / height->output * height->input + down) * width->input + across;
        if (conv_inside(height, down) && conv_inside(width, across))
            sum +=
                (images->x[at * channels + channel] - images->terms->a_zero) * weights[channel * taps + tap];
    }
    return sum;
}

static void check_result(ByteImages images, const int16_t *weights, size_t rows) {
    const IntegerResult kind = images.terms->result;
    const size_t width = images.width.output, count = rows * width * images.channels;
    images.y = result_block(count * (kind == RESULT_UINT8 ? 1 : 4));
    for (size_t row = 0; row < rows; row++)
        for (size_t first = 0; first < width; first += BYTE_DEPTHWISE_SPAN)
            byte_depthwise_kernels()->convolve(&images, row, first, MIN(width - first, BYTE_DEPTHWISE_SPAN));
    for (size_t i = 0; i < count; i++) {
        const int32_t sum = plain_sum(&images, weights, i);
        const size_t channel = i % images.channels;
        const double real =
            CLAMP(sum * (double)images.epilogue.scale[channel] + images.epilogue.bias[channel], -70, 200);
        if (kind == RESULT_INT32)
            assert_int_equal(((int32_t *)images.y)[i], sum);
        else if (kind == RESULT_FLOAT)
            assert_near(((float *)images.y)[i], real, 0);
        else
            assert_near(((uint8_t *)images.y)[i], byte_of((ByteQuantization){1, 91, 0, 255}, real), 0);
    }
}

/* With a zero point other than 128, some weights need nine bits. */
static void check_depthwise(ConvAxis height, ConvAxis width, size_t channels, int w_zero) {
    const size_t batch = 2, count = channels * height.kernel * width.kernel;
    uint8_t *x = random_bytes(batch * height.input * width.input * channels, 6),
            *bytes = random_bytes(count, 7);
    int16_t *weights = result_block(count * sizeof *weights);
    int32_t *addends = result_block(channels * sizeof *addends);
    float *scales = result_block(channels * sizeof *scales),
          *biases = result_block(channels * sizeof *biases);
    for (size_t i = 0; i < count; i++)
        weights[i] = (int16_t)(bytes[i] - w_zero);
    for (size_t i = 0; i < channels; i++) {
        addends[i] = 37 * (int32_t)i - 999;
        scales[i] = ldexpf(1, -7 - (int)(i % 3));
        biases[i] = (float)(i % 5);
    }
    const CentredFilters filters = {weights, channels, height.kernel, width.kernel};
    int32_t *packed = result_block(byte_depthwise_kernels()->packed_count(filters) * sizeof *packed);
    IntegerTerms terms = {141, .addend = {addends, 0, 1}, .c_zero = 91};
    const ByteImages images = {x,
                               NULL,
                               channels,
                               height,
                               width,
                               byte_depthwise_kernels()->pack(filters, packed),
                               {biases, NULL, {ACTIVATION_CLIP, -70, 200}, scales},
                               &terms};
    for (terms.result = RESULT_FLOAT; terms.result <= RESULT_UINT8; terms.result++)
        check_result(images, weights, batch * height.output);
}

static void depthwise_sums_are_exact(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        const size_t channels = lengths[i / 2];
        const int w_zero = i % 2 ? 128 : 9;
        check_depthwise(axis_of(4, 3, 1, 1, 1), axis_of(5, 3, 1, 1, 1), channels, w_zero);
        check_depthwise(axis_of(5, 3, 2, 1, 1), axis_of(6, 3, 2, 1, 0), channels, w_zero);
        check_depthwise(axis_of(4, 5, 1, 1, 2), axis_of(6, 5, 1 + (int64_t)i / 2 % 2, 1, 2), channels,
                        w_zero);
        check_depthwise(axis_of(2, 7, 1, 1, 3), axis_of(3, 7, 1, 1, 4), channels, w_zero);
        check_depthwise(axis_of(7, 1 + (int64_t)i % 7, 3, 2, 4), axis_of(3, 2, 2, 3, 5), channels, w_zero);
    }
    check_depthwise(axis_of(2, 3, 1, 1, 1), axis_of(130, 3, 2, 1, 1), 19, 128);
    check_depthwise(axis_of(1, 1, 1, 1, 0), axis_of(130, 5, 1, 1, 70), 19, 128);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_give_every_entry),    cmocka_unit_test(sums_and_products_are_rounded_once),
        cmocka_unit_test(pools_reduce_their_windows), cmocka_unit_test(planes_become_pixels),
        cmocka_unit_test(depthwise_sums_are_exact),
    };
    return RUN_ON_EACH_ISA(tests, NULL);
}
