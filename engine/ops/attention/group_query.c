/* com.microsoft's GroupQueryAttention. Its cache is a buffer of which each batch entry fills its own length:
 * present has as many rows as past or as total_sequence_length, and those not in use are zero.
 * A layer that shares the cache of another brings no keys of its own: its queries are the last rows of past.
 */
#include "engine/ops/attention/problem.h"
#include "engine/ops/attention/rotary.h"
#include "kernels/vector/vector.h"

enum {
    IN_QUERY,
    IN_KEY,
    IN_VALUE,
    IN_PAST_KEY,
    IN_PAST_VALUE,
    IN_LAST_POSITIONS,
    IN_TOTAL,
    IN_COS,
    IN_SIN,
    IN_POSITIONS,
    IN_BIAS,
    IN_SINKS,
    IN_KEY_SCALE,
    IN_VALUE_SCALE,
    IN_QUERY_NORM,
    IN_KEY_NORM,
    IN_QUERY_LENGTHS,
};

typedef MsGroupQueryAttentionAttrs Attrs;

static const char *unimplemented_part(const Node *node) {
    const Attrs *attrs = node->attrs;
    const Edge *past = node_input(node, IN_PAST_KEY);
    return attrs->sliding_window_cache                 ? "sliding_window_cache"
           : !string_is(attrs->k_quant_type, "NONE")   ? "k_quant_type"
           : !string_is(attrs->v_quant_type, "NONE")   ? "v_quant_type"
           : attrs->kv_cache_bit_width                 ? "kv_cache_bit_width"
           : node_input(node, IN_KEY_SCALE)            ? "k_scale"
           : node_input(node, IN_VALUE_SCALE)          ? "v_scale"
           : past && dtype_size(past->type.dtype) == 1 ? "an 8-bit past_key"
                                                       : NULL;
}

static Status group_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const Attrs *attrs = node->attrs;
    if (unimplemented_part(node))
        return unsupported("%s is not implemented", unimplemented_part(node));
    static const size_t pairs[] = {IN_KEY, IN_PAST_KEY, IN_COS, IN_QUERY_NORM};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!node_input(node, pairs[i]) != !node_input(node, pairs[i] + 1))
            return invalid_model("%s and %s must be given together", node->schema->inputs[pairs[i]].name,
                                 node->schema->inputs[pairs[i] + 1].name);
    if (attrs->do_rotary && !node_input(node, IN_COS))
        return invalid_model("do_rotary needs cos_cache and sin_cache");
    if (MIN(attrs->num_heads, attrs->kv_num_heads) < 1 ||
        MAX(attrs->num_heads, attrs->kv_num_heads) > INT32_MAX)
        return invalid_model("num_heads %lld or kv_num_heads %lld is out of range",
                             (long long)attrs->num_heads, (long long)attrs->kv_num_heads);
    if (attrs->local_window_size >= 0 && !attrs->causal)
        return invalid_model("local_window_size %lld needs causal", (long long)attrs->local_window_size);
    if (node_output(node, 3) && attrs->qk_output != 1 && attrs->qk_output != 2)
        return invalid_model("output_qk needs qk_output 1 or 2, not %lld", (long long)attrs->qk_output);
    const Edge *like = node->inputs[node_input(node, IN_PAST_KEY) ? IN_PAST_KEY : IN_QUERY];
    op_set_type(node, 1, like->type);
    op_set_type(node, 2, like->type);
    return OK;
}

static Status find_heads(const OpCall *call, HeadView qkv[3]) {
    const Attrs *attrs = call->attrs;
    const int64_t counts[] = {attrs->num_heads, attrs->kv_num_heads, attrs->kv_num_heads};
    const int64_t all = attrs->num_heads + 2 * attrs->kv_num_heads;
    const bool is_packed = !call->in[IN_KEY];
    for (int64_t i = 0, first = 0; i < 3; first += counts[i++]) {
        const Value *tensor = call->in[is_packed ? IN_QUERY : i];
        const char *name = call->node->schema->inputs[is_packed ? IN_QUERY : i].name;
        const int64_t columns = tensor->shape.rank == 3 ? tensor->shape.dims[2] : 0;
        TRY(heads_in_columns(tensor, name, 0, columns, is_packed ? all : counts[i], &qkv[i]));
        qkv[i].count = counts[i];
        qkv[i].first = is_packed ? first * qkv[i].size : 0;
    }
    if (qkv[1].rows != qkv[0].rows && qkv[1].rows != 0)
        return invalid_input("there are %lld keys for %lld queries", (long long)qkv[1].rows,
                             (long long)qkv[0].rows);
    return OK;
}

static Status describe(const OpCall *call, Problem *p, HeadView past[2], int64_t *total) {
    const Attrs *attrs = call->attrs;
    Value *const *in = call->in;
    HeadView qkv[3];
    TRY(find_heads(call, qkv));
    TRY(problem_start(qkv[0], qkv[1], qkv[2], attrs->scale, p));
    TRY(problem_past(p, in[IN_PAST_KEY], in[IN_PAST_VALUE], past));
    TRY(require_single(in[IN_TOTAL], "total_sequence_length"));
    TRY(expect_count(in[IN_LAST_POSITIONS], "seqlens_k", p->q.batches));
    TRY(expect_count(in[IN_QUERY_LENGTHS], "query_seqlens", p->q.batches));
    TRY(expect_count(in[IN_SINKS], "head_sink", p->q.count));
    TRY(expect_count(in[IN_QUERY_NORM], "q_norm_weight", p->q.size));
    TRY(expect_count(in[IN_KEY_NORM], "k_norm_weight", p->q.size));
    *total = in[IN_TOTAL]->i32[0];
    if (*total < p->q.rows)
        return invalid_input("total_sequence_length %lld is less than the %lld queries", (long long)*total,
                             (long long)p->q.rows);
    p->softcap = MAX(attrs->softcap, 0);
    p->left = attrs->local_window_size > 0 ? attrs->local_window_size - 1 : UNBOUNDED;
    p->right = attrs->causal ? 0 : UNBOUNDED;
    p->stage = attrs->qk_output == 1 ? SCORES_MASKED : SCORES_NORMALIZED;
    return problem_mask(p, in[IN_BIAS], "attention_bias", *total, false, &p->bias);
}

static Status group_shape(OpCall *call) {
    Problem p;
    HeadView past[2];
    int64_t total;
    TRY(describe(call, &p, past, &total));
    TRY(problem_set_cache_shapes(call, &p, MAX(past[0].rows, total)));
    const Shape scores = problem_scores_shape(&p, total);
    TRY(op_set_shape(call, 3, &scores));
    return problem_set_output_shape(call, &p, total, false);
}

static Status read_spans(OpCall *call, int64_t past_rows, int64_t total, Problem *p) {
    const Value *lengths = call->in[IN_QUERY_LENGTHS];
    VisibleKeys *spans;
    TRY(OP_SCRATCH(call, spans, p->q.batches));
    for (int64_t i = 0; i < p->q.batches; i++) {
        const int64_t end = call->in[IN_LAST_POSITIONS]->i32[i] + (int64_t)1, most = MIN(p->q.rows, end);
        const int64_t added = lengths ? lengths->i32[i] : most;
        if (end < 1 || end > total)
            return invalid_input("seqlens_k %lld is outside [0, %lld)", (long long)end - 1, (long long)total);
        if (added < 0 || added > most)
            return invalid_input("query_seqlens %lld is outside [0, %lld]", (long long)added,
                                 (long long)most);
        const int64_t kept = p->k.rows ? end - added : end;
        if (kept > past_rows)
            return invalid_input("seqlens_k %lld needs %lld past rows, but there are %lld",
                                 (long long)end - 1, (long long)kept, (long long)past_rows);
        /* The window counts the query's own key, so one of 0 hides them all. */
        const bool sees_nothing = ((const Attrs *)call->attrs)->local_window_size == 0;
        spans[i] = (VisibleKeys){end - added, sees_nothing ? end : 0, end};
    }
    p->spans = spans;
    return OK;
}

static Status rotate(OpCall *call, const Problem *p) {
    const Value *cos = call->in[IN_COS], *given = call->in[IN_POSITIONS];
    const int64_t rows = p->q.rows;
    Rotation rotation = {cos, call->in[IN_SIN], NULL, cos->shape.rank == 2 ? cos->shape.dims[1] : 1,
                         ((const Attrs *)call->attrs)->rotary_interleaved != 0};
    TRY(rotation_check(&rotation, 2, p->q.size));
    const bool is_prompt = !call->in[IN_QUERY_LENGTHS] && call->in[IN_TOTAL]->i32[0] == rows;
    const bool only_first = given && (given->count == 1 || (is_prompt && given->count));
    if (!only_first)
        TRY(expect_shape(given, "position_ids", SHAPE(p->q.batches, rows)));
    int64_t *positions;
    TRY(OP_SCRATCH(call, positions, p->q.batches * rows));
    for (int64_t i = 0; i < p->q.batches * rows; i++) {
        const VisibleKeys *span = &p->spans[i / rows];
        positions[i] = !given       ? MIN(span->position + i % rows, span->end - 1)
                       : only_first ? given->i64[0] + i % rows
                                    : given->i64[i];
    }
    rotation.positions = positions;
    TRY(rotate_heads(call, &rotation, &p->q, &p->q));
    return rotate_heads(call, &rotation, &p->k, &p->k);
}

static Status embed_positions(OpCall *call, Problem *p) {
    const Attrs *attrs = call->attrs;
    if (!attrs->do_rotary && !call->in[IN_QUERY_NORM])
        return OK;
    TRY(heads_duplicate(call, ONNXD_FLOAT, &p->q));
    TRY(heads_duplicate(call, ONNXD_FLOAT, &p->k));
    if (call->in[IN_QUERY_NORM]) {
        const float epsilon = attrs->qk_norm_epsilon;
        heads_normalize(&p->q, call->in[IN_QUERY_NORM],
                        attrs->has.q_norm_epsilon ? attrs->q_norm_epsilon : epsilon);
        heads_normalize(&p->k, call->in[IN_KEY_NORM],
                        attrs->has.k_norm_epsilon ? attrs->k_norm_epsilon : epsilon);
    }
    return attrs->do_rotary ? rotate(call, p) : OK;
}

typedef struct {
    const VisibleKeys *spans;
    const HeadView *past, *added;
    HeadView present;
} CacheJob;

static void cache_tile(void *argument, Tile tile) {
    const CacheJob *job = argument;
    const HeadView *present = &job->present;
    const size_t row_bytes = present->size * sizeof(float);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const int64_t batch = item / present->count, head = item % present->count;
        const VisibleKeys span = job->spans[batch];
        const int64_t kept = job->added->rows ? span.position : span.end;
        if (kept > 0)
            memcpy(head_row(present, batch, head, 0), head_row(job->past, batch, head, 0), kept * row_bytes);
        for (int64_t row = kept; row < span.end; row++)
            memcpy(head_row(present, batch, head, row), head_row(job->added, batch, head, row - kept),
                   row_bytes);
        memset(head_row(present, batch, head, span.end), 0, (present->rows - span.end) * row_bytes);
    }
}

/* Replaces *heads, the new rows, by the first `total` of the cache that they have joined. */
static Status update_cache(OpCall *call, const VisibleKeys *spans, const HeadView *past, const Value *output,
                           int64_t total, HeadView *heads) {
    CacheJob job = {spans, past, heads,
                    heads_stacked(output, heads->batches, heads->count, MAX(past->rows, total), heads->size)};
    if (!output)
        TRY(heads_allocate(call, ONNXD_FLOAT, &job.present));
    TRY(op_parallel(call, heads->batches * heads->count, 0.5 * job.present.rows * heads->size, cache_tile,
                    &job));
    *heads = job.present;
    heads->rows = total;
    return OK;
}

static Status group_run(OpCall *call) {
    Problem p;
    HeadView past[2];
    int64_t total;
    TRY(describe(call, &p, past, &total));
    TRY(read_spans(call, past[0].rows, total, &p));
    TRY(embed_positions(call, &p));
    TRY(update_cache(call, p.spans, &past[0], call->out[1], total, &p.k));
    TRY(update_cache(call, p.spans, &past[1], call->out[2], total, &p.v));
    if (call->in[IN_SINKS]) {
        p.sinks = call->in[IN_SINKS]->f32;
    } else if (((const Attrs *)call->attrs)->smooth_softmax == 1) {
        float *zeros;
        TRY(OP_SCRATCH(call, zeros, p.q.count));
        p.sinks = memset(zeros, 0, p.q.count * sizeof *zeros);
    }
    p.scores = call->out[3];
    problem_set_output(call, &p, false);
    return problem_solve(call, p);
}

static const OpImpl rows[] = {
    {OP_MsGroupQueryAttention, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(IN_TOTAL),
     .types = group_types, .shape = group_shape, .run = group_run},
};
OP_FAMILY(group_query_attention, rows);
