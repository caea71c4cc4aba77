/* BatchNormalization. Training mode expands into the batch's statistics and an inference node, so every node
 * that the passes see applies its five inputs as they are. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/op/stored_weights.h"
#include "engine/ops/fused/weighted.h"
#include "engine/ops/real.h"

#include <math.h>

enum { X, SCALE, BIAS, MEAN, VARIANCE };

/* The input as [batch, channels, inner]. */
typedef struct {
    size_t channels, inner;
} ChannelPlanes;

/* With spatial=0, before opset 9, every element of a sample has statistics of its own. */
static Status plan_planes(OpCall *call, bool per_element) {
    const Shape *x = &call->in[X]->shape;
    if (x->rank == 0)
        return invalid_input("the input is a scalar");
    const int split = per_element ? x->rank : MIN(x->rank, 2);
    ChannelPlanes *planes;
    TRY(OP_STATE(call, planes));
    *planes = (ChannelPlanes){shape_product(x, 1, split), shape_product(x, split, x->rank)};
    for (size_t i = SCALE; i < call->input_count; i++)
        if (call->in[i]->count != planes->channels)
            return invalid_input("a parameter has shape %s, but the input has %zu channels",
                                 SHAPE_TEXT(&call->in[i]->shape), planes->channels);
    return OK;
}

static bool is_per_element(const Node *node) {
    return node_version(node) < 9 && !((const BatchNormalizationAttrs *)node->attrs)->spatial;
}

static Status batch_norm_shape(OpCall *call) {
    TRY(plan_planes(call, is_per_element(call->node)));
    return op_same_shape(call);
}

typedef struct {
    const OpCall *call;
    char *scales, *shifts; /* for each channel, in the input's type */
} ChannelScaling;

static void plane_tile(void *argument, Tile tile) {
    const ChannelScaling *scaling = argument;
    const OpCall *call = scaling->call;
    const ChannelPlanes *planes = call->state;
    const DType dtype = call->in[X]->dtype;
    for (size_t plane = tile.begin; plane < tile.end; plane++) {
        const size_t channel = plane % planes->channels, first = plane * planes->inner;
        real_affine(dtype, element_at(dtype, call->in[X]->data, first),
                    real_get(dtype, scaling->scales, channel), real_get(dtype, scaling->shifts, channel),
                    element_at(dtype, call->out[0]->data, first), planes->inner);
    }
}

static void sample_tile(void *argument, Tile tile) {
    const ChannelScaling *scaling = argument;
    const OpCall *call = scaling->call;
    const size_t channels = ((const ChannelPlanes *)call->state)->channels;
    const DType dtype = call->in[X]->dtype;
    for (size_t sample = tile.begin; sample < tile.end; sample++)
        real_multiply_add(dtype, element_at(dtype, call->in[X]->data, sample * channels), scaling->scales,
                          scaling->shifts, element_at(dtype, call->out[0]->data, sample * channels),
                          channels);
}

static Status batch_norm_run(OpCall *call) {
    const BatchNormalizationAttrs *attrs = call->attrs;
    const ChannelPlanes *planes = call->state;
    const Value *x = call->in[X];
    ChannelScaling scaling = {call};
    TRY(OP_SCRATCH(call, scaling.scales, 2 * planes->channels * dtype_size(x->dtype)));
    scaling.shifts = element_at(x->dtype, scaling.scales, planes->channels);
    for (size_t i = 0; i < planes->channels; i++) {
        const double scale =
            real_element(call->in[SCALE], i) / sqrt(real_element(call->in[VARIANCE], i) + attrs->epsilon);
        real_set(x->dtype, scaling.scales, i, scale);
        real_set(x->dtype, scaling.shifts, i,
                 real_element(call->in[BIAS], i) - real_element(call->in[MEAN], i) * scale);
    }
    if (planes->inner == 1)
        return op_parallel(call, x->count / planes->channels, 10 + 0.5 * planes->channels, sample_tile,
                           &scaling);
    return op_parallel(call, x->count / planes->inner, 20 + 0.5 * planes->inner, plane_tile, &scaling);
}

/* ---- Training mode ---- */

/* For each channel of input 0, the mean of (x - centre) ^ power, shaped like the centres in input 1. */
typedef struct {
    bool per_element, variance; /* a mean takes only the shape of input 1 */
} MomentParams;

static Status moment_shape(OpCall *call) {
    TRY(plan_planes(call, ((const MomentParams *)call->params)->per_element));
    return op_set_shape(call, 0, &call->in[1]->shape);
}

static void moment_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const ChannelPlanes *planes = call->state;
    const bool variance = ((const MomentParams *)call->params)->variance;
    const size_t batch = call->in[X]->shape.dims[0];
    for (size_t channel = tile.begin; channel < tile.end; channel++) {
        const double centre = variance ? real_element(call->in[1], channel) : 0;
        double sum = 0;
        for (size_t sample = 0; sample < batch && planes->inner; sample++)
            for (size_t i = 0; i < planes->inner; i++) {
                const double term =
                    real_element(call->in[X], (sample * planes->channels + channel) * planes->inner + i) -
                    centre;
                sum += variance ? term * term : term;
            }
        call->out[0]->f64[channel] = sum / (batch * planes->inner);
    }
}

static Status moment_run(OpCall *call) {
    const size_t channels = call->out[0]->count;
    return op_parallel(call, channels, 4.0 * call->in[X]->count / channels, moment_tile, call);
}

static const OpImpl channel_moment = {
    .name = "ChannelMoment", .flags = OP_HALF_VIA_F32, .shape = moment_shape, .run = moment_run};

/* Before opset 14, asking for the statistics is what selects training mode. */
static bool is_training(const Node *node) {
    const BatchNormalizationAttrs *attrs = node->attrs;
    return node_version(node) >= 14 ? attrs->training_mode != 0 : !attrs->is_test && node->output_count > 1;
}

static Edge *emit_normalized(Compiler *compiler, const Node *node, Edge *mean, Edge *variance) {
    const float epsilon = ((const BatchNormalizationAttrs *)node->attrs)->epsilon;
    Edge *const *in = node->inputs;
    if (!is_per_element(node))
        return emit(compiler, OP_BatchNormalization, EDGES(in[X], in[SCALE], in[BIAS], mean, variance),
                    ATTRS(FLOAT_ATTR("epsilon", epsilon)));
    Edge *deviation = EMIT(compiler, OP_Sqrt,
                           EMIT(compiler, OP_Add, variance, emit_scalar(compiler, ONNXD_DOUBLE, epsilon)));
    Edge *centred = EMIT(compiler, OP_Sub, emit_cast(compiler, in[X], ONNXD_DOUBLE), mean);
    Edge *normal = emit_cast(compiler, EMIT(compiler, OP_Div, centred, deviation), in[X]->type.dtype);
    return EMIT(compiler, OP_Add, EMIT(compiler, OP_Mul, normal, in[SCALE]), in[BIAS]);
}

static Edge *emit_running(Compiler *compiler, Edge *former, Edge *current, double momentum) {
    Edge *kept = EMIT(compiler, OP_Mul, emit_cast(compiler, former, ONNXD_DOUBLE),
                      emit_scalar(compiler, ONNXD_DOUBLE, momentum));
    return EMIT(compiler, OP_Add, kept,
                EMIT(compiler, OP_Mul, current, emit_scalar(compiler, ONNXD_DOUBLE, 1 - momentum)));
}

static Status batch_norm_expand(Node *node, Compiler *compiler) {
    if (!is_training(node)) {
        for (size_t i = 1; i < node->output_count; i++)
            if (node->outputs[i])
                return invalid_model("output %zu exists only in training mode", i);
        return OK;
    }
    const float momentum = ((const BatchNormalizationAttrs *)node->attrs)->momentum;
    Edge *const *in = node->inputs;
    const Type type = tensor_type(ONNXD_DOUBLE);
    MomentParams params = {is_per_element(node), false};
    Edge *mean = emit_fused(compiler, &channel_moment, EDGES(in[X], in[MEAN]), &params, sizeof params, type);
    params.variance = true;
    Edge *variance = emit_fused(compiler, &channel_moment, EDGES(in[X], mean), &params, sizeof params, type);
    Edge *results[] = {emit_normalized(compiler, node, mean, variance),
                       emit_running(compiler, in[MEAN], mean, momentum),
                       emit_running(compiler, in[VARIANCE], variance, momentum), mean, variance};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (node_output(node, i))
            emit_output(compiler, i, emit_cast(compiler, results[i], node->outputs[i]->type.dtype));
    return OK;
}

/* ---- Rules ---- */

static bool has_channel_constants(const Node *norm, size_t *channels) {
    for (size_t i = 1; i <= 4; i++) {
        const Value *constant = node_constant(norm, i);
        if (!constant || constant->shape.rank != 1 || (i > 1 && constant->count != *channels))
            return false;
        *channels = constant->count;
    }
    return true;
}

#define FEWEST_CHANNELS_APART 8

/* Whether what is behind an exit may be a weighted operator, or a bias that will be folded into one. */
static bool may_take_scales(const Edge *exit) {
    const Node *source = exit->producer->inputs[0]->producer;
    return edge_only_reader(exit) &&
           (node_weighted(source) || node_is(source, OP_Add) || node_is(source, OP_Mul));
}

/* In inference it is a scale and a shift, which a Conv or Dense before it can then take in. */
static Status move_batch_norm(Node *norm, Compiler *compiler) {
    const BatchNormalizationAttrs *attrs = norm->attrs;
    Edge *x = norm->inputs[0];
    const int rank = exit_rank(x);
    size_t channels = 0;
    if ((!rank && edge_rank(x) != 2) || !is_float_tensor(x) || attrs->training_mode ||
        norm->output_count > 1 || !has_channel_constants(norm, &channels) ||
        edge_dim(x, 1) != (int64_t)channels)
        return OK;
    float *scales;
    TRY(ARENA_NEW(compiler->temporary, scales, 2 * channels));
    float *shifts = scales + channels;
    for (size_t i = 0; i < channels; i++) {
        const double scale = tensor_double(node_constant(norm, 1), i) /
                             sqrt(tensor_double(node_constant(norm, 4), i) + attrs->epsilon);
        scales[i] = (float)scale;
        shifts[i] = (float)(tensor_double(node_constant(norm, 2), i) -
                            scale * tensor_double(node_constant(norm, 3), i));
    }
    Edge *y = rank ? x->producer->inputs[0] : x;
    if (rank && channels >= FEWEST_CHANNELS_APART && !may_take_scales(x))
        y = emit_by_channel(compiler, y, rank, channels, 0, 0);
    y = EMIT(compiler, OP_Mul, y, emit_constant(compiler, ONNXD_FLOAT, SHAPE(channels), scales));
    y = EMIT(compiler, OP_Add, y, emit_constant(compiler, ONNXD_FLOAT, SHAPE(channels), shifts));
    if (rank)
        emit_exit(compiler, 0, y, rank);
    else
        emit_output(compiler, 0, y);
    return OK;
}

static Status batch_normalization_9(Raising *raising) {
    int64_t spatial;
    TRY(attribute_take_int(raising, "spatial", 1, &spatial));
    return spatial ? OK : changed_meaning(raising, "it has statistics for each position");
}

static Status batch_normalization_14(Raising *raising) {
    for (; raising->node->output_count > 1; raising->node->output_count--)
        if (*raising->node->outputs[raising->node->output_count - 1])
            return changed_meaning(raising, "it is in training mode");
    return OK;
}

/* In training mode, which works across the samples, the node is expanded before any rule sees it. */
static const OpImpl rows[] = {
    {OP_BatchNormalization, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(X), .expand = batch_norm_expand,
     .shape = batch_norm_shape, .run = batch_norm_run,
     .rules = RULES(infer_on_samples, .channels_last = move_batch_norm,
                    .versions = VERSION_CHANGES({7, drop_is_test}, {9, batch_normalization_9},
                                                {14, batch_normalization_14}))},
};
OP_FAMILY(batch_norm, rows);
