/* The normalizations that take their statistics from a contiguous row: layer, RMS, instance and group. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/fused/weighted.h"
#include "engine/ops/real.h"
#include "kernels/vector/vector.h"

#include <inttypes.h>
#include <math.h>

enum { X, SCALE, BIAS };

typedef struct {
    double mean, inverse_deviation;
} Moments;

static Moments row_moments(const Value *x, size_t first, size_t length, double epsilon, bool uncentred) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < length && !uncentred; i++)
        sum += real_element(x, first + i);
    const double mean = sum / length;
    for (size_t i = 0; i < length; i++) {
        const double centred = real_element(x, first + i) - mean;
        squares += centred * centred;
    }
    return (Moments){mean, 1 / sqrt(squares / length + epsilon)};
}

/* ---- Over the last axes ---- */

typedef struct {
    size_t rows, length;
    bool vectorized; /* all is float, and scale and bias each hold one row */
} Layers;

static Status layer_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const int64_t stash_type = ((const LayerNormalizationAttrs *)node->attrs)->stash_type;
    if (node->output_count > 1 && stash_type != ONNXD_FLOAT && stash_type != ONNXD_DOUBLE &&
        stash_type != ONNXD_BFLOAT16 && stash_type != ONNXD_FLOAT16)
        return invalid_model("stash_type %" PRId64 " is not a floating-point type", stash_type);
    for (size_t i = 1; i < node->output_count; i++)
        TRY(op_set_dtype(node, i, stash_type));
    return OK;
}

static bool is_float_row(const Value *parameter, const Shape *x, int axis) {
    const Shape *shape = &parameter->shape;
    const int64_t length = shape_product(x, axis, x->rank);
    return parameter->dtype == ONNXD_FLOAT && parameter->count == (size_t)length &&
           shape_product(shape, MAX(shape->rank - (x->rank - axis), 0), shape->rank) == length;
}

static Status layer_shape(OpCall *call) {
    const Shape *x = &call->in[X]->shape;
    int axis;
    TRY(resolve_axis(((const LayerNormalizationAttrs *)call->attrs)->axis, x->rank, &axis));
    Layers *layers;
    TRY(OP_STATE(call, layers));
    *layers = (Layers){shape_product(x, 0, axis), shape_product(x, axis, x->rank),
                       call->in[X]->dtype == ONNXD_FLOAT};
    for (int i = SCALE; i <= BIAS && call->in[i]; i++) {
        const Value *parameter = call->in[i];
        /* ONNX Runtime also takes a row that is flattened. */
        const bool flat = parameter->shape.rank == 1 && parameter->count == layers->length;
        if (!flat && !shape_broadcasts_to(&parameter->shape, x))
            return invalid_input("the %s of shape %s does not broadcast to the input",
                                 i == SCALE ? "scale" : "bias", SHAPE_TEXT(&parameter->shape));
        layers->vectorized &= is_float_row(parameter, x, axis);
    }
    Shape statistics = *x;
    for (int i = axis; i < x->rank; i++)
        statistics.dims[i] = 1;
    TRY(op_set_shape(call, 1, &statistics));
    TRY(op_set_shape(call, 2, &statistics));
    return op_same_shape(call);
}

/* The element of scale or bias that meets the input's element number `flat`. */
static double parameter_at(const Value *parameter, const Shape *x, size_t flat) {
    const Shape *shape = &parameter->shape;
    if (shape->rank == 1)
        return real_element(parameter, flat % parameter->count);
    size_t offset = 0, stride = 1;
    for (int back = 1; back <= shape->rank; back++) {
        const size_t size = shape->dims[shape->rank - back];
        offset += flat % size * stride;
        stride *= size;
        flat /= x->dims[x->rank - back];
    }
    return real_element(parameter, offset);
}

static Moments normalize_in_double(const OpCall *call, const NormParams *params, size_t first,
                                   size_t length) {
    const Value *x = call->in[X], *bias = call->in[BIAS];
    const Moments moments = row_moments(x, first, length, params->epsilon, params->uncentred);
    for (size_t i = first; i < first + length; i++) {
        const double normal = (real_element(x, i) - moments.mean) * moments.inverse_deviation;
        real_set(call->out[0]->dtype, call->out[0]->data, i,
                 normal * parameter_at(call->in[SCALE], &x->shape, i) +
                     (bias ? parameter_at(bias, &x->shape, i) : 0));
    }
    return moments;
}

static void layer_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Layers *layers = call->state;
    const bool uncentred = !node_is(call->node, OP_LayerNormalization);
    const NormParams params = {call->in[SCALE]->f32, call->in[BIAS] ? call->in[BIAS]->f32 : NULL,
                               ((const LayerNormalizationAttrs *)call->attrs)->epsilon, uncentred};
    Value *means = uncentred ? NULL : call->out[1], *inverse_deviations = call->out[uncentred ? 1 : 2];
    for (size_t row = tile.begin; row < tile.end; row++) {
        const size_t first = row * layers->length;
        Moments moments;
        if (layers->vectorized) {
            const NormStats stats = vector_kernels()->normalize(&params, call->in[X]->f32 + first,
                                                                call->out[0]->f32 + first, layers->length);
            moments = (Moments){stats.mean, stats.inverse_deviation};
        } else {
            moments = normalize_in_double(call, &params, first, layers->length);
        }
        if (means)
            real_set(means->dtype, means->data, row, moments.mean);
        if (inverse_deviations)
            real_set(inverse_deviations->dtype, inverse_deviations->data, row, moments.inverse_deviation);
    }
}

static Status layer_run(OpCall *call) {
    const Layers *layers = call->state;
    return op_parallel(call, layers->rows, 60 + (layers->vectorized ? 0.5 : 30) * layers->length, layer_tile,
                       call);
}

/* ---- Over groups of channels ---- */

typedef struct {
    size_t groups, channels, inner; /* `channels` of one group */
    bool group_parameters;          /* scale and bias are per group, as in opset 18 */
    float epsilon;
} NormGroups;

static Status group_shape(OpCall *call) {
    const Shape *x = &call->in[X]->shape;
    if (x->rank < 2)
        return invalid_input("the input needs a batch axis and a channel axis");
    const int64_t channels = x->dims[1];
    NormGroups *groups;
    TRY(OP_STATE(call, groups));
    if (node_is(call->node, OP_InstanceNormalization)) {
        *groups =
            (NormGroups){channels, 1, .epsilon = ((const InstanceNormalizationAttrs *)call->attrs)->epsilon};
    } else {
        const GroupNormalizationAttrs *attrs = call->attrs;
        if (attrs->num_groups < 1 || channels % attrs->num_groups)
            return invalid_input("%" PRId64 " channels do not divide into %" PRId64 " groups", channels,
                                 attrs->num_groups);
        *groups = (NormGroups){attrs->num_groups, channels / attrs->num_groups,
                               .group_parameters = node_version(call->node) < 21, .epsilon = attrs->epsilon};
    }
    groups->inner = shape_product(x, 2, x->rank);
    const size_t count = groups->group_parameters ? groups->groups : (size_t)channels;
    if (call->in[SCALE]->count != count || call->in[BIAS]->count != count)
        return invalid_input("the scale and the bias need %zu elements each", count);
    return op_same_shape(call);
}

static void standardize(const Value *x, Value *y, size_t first, size_t length, float epsilon) {
    if (x->dtype == ONNXD_FLOAT) {
        vector_kernels()->normalize(&(NormParams){.epsilon = epsilon}, x->f32 + first, y->f32 + first,
                                    length);
        return;
    }
    const Moments moments = row_moments(x, first, length, epsilon, false);
    for (size_t i = first; i < first + length; i++)
        y->f64[i] = (x->f64[i] - moments.mean) * moments.inverse_deviation;
}

static void group_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const NormGroups *groups = call->state;
    const size_t length = groups->channels * groups->inner;
    Value *y = call->out[0];
    for (size_t row = tile.begin; row < tile.end; row++) {
        standardize(call->in[X], y, row * length, length, groups->epsilon);
        const size_t group = row % groups->groups;
        for (size_t i = 0; i < groups->channels; i++) {
            const size_t at = groups->group_parameters ? group : group * groups->channels + i;
            void *plane = element_at(y->dtype, y->data, row * length + i * groups->inner);
            real_affine(y->dtype, plane, real_element(call->in[SCALE], at), real_element(call->in[BIAS], at),
                        plane, groups->inner);
        }
    }
}

static Status group_run(OpCall *call) {
    const NormGroups *groups = call->state;
    const size_t length = groups->channels * groups->inner;
    return op_parallel(call, call->in[X]->count / length, 60.0 + length, group_tile, call);
}

/* Outputs after the first are statistics. */
static bool infer_layer_norm(Inference *in) {
    Symbolic *out = in->out;
    const int first = axis_within(((const LayerNormalizationAttrs *)in->node->attrs)->axis, out->rank);
    if (first < 0)
        return false;
    for (int axis = first; axis < out->rank && in->position; axis++)
        out->dims[axis] = size_of(1);
    out->worked_axes = AXES_FROM(first) | axes_spanned(node_input(in->node, 1), out->rank) |
                       axes_spanned(node_input(in->node, 2), out->rank);
    return true;
}

static uint32_t layer_row_inputs(const Node *node) {
    for (size_t i = SCALE; i < node->input_count; i++)
        if (node->inputs[i] && !(node_constant(node, i) && node_constant(node, i)->shape.rank <= 1))
            return 0;
    return ((const LayerNormalizationAttrs *)node->attrs)->axis == -1 ? INPUT_BIT(X) : 0;
}

static Status move_instance_norm(Node *node, Compiler *compiler) {
    move_normalization(compiler, node, node->inputs[X], edge_dim(node->inputs[X], 1),
                       ((const InstanceNormalizationAttrs *)node->attrs)->epsilon);
    return OK;
}

static Status move_group_normalization(Node *node, Compiler *compiler) {
    const GroupNormalizationAttrs *attrs = node->attrs;
    move_normalization(compiler, node, node->inputs[X], attrs->num_groups, attrs->epsilon);
    return OK;
}

#define LAYER_NORM(id)                                                                                      \
    {                                                                                                       \
        id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(X), .types = layer_types, .shape = layer_shape, \
            .run = layer_run, .rules = RULES(infer_layer_norm, .row_inputs = layer_row_inputs)              \
    }
#define GROUP_NORM(id, its_rules)                                                                       \
    {                                                                                                   \
        id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(X), .shape = group_shape, .run = group_run, \
            .rules = (its_rules)                                                                        \
    }

static const OpImpl rows[] = {
    LAYER_NORM(OP_LayerNormalization),
    LAYER_NORM(OP_RMSNormalization),
    LAYER_NORM(OP_SimplifiedLayerNormalization),
    GROUP_NORM(OP_InstanceNormalization, RULES(infer_on_samples, .channels_last = move_instance_norm)),
    GROUP_NORM(OP_GroupNormalization,
               RULES(infer_on_samples, .channels_last = move_group_normalization,
                     .versions = VERSION_CHANGES(
                         {21, .obstacle = "its scale and bias are for each channel from opset 21 on"}))),
};
OP_FAMILY(layer_norm, rows);
