/* The kept pages of a decoder are counted, and paid for, once each. */
#include "engine/generate/pages.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { FLOATS = 4096, ROOM_FOR_THREE = FLOATS * sizeof(float) * 7 / 2 };

typedef struct {
    PageStore store;
    onnxd_budget *budget;
} Cache;

static uint64_t keep(Cache *cache, uint64_t previous, int32_t token, float *page) {
    const PageKey key = {.previous = previous, .tokens = &token, .count = 1, .pages_before = previous != 0};
    const uint64_t entry = pages_keep(&cache->store, key, page, cache->budget, ROOM_FOR_THREE);
    assert_true(entry);
    return entry;
}

static float *find(Cache *cache, uint64_t previous, int32_t token) {
    float *page =
        pages_find(&cache->store, (PageKey){.previous = previous, .tokens = &token, .count = 1}).page;
    page_release(&cache->store, page);
    return page;
}

/* As when a choice keeps its prompt's pages after other requests have pushed out the first of them. */
static void a_page_that_is_kept_again_has_one_entry(void **state) {
    (void)state;
    Cache cache = {.store.floats = FLOATS};
    float *pages[4];
    assert_null(onnxd_budget_new(2 * (size_t)ROOM_FOR_THREE, NULL, &cache.budget));
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        assert_null(page_new(&cache.store, &pages[i]));

    const uint64_t lost = keep(&cache, 0, 0, pages[0]);
    keep(&cache, lost, 1, pages[1]);
    keep(&cache, 0, 2, pages[2]);
    keep(&cache, 0, 3, pages[3]);
    assert_null(find(&cache, 0, 0));
    assert_ptr_equal(find(&cache, lost, 1), pages[1]);

    const uint64_t first = keep(&cache, 0, 0, pages[0]);
    keep(&cache, first, 1, pages[1]);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        page_release(&cache.store, pages[i]);
    assert_int_equal(cache.store.kept, cache.store.used);
    assert_ptr_equal(find(&cache, first, 1), pages[1]);
    assert_ptr_equal(find(&cache, 0, 3), pages[3]);

    pages_drop_kept(&cache.store);
    assert_int_equal(cache.store.used, 0);
    assert_int_equal(onnxd_budget_used(cache.budget), 0);
    onnxd_budget_release(cache.budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_page_that_is_kept_again_has_one_entry)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
