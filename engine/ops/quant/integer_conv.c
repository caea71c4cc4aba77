/* QLinearConv with channels last and filters that were packed at load. The general one has to pack the
 * windows instead, on every run. */
#include "engine/ops/quant/integer_conv.h"

#include "engine/ops/fused/conv.h"
#include "engine/ops/quant/operands.h"

/* The inputs are QLinearConv's. */
enum { IN_X, IN_X_SCALE, IN_X_ZERO, IN_W, IN_W_SCALE, IN_W_ZERO, IN_Y_SCALE, IN_Y_ZERO, IN_BIAS, IN_COUNT };

typedef struct {
    ConvParams conv;
    IntegerTerms terms;
    const float *scales;
} IntegerConv;

bool integer_conv_has_channels_last_form(const Node *node) {
    const Value *w = node_is(node, OP_QLinearConv) ? node_constant(node, IN_W) : NULL;
    if (!w || w->shape.rank != 4 || !w->count || ((const ConvAttrs *)node->attrs)->group != 1)
        return false;
    for (size_t i = IN_X_SCALE; i < node->input_count; i++) {
        const Value *parameter = node_constant(node, i);
        const bool by_filter = i == IN_W_SCALE || i == IN_W_ZERO || i == IN_BIAS;
        if (i == IN_W || !node->inputs[i])
            continue;
        if (!parameter ||
            (parameter->count != 1 && !(by_filter && parameter->count == (size_t)w->shape.dims[0])))
            return false;
    }
    return true;
}

static size_t filter_index(const Value *parameter, size_t filter) {
    return parameter->count > 1 ? filter : 0;
}

static Status read_parameters(const Node *node, Compiler *compiler, IntegerConv *params) {
    const Value *w_scale = node_constant(node, IN_W_SCALE), *w_zero = node_constant(node, IN_W_ZERO),
                *bias = node_constant(node, IN_BIAS);
    const size_t filters = params->conv.weighted.channels;
    float *scales;
    int32_t *zeros, *addends;
    TRY(ARENA_NEW(compiler->arena, scales, filters));
    TRY(ARENA_NEW(compiler->arena, zeros, filters));
    TRY(ARENA_NEW(compiler->arena, addends, filters));
    bool symmetric = true;
    for (size_t i = 0; i < filters; i++) {
        scales[i] = node_constant(node, IN_X_SCALE)->f32[0] * w_scale->f32[filter_index(w_scale, i)] /
                    node_constant(node, IN_Y_SCALE)->f32[0];
        zeros[i] = zero_point(w_zero, filter_index(w_zero, i)) + right_shift(w_zero->dtype);
        addends[i] = bias ? bias->i32[filter_index(bias, i)] : 0;
        symmetric &= zeros[i] == 0;
    }
    params->scales = scales;
    params->terms = (IntegerTerms){.a_zero = zero_point(node_constant(node, IN_X_ZERO), 0) +
                                             left_shift(node->inputs[IN_X]->type.dtype),
                                   .b_zeros = symmetric ? NULL : zeros,
                                   .addend = {addends, 0, 1},
                                   .c_zero = zero_point(node_constant(node, IN_Y_ZERO), 0),
                                   .result = integer_result(node->outputs[0]->type.dtype)};
    return OK;
}

static Status integer_conv_pack(Node *node, Compiler *compiler) {
    IntegerConv *params = node->params;
    TRY(read_parameters(node, compiler, params));
    TRY(conv_store_filters(&params->conv, compiler, node_constant(node, IN_W)));
    return node_set_input(node, IN_W, NULL);
}

static Status integer_conv_shape(OpCall *call) {
    ConvPlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(conv_plan_channels_last(call, call->params, &call->in[IN_X]->shape, plan));
    return op_set_shape(call, 0, &plan->product);
}

/* The input as the kernel wants it: unsigned, and with each group's channels padded as the filters' are. */
typedef struct {
    const uint8_t *x;
    uint8_t *staged;
    size_t channels, padded;
    uint8_t flip, padding;
} Staging;

static void stage_tile(void *argument, Tile tile) {
    const Staging s = *(const Staging *)argument;
    if (s.channels == s.padded) {
        for (size_t i = tile.begin * s.channels; i < tile.end * s.channels; i++)
            s.staged[i] = s.x[i] ^ s.flip;
        return;
    }
    memset(s.staged + tile.begin * s.padded, s.padding, (tile.end - tile.begin) * s.padded);
    for (size_t channel = 0; channel < s.channels; channel++)
        for (size_t i = tile.begin; i < tile.end; i++)
            s.staged[i * s.padded + channel] = s.x[i * s.channels + channel] ^ s.flip;
}

static Status integer_conv_run(OpCall *call) {
    const IntegerConv *params = call->params;
    const Value *x = call->in[IN_X];
    Staging staging = {x->u8,
                       x->u8,
                       params->conv.inputs,
                       params->conv.packed->k / params->conv.taps,
                       (uint8_t)left_shift(x->dtype),
                       (uint8_t)params->terms.a_zero};
    if (staging.flip || staging.padded > staging.channels) {
        const size_t count = x->count / staging.channels;
        TRY(OP_SCRATCH(call, staging.staged, count * staging.padded));
        TRY(op_parallel(call, count, 2 + (double)staging.padded / 16, stage_tile, &staging));
    }
    return conv_run_products(call, &params->conv, call->state,
                             (PackedGemm){.a = staging.staged,
                                          .c = call->out[0]->data,
                                          .epilogue.scale = params->scales,
                                          .integers = &params->terms});
}

static const OpImpl integer_conv_impl = {.name = "IntegerConvChannelsLast",
                                         .pack = integer_conv_pack,
                                         .shape = integer_conv_shape,
                                         .run = integer_conv_run};

Edge *emit_integer_conv_channels_last(Compiler *compiler, const Node *conv, Edge *x) {
    const IntegerConv params = {conv_describe(conv, &node_constant(conv, IN_W)->shape)};
    Edge *inputs[IN_COUNT] = {x};
    for (size_t i = IN_X_SCALE; i < IN_COUNT; i++)
        inputs[i] = node_input(conv, i);
    return emit_fused(compiler, &integer_conv_impl, (Edges){inputs, IN_COUNT}, &params, sizeof params,
                      conv->outputs[0]->type);
}
