/* CausalConvWithState: a depthwise convolution over the past samples followed by the new ones. */
#include "engine/ops/attention/heads.h"
#include "kernels/vector/vector.h"

enum { IN_X, IN_WEIGHT, IN_BIAS, IN_PAST };

typedef struct {
    int64_t dilation;
    bool has_swish;
} CausalConvParams;

static Status causal_prepare(Node *node, Compiler *compiler) {
    const CausalConvWithStateAttrs *attrs = node->attrs;
    CausalConvParams *settings;
    int activation;
    TRY(OP_PARAMS(node, compiler, settings));
    TRY(OP_CHOICE("activation", attrs->activation, &activation, "none", "silu", "swish"));
    *settings = (CausalConvParams){attrs->has.dilation ? attrs->dilation : 1, activation != 0};
    return settings->dilation < 1
               ? invalid_model("dilation %lld is not positive", (long long)settings->dilation)
               : OK;
}

static Status causal_shape(OpCall *call) {
    const Shape *x = &call->in[IN_X]->shape, *w = &call->in[IN_WEIGHT]->shape;
    const int64_t dilation = ((const CausalConvParams *)call->params)->dilation;
    if (x->rank != 3 || w->rank != 3 || w->dims[0] != x->dims[1] || w->dims[1] != 1 || w->dims[2] < 1)
        return invalid_input(
            "the input %s and weight %s are not [batch, channels, length] and [channels, 1, taps]",
            SHAPE_TEXT(x), SHAPE_TEXT(w));
    if (w->dims[2] - 1 > SHAPE_MAX_ELEMENTS / dilation)
        return invalid_input("%lld taps with dilation %lld reach too far", (long long)w->dims[2],
                             (long long)dilation);
    const Shape state = *SHAPE(x->dims[0], x->dims[1], (w->dims[2] - 1) * dilation);
    TRY(expect_shape(call->in[IN_BIAS], "bias", SHAPE(x->dims[1])));
    TRY(expect_shape(call->in[IN_PAST], "past_state", &state));
    TRY(op_set_shape(call, 1, &state));
    return op_same_shape(call);
}

static void causal_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const CausalConvParams *settings = call->params;
    const Value *x = call->in[IN_X], *bias = call->in[IN_BIAS], *past = call->in[IN_PAST];
    const size_t length = x->shape.dims[2], taps = call->in[IN_WEIGHT]->shape.dims[2];
    const size_t history = (taps - 1) * settings->dilation;
    float *samples = tile.scratch, *results = call->out[0]->f32;
    for (size_t row = tile.begin; row < tile.end; row++) {
        const size_t channel = row % x->shape.dims[1];
        for (size_t i = 0; i < history; i++)
            samples[i] = past ? past->f32[row * history + i] : 0;
        memcpy(samples + history, x->f32 + row * length, length * sizeof *samples);
        memcpy(call->out[1]->f32 + row * history, samples + length, history * sizeof *samples);
        const float *weights = call->in[IN_WEIGHT]->f32 + channel * taps;
        float *y = results + row * length;
        vector_kernels()->affine(samples, weights[0], bias ? bias->f32[channel] : 0, y, length);
        for (size_t tap = 1; tap < taps; tap++)
            vector_kernels()->accumulate(samples + tap * settings->dilation, weights[tap], y, length);
    }
    results += tile.begin * length;
    if (settings->has_swish)
        vector_kernels()->activate((Activation){ACTIVATION_SWISH, 1}, results, results,
                                   (tile.end - tile.begin) * length);
}

static Status causal_run(OpCall *call) {
    const int64_t *x = call->in[IN_X]->shape.dims, taps = call->in[IN_WEIGHT]->shape.dims[2];
    const size_t samples = (taps - 1) * ((const CausalConvParams *)call->params)->dilation + x[2];
    return op_parallel_scratch(call, x[0] * x[1], (double)samples + taps * (10 + 0.2 * x[2]),
                               samples * sizeof(float), causal_tile, call);
}

static const OpImpl rows[] = {
    {OP_CausalConvWithState, .flags = OP_HALF_VIA_F32, .prepare = causal_prepare, .shape = causal_shape,
     .run = causal_run},
};
OP_FAMILY(causal_conv, rows);
