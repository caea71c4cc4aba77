/* Lowers a float problem to the attention core. */
#include "engine/ops/attention/problem.h"
#include "engine/ops/linalg/attention.h"

#include <math.h>

static AttentionReach reach(int64_t keys) {
    return (AttentionReach){keys != UNBOUNDED, keys};
}

/* Padding of -infinity, and keys past a short bias, are outside each sequence's range. */
static Status lower_ranges(OpCall *call, const Problem *p, Attention *a) {
    AttentionSequence *sequences;
    TRY(OP_SCRATCH(call, sequences, a->batch));
    const int64_t keys = p->bias.tensor ? MIN(p->bias.width, p->k.rows) : p->k.rows;
    const bool hides = p->padding_bias == -INFINITY;
    for (size_t i = 0; i < a->batch; i++) {
        const VisibleKeys span = problem_span(p, (int64_t)i);
        sequences[i] = (AttentionSequence){.queries = a->queries,
                                           .keys = hides ? MIN(span.end, keys) : keys,
                                           .position = span.position,
                                           .padding = hides ? span.begin : 0};
    }
    a->sequences = sequences;
    a->keys = p->scores ? a->keys : (size_t)keys;
    return OK;
}

/* Any other padding is a mask to add. */
static Status lower_padding(OpCall *call, const Problem *p, Heads *mask) {
    const Mask *keep = &p->keep;
    if (!keep->tensor && (!p->spans || p->padding_bias == -INFINITY))
        return OK;
    const int64_t rows = keep->steps[2] ? p->q.rows : 1, keys = p->k.rows;
    *mask = (Heads){NULL, rows * keys, 0, rows > 1 ? keys : 0};
    TRY(OP_SCRATCH(call, mask->data, p->q.batches * rows * keys));
    for (int64_t i = 0; i < p->q.batches * rows; i++) {
        const VisibleKeys span = problem_span(p, i / rows);
        const int32_t *flags = keep->tensor ? keep->tensor->i32 + keep->first + i / rows * keep->steps[0] +
                                                  i % rows * keep->steps[2]
                                            : NULL;
        for (int64_t key = 0; key < keys; key++) {
            const bool is_real = flags ? flags[key] > 0 : key >= span.begin && key < span.end;
            mask->data[i * keys + key] = is_real ? 0 : p->padding_bias;
        }
    }
    return OK;
}

Status solve_fused(OpCall *call, const Problem *p) {
    Attention a = {.batch = p->q.batches,
                   .heads = p->q.count,
                   .queries = p->q.rows,
                   .keys = p->k.rows,
                   .head_size = p->q.size,
                   .value_size = p->v.size,
                   .kv_heads = p->k.count,
                   .q = heads_for_core(&p->q),
                   .k = heads_for_core(&p->k),
                   .v = heads_for_core(&p->v),
                   .out = heads_for_core(&p->y),
                   .scale = (float)p->scale,
                   .before = reach(p->left),
                   .after = reach(p->right),
                   .softcap = p->softcap,
                   .sinks = p->sinks,
                   .undefined_rows = MASKED_ROWS_ARE_ZERO,
                   .scores = p->scores ? p->scores->f32 : NULL,
                   .stage = p->stage};
    const Mask *bias = &p->bias;
    if (bias->tensor)
        a.mask = (Heads){bias->tensor->f32 + bias->first, bias->steps[0], bias->steps[1], bias->steps[2]};
    TRY(lower_ranges(call, p, &a));
    TRY(lower_padding(call, p, &a.bias));
    return attention_run(call, &a);
}
