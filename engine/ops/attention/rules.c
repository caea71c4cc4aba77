#include "engine/ops/attention/rules.h"

/* The inputs that are added to the scores, which have four axes. */
enum { MASK = 3, MULTI_HEAD_MASK = 5 };

/* The result is shaped like the queries but for its last size; caches and scores are [batch, heads, ...]. */
static bool infer_attention(Inference *in) {
    enum { STACKED_PAST = 2 };
    const bool stacks_caches = node_is(in->node, OP_MsAttention);
    const bool has_heads_axis = node_is(in->node, OP_Attention) && in->out->rank == 4;
    if ((in->out->rank != 3 && !has_heads_axis) ||
        (stacks_caches && (in->position || node_input(in->node, STACKED_PAST))))
        return false;
    if (in->position == 0)
        return infer_projection(in) && infer_on_samples(in);
    in->out->rank = 4;
    return infer_new_samples(in);
}

static const char *follow_attention(const Following *following) {
    return follow_with_addend(following, MASK, 4);
}

static const char *follow_multi_head(const Following *following) {
    return follow_with_addend(following, MULTI_HEAD_MASK, 4);
}

const OpRules attention_rules = {infer_attention, .rows = follow_attention,
                                 .more_data = ALL_INPUTS & ~INPUT_BIT(MASK)};
const OpRules merged_attention_rules = {infer_attention, .rows = follow_attention, .more_data = INPUT_BIT(1)};
/* Input 3 is the bias of the projections. */
const OpRules multi_head_rules = {infer_attention, .rows = follow_multi_head,
                                  .more_data = ALL_INPUTS & ~INPUT_BIT(3) & ~INPUT_BIT(MULTI_HEAD_MASK)};
