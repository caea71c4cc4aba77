/* RNN, GRU and LSTM: attributes, shapes and weights. */
#include "engine/ops/recurrent/recurrent.h"

#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/linalg/product.h"

#include <inttypes.h>
#include <math.h>

/* The attributes that the three operators have in common. */
typedef struct {
    String direction;
    Strings activations;
    Floats alphas, betas;
    float clip;
    int64_t hidden_size, layout;
} SharedAttrs;

#define SHARED_ATTRS(attrs)                                                                \
    ((SharedAttrs){(attrs)->direction, (attrs)->activations, (attrs)->activation_alpha,    \
                   (attrs)->activation_beta, (attrs)->has.clip ? (attrs)->clip : INFINITY, \
                   (attrs)->hidden_size, (attrs)->layout})

static SharedAttrs read_attributes(const Node *node, RecurrentParams *params) {
    if (node_is(node, OP_GRU)) {
        const GRUAttrs *attrs = node->attrs;
        params->linear_before_reset = attrs->linear_before_reset;
        return SHARED_ATTRS(attrs);
    }
    if (node_is(node, OP_LSTM)) {
        const LSTMAttrs *attrs = node->attrs;
        params->input_forget = attrs->input_forget;
        return SHARED_ATTRS(attrs);
    }
    return SHARED_ATTRS((const RNNAttrs *)node->attrs);
}

static Status read_functions(const CellKind *kind, const SharedAttrs *attrs, RecurrentParams *params) {
    const size_t count = params->directions * kind->function_count, given = attrs->activations.count;
    if (given == 0) {
        for (size_t i = 0; i < count; i++)
            params->functions[i] = kind->default_functions[i % kind->function_count];
        return OK;
    }
    /* RNN's own default lists both directions' whatever the direction. */
    if (given != count && given != MAX_DIRECTIONS * kind->function_count)
        return invalid_model("activations has %zu names, but needs %zu", given, count);
    return gate_functions_read(attrs->activations.items, count, attrs->alphas, attrs->betas,
                               params->functions);
}

static Status recurrent_prepare(Node *node, Compiler *compiler) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    RecurrentParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    const SharedAttrs attrs = read_attributes(node, params);
    int direction = FORWARD;
    if (!string_is(attrs.direction, "foward")) /* the first GRU's default, as its schema spells it */
        TRY(OP_CHOICE("direction", attrs.direction, &direction, "forward", "reverse", "bidirectional"));
    if (!(attrs.clip > 0))
        return invalid_model("clip is %g, but must be positive", attrs.clip);
    if (attrs.layout != 0 && attrs.layout != 1)
        return invalid_model("layout is %" PRId64 ", but must be 0 or 1", attrs.layout);
    params->directions = direction == BIDIRECTIONAL ? 2 : 1;
    params->reverse = direction == REVERSE;
    params->batch_first = attrs.layout;
    params->clip = attrs.clip;
    params->declared_hidden = attrs.hidden_size;
    return read_functions(node->impl->family, &attrs, params);
}

static Status check_shape(const char *name, const Shape *actual, const Shape *expected) {
    if (!shape_equal(actual, expected))
        return invalid_input("%s has shape %s, but needs %s", name, SHAPE_TEXT(actual), SHAPE_TEXT(expected));
    return OK;
}

static Status check_weights(const CellKind *kind, const RecurrentParams *params, const Shape *w,
                            const Shape *r) {
    if (w->rank != 3 || r->rank != 3)
        return invalid_input("W and R need rank 3, not %s and %s", SHAPE_TEXT(w), SHAPE_TEXT(r));
    const int64_t hidden = r->dims[2], width = kind->gates * hidden;
    if (params->declared_hidden && params->declared_hidden != hidden)
        return invalid_input("hidden_size is %" PRId64 ", but R has shape %s", params->declared_hidden,
                             SHAPE_TEXT(r));
    TRY(check_shape("R", r, SHAPE(params->directions, width, hidden)));
    TRY(check_shape("W", w, SHAPE(params->directions, width, w->dims[2])));
    TRY(product_check_size(width));
    return product_check_size(w->dims[2]);
}

/* From `count` rows of W or R. */
static Status lay_out_rows(Compiler *compiler, OpCall *call, Value *tensor, size_t first, size_t count,
                           CellWeights *weights) {
    const size_t k = tensor->shape.dims[2];
    *weights = (CellWeights){.k = k, .n = count};
    if (tensor->dtype == ONNXD_DOUBLE) {
        weights->transposed = tensor->f64 + first * k;
        return OK;
    }
    if (compiler)
        return store_matrices(compiler->weights, tensor,
                              (MatrixSource){first * k, 1, count, k, 1, true, compiler->route},
                              &weights->packed);
    PackedMatrix *packed;
    TRY(OP_SCRATCH(call, packed, 1));
    weights->packed = packed;
    return product_pack_scratch(call, (Matrix){tensor->f32 + first * k, k, true}, k, count, packed);
}

Status recurrent_lay_out(Compiler *compiler, OpCall *call, const CellKind *kind, Value *w, Value *r,
                         size_t direction, DirectionWeights *weights) {
    const size_t width = r->shape.dims[1], first = direction * width,
                 split = kind->recurrent_gates * r->shape.dims[2];
    TRY(lay_out_rows(compiler, call, w, first, width, &weights->input));
    TRY(lay_out_rows(compiler, call, r, first, split, &weights->recurrent));
    return split < width ? lay_out_rows(compiler, call, r, first + split, width - split, &weights->candidate)
                         : OK;
}

static Status recurrent_pack(Node *node, Compiler *compiler) {
    RecurrentParams *params = node->params;
    const CellKind *kind = node->impl->family;
    Value *w = node_constant(node, IN_W), *r = node_constant(node, IN_R);
    if (!w || !r || w->dtype != ONNXD_FLOAT)
        return OK;
    TRY(error_recode(check_weights(kind, params, &w->shape, &r->shape), ONNXD_INVALID_INPUT,
                     ONNXD_INVALID_MODEL));
    for (size_t i = 0; i < params->directions; i++)
        TRY(recurrent_lay_out(compiler, NULL, kind, w, r, i, &params->weights[i]));
    params->packed = true;
    params->w_shape = w->shape;
    params->r_shape = r->shape;
    TRY(node_set_input(node, IN_W, NULL));
    return node_set_input(node, IN_R, NULL);
}

static Status recurrent_shape(OpCall *call) {
    const RecurrentParams *params = call->params;
    const CellKind *kind = call->family;
    const Shape *x = &call->in[IN_X]->shape;
    const Shape *w = params->packed ? &params->w_shape : &call->in[IN_W]->shape;
    const Shape *r = params->packed ? &params->r_shape : &call->in[IN_R]->shape;
    TRY(check_weights(kind, params, w, r));
    if (x->rank != 3 || x->dims[2] != w->dims[2])
        return invalid_input("X has shape %s, but needs 3 axes with %" PRId64 " in the last", SHAPE_TEXT(x),
                             w->dims[2]);
    const int64_t steps = x->dims[params->batch_first], batch = x->dims[!params->batch_first];
    const int64_t directions = params->directions, hidden = r->dims[2], width = r->dims[1];
    const Shape *state =
        params->batch_first ? SHAPE(batch, directions, hidden) : SHAPE(directions, batch, hidden);
    TRY(expect_shape(call->in[IN_BIAS], "B", SHAPE(directions, 2 * width)));
    TRY(expect_shape(call->in[IN_LENGTHS], "sequence_lens", SHAPE(batch)));
    TRY(expect_shape(call->in[IN_H], "initial_h", state));
    TRY(expect_shape(call->in[IN_C], "initial_c", state));
    TRY(expect_shape(call->in[IN_PEEPHOLES], "P", SHAPE(directions, 3 * hidden)));
    TRY(product_check_size(steps * batch));
    if (params->batch_first && batch)
        TRY(product_check_size(steps * width));

    RecurrentSizes *sizes;
    TRY(OP_STATE(call, sizes));
    *sizes = (RecurrentSizes){steps, batch, x->dims[2], hidden};
    call->flops = 2.0 * directions * steps * batch * width * (x->dims[2] + hidden);
    TRY(op_set_shape(call, OUT_Y,
                     params->batch_first ? SHAPE(batch, steps, directions, hidden)
                                         : SHAPE(steps, directions, batch, hidden)));
    TRY(op_set_shape(call, OUT_H, state));
    return op_set_shape(call, OUT_C, state);
}

static const CellKind rnn = {1, 1, rnn_step, 1, {{GATE_TANH}}};
static const CellKind gru = {3, 2, gru_step, 2, {{GATE_SIGMOID}, {GATE_TANH}}};
static const CellKind lstm = {4, 4, lstm_step, 3, {{GATE_SIGMOID}, {GATE_TANH}, {GATE_TANH}}};

/* ---- Rules ---- */

static bool infer_recurrent(Inference *in) {
    const Node *node = in->node;
    const bool batch_first = node_is(node, OP_LSTM)  ? ((const LSTMAttrs *)node->attrs)->layout
                             : node_is(node, OP_GRU) ? ((const GRUAttrs *)node->attrs)->layout
                                                     : ((const RNNAttrs *)node->attrs)->layout;
    const int batch_axis = batch_first ? 0 : 1;
    const Size batch = edge_size(in->x, batch_axis), hidden = edge_size(node->inputs[2], 2);
    Symbolic *out = in->out;
    out->rank = 0;
    if (batch_first)
        append_size(out, batch);
    if (in->position == 0)
        append_size(out, edge_size(in->x, 1 - batch_axis));
    append_size(out, edge_size(node->inputs[1], 0));
    if (!batch_first)
        append_size(out, batch);
    out->worked_axes = ~AXIS_BIT(batch_axis);
    return append_size(out, hidden);
}

static const char *follow_recurrent(const Following *following) {
    const char *reason = NULL;
    for (size_t i = 0; i < following->node->input_count && !reason; i++) {
        if (i == IN_X || i == IN_LENGTHS || i == IN_H || i == IN_C)
            reason = require_rows(following, i, i == IN_LENGTHS ? 0 : following->in[0].axis);
        else if (!is_shared(following, i))
            reason = objection(following->in[i].kind);
    }
    return reason ? reason : require_untouched(following);
}

static Status drop_output_sequence(Raising *raising) {
    attribute_take(raising->node, "output_sequence");
    return OK;
}

#define RECURRENT(id, kind)                                                            \
    {                                                                                  \
        id, .flags = OP_HALF_VIA_F32, .family = &(kind), .prepare = recurrent_prepare, \
            .pack = recurrent_pack, .shape = recurrent_shape, .run = recurrent_unroll, \
            .rules = RULES(infer_recurrent, .rows = follow_recurrent,                  \
                           .versions = VERSION_CHANGES({7, drop_output_sequence}))     \
    }

static const OpImpl rows[] = {RECURRENT(OP_RNN, rnn), RECURRENT(OP_GRU, gru), RECURRENT(OP_LSTM, lstm)};
OP_FAMILY(recurrent, rows);
