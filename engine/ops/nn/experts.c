/* com.microsoft's MoE. Each token goes through the two layers of the k experts that its router scores
 * highest, as GroupedMatMuls, and their results are summed by the router's softmax. */
#include "engine/op/emit.h"

enum { IN_TOKENS, IN_ROUTER, IN_FC1, IN_FC1_BIAS, IN_FC2, IN_FC2_BIAS, IN_FC3, IN_FC3_BIAS };
enum { RELU, GELU, SILU, IDENTITY, SWIGLU };
enum { NOT_FUSED, INTERLEAVED, HALVES };

typedef struct {
    Compiler *compiler;
    const Node *node;
    const MsMoEAttrs *attrs;
    Edge *hidden_size;     /* a list of one */
    Edge *chosen, *shares; /* [tokens, k] */
} Mixture;

static Edge *emit_flatten(Compiler *compiler, Edge *x, int64_t axis) {
    return emit(compiler, OP_Flatten, EDGES(x), ATTRS(INT_ATTR("axis", axis)));
}

static Edge *emit_joined(Compiler *compiler, Edges lists) {
    return emit(compiler, OP_Concat, lists, ATTRS(INT_ATTR("axis", 0)));
}

/* A size of 0 is one: there may be no tokens. */
static Edge *emit_exact_reshape(Compiler *compiler, Edge *x, Edge *shape) {
    return emit(compiler, OP_Reshape, EDGES(x, shape), ATTRS(INT_ATTR("allowzero", 1)));
}

static void route(Mixture *m) {
    Compiler *compiler = m->compiler;
    Edge *best[2], *probabilities = EMIT(compiler, OP_Softmax, node_input(m->node, IN_ROUTER));
    emit_many(compiler, OP_TopK, EDGES(probabilities, emit_ints(compiler, INTS(m->attrs->k))), NO_ATTRS, best,
              2);
    m->shares = best[0];
    m->chosen = best[1];
    if (m->attrs->normalize_routing_weights)
        m->shares = EMIT(compiler, OP_Div, best[0],
                         EMIT(compiler, OP_ReduceSum, best[0], emit_ints(compiler, INTS(-1))));
}

/* Weights are [experts, outputs, inputs] in memory, though older files declare the last two the other way. */
static Edge *emit_layer(const Mixture *m, size_t position, Edge *rows, Edge *experts) {
    Compiler *compiler = m->compiler;
    Edge *same = emit_ints(compiler, INTS(0)), *rest = emit_ints(compiler, INTS(-1));
    Edge *shape = emit_joined(compiler, position == IN_FC2 ? EDGES(same, m->hidden_size, rest)
                                                           : EDGES(same, rest, m->hidden_size));
    Edge *weights = EMIT(compiler, OP_Reshape, node_input(m->node, position), shape);
    return emit(compiler, OP_GroupedMatMul, EDGES(rows, weights, experts, node_input(m->node, position + 1)),
                ATTRS(INT_ATTR("transB", 1)));
}

static void split_fused(const Mixture *m, Edge *fused, Edge *parts[2]) {
    Compiler *compiler = m->compiler;
    if (m->attrs->swiglu_fusion == HALVES) {
        emit_many(compiler, OP_Split, EDGES(fused), ATTRS(INT_ATTR("axis", -1), INT_ATTR("num_outputs", 2)),
                  parts, 2);
        return;
    }
    for (int64_t i = 0; i < 2; i++)
        parts[i] = EMIT(compiler, OP_Slice, fused, emit_ints(compiler, INTS(i)),
                        emit_ints(compiler, INTS(INT64_MAX)), emit_ints(compiler, INTS(-1)),
                        emit_ints(compiler, INTS(2)));
}

static Edge *emit_swiglu(const Mixture *m, Edge *gate, Edge *linear) {
    Compiler *compiler = m->compiler;
    if (m->attrs->has.swiglu_limit) {
        Edge *limit = emit_scalar(compiler, ONNXD_FLOAT, m->attrs->swiglu_limit);
        gate = EMIT(compiler, OP_Min, gate, limit);
        linear = EMIT(compiler, OP_Clip, linear, EMIT(compiler, OP_Neg, limit), limit);
    }
    gate = emit(compiler, OP_Swish, EDGES(gate), ATTRS(FLOAT_ATTR("alpha", m->attrs->activation_alpha)));
    linear = EMIT(compiler, OP_Add, linear, emit_scalar(compiler, ONNXD_FLOAT, m->attrs->activation_beta));
    return EMIT(compiler, OP_Mul, gate, linear);
}

/* [tokens, k, inner size] */
static Edge *emit_inner(const Mixture *m, int activation, Edge *tokens) {
    Compiler *compiler = m->compiler;
    const bool has_third = node_input(m->node, IN_FC3);
    Edge *parts[] = {emit_layer(m, IN_FC1, tokens, m->chosen), NULL};
    if (has_third)
        parts[1] = emit_layer(m, IN_FC3, tokens, m->chosen);
    else if (activation == SWIGLU)
        split_fused(m, parts[0], parts);
    if (activation == SWIGLU)
        return emit_swiglu(m, parts[0], parts[1]);
    Edge *y = parts[0];
    if (activation == GELU)
        y = emit(compiler, OP_Gelu, EDGES(y), ATTRS(STRING_ATTR("approximate", string_of("tanh"))));
    else if (activation != IDENTITY)
        y = EMIT(compiler, activation == RELU ? OP_Relu : OP_Swish, y);
    return has_third ? EMIT(compiler, OP_Mul, y, parts[1]) : y;
}

static Status check_mixture(const Node *node, int *activation) {
    const MsMoEAttrs *attrs = node->attrs;
    TRY(OP_CHOICE("activation_type", attrs->activation_type, activation, "relu", "gelu", "silu", "identity",
                  "swiglu"));
    if (attrs->use_sparse_mixer || attrs->swiglu_limit_after_activation)
        return unsupported("%s is not implemented",
                           attrs->use_sparse_mixer ? "use_sparse_mixer" : "swiglu_limit_after_activation");
    if (attrs->k < 1)
        return invalid_model("k %lld is not positive", (long long)attrs->k);
    const bool is_fused = attrs->swiglu_fusion == INTERLEAVED || attrs->swiglu_fusion == HALVES;
    if (*activation == SWIGLU && is_fused == (node_input(node, IN_FC3) != NULL))
        return invalid_model("swiglu needs either swiglu_fusion 1 or 2, or fc3_experts_weights");
    return OK;
}

static Status mixture_expand(Node *node, Compiler *compiler) {
    int activation;
    TRY(check_mixture(node, &activation));
    Edge *x = node_input(node, IN_TOKENS);
    Mixture m = {compiler, node, node->attrs,
                 emit(compiler, OP_Shape, EDGES(x), ATTRS(INT_ATTR("start", -1)))};
    route(&m);
    Edge *inner = emit_inner(&m, activation, emit_flatten(compiler, x, -1));
    Edge *results =
        emit_layer(&m, IN_FC2, emit_flatten(compiler, inner, 2), emit_flatten(compiler, m.chosen, 2));
    Edge *by_token = emit_joined(compiler, EDGES(EMIT(compiler, OP_Shape, m.chosen), m.hidden_size));
    Edge *shares = EMIT(compiler, OP_Unsqueeze, m.shares, emit_ints(compiler, INTS(1)));
    Edge *sum = EMIT(compiler, OP_MatMul, shares, emit_exact_reshape(compiler, results, by_token));
    emit_output(compiler, 0, emit_exact_reshape(compiler, sum, EMIT(compiler, OP_Shape, x)));
    return OK;
}

static const OpImpl rows[] = {{OP_MsMoE, .expand = mixture_expand}};
OP_FAMILY(experts, rows);
