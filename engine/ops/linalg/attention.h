/* The float core of every attention operator: out = softmax(scale Q K^T + mask) V, head by head. */
#ifndef ENGINE_OPS_LINALG_ATTENTION_H
#define ENGINE_OPS_LINALG_ATTENTION_H

#include "engine/ops/op.h"

/* Matrices by batch and head, read by stride, in elements. The elements of a row are contiguous. */
typedef struct {
    float *data;
    size_t batch_stride, head_stride, row_stride;
} Heads;

static inline float *heads_row(const Heads *heads, size_t batch, size_t head, size_t row) {
    return heads->data + batch * heads->batch_stride + head * heads->head_stride + row * heads->row_stride;
}

/* Sees, and may change, the `keys` terms of one query. It is called from tiles. */
typedef void AttentionRowHook(void *user, size_t batch, size_t head, size_t query, float *terms);

typedef struct {
    size_t batch, heads, queries, keys, head_size, value_size;
    size_t kv_heads; /* divides `heads`; head h reads K and V of head h / (heads / kv_heads) */
    Heads q, k, v, out;
    bool k_transposed; /* K is stored [head_size, keys] */
    float scale;
    Heads mask;                       /* rows of `keys` terms to add, if `data` is set; a stride may be 0 */
    AttentionRowHook *adjust_scores;  /* optional: after the scale and the mask */
    AttentionRowHook *adjust_weights; /* optional: after the softmax */
    void *user;
    bool zero_undefined_rows; /* a row that the softmax makes NaN, as when all is masked, becomes zeros */
} Attention;

Status attention_run(OpCall *call, const Attention *attention);

static inline double attention_flops(const Attention *a) {
    return 2.0 * (double)a->batch * (double)a->heads * (double)a->queries * (double)a->keys *
           (double)(a->head_size + a->value_size);
}

#endif
