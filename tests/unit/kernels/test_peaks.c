/* The loops over a long row of scores, against plain ones. */
#include "kernels/vector/peaks.h"
#include "tests/unit/kernels/harness.h"

static void assert_peaks(const float *numbers, const float *peaks, size_t blocks) {
    for (size_t block = 0; block < blocks; block++) {
        float largest = -INFINITY;
        for (size_t i = 0; i < PEAK_BLOCK; i++)
            largest = fmaxf(largest, numbers[block * PEAK_BLOCK + i]);
        assert_near(peaks[block], largest, 0);
    }
}

static void check_row(size_t blocks, bool is_masked) {
    const size_t count = blocks * PEAK_BLOCK;
    float *before = test_floats(count), *scores = result_block(count * 4), *peaks = result_block(blocks * 4);
    uint64_t *mask = test_block(blocks * sizeof *mask);
    for (size_t block = 0; block < blocks; block++)
        mask[block] = !is_masked ? UINT64_MAX : block % 3 == 1 ? 0 : 0x9e3779b97f4a7c15 * (block + 1);
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        scores[i] = 40 * before[i];
        before[i] = mask[i / PEAK_BLOCK] >> i % PEAK_BLOCK & 1 ? scores[i] : -INFINITY;
        largest = fmaxf(largest, before[i]);
    }
    assert_near(peak_kernels()->find(scores, is_masked ? mask : NULL, blocks, peaks), largest, 0);
    assert_memory_equal((uint8_t *)scores, (uint8_t *)before, count * 4);
    assert_peaks(scores, peaks, blocks);
    peak_kernels()->weigh(scores, peaks, blocks, largest, 1.5f);
    assert_peaks(scores, peaks, blocks);
    double sum = 0, number = 0;
    for (size_t i = 0; i < count; i++) {
        assert_near(scores[i], exp(((double)before[i] - largest) * 1.5), 2e-5 * scores[i] + 2e-30);
        sum += scores[i] >= 0.2f ? scores[i] : 0;
        number += scores[i] >= 0.2f;
    }
    assert_near(peak_kernels()->tally(scores, peaks, blocks, 0.2f, false), sum, 1e-5 * sum);
    assert_near(peak_kernels()->tally(scores, peaks, blocks, 0.2f, true), number, 0);
    scores[count - 3] = is_masked ? NAN : INFINITY;
    assert_true(isnan(peak_kernels()->find(scores, NULL, blocks, peaks)));
}

static void rows_of_scores(void **state) {
    (void)state;
    for (size_t blocks = 1; blocks < 80; blocks += 13) {
        check_row(blocks, false);
        check_row(blocks, true);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_of_scores)};
    return RUN_ON_EACH_ISA(tests, NULL);
}
