/* PagedAttention: causal attention of one sequence's new tokens, whose keys and values it appends to the
 * sequence's pages. engine/generate stands it in for a decoder's own attention. The pages' owner sees to it
 * that they have room, and that nothing else writes to them. */
#ifndef ENGINE_OPS_ATTENTION_PAGED_H
#define ENGINE_OPS_ATTENTION_PAGED_H

#include "engine/ops/op.h"
#include "kernels/attention/attention.h"

/* Q, K and V are [1, heads, tokens, size] or [1, tokens, heads * size]. Without K and V, Q holds all three
 * side by side. The place is the bytes of a PagedPlace. The others are optional. */
enum {
    PAGED_Q,
    PAGED_K,
    PAGED_V,
    PAGED_PLACE,
    PAGED_FACTOR, /* one number, which multiplies the scale */
    PAGED_COS,
    PAGED_SIN,
    PAGED_POSITIONS, /* for the rotation, in place of the tokens' own */
    PAGED_SINKS,
    PAGED_Q_NORM,
    PAGED_K_NORM,
    PAGED_INPUT_COUNT,
};

typedef struct {
    float *const *pages;
    size_t past;
} PagedPlace;

typedef struct {
    int64_t heads; /* of a Q of rank 3 */
    int64_t kv_heads, head_size, value_size;
    bool q_rows_first, out_rows_first; /* at rank 4, they are [1, tokens, heads, size] */
    bool interleaved;                  /* of the rotation */
    float scale;                       /* 0 for the usual one */
    float softcap, q_epsilon, k_epsilon;
    AttentionReach before;
    size_t page_offset;
} PagedAttention;

extern const OpImpl paged_attention_impl;

#endif
