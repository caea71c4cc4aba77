/* ByChannel: an epilogue with no product before it, on a channels-last tensor that it may first standardize
 * in groups of channels. Batch, instance and group normalization become this, with what follows them folded
 * in.
 *
 * Each span of pixels gets its own means and centred squares, which are then joined in double. */
#include "engine/op/analysis/channels_last.h"
#include "engine/op/analysis/symbolic.h"
#include "engine/op/stored_weights.h"
#include "engine/ops/fused/weighted.h"
#include "kernels/conv/conv.h"

#include <math.h>

/* Fewer would leave most of each vector idle. */
#define FEWEST_CHANNELS 8
#define SPAN_FLOATS 8192
#define FEWEST_SPAN_PIXELS 64

typedef struct {
    Weighted weighted;
    size_t groups; /* 0 for no statistics */
    float epsilon;
} ByChannel;

Edge *emit_by_channel(Compiler *compiler, Edge *x, int rank, size_t channels, size_t groups, float epsilon) {
    const ByChannel params = {{channels, false, rank}, groups, epsilon};
    return emit_fused(compiler, &by_channel_impl, EDGES(x), &params, sizeof params, tensor_type(ONNXD_FLOAT));
}

/* A list with a value for each group, with each repeated for the group's channels. */
static Edge *emit_for_each_channel(Compiler *compiler, Edge *list, int64_t channels) {
    const int64_t count = (int64_t)list->constant->count;
    Edge *column = EMIT(compiler, OP_Reshape, list, emit_ints(compiler, INTS(count, 1)));
    return EMIT(compiler, OP_Reshape,
                EMIT(compiler, OP_Expand, column, emit_ints(compiler, INTS(count, channels / count))),
                emit_ints(compiler, INTS(channels)));
}

void move_normalization(Compiler *compiler, const Node *norm, Edge *x, int64_t groups, float epsilon) {
    const int rank = exit_rank(x);
    const int64_t channels = edge_dim(x, 1);
    const bool by_group = node_is(norm, OP_InstanceNormalization) || node_version(norm) < 21;
    if (!rank || !is_float_tensor(x) || channels < FEWEST_CHANNELS || groups < 1 || channels % groups)
        return;
    for (size_t i = 1; i <= 2; i++)
        if (!is_float_tensor(norm->inputs[i]) || !node_constant(norm, i) ||
            node_constant(norm, i)->count != (size_t)(by_group ? groups : channels))
            return;
    Edge *y = emit_by_channel(compiler, emit_entry(compiler, x, rank), rank, channels, groups, epsilon);
    y = EMIT(compiler, OP_Mul, y, emit_for_each_channel(compiler, norm->inputs[1], channels));
    emit_exit(compiler, 0,
              EMIT(compiler, OP_Add, y, emit_for_each_channel(compiler, norm->inputs[2], channels)), rank);
}

static Status by_channel_shape(OpCall *call) {
    const Weighted *params = call->params;
    const Shape *x = &call->in[WEIGHTED_X]->shape;
    if (x->rank != params->least_rank || (size_t)x->dims[x->rank - 1] != params->channels)
        return invalid_input("the input needs rank %d and %zu channels", params->least_rank,
                             params->channels);
    return weighted_set_shape(call, x);
}

typedef struct {
    const ByChannel *params;
    const float *x;
    float *y;
    Epilogue epilogue;
    size_t pixels, span, spans; /* of one image */
    float *moments;             /* [image][span][means, squares][channel] */
    float *terms;               /* [image][centres, scales][channel] */
} ChannelWork;

static size_t span_pixels(const ChannelWork *work, size_t item) {
    return MIN(work->span, work->pixels - item % work->spans * work->span);
}

static size_t span_start(const ChannelWork *work, size_t item) {
    return (item / work->spans * work->pixels + item % work->spans * work->span) *
           work->params->weighted.channels;
}

static void measure_spans(void *argument, Tile tile) {
    const ChannelWork *work = argument;
    const size_t channels = work->params->weighted.channels;
    for (size_t item = tile.begin; item < tile.end; item++)
        channel_kernels()->moments(work->x + span_start(work, item), span_pixels(work, item), channels,
                                   work->moments + 2 * item * channels,
                                   work->moments + (2 * item + 1) * channels);
}

static void join_spans(void *argument, Tile tile) {
    const ChannelWork *work = argument;
    const size_t channels = work->params->weighted.channels, groups = work->params->groups,
                 width = channels / groups;
    const double count = (double)work->pixels * (double)width,
                 last = (double)span_pixels(work, work->spans - 1);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t image = item / groups, first = item % groups * width;
        const float *moments = work->moments + 2 * image * work->spans * channels + first;
        const double origin = moments[0];
        double sum = 0, squares = 0;
        for (size_t span = 0; span < work->spans; span++, moments += 2 * channels) {
            const double pixels = span + 1 == work->spans ? last : (double)work->span;
            for (size_t i = 0; i < width; i++) {
                const double offset = moments[i] - origin;
                sum += pixels * offset;
                squares += pixels * offset * offset + moments[channels + i];
            }
        }
        const double factor = 1 / sqrt((squares - sum * sum / count) / count + work->params->epsilon);
        float *terms = work->terms + 2 * image * channels;
        for (size_t i = first; i < first + width; i++) {
            terms[i] = (float)(origin + sum / count);
            terms[channels + i] = (float)(factor * (work->epilogue.scale ? work->epilogue.scale[i] : 1));
        }
    }
}

static void finish_spans(void *argument, Tile tile) {
    const ChannelWork *work = argument;
    const size_t channels = work->params->weighted.channels;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t at = span_start(work, item);
        const float *centres = work->terms ? work->terms + 2 * (item / work->spans) * channels : NULL;
        Epilogue epilogue = epilogue_from(work->epilogue, 0, at);
        if (centres)
            epilogue.scale = centres + channels;
        channel_kernels()->finish(work->x + at, centres, epilogue, work->y + at, span_pixels(work, item),
                                  channels);
    }
}

static Status by_channel_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const ByChannel *params = call->params;
    const Value *x = call->in[WEIGHTED_X];
    const size_t channels = params->weighted.channels, images = params->groups ? x->shape.dims[0] : 1;
    ChannelWork work = {params,
                        x->f32,
                        y,
                        *epilogue,
                        x->count / channels / images,
                        MAX(SPAN_FLOATS / channels, (size_t)FEWEST_SPAN_PIXELS)};
    work.spans = CEIL_DIV(work.pixels, work.span);
    const size_t items = images * work.spans;
    const double cycles = 30 + 0.3 * (double)x->count / (double)items;
    if (params->groups) {
        TRY(OP_SCRATCH(call, work.moments, 2 * items * channels));
        TRY(OP_SCRATCH(call, work.terms, 2 * images * channels));
        TRY(op_parallel(call, items, cycles, measure_spans, &work));
        TRY(op_parallel(call, images * params->groups,
                        50 + 4.0 * (double)(work.spans * channels) / (double)params->groups, join_spans,
                        &work));
    }
    return op_parallel(call, items, cycles, finish_spans, &work);
}

static Status by_channel_run(OpCall *call) {
    return weighted_run(call, &call->in[WEIGHTED_X]->shape, by_channel_compute);
}

const OpImpl by_channel_impl = {.name = "ByChannel",
                                .in_place = INPUT_BIT(WEIGHTED_X) | INPUT_BIT(WEIGHTED_RESIDUAL),
                                .shape = by_channel_shape,
                                .run = by_channel_run};
