#include "kernels/attention/pages.h"

#include "kernels/vector/vector.h"

#include <string.h>

size_t attention_page_floats(size_t kv_heads, size_t head_size, size_t value_size) {
    return kv_heads * page_head_floats(&(Attention){.head_size = head_size, .value_size = value_size});
}

void page_write(const Attention *a, size_t batch, size_t kv_head, size_t row, size_t count, float *page,
                size_t slot) {
    const VectorKernels *vectors = vector_kernels();
    const float *keys = tensor_key(a, batch, kv_head, row);
    if (a->k_transposed)
        vectors->copy_rows(keys, a->k.row_stride, page + slot, ATTENTION_PAGE_KEYS, a->head_size, count);
    else
        vectors->transpose(keys, a->k.row_stride, page + slot, ATTENTION_PAGE_KEYS, count, a->head_size);
    const size_t stride = page_value_stride(a);
    float *values = page + page_values_offset(a) + slot * stride;
    if (stride != a->value_size)
        memset(values, 0, count * stride * sizeof *values);
    vectors->copy_rows(heads_row(&a->v, batch, kv_head, row), a->v.row_stride, values, stride, count,
                       a->value_size);
}

void attention_append_head(const Attention *a, size_t batch, size_t kv_head) {
    const AttentionSequence *sequence = &a->sequences[batch];
    for (size_t key = sequence->past, count; key < sequence->keys; key += count) {
        count = page_run(key, sequence->keys);
        page_write(a, batch, kv_head, key - sequence->past, count,
                   page_of_head(a, sequence->pages, key / ATTENTION_PAGE_KEYS, kv_head),
                   key % ATTENTION_PAGE_KEYS);
    }
}
