/* The passes that resize an image, against plain sums. tests/media holds whole pictures to Pillow. */
#include "kernels/resample/resample.h"
#include "tests/unit/kernels/harness.h"

/* Pillow's weights overshoot, so that both ends of the range are passed. */
static const int32_t weights[][4] = {
    [ROUND_AS_PILLOW] = {-700001, 3100000, 2394305, -600000}, [ROUND_AS_OPENCV] = {1501, 547}};

static int32_t pillow_byte(int64_t sum) {
    return (int32_t)CLAMP(floor(ldexp((double)sum, -PILLOW_WEIGHT_BITS) + 0.5), 0, 255);
}

static void check_down(PassRounding rounding, ResampleTaps taps, int32_t *const *rows, size_t offset,
                       size_t count) {
    float *y = result_block(count * sizeof *y);
    resample_kernels()->down(&(DownPass){rounding, (const int32_t *const *)rows, taps}, offset, 0.5f, -3, y,
                             count);
    for (size_t x = 0; x < count; x++) {
        int64_t sum = 0;
        for (int32_t tap = 0; tap < taps.count; tap++)
            sum += (int64_t)rows[tap][offset + x] * taps.weights[tap] /
                   (rounding == ROUND_AS_PILLOW ? 1 : 65536);
        assert_near(y[x], (rounding == ROUND_AS_PILLOW ? pillow_byte(sum) : (int32_t)(sum + 2) / 4) * 0.5 - 3,
                    0);
    }
}

static void check_passes(PassRounding rounding, size_t outputs, size_t half_steps) {
    const int32_t count = rounding == ROUND_AS_PILLOW ? 4 : 2;
    const size_t inputs = (outputs - 1) * half_steps / 2 + 1 + count,
                 stride = ROUND_UP(outputs, RESAMPLE_BAND);
    ResampleTaps *taps = test_block(outputs * sizeof *taps);
    for (size_t x = 0; x < outputs; x++)
        taps[x] = (ResampleTaps){(int32_t)(1 + x * half_steps / 2), count, weights[rounding]};
    const uint8_t *rows[RESAMPLE_BAND];
    int32_t *targets[RESAMPLE_BAND];
    for (size_t row = 0; row < RESAMPLE_BAND; row++) {
        rows[row] = memcpy(test_block(inputs * 3), test_floats(inputs), inputs * 3);
        targets[row] = result_block(3 * stride * sizeof(int32_t));
    }
    void *scratch =
        result_block(resample_scratch_size(CEIL_DIV((RESAMPLE_BAND - 1) * half_steps, 2) + count));
    resample_kernels()->across(&(AcrossPass){rounding, taps, outputs, inputs, stride, scratch}, rows,
                               targets);
    for (size_t i = 0; i < RESAMPLE_BAND * outputs * 3; i++) {
        const size_t row = i / 3 / outputs, x = i / 3 % outputs, channel = i % 3;
        int64_t sum = 0;
        for (int32_t tap = 0; tap < count; tap++)
            sum += (int64_t)rows[row][(taps[x].first + tap) * 3 + channel] * taps[x].weights[tap];
        assert_int_equal(targets[row][channel * stride + x],
                         rounding == ROUND_AS_PILLOW ? pillow_byte(sum) : sum >> 4);
    }
    check_down(rounding, taps[0], targets, 2 * stride, outputs);
}

static void both_passes(void **state) {
    (void)state;
    for (size_t outputs = 1; outputs < 50; outputs += 3)
        for (size_t half_steps = 1; half_steps < 20; half_steps *= 3) {
            check_passes(ROUND_AS_PILLOW, outputs, half_steps);
            check_passes(ROUND_AS_OPENCV, outputs, half_steps);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_passes)};
    return RUN_ON_EACH_ISA(tests, NULL);
}
