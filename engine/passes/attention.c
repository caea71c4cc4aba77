/* Finds MatMul(Softmax(MatMul(Q, K)), V), with any scalings, masks, roundings and Transposes in and around
 * it. */
#include "engine/ops/fused/attention.h"
#include "engine/passes/qdq.h"

#include <math.h>

typedef struct {
    FusedAttention params;
    Edge *inputs[FUSED_INPUT_COUNT];
    double scale;
} Match;

/* Strips Transposes from an operand, and scalings too if `scale` is not NULL. */
static bool take_operand(Match *match, int operand, Edge *edge, double *scale) {
    const int rank = match->params.rank;
    int *axes = match->params.input_axes[operand], step[MAX_RANK], step_rank;
    if (edge_rank(edge) != rank)
        return false;
    for (int i = 0; i < rank; i++)
        axes[i] = i;
    for (;;) {
        Edge *inner;
        double factor;
        if (scale && match_scaling(edge->producer, &inner, &factor)) {
            *scale *= factor;
            edge = inner;
        } else if (match_transpose(edge->producer, step, &step_rank) && step_rank == rank) {
            for (int i = 0; i < rank; i++)
                axes[i] = step[axes[i]];
            edge = edge->producer->inputs[0];
        } else {
            match->inputs[operand] = edge;
            return true;
        }
    }
}

static bool fits_scores(const Match *match, const Edge *edge) {
    return edge_rank(edge) >= 0 && edge_rank(edge) <= match->params.rank;
}

/* Steps back over a QuantizeLinear and its DequantizeLinear, whose result is later scaled by `factor`. */
static bool take_rounding(Edge **edge, double factor, AttentionRounding *rounding) {
    const Node *back = made_only_for(*edge, OP_DequantizeLinear),
               *there = back ? made_only_for(back->inputs[0], OP_QuantizeLinear) : NULL;
    ByteQuantization to, from;
    if (!match_quantization(there, OP_QuantizeLinear, &to) ||
        !match_quantization(back, OP_DequantizeLinear, &from) || to.scale != from.scale ||
        to.zero != from.zero || factor <= 0 || !isnormal((float)(to.scale * factor)) ||
        !isnormal((float)(1 / (to.scale * factor))))
        return false;
    *rounding = (AttentionRounding){(float)(to.scale * factor), to.low - to.zero, to.high - to.zero};
    *edge = there->inputs[0];
    return true;
}

static bool match_product(Match *match, Edge *edge) {
    AttentionRoundings *roundings = &match->params.roundings;
    memset(roundings->scaled, 0, sizeof roundings->scaled);
    match->scale = 1;
    for (size_t unused = COUNT_OF(roundings->scaled); edge_only_reader(edge);) {
        Edge *inner;
        double factor;
        if (unused && take_rounding(&edge, match->scale, &roundings->scaled[unused - 1])) {
            unused--;
        } else if (match_scaling(edge->producer, &inner, &factor)) {
            match->scale *= factor;
            edge = inner;
        } else {
            break;
        }
    }
    const Node *product = made_only_for(edge, OP_MatMul);
    return product && !product->inputs[1]->constant &&
           take_operand(match, FUSED_Q, product->inputs[0], &match->scale) &&
           take_operand(match, FUSED_K, product->inputs[1], &match->scale) && isnormal((float)match->scale);
}

typedef bool ScoreMatcher(Match *match, Edge *edge);

/* What `inner` matches, possibly plus a tensor, which becomes that input. */
static bool match_sum(Match *match, Edge *edge, int input, ScoreMatcher *inner) {
    const Node *add = made_only_for(edge, OP_Add);
    for (int side = 0; add && side < 2; side++) {
        match->inputs[input] = add->inputs[1 - side];
        if (fits_scores(match, add->inputs[1 - side]) && inner(match, add->inputs[side]))
            return true;
    }
    match->inputs[input] = NULL;
    return !add && inner(match, edge);
}

/* Biased scores, possibly with some replaced by a constant. */
static bool match_filled_scores(Match *match, Edge *edge) {
    const Node *where = made_only_for(edge, OP_Where);
    double value;
    match->inputs[FUSED_KEEP] = NULL;
    for (int side = 1; where && side <= 2 && !match->inputs[FUSED_KEEP]; side++) {
        if (match_scalar(where->inputs[3 - side], where->inputs[side], &value) &&
            fits_scores(match, where->inputs[0])) {
            match->inputs[FUSED_KEEP] = where->inputs[0];
            match->params.keeps_when = side == 1;
            match->params.fill = (float)value;
            edge = where->inputs[side];
        }
    }
    return match_sum(match, edge, FUSED_BIAS, match_product);
}

/* Looks through Where(IsNaN(weights), 0, weights), which PyTorch adds for rows that are all masked. */
static const Node *find_softmax(const Edge *weights, bool *zero_undefined_rows) {
    const Node *where = made_only_for(weights, OP_Where);
    if (!where)
        return made_only_for(weights, OP_Softmax);
    const Node *test = made_only_for(where->inputs[0], OP_IsNaN);
    double value;
    weights = where->inputs[2];
    *zero_undefined_rows = test && test->inputs[0] == weights && weights->use_count == 2 &&
                           match_scalar(where->inputs[1], weights, &value) && value == 0;
    return *zero_undefined_rows ? made_by(weights, OP_Softmax) : NULL;
}

/* Where one instruction multiplies bytes, two integer products beat the float core by more than fusing saves.
 */
static bool is_faster_in_integers(const Match *match) {
    ByteQuantization q;
    bool has_bytes = match->params.roundings.weights.step != 0;
    for (int i = FUSED_Q; i <= FUSED_V; i++)
        has_bytes &= match_quantization(match->inputs[i]->producer, OP_DequantizeLinear, &q);
    return has_bytes &&
           isa_features(isa_active) & (FEATURE_AVX_VNNI | FEATURE_AVX512_VNNI | FEATURE_NEON_DOT);
}

static Edge *emit_attention(Compiler *compiler, const Node *product) {
    Match match = {{.rank = edge_rank(product->inputs[1]), .output_axes = {0, 1, 2, 3}}};
    const int rank = match.params.rank;
    AttentionRoundings *roundings = &match.params.roundings;
    Edge *weights = product->inputs[0];
    take_rounding(&weights, 1, &roundings->weights);
    const Node *softmax = find_softmax(weights, &match.params.zero_undefined_rows);
    if (!softmax || rank < 3 || rank > ATTENTION_MAX_RANK)
        return NULL;
    Edge *scores = softmax->inputs[0];
    take_rounding(&scores, 1, &roundings->masked);
    const int64_t axis = ((const SoftmaxAttrs *)softmax->attrs)->axis;
    if ((axis != -1 && axis != rank - 1) || !match_sum(&match, scores, FUSED_MASK, match_filled_scores) ||
        !take_operand(&match, FUSED_V, product->inputs[1], NULL) || is_faster_in_integers(&match))
        return NULL;
    match.params.scale = (float)match.scale;
    match.params.rounds = roundings->scaled[1].step || roundings->masked.step || roundings->weights.step;
    return emit_fused(compiler, &fused_attention_impl, (Edges){match.inputs, COUNT_OF(match.inputs)},
                      &match.params, sizeof match.params, tensor_type(ONNXD_FLOAT));
}

static Edge *absorb_transpose(Node *transpose) {
    Edge *x = transpose->inputs[0];
    int axes[MAX_RANK], rank;
    if (!x->producer || x->producer->impl != &fused_attention_impl || !edge_only_reader(x) ||
        !match_transpose(transpose, axes, &rank))
        return NULL;
    FusedAttention *params = x->producer->params, before = *params;
    if (rank != params->rank || axes[rank - 1] != rank - 1)
        return NULL;
    for (int i = 0; i < rank; i++)
        params->output_axes[i] = before.output_axes[axes[i]];
    x->known = NULL;
    return x;
}

Status fuse_attention(Node *node, Compiler *compiler) {
    Edge *fused = NULL;
    if (node_is(node, OP_MatMul) && is_float_tensor(node->outputs[0]))
        fused = emit_attention(compiler, node);
    else if (node_is(node, OP_Transpose))
        fused = absorb_transpose(node);
    if (fused)
        emit_output(compiler, 0, fused);
    return OK;
}
