/* ONNX's Attention. */
#include "engine/ops/attention/problem.h"
#include "engine/ops/attention/rules.h"

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_KEY, IN_PAST_VALUE, IN_LENGTHS };
enum { OUT_Y, OUT_KEY, OUT_VALUE, OUT_SCORES };

static Status attention_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const AttentionAttrs *attrs = node->attrs;
    if (!node_input(node, IN_PAST_KEY) != !node_input(node, IN_PAST_VALUE))
        return invalid_model("past_key and past_value must be given together");
    if (node_input(node, IN_PAST_KEY) && node_input(node, IN_LENGTHS))
        return invalid_model("nonpad_kv_seqlen cannot be given with past_key");
    if (attrs->left_window_size < -1 || attrs->right_window_size < -1)
        return invalid_model("window size %lld is below -1",
                             (long long)MIN(attrs->left_window_size, attrs->right_window_size));
    if (attrs->qk_matmul_output_mode < 0 || attrs->qk_matmul_output_mode > SCORES_NORMALIZED)
        return invalid_model("qk_matmul_output_mode %lld is outside [0, 3]",
                             (long long)attrs->qk_matmul_output_mode);
    return attrs->has.softmax_precision ? check_softmax_precision(attrs->softmax_precision) : OK;
}

static Status describe(const OpCall *call, Problem *problem, HeadView past[2]) {
    const AttentionAttrs *attrs = call->attrs;
    HeadView q, k, v;
    TRY(heads_of(call->in[IN_Q], "Q", attrs->q_num_heads, &q));
    TRY(heads_of(call->in[IN_K], "K", attrs->kv_num_heads, &k));
    TRY(heads_of(call->in[IN_V], "V", attrs->kv_num_heads, &v));
    TRY(problem_start(q, k, v, 0, problem));
    TRY(problem_past(problem, call->in[IN_PAST_KEY], call->in[IN_PAST_VALUE], past));
    if (attrs->has.scale)
        problem->scale = attrs->scale;
    problem->softcap = MAX(attrs->softcap, 0);
    problem->position = past[0].rows;
    if (node_version(call->node) >= 25) {
        problem->left = attrs->left_window_size;
        problem->right = attrs->right_window_size;
    }
    if (attrs->is_causal)
        problem->right = 0;
    problem->stage = (ScoreStage)attrs->qk_matmul_output_mode;
    problem->softmax_dtype = (DType)attrs->softmax_precision;
    TRY(expect_shape(call->in[IN_LENGTHS], "nonpad_kv_seqlen", SHAPE(q.batches)));
    return problem_mask(problem, call->in[IN_MASK], "attn_mask", past[0].rows + k.rows, true, &problem->bias);
}

static Status attention_shape(OpCall *call) {
    Problem problem;
    HeadView past[2];
    TRY(describe(call, &problem, past));
    const int64_t keys = past[0].rows + problem.k.rows;
    TRY(problem_set_cache_shapes(call, &problem, keys));
    return problem_set_output_shape(call, &problem, keys, call->in[IN_Q]->shape.rank == 4);
}

static Status read_lengths(OpCall *call, Problem *problem) {
    const Value *lengths = call->in[IN_LENGTHS];
    VisibleKeys *spans;
    TRY(OP_SCRATCH(call, spans, lengths->count));
    for (size_t i = 0; i < lengths->count; i++) {
        const int64_t length = lengths->i64[i];
        if (length < 0 || length > problem->k.rows)
            return invalid_input("nonpad_kv_seqlen %lld is outside [0, %lld]", (long long)length,
                                 (long long)problem->k.rows);
        spans[i] = (VisibleKeys){length - problem->q.rows, 0, length};
    }
    problem->spans = spans;
    return OK;
}

static Status attention_run(OpCall *call) {
    Problem problem;
    HeadView past[2];
    TRY(describe(call, &problem, past));
    if (call->in[IN_LENGTHS])
        TRY(read_lengths(call, &problem));
    TRY(heads_extend(call, &past[0], call->out[OUT_KEY], 0, &problem.k));
    TRY(heads_extend(call, &past[1], call->out[OUT_VALUE], 0, &problem.v));
    problem.scores = call->out[OUT_SCORES];
    problem_set_output(call, &problem, call->in[IN_Q]->shape.rank == 4);
    return problem_solve(call, problem);
}

static const OpImpl rows[] = {
    {OP_Attention, .prepare = attention_prepare, .shape = attention_shape, .run = attention_run,
     .rules = &attention_rules},
};
OP_FAMILY(standard_attention, rows);
