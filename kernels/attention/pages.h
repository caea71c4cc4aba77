/* One head's keys and values in the layout of a page. Tensors are packed into the same layout. */
#ifndef KERNELS_ATTENTION_PAGES_H
#define KERNELS_ATTENTION_PAGES_H

#include "kernels/attention/loops.h"
#include "kernels/isa/arithmetic.h"

static inline size_t page_value_stride(const Attention *a) {
    return ROUND_UP(a->value_size, ATTENTION_LINE);
}

static inline size_t page_values_offset(const Attention *a) {
    return a->head_size * ATTENTION_PAGE_KEYS;
}

static inline size_t page_head_floats(const Attention *a) {
    return page_values_offset(a) + ATTENTION_PAGE_KEYS * page_value_stride(a);
}

static inline float *page_of_head(const Attention *a, float *const *pages, size_t page, size_t kv_head) {
    return pages[page] + a->page_offset + kv_head * page_head_floats(a);
}

/* How many keys from `key` on are in its page and before `end`. */
static inline size_t page_run(size_t key, size_t end) {
    return MIN(end - key, ATTENTION_PAGE_KEYS - key % ATTENTION_PAGE_KEYS);
}

static inline const float *tensor_key(const Attention *a, size_t batch, size_t kv_head, size_t row) {
    return heads_row(&a->k, batch, kv_head, 0) + row * (a->k_transposed ? 1 : a->k.row_stride);
}

/* Writes `count` rows of `k` and `v`, from `row` on, to a head's part of a page, from `slot` on. */
void page_write(const Attention *a, size_t batch, size_t kv_head, size_t row, size_t count, float *page,
                size_t slot);

#endif
