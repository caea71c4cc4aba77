/* Depthwise and Winograd convolution against the sum that defines a convolution. */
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

/* Each channel has a filter of its own. The bits of `turn` choose the epilogue. */
static ConvImages random_images(ConvAxis height, ConvAxis width, size_t channels, size_t turn) {
    static const ActivationKind kinds[] = {ACTIVATION_NONE, ACTIVATION_CLIP, ACTIVATION_SWISH};
    ConvImages images = {
        test_floats(BATCH * height.input * width.input * channels), NULL, channels, channels, height, width};
    images.y = result_block(output_count(&images) * sizeof(float));
    images.filters = test_floats(height.kernel * width.kernel * channels);
    images.epilogue = (Epilogue){turn & 1 ? test_floats(channels) : NULL,
                                 turn & 2 ? test_floats(output_count(&images)) : NULL,
                                 {kinds[turn % 3], -0.5f, 0.75f},
                                 turn & 4 ? test_floats(channels) : NULL};
    return images;
}

static double plain_output(const ConvImages *images, size_t at) {
    const ConvAxis h = images->height, w = images->width;
    const Epilogue e = images->epilogue;
    const int64_t channels = (int64_t)images->input_channels, channel = (int64_t)at % channels,
                  pixel = (int64_t)at / channels;
    double sum = 0;
    for (int64_t tap = 0; tap < h.kernel * w.kernel; tap++) {
        const int64_t row = pixel / w.output % h.output * h.stride + tap / w.kernel * h.dilation - h.pad,
                      column = pixel % w.output * w.stride + tap % w.kernel * w.dilation - w.pad,
                      image = pixel / w.output / h.output;
        if (row >= 0 && row < h.input && column >= 0 && column < w.input)
            sum += (double)images->x[((image * h.input + row) * w.input + column) * channels + channel] *
                   images->filters[tap * channels + channel];
    }
    sum = sum * (e.scale ? e.scale[channel] : 1) + (e.bias ? e.bias[channel] : 0) +
          (e.residual ? e.residual[at] : 0);
    return reference_activation(e.activation.kind, e.activation.alpha, e.activation.beta, sum);
}

static void assert_convolved(const ConvImages *images, double tolerance) {
    for (size_t at = 0; at < output_count(images); at++)
        assert_near(images->y[at], plain_output(images, at), tolerance);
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
                    axis_of(19, kernel, stride, dilation, (int64_t)turn % 4), channels[i], turn / 2);
                const size_t width = images.width.output, cut = turn % 2 * width / 3;
                for (size_t row = 0; row < (size_t)(BATCH * images.height.output); row++) {
                    conv_kernels()->depthwise(&images, row, cut, width);
                    conv_kernels()->depthwise(&images, row, 0, cut);
                }
                assert_convolved(&images, 1e-5);
            }
}

/* With one filter to a channel, the product between the transforms is element by element. */
static void check_winograd(size_t side, const ConvImages *images) {
    const size_t channels = images->input_channels, padded = ROUND_UP(channels, WIDEST_VECTOR),
                 count = (side + 2) * (side + 2) * padded;
    float *taps = test_block(9 * padded * sizeof(float)), *filters = result_block(count * sizeof(float));
    for (size_t tap = 0; tap < 9; tap++)
        memcpy(taps + tap * padded, images->filters + tap * channels, channels * sizeof(float));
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
                          axis_of(3 + turn % 7, 3, 1, 1, turn / 3 % 2), 1 + turn * 5 % 37, turn / 2);
        check_winograd(turn % 2 ? 2 : 4, &images);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(depthwise), cmocka_unit_test(winograd)};
    return RUN_ON_EACH_ISA(tests, NULL);
}
