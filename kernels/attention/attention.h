/* The one description of float attention, to which every operator and fused pattern is lowered:
 *
 *     out = softmax(cap(scale Q K^T) + masks) V, for each sequence and head.
 *
 * Scores exist for one block of queries at a time, and only for the keys that the block can see.
 *
 * Keys outside a query's range (its window, its sequence's padding) have no part in its result, whatever they
 * hold. Keys that a mask tensor hides are skipped only where their weight is proved to be exactly zero and
 * their values finite, so a mask means what the formula says: a row that is all -10000 still attends, and a
 * NaN under a mask still spreads.
 *
 * Steadiness. With pages, on GEMM_PACKED and one instruction set, a query's result has the same bits whether
 * it is computed alone or in a piece of a prompt of any size, at any thread count.
 * Each score is summed in the order of the head's elements and each result in the order of the keys, by one
 * kernel for all heights of tile; and a weight's lane in the softmax's sum is given by its key's position.
 * OpenBLAS promises no such thing.
 *
 * Everything here works on the calling thread. Operators call engine/ops/linalg/attention.h. */
#ifndef KERNELS_ATTENTION_ATTENTION_H
#define KERNELS_ATTENTION_ATTENTION_H

#include "kernels/gemm/route.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Matrices by sequence and head, read by stride, in elements. The elements of a row are contiguous. */
typedef struct {
    float *data;
    size_t batch_stride, head_stride, row_stride;
} Heads;

static inline size_t heads_offset(const Heads *heads, size_t batch, size_t head, size_t row) {
    return batch * heads->batch_stride + head * heads->head_stride + row * heads->row_stride;
}

static inline float *heads_row(const Heads *heads, size_t batch, size_t head, size_t row) {
    return heads->data + heads_offset(heads, batch, head, row);
}

/* One entry of the batch. */
typedef struct {
    size_t queries;      /* rows of `q` and `out` */
    size_t keys;         /* rows of `k` and `v`; with pages, `keys` counts the past too */
    int64_t position;    /* of the first query among the keys, for the window */
    size_t padding;      /* how many keys at the start are hidden */
    float *const *pages; /* key number n is in pages[n / ATTENTION_PAGE_KEYS] */
    size_t past;         /* how many keys the pages hold before attention_append_head */
} AttentionSequence;

/* How many keys a query sees on one side of its own position. Causal attention has {true, 0} after it. */
typedef struct {
    bool is_limited;
    size_t keys;
} AttentionReach;

typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_NORMALIZED } ScoreStage;

/* What a QuantizeLinear and its DequantizeLinear do: to the nearest multiple of `step`, from `low` to `high`
 * times it. A step of 0 is no rounding. */
typedef struct {
    float step;
    int32_t low, high;
} AttentionRounding;

typedef struct {
    AttentionRounding scaled[2], masked, weights;
} AttentionRoundings;

/* What becomes of a row that the softmax makes NaN. A query with no key in its range always gives zeros. */
typedef enum {
    UNDEFINED_ROWS_STAY,
    MASKED_ROWS_ARE_ZERO, /* those whose masks are -infinity throughout */
    UNDEFINED_ROWS_ARE_ZERO,
} UndefinedRows;

typedef struct {
    size_t batch, heads;
    size_t queries, keys; /* of every sequence; with `sequences`, of the masks and `scores` only */
    size_t head_size, value_size;
    size_t kv_heads; /* divides `heads`; head h reads K and V of head h / (heads / kv_heads) */
    Heads q, k, v, out;
    bool k_transposed; /* K is stored [head_size, keys] */
    float scale;

    const AttentionSequence *sequences; /* [batch], or NULL */
    int64_t position;                   /* without `sequences` */
    AttentionReach before, after;
    /* Keys and values are read from the sequences' pages, from this float on: a page may hold many layers. */
    bool is_paged;
    size_t page_offset;

    /* The rest is optional, and applied in this order. A mask has a row of `keys` elements for each query,
     * numbered within its sequence, and any stride may be 0. */
    float softcap;
    Heads bias; /* added */
    Heads keep; /* of bools: `fill` replaces the score wherever one differs from `keeps_when` */
    bool keeps_when;
    float fill;
    Heads mask;         /* added */
    const float *sinks; /* for each head one more score, whose weight goes to no value */
    UndefinedRows undefined_rows;
    const AttentionRoundings *roundings; /* each after the stage that it is named for */
    float *scores; /* receives [batch, heads, queries, keys] as they are after `stage` */
    ScoreStage stage;
} Attention;

static inline AttentionSequence attention_sequence(const Attention *a, size_t batch) {
    return a->sequences ? a->sequences[batch] : (AttentionSequence){a->queries, a->keys, a->position};
}

/* ---- Pages ----
 * For each of kv_heads, a page holds keys as [head_size, ATTENTION_PAGE_KEYS] and then rows of values. It is
 * best aligned to 64 bytes, need not be cleared, and may be copied as bytes. Sequences may share a page that
 * none of them appends to. */

#define ATTENTION_PAGE_KEYS 64

/* Of one layer's part of a page: a multiple of 16. */
size_t attention_page_floats(size_t kv_heads, size_t head_size, size_t value_size);
/* Writes keys [past, keys) of one sequence and head to its pages, from the rows of `k` and `v`. */
void attention_append_head(const Attention *a, size_t batch, size_t kv_head);

/* ---- Running: plan, survey each of mask_rows, and then compute each of items, in any order ---- */

/* What the masks of one query leave in sight. */
typedef struct {
    uint32_t begin, end;
    float gap;     /* the terms outside are at least this far below the largest */
    bool is_plain; /* those inside change nothing */
} MaskSurvey;

typedef struct {
    const Attention *attention;
    GemmRoute route;
    size_t mask_rows, mask_heads, mask_queries;
    MaskSurvey *surveys; /* [mask_rows], which the caller provides */
    size_t items, parts; /* each sequence's kv_heads are cut into at most `parts` */
    double part_cycles;  /* what a part should take */
    double item_cycles;  /* of the longest item */
    size_t block_rows, score_stride;
    size_t scratch_floats; /* aligned to 64 bytes */
} AttentionPlan;

/* Sizes and strides are at most GEMM_MAX_SIZE - ATTENTION_PAGE_KEYS. */
AttentionPlan attention_plan(const Attention *a, GemmRoute route, size_t threads);
/* `scratch` holds a->keys floats. */
void attention_survey(const AttentionPlan *plan, size_t number, float *scratch);
void attention_compute(const AttentionPlan *plan, size_t item, float *scratch);

#endif
