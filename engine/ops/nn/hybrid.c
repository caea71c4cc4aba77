/* The com.microsoft operators that ONNX Runtime GenAI's builder writes for decoders that mix attention with
 * recurrences, such as Qwen3.5, as standard operators. */
#include "engine/op/emit.h"

#define MROPE_STREAMS 3 /* time, height and width */
#define MROPE_MAX_SECTION 4096

static void output_pair(Compiler *compiler, const Node *node, OpId op, Attributes attributes) {
    Edge *results[2];
    emit_many(compiler, op, (Edges){node->inputs, node->input_count}, attributes, results, COUNT_OF(results));
    for (size_t i = 0; i < COUNT_OF(results); i++)
        emit_output(compiler, i, results[i]);
}

static Status causal_conv_expand(Node *node, Compiler *compiler) {
    const MsCausalConvWithStateAttrs *attrs = node->attrs;
    if (attrs->ndim != 1 || attrs->channels_last || attrs->state_channels_last > 0 || attrs->state_window ||
        attrs->state_length || attrs->state_update_capacity || attrs->input_channel_offset ||
        attrs->input_channels || node_output(node, 2))
        return unsupported(
            "of the attributes, only activation and dilation are implemented, and no state_update");
    output_pair(compiler, node, OP_CausalConvWithState,
                ATTRS(STRING_ATTR("activation", attrs->activation), INT_ATTR("dilation", attrs->dilation)));
    return OK;
}

static Status linear_attention_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const Edge *past = node_input(node, 3);
    op_set_type(node, 1, (past ? past : node->inputs[0])->type);
    return OK;
}

/* kv_num_heads counts the heads of the values here, and the keys may have fewer. */
static Status linear_attention_expand(Node *node, Compiler *compiler) {
    const MsLinearAttentionAttrs *attrs = node->attrs;
    if (attrs->state_window)
        return unsupported("state_window is not implemented");
    const bool shares_queries = attrs->q_num_heads < attrs->kv_num_heads;
    output_pair(compiler, node, OP_LinearAttention,
                ATTRS(INT_ATTR("q_num_heads", attrs->q_num_heads),
                      INT_ATTR("kv_num_heads", MIN(attrs->q_num_heads, attrs->kv_num_heads)),
                      ATTR_IF(shares_queries, INT_ATTR("v_num_heads", attrs->kv_num_heads)),
                      FLOAT_ATTR("scale", attrs->scale), STRING_ATTR("update_rule", attrs->update_rule)));
    return OK;
}

static Status linear_gate_expand(Node *node, Compiler *compiler) {
    if (node_output(node, 1) && !node_input(node, 3))
        return invalid_model("the output beta needs the input b");
    Edge *steps = EMIT(compiler, OP_Add, node_input(node, 0), node->inputs[1]);
    Edge *decay = EMIT(compiler, OP_Mul, EMIT(compiler, OP_Softplus, steps), node->inputs[2]);
    if (node_output(node, 1))
        emit_output(compiler, 1, EMIT(compiler, OP_Sigmoid, node->inputs[3]));
    emit_output(compiler, 0, decay);
    return OK;
}

static Status gated_add_expand(Node *node, Compiler *compiler) {
    Edge *gate = node_input(node, 2), *projection = node_input(node, 3);
    if (projection)
        gate = EMIT(compiler, OP_Sigmoid, EMIT(compiler, OP_MatMul, gate, projection));
    Edge *gated = EMIT(compiler, OP_Mul, node_input(node, 1), gate);
    emit_output(compiler, 0, EMIT(compiler, OP_Add, node_input(node, 0), gated));
    return OK;
}

/* Each run of as many elements as the scale has is normalized by itself. */
static Status gated_norm_expand(Node *node, Compiler *compiler) {
    const MsGatedRMSNormAttrs *attrs = node->attrs;
    int activation;
    TRY(OP_CHOICE("activation", attrs->activation, &activation, "sigmoid", "silu", "swish"));
    Edge *x = node_input(node, 0), *scale = node_input(node, 1);
    Edge *as_runs =
        emit(compiler, OP_Concat, EDGES(emit_ints(compiler, INTS(-1)), EMIT(compiler, OP_Shape, scale)),
             ATTRS(INT_ATTR("axis", 0)));
    Edge *y = emit(compiler, OP_RMSNormalization, EDGES(EMIT(compiler, OP_Reshape, x, as_runs), scale),
                   ATTRS(FLOAT_ATTR("epsilon", attrs->epsilon)));
    y = emit(compiler, OP_Reshape, EDGES(y, EMIT(compiler, OP_Shape, x)), ATTRS(INT_ATTR("allowzero", 1)));
    Edge *gate = EMIT(compiler, activation ? OP_Swish : OP_Sigmoid, node_input(node, 2));
    emit_output(compiler, 0, EMIT(compiler, OP_Mul, y, gate));
    return OK;
}

/* For each column of the tables, which of the three streams of positions picks its row. */
static Status list_streams(Compiler *compiler, const MsMRotaryEmbeddingAttrs *attrs, Ints *result) {
    const int64_t *sections = attrs->mrope_section.items;
    bool is_valid = attrs->mrope_section.count == MROPE_STREAMS;
    for (size_t i = 0; is_valid && i < MROPE_STREAMS; i++)
        is_valid = sections[i] >= 0 && sections[i] <= MROPE_MAX_SECTION;
    if (!is_valid || attrs->mrope_layout < 0 || attrs->mrope_layout > 1)
        return invalid_model("mrope_section must be 3 sizes up to %d, and mrope_layout 0 or 1",
                             MROPE_MAX_SECTION);
    const int64_t count = sections[0] + sections[1] + sections[2];
    int64_t *streams;
    TRY(ARENA_NEW(compiler->temporary, streams, count));
    for (int64_t i = 0; i < count; i++) {
        if (attrs->mrope_layout == 0)
            streams[i] = (i >= sections[0]) + (i >= sections[0] + sections[1]);
        else if (i / MROPE_STREAMS < sections[i % MROPE_STREAMS])
            streams[i] = i % MROPE_STREAMS;
    }
    *result = (Ints){streams, count};
    return OK;
}

static Status multimodal_rotary_expand(Node *node, Compiler *compiler) {
    const MsMRotaryEmbeddingAttrs *attrs = node->attrs;
    if (attrs->is_packed_batching || (attrs->has.scale && attrs->scale != 1))
        return unsupported("is_packed_batching and scale are not implemented");
    Ints streams = {0};
    TRY(list_streams(compiler, attrs, &streams));
    Edge *by_token =
        emit(compiler, OP_Transpose, EDGES(node->inputs[1]), ATTRS(INTS_ATTR("perm", INTS(1, 2, 0))));
    Edge *positions =
        emit(compiler, OP_Gather, EDGES(by_token, emit_ints(compiler, streams)), ATTRS(INT_ATTR("axis", 2)));
    Edge *tables[2], *flat = emit(compiler, OP_Flatten, EDGES(positions), ATTRS(INT_ATTR("axis", 2)));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        tables[i] = emit(compiler, OP_Reshape,
                         EDGES(EMIT(compiler, OP_GatherElements, node->inputs[2 + i], flat),
                               EMIT(compiler, OP_Shape, positions)),
                         ATTRS(INT_ATTR("allowzero", 1)));
    emit_output(
        compiler, 0,
        emit(compiler, OP_RotaryEmbedding, EDGES(node->inputs[0], tables[0], tables[1]),
             ATTRS(INT_ATTR("interleaved", attrs->interleaved), INT_ATTR("num_heads", attrs->num_heads),
                   INT_ATTR("rotary_embedding_dim", attrs->rotary_embedding_dim))));
    return OK;
}

static const OpImpl rows[] = {
    {OP_MsCausalConvWithState, .expand = causal_conv_expand},
    {OP_MsGatedAdd, .expand = gated_add_expand},
    {OP_MsGatedRMSNorm, .expand = gated_norm_expand},
    {OP_MsLinearAttention, .types = linear_attention_types, .expand = linear_attention_expand},
    {OP_MsLinearAttentionGate, .expand = linear_gate_expand},
    {OP_MsMRotaryEmbedding, .expand = multimodal_rotary_expand},
};
OP_FAMILY(hybrid, rows);
