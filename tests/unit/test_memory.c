/* The accounted allocator and its budgets. */
#include "engine/runtime/memory.h"
#include "engine/runtime/row_maps.h"
#include "tests/unit/support.h"

static onnxd_budget *new_budget(size_t limit, onnxd_budget *parent) {
    onnxd_budget *budget;
    assert_ok(onnxd_budget_new(limit, parent, &budget));
    return budget;
}

static void blocks_are_aligned_whole_and_counted(void **state) {
    (void)state;
    const size_t start = onnxd_memory_usage().live_bytes;
    for (size_t size = 1; size <= (size_t)4 << 20; size *= 2) {
        unsigned char *blocks[3];
        for (size_t i = 0; i < 3; i++) {
            assert_ok(onnxd_alloc(NULL, size - 1 + i, (void **)&blocks[i]));
            assert_int_equal((uintptr_t)blocks[i] % 64, 0);
            memset(blocks[i], (int)i + 1, size - 1 + i);
        }
        assert_int_equal(onnxd_memory_usage().live_bytes, start + 3 * size);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(memory_size(blocks[i]), size - 1 + i);
            assert_true(size + i == 1 || (blocks[i][0] == i + 1 && blocks[i][size - 2 + i] == i + 1));
            onnxd_free(blocks[i]);
        }
    }
    assert_int_equal(onnxd_memory_usage().live_bytes, start);
}

static void idle_memory_is_capped_and_trimmed(void **state) {
    (void)state;
    const size_t limit = (size_t)1 << 20;
    onnxd_memory_trim();
    memory_set_idle_limit(limit);
    void *blocks[8];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_ok(onnxd_alloc(NULL, limit / 3, &blocks[i]));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        onnxd_free(blocks[i]);
    assert_true(onnxd_memory_usage().idle_bytes <= limit);
    onnxd_memory_trim();
    assert_int_equal(onnxd_memory_usage().idle_bytes, 0);
}

static void absurd_sizes_are_refused(void **state) {
    (void)state;
    void *memory;
    Arena arena = {0};
    assert_fails_with(onnxd_alloc(NULL, SIZE_MAX, &memory), ONNXD_TOO_LARGE);
    assert_fails_with(memory_new(NULL, SIZE_MAX / 4 + 2, 4, (void *)&memory), ONNXD_TOO_LARGE);
    assert_fails_with(arena_alloc(&arena, SIZE_MAX, 1, (void *)&memory), ONNXD_TOO_LARGE);
}

static void a_refusal_says_whether_waiting_would_help(void **state) {
    (void)state;
    onnxd_budget *shared = new_budget(100, NULL), *small = new_budget(60, shared),
                 *large = new_budget(1000, shared);
    assert_ok(onnxd_budget_charge(small, 60));
    assert_fails_with(onnxd_budget_charge(small, 1), ONNXD_TOO_LARGE);
    assert_fails_with(onnxd_budget_charge(small, SIZE_MAX), ONNXD_TOO_LARGE);
    assert_fails_with(onnxd_budget_charge(large, 41), ONNXD_NO_MEMORY);
    assert_fails_with(onnxd_budget_charge(large, 101), ONNXD_TOO_LARGE);
    assert_int_equal(onnxd_budget_used(large), 0);
    assert_int_equal(onnxd_budget_used(shared), 60);
    onnxd_budget_refund(small, 20);
    assert_ok(onnxd_budget_charge(large, 60));
    onnxd_budget_release(small);
    assert_int_equal(onnxd_budget_used(shared), 60);
    onnxd_budget_release(large);
    assert_int_equal(onnxd_budget_used(shared), 0);
    onnxd_budget_release(shared);
}

static void a_block_stays_charged_after_its_budget_is_released(void **state) {
    (void)state;
    onnxd_budget *shared = new_budget(SIZE_MAX, NULL), *own = new_budget(2000, shared);
    void *block, *refused;
    assert_ok(onnxd_alloc(own, 1000, &block));
    assert_fails_with(onnxd_alloc(own, 1001, &refused), ONNXD_TOO_LARGE);
    assert_null(refused);
    onnxd_budget_release(own);
    assert_in_range(onnxd_budget_used(shared), 1000, 2000);
    onnxd_free(block);
    assert_int_equal(onnxd_budget_used(shared), 0);
    onnxd_budget_release(shared);
}

static void a_row_of_maps_outlives_its_sequence(void **state) {
    (void)state;
    onnxd_budget *budget = new_budget(SIZE_MAX, NULL);
    Value *keys, *matrix, *maps, *view;
    assert_ok(tensor_from(budget, ONNXD_INT64, SHAPE(2), (int64_t[]){7, 9}, &keys));
    assert_ok(tensor_from(budget, ONNXD_FLOAT, SHAPE(3, 2), (float[]){1, 2, 3, 4, 5, 6}, &matrix));
    assert_ok(row_maps_new(budget, keys, matrix, 3, &maps));
    Value *second = value_retain(onnxd_sequence_item(maps, 1));
    assert_ok(tensor_view(onnxd_map_values(onnxd_sequence_item(maps, 2)), 1, SHAPE(1), &view));
    value_release(keys);
    value_release(matrix);
    value_release(maps);
    assert_int_equal(onnxd_map_keys(second)->i64[1], 9);
    assert_near(onnxd_map_values(second)->f32[0], 3, 0);
    value_release(second);
    assert_near(view->f32[0], 6, 0);
    value_release(view);
    assert_int_equal(onnxd_budget_used(budget), 0);
    onnxd_budget_release(budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_aligned_whole_and_counted),
        cmocka_unit_test(idle_memory_is_capped_and_trimmed),
        cmocka_unit_test(absurd_sizes_are_refused),
        cmocka_unit_test(a_refusal_says_whether_waiting_would_help),
        cmocka_unit_test(a_block_stays_charged_after_its_budget_is_released),
        cmocka_unit_test(a_row_of_maps_outlives_its_sequence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
