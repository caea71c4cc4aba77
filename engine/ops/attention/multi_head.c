/* com.microsoft's Attention, QAttention and MultiHeadAttention. They mask padding by adding a finite number.
 */
#include "engine/op/emit.h"
#include "engine/ops/attention/problem.h"
#include "engine/ops/attention/rules.h"
#include "kernels/vector/vector.h"

#define DEFAULT_FILTER_VALUE (-10000.0f)

typedef struct {
    int64_t heads;
    float scale, padding_bias;
    bool is_causal;
    Ints widths; /* of Q, K and V in the merged projection; none if they are equal */
} MultiHeadParams;

#define SETTINGS_OF(attrs)                                                                                 \
    ((MultiHeadParams){(attrs)->num_heads, (attrs)->scale,                                                 \
                       (attrs)->has.mask_filter_value ? (attrs)->mask_filter_value : DEFAULT_FILTER_VALUE, \
                       (attrs)->unidirectional != 0})

/* ---- Masks ---- */

static Status describe_padding(const Value *mask, int64_t past, int64_t keys, Problem *p) {
    const Shape *shape = &mask->shape;
    const int64_t batches = p->q.batches, rows = p->q.rows,
                  last = shape->rank ? shape->dims[shape->rank - 1] : 0;
    if (shape->rank == 1 && (last == batches || last == 2 * batches || last == 3 * batches + 2))
        return OK; /* lengths, which read_spans takes */
    if (shape_equal(shape, SHAPE(batches, keys)))
        p->keep = (Mask){mask, 0, {keys, 0, 0}, keys};
    else if (shape_equal(shape, SHAPE(batches, rows, keys)))
        p->keep = (Mask){mask, 0, {rows * keys, 0, keys}, keys};
    else if (shape_equal(shape, SHAPE(batches, 1, last, last)) && last >= MAX(keys, past + rows))
        p->keep = (Mask){mask, past * last, {last * last, 0, last}, keys};
    /* One value for all keys would shift every score alike. */
    else if (!shape_equal(shape, SHAPE(batches, 1)) && !shape_equal(shape, SHAPE(1, 1)))
        return invalid_input(
            "the mask is %s, which is no form of mask for a batch of %lld, %lld queries and %lld keys",
            SHAPE_TEXT(shape), (long long)batches, (long long)rows, (long long)keys);
    return OK;
}

static Status describe_masks(const MultiHeadParams *settings, const Value *mask, const Value *bias,
                             int64_t past, Problem *p) {
    const int64_t keys = past + p->k.rows;
    p->padding_bias = settings->padding_bias;
    p->position = past;
    if (settings->is_causal && p->q.rows > 1)
        p->right = 0;
    if (mask)
        TRY(describe_padding(mask, past, keys, p));
    return problem_mask(p, bias, "attention_bias", keys, false, &p->bias);
}

/* A vector holds each entry's end and, if it is twice as long, then each one's start. */
static Status read_spans(OpCall *call, const Value *mask, Problem *p) {
    if (!mask || mask->shape.rank != 1)
        return OK;
    const size_t batches = p->q.batches;
    VisibleKeys *spans;
    TRY(OP_SCRATCH(call, spans, batches));
    for (size_t i = 0; i < batches; i++) {
        spans[i] =
            (VisibleKeys){p->position, mask->count == 2 * batches ? mask->i32[batches + i] : 0, mask->i32[i]};
        const int64_t wrong =
            spans[i].begin < 0 || spans[i].begin > p->k.rows ? spans[i].begin : spans[i].end;
        if (wrong < 0 || wrong > p->k.rows)
            return invalid_input("mask index %lld is outside [0, %lld]", (long long)wrong,
                                 (long long)p->k.rows);
    }
    p->spans = spans;
    return OK;
}

/* ---- Attention and QAttention ---- */

/* `expand` moves the projection into nodes of its own, and leaves the node these inputs. */
enum { MERGED_QKV, MERGED_MASK, MERGED_PAST, MERGED_BIAS };

static Status keep_inputs(Node *node, Edges inputs) {
    for (size_t i = 0; i < MAX(node->input_count, inputs.count); i++)
        TRY(node_set_input(node, i, i < inputs.count ? inputs.items[i] : NULL));
    return OK;
}

static Status refuse_unimplemented(int64_t do_rotary, int64_t shares_buffer) {
    if (do_rotary || shares_buffer)
        return unsupported("%s is not implemented", do_rotary ? "do_rotary" : "past_present_share_buffer");
    return OK;
}

static Status attention_expand(Node *node, Compiler *compiler) {
    const MsAttentionAttrs *attrs = node->attrs;
    TRY(refuse_unimplemented(attrs->do_rotary, attrs->past_present_share_buffer));
    if (node_input(node, 6))
        return unsupported("the input past_sequence_length is not implemented");
    if (attrs->qkv_hidden_sizes.count != 0 && attrs->qkv_hidden_sizes.count != 3)
        return invalid_model("qkv_hidden_sizes has %zu values, not 3", attrs->qkv_hidden_sizes.count);
    Edge *qkv = EMIT(compiler, OP_MatMul, node->inputs[0], node->inputs[1]);
    if (node_input(node, 2))
        qkv = EMIT(compiler, OP_Add, qkv, node->inputs[2]);
    return keep_inputs(node, EDGES(qkv, node_input(node, 3), node_input(node, 4), node_input(node, 5)));
}

static Status quantized_expand(Node *node, Compiler *compiler) {
    const MsQAttentionAttrs *attrs = node->attrs;
    TRY(refuse_unimplemented(attrs->do_rotary, attrs->past_present_share_buffer));
    Edge *const *in = node->inputs;
    Edge *qkv = EMIT(compiler, OP_MsMatMulIntegerToFloat, in[0], in[1], in[3], in[4], node_input(node, 6),
                     node_input(node, 7), in[2]);
    return keep_inputs(node, EDGES(qkv, node_input(node, 5), node_input(node, 8)));
}

static MultiHeadParams merged_settings(const OpCall *call) {
    if (node_is(call->node, OP_MsQAttention))
        return SETTINGS_OF((const MsQAttentionAttrs *)call->attrs);
    const MsAttentionAttrs *attrs = call->attrs;
    MultiHeadParams settings = SETTINGS_OF(attrs);
    settings.widths = attrs->qkv_hidden_sizes;
    return settings;
}

static Status split_projection(const Value *qkv, const MultiHeadParams *settings, Problem *problem) {
    const int64_t columns = qkv->shape.rank == 3 ? qkv->shape.dims[2] : 0;
    HeadView parts[3];
    int64_t first = 0;
    for (size_t i = 0; i < 3; i++) {
        const int64_t width = settings->widths.count ? settings->widths.items[i] : columns / 3;
        TRY(heads_in_columns(qkv, "the projected input", first, width, settings->heads, &parts[i]));
        first += width;
    }
    if (first != columns)
        return invalid_input("the weights have %lld columns, but Q, K and V take %lld", (long long)columns,
                             (long long)first);
    return problem_start(parts[0], parts[1], parts[2], settings->scale, problem);
}

static Status describe_merged(const OpCall *call, Problem *p, HeadView past[2]) {
    const MultiHeadParams settings = merged_settings(call);
    TRY(split_projection(call->in[MERGED_QKV], &settings, p));
    const Value *state = call->in[MERGED_PAST];
    if ((state || node_output(call->node, 1)) && p->v.size != p->k.size)
        return invalid_input("past and present need equal hidden sizes for K and V");
    const int64_t rows = state && state->shape.rank == 5 ? state->shape.dims[3] : 0;
    TRY(expect_shape(state, "past", SHAPE(2, p->k.batches, p->k.count, rows, p->k.size)));
    past[0] = past[1] = heads_stacked(state, p->k.batches, p->k.count, rows, p->k.size);
    past[1].first = state ? (int64_t)state->count / 2 : 0;
    return describe_masks(&settings, call->in[MERGED_MASK], call->in[MERGED_BIAS], rows, p);
}

static Status merged_shape(OpCall *call) {
    Problem p;
    HeadView past[2];
    TRY(describe_merged(call, &p, past));
    const int64_t keys = past[0].rows + p.k.rows;
    TRY(op_set_shape(call, 1, SHAPE(2, p.k.batches, p.k.count, keys, p.k.size)));
    return problem_set_output_shape(call, &p, keys, false);
}

static Status merged_run(OpCall *call) {
    Problem p;
    HeadView past[2];
    TRY(describe_merged(call, &p, past));
    const Value *present = call->out[1];
    TRY(heads_extend(call, &past[0], present, 0, &p.k));
    TRY(heads_extend(call, &past[1], present, present ? (int64_t)present->count / 2 : 0, &p.v));
    TRY(read_spans(call, call->in[MERGED_MASK], &p));
    problem_set_output(call, &p, false);
    return problem_solve(call, p);
}

/* ---- MultiHeadAttention ---- */

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_BIAS, IN_MASK, IN_SCORE_BIAS, IN_PAST_KEY, IN_PAST_VALUE, IN_SHARING };

static Status multi_head_types(Node *node, Compiler *compiler) {
    (void)compiler;
    op_set_type(node, 3, node->inputs[IN_QUERY]->type);
    for (size_t i = IN_SHARING; i < node->input_count; i++)
        if (node->inputs[i])
            return unsupported("the input %s is not implemented", node->schema->inputs[i].name);
    if (!node_input(node, IN_PAST_KEY) != !node_input(node, IN_PAST_VALUE))
        return invalid_model("past_key and past_value must be given together");
    return OK;
}

/* From [batch, row, head, parts, size]. */
static Status unpack_heads(const Value *packed, const char *name, int64_t heads, int64_t parts,
                           HeadView *result) {
    const int64_t *dims = packed->shape.dims;
    if (packed->shape.rank != 5 || dims[2] != heads || dims[3] != parts || heads == 0 || dims[4] == 0)
        return invalid_input("the packed %s is %s, but must be [batch, sequence, %lld, %lld, size]", name,
                             SHAPE_TEXT(&packed->shape), (long long)heads, (long long)parts);
    for (int64_t i = 0; i < parts; i++) {
        result[i] = heads_side_by_side(packed, dims[0], heads, dims[1], parts * dims[4]);
        result[i].size = dims[4];
        result[i].first = i * dims[4];
    }
    return OK;
}

static Status find_heads(const OpCall *call, int64_t count, HeadView qkv[3]) {
    Value *const *in = call->in;
    if (!in[IN_KEY])
        return unpack_heads(in[IN_QUERY], "query", count, 3, qkv);
    TRY(heads_of(in[IN_QUERY], "query", count, &qkv[0]));
    if (!in[IN_VALUE])
        return unpack_heads(in[IN_KEY], "key", count, 2, &qkv[1]);
    TRY(heads_of(in[IN_KEY], "key", count, &qkv[1]));
    return heads_of(in[IN_VALUE], "value", count, &qkv[2]);
}

static Status describe_multi_head(const OpCall *call, Problem *p, HeadView past[2]) {
    const MultiHeadParams settings = SETTINGS_OF((const MsMultiHeadAttentionAttrs *)call->attrs);
    HeadView qkv[3];
    TRY(find_heads(call, settings.heads, qkv));
    TRY(problem_start(qkv[0], qkv[1], qkv[2], settings.scale, p));
    TRY(problem_past(p, call->in[IN_PAST_KEY], call->in[IN_PAST_VALUE], past));
    TRY(expect_shape(call->in[IN_BIAS], "bias",
                     SHAPE(p->q.count * p->q.size + p->k.count * (p->k.size + p->v.size))));
    p->stage = SCORES_MASKED;
    return describe_masks(&settings, call->in[IN_MASK], call->in[IN_SCORE_BIAS], past[0].rows, p);
}

static Status multi_head_shape(OpCall *call) {
    Problem p;
    HeadView past[2];
    TRY(describe_multi_head(call, &p, past));
    TRY(problem_set_cache_shapes(call, &p, past[0].rows + p.k.rows));
    return problem_set_output_shape(call, &p, past[0].rows + p.k.rows, false);
}

/* Heads that come stacked are a cache, to which the bias has been added already. */
static Status add_bias(OpCall *call, const float *bias, HeadView *heads) {
    if (heads->tensor->shape.rank == 4 || heads->rows == 0)
        return OK;
    TRY(heads_duplicate(call, ONNXD_FLOAT, heads));
    for (int64_t i = 0; i < heads->batches * heads->count * heads->rows; i++)
        vector_kernels()->accumulate(bias + i / heads->rows % heads->count * heads->size, 1,
                                     heads->tensor->f32 + i * heads->size, heads->size);
    return OK;
}

static Status multi_head_run(OpCall *call) {
    Problem p;
    HeadView past[2];
    TRY(describe_multi_head(call, &p, past));
    if (call->in[IN_BIAS]) {
        const float *bias = call->in[IN_BIAS]->f32, *key_bias = bias + p.q.count * p.q.size;
        TRY(add_bias(call, bias, &p.q));
        TRY(add_bias(call, key_bias, &p.k));
        TRY(add_bias(call, key_bias + p.k.count * p.k.size, &p.v));
    }
    TRY(heads_extend(call, &past[0], call->out[1], 0, &p.k));
    TRY(heads_extend(call, &past[1], call->out[2], 0, &p.v));
    TRY(read_spans(call, call->in[IN_MASK], &p));
    p.scores = call->out[3];
    problem_set_output(call, &p, false);
    return problem_solve(call, p);
}

static const OpImpl rows[] = {
    {OP_MsAttention, .flags = OP_HALF_VIA_F32, .expand = attention_expand, .shape = merged_shape,
     .run = merged_run, .rules = &merged_attention_rules},
    {OP_MsQAttention, .flags = OP_HALF_VIA_F32, .expand = quantized_expand, .shape = merged_shape,
     .run = merged_run},
    {OP_MsMultiHeadAttention, .flags = OP_HALF_VIA_F32, .types = multi_head_types, .shape = multi_head_shape,
     .run = multi_head_run, .rules = &multi_head_rules},
};
OP_FAMILY(multi_head_attention, rows);
