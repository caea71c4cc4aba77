/* The kernels of kernels/conv for floats, against the sum that defines a convolution. */
#include "kernels/conv/conv.h"
#include "tests/unit/kernels/harness.h"

enum { BATCH = 2, WIDEST_VECTOR = 16 };

static ConvAxis axis_of(int64_t input, int64_t kernel, int64_t stride, int64_t dilation, int64_t pad) {
    return (ConvAxis){
        input, (input + 2 * pad - (kernel - 1) * dilation - 1) / stride + 1, kernel, stride, dilation, pad};
}

static size_t output_count(const ConvImages *images) {
    return BATCH * images->height.output * images->width.output * images->output_channels;
}

/* The filters are [channels, group_width, taps]. The bits of `turn` choose the epilogue. */
static ConvImages random_images(ConvAxis height, ConvAxis width, size_t channels, size_t group_width,
                                size_t turn) {
    static const ActivationKind kinds[] = {ACTIVATION_NONE, ACTIVATION_CLIP, ACTIVATION_SWISH};
    ConvImages images = {
        test_floats(BATCH * height.input * width.input * channels), NULL, channels, channels, height, width};
    images.y = result_block(output_count(&images) * sizeof(float));
    images.filters = test_floats(height.kernel * width.kernel * channels * group_width);
    images.group_width = group_width;
    images.epilogue = (Epilogue){turn & 1 ? test_floats(channels) : NULL,
                                 turn & 2 ? test_floats(output_count(&images)) : NULL,
                                 {kinds[turn % 3], -0.5f, 0.75f},
                                 turn & 4 ? test_floats(channels) : NULL};
    return images;
}

static double plain_epilogue(const ConvImages *images, size_t at, double sum) {
    const Epilogue e = images->epilogue;
    const size_t channel = at % images->output_channels;
    sum = sum * (e.scale ? e.scale[channel] : 1) + (e.bias ? e.bias[channel] : 0) +
          (e.residual ? e.residual[at] : 0);
    return reference_activation(e.activation.kind, e.activation.alpha, e.activation.beta, sum);
}

static double plain_output(const ConvImages *images, size_t at) {
    const ConvAxis h = images->height, w = images->width;
    const int64_t channels = (int64_t)images->input_channels, channel = (int64_t)at % channels,
                  pixel = (int64_t)at / channels, members = (int64_t)images->group_width;
    double sum = 0;
    for (int64_t tap = 0; tap < h.kernel * w.kernel; tap++) {
        const int64_t row = pixel / w.output % h.output * h.stride + tap / w.kernel * h.dilation - h.pad,
                      column = pixel % w.output * w.stride + tap % w.kernel * w.dilation - w.pad,
                      image = pixel / w.output / h.output;
        for (int64_t i = 0; i < members && row >= 0 && row < h.input && column >= 0 && column < w.input; i++)
            sum += (double)images->x[((image * h.input + row) * w.input + column) * channels +
                                     channel / members * members + i] *
                   images->filters[(channel * members + i) * h.kernel * w.kernel + tap];
    }
    return plain_epilogue(images, at, sum);
}

static void assert_convolved(const ConvImages *images, double tolerance) {
    for (size_t at = 0; at < output_count(images); at++)
        assert_near(images->y[at], plain_output(images, at), tolerance);
}

static void check_depthwise(ConvImages images, size_t cut) {
    const size_t taps = images.height.kernel * images.width.kernel, channels = images.input_channels;
    ConvImages laid_out = images;
    float *filters =
        result_block(ROUND_UP(channels, conv_kernels()->lanes) * images.group_width * taps * sizeof(float));
    conv_kernels()->lay_out_filters(images.filters, channels, images.group_width, taps, filters);
    laid_out.filters = filters;
    for (size_t row = 0; row < (size_t)(BATCH * images.height.output); row++) {
        conv_kernels()->depthwise(&laid_out, row, cut, images.width.output);
        conv_kernels()->depthwise(&laid_out, row, 0, cut);
    }
    assert_convolved(&images, 1e-5);
}

static void depthwise(void **state) {
    (void)state;
    static const size_t channels[] = {1, 16, 21};
    size_t turn = 0;
    for (int64_t kernel = 1; kernel <= 7; kernel++)
        for (int64_t shape = 0; shape < 4; shape++)
            for (size_t i = 0; i < COUNT_OF(channels); i++, turn++) {
                const int64_t stride = 1 + shape % 2, dilation = 1 + shape / 2;
                const ConvImages images = random_images(
                    axis_of(4, 2, dilation, stride, (int64_t)i),
                    axis_of(19, kernel, stride, dilation, (int64_t)turn % 4), channels[i], 1, turn / 2);
                check_depthwise(images, turn % 2 * images.width.output / 3);
            }
}

static void narrow_groups(void **state) {
    (void)state;
    for (size_t members = 2; members <= conv_kernels()->lanes; members *= 2)
        for (int64_t turn = 0; turn < 12; turn++)
            check_depthwise(random_images(axis_of(3, 3, 1, 1, 1),
                                          axis_of(14 + turn / 4, 3 - turn / 10, 1 + turn % 2, 1, turn % 3),
                                          members * (1 + turn % 5), members, turn),
                            0);
}

static float *filters_by_tap(const ConvImages *images, size_t count, size_t stride) {
    float *taps = test_block(count * stride * sizeof(float));
    for (size_t i = 0; i < count * images->input_channels; i++)
        taps[i % count * stride + i / count] = images->filters[i];
    return taps;
}

/* With one filter to a channel, the product between the transforms is element by element. */
static void check_winograd(size_t side, const ConvImages *images) {
    const size_t channels = images->input_channels, padded = ROUND_UP(channels, WIDEST_VECTOR),
                 count = (side + 2) * (side + 2) * padded;
    float *taps = filters_by_tap(images, 9, padded), *filters = result_block(count * sizeof(float));
    winograd_kernels()->transform_filters(side, taps, padded, filters, padded, padded);
    const WinogradPoints points = {result_block(count * sizeof(float)), padded, padded};
    const size_t tiles = BATCH * CEIL_DIV(images->height.output, side) * CEIL_DIV(images->width.output, side);
    for (size_t tile = 0; tile < tiles; tile++) {
        winograd_kernels()->transform_input(side, images, tile, points);
        for (size_t i = 0; i < count; i++)
            points.data[i] *= filters[i];
        winograd_kernels()->transform_output(side, images, tile, points);
    }
    assert_convolved(images, side == 2 ? 1e-5 : 1e-4);
}

static void winograd(void **state) {
    (void)state;
    for (int64_t turn = 0; turn < 48; turn++) {
        const ConvImages images =
            random_images(axis_of(3 + turn % 5, 3, 1, 1, turn % 3),
                          axis_of(3 + turn % 7, 3, 1, 1, turn / 3 % 2), 1 + turn * 5 % 37, 1, turn / 2);
        check_winograd(turn % 2 ? 2 : 4, &images);
    }
}

static void signal_winograd(void **state) {
    (void)state;
    for (int64_t turn = 0; turn < 48; turn++) {
        const int64_t dilation = 1 + turn % 3;
        const ConvImages images =
            random_images(axis_of(1, 1, 1, 1, 0), axis_of(10 + turn % 11, SIGNAL_TILE, 1, dilation, turn % 5),
                          1 + turn * 5 % 37, 1, turn / 2);
        const size_t padded = ROUND_UP(images.input_channels, WIDEST_VECTOR), count = SIGNAL_POINTS * padded;
        float *filters = result_block(count * sizeof(float));
        signal_kernels()->transform_filters(filters_by_tap(&images, SIGNAL_TILE, padded), filters, padded,
                                            padded);
        const WinogradPoints points = {result_block(count * sizeof(float)), padded, padded};
        for (size_t signal = 0; signal < BATCH; signal++)
            for (int64_t first = 0; first < images.width.output + 20; first++) {
                if (first / dilation % SIGNAL_TILE)
                    continue;
                signal_kernels()->transform_input(&images, signal, first, points);
                for (size_t i = 0; i < count; i++)
                    points.data[i] *= filters[i];
                signal_kernels()->transform_output(&images, signal, first, points);
            }
        assert_convolved(&images, 5e-5);
    }
}

static void few_filters(void **state) {
    (void)state;
    for (size_t turn = 0; turn < 60; turn++) {
        const size_t m = 1 + turn % 10, n = 1 + turn % 4, pieces = 1 + turn % 3, length = 1 + turn * 7 % 41;
        const ConvImages result =
            random_images(axis_of(1, 1, 1, 1, 0), axis_of((int64_t)m, 1, 1, 1, 0), n, 1, turn);
        const float *filters = test_floats(n * pieces * length);
        const void **windows = test_block(BATCH * m * pieces * sizeof *windows);
        for (size_t i = 0; i < BATCH * m * pieces; i++)
            windows[i] = test_floats(length);
        few_filter_kernels()->multiply(&(PackedGemm){
            BATCH * m, NULL, 0, &(PackedMatrix){GEMM_PACKED, pieces * length, n, (void *)filters}, result.y,
            n, result.epilogue, windows, pieces});
        for (size_t at = 0; at < output_count(&result); at++) {
            double sum = 0;
            for (size_t k = 0; k < pieces * length; k++)
                sum += (double)((const float *)windows[at / n * pieces + k / length])[k % length] *
                       filters[at % n * pieces * length + k];
            assert_near(result.y[at], plain_epilogue(&result, at, sum), 1e-5);
        }
    }
}

static void by_channel(void **state) {
    (void)state;
    for (size_t turn = 0; turn < 48; turn++) {
        const size_t channels = 1 + turn * 5 % 37, pixels = BATCH * (1 + turn % 11);
        const ConvImages images = random_images(
            axis_of(1, 1, 1, 1, 0), axis_of((int64_t)pixels / BATCH, 1, 1, 1, 0), channels, 1, turn);
        float *means = result_block(channels * sizeof(float)),
              *squares = result_block(channels * sizeof(float));
        channel_kernels()->moments(images.x, pixels, channels, means, squares);
        channel_kernels()->finish(images.x, turn % 5 ? means : NULL, images.epilogue, images.y, pixels,
                                  channels);
        for (size_t channel = 0; channel < channels; channel++) {
            double mean = 0, sum = 0;
            for (size_t at = channel; at < pixels * channels; at += channels)
                mean += images.x[at] / (double)pixels;
            for (size_t at = channel; at < pixels * channels; at += channels) {
                sum += (images.x[at] - mean) * (images.x[at] - mean);
                assert_near(images.y[at], plain_epilogue(&images, at, images.x[at] - (turn % 5 ? mean : 0)),
                            1e-5);
            }
            assert_near(means[channel], mean, 1e-6);
            assert_near(squares[channel], sum, 1e-5);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(depthwise),   cmocka_unit_test(narrow_groups),
                                       cmocka_unit_test(winograd),    cmocka_unit_test(signal_winograd),
                                       cmocka_unit_test(few_filters), cmocka_unit_test(by_channel)};
    return RUN_ON_EACH_ISA(tests, NULL);
}
