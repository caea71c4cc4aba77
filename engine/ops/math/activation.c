/* Activations, Clip and the gated units. */
#include "engine/ops/math/activation.h"

#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/math/unary.h"

#include <float.h>
#include <math.h>

static double clip(double x, double low, double high) {
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

DEFINE_INTEGERS(relu, negative ? 0 : x)
DEFINE_DOUBLES(clip, clip(x, alpha, beta))
DEFINE_DOUBLES(leaky_relu, x < 0 ? alpha * x : x)
DEFINE_DOUBLES(hard_sigmoid, clip(alpha *x + beta, 0, 1))
DEFINE_DOUBLES(hard_swish, (x * clip(alpha * x + beta, 0, 1)))
DEFINE_DOUBLES(sigmoid, sigmoid(x))
DEFINE_DOUBLES(swish, (x * sigmoid(alpha * x)))
DEFINE_DOUBLES(tanh, tanh(x))
DEFINE_DOUBLES(gelu, 0.5 * x * erfc(-x * M_SQRT1_2))
DEFINE_DOUBLES(gelu_tanh, (x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x))))
DEFINE_DOUBLES(elu, (x < 0 ? alpha * expm1(x) : x) * beta)
DEFINE_DOUBLES(celu, x < 0 ? alpha * expm1(x / alpha) : x)
DEFINE_DOUBLES(softplus, softplus(x))
DEFINE_DOUBLES(softsign, x / (1 + fabs(x)))
DEFINE_DOUBLES(mish, (x * tanh(softplus(x))))
DEFINE_DOUBLES(thresholded_relu, x > alpha ? x : 0)
DEFINE_DOUBLES(shrink, x<-alpha ? x + beta : x> alpha ? x - beta : 0)

/* ---- Attributes ---- */

static Status set_unary(Node *node, Compiler *compiler, Unary unary) {
    Unary *params;
    TRY(OP_PARAMS(node, compiler, params));
    *params = unary;
    return OK;
}

#define DEFINE_PREPARE(name, Attrs, alpha_value, beta_value)       \
    static Status name##_prepare(Node *node, Compiler *compiler) { \
        const Attrs *attrs = node->attrs;                          \
        Unary unary = *(const Unary *)node->impl->family;          \
        unary.alpha = alpha_value;                                 \
        unary.beta = beta_value;                                   \
        return set_unary(node, compiler, unary);                   \
    }
DEFINE_PREPARE(leaky_relu, LeakyReluAttrs, attrs->alpha, 0)
DEFINE_PREPARE(hard_sigmoid, HardSigmoidAttrs, attrs->alpha, attrs->beta)
DEFINE_PREPARE(swish, SwishAttrs, attrs->alpha, 0)
DEFINE_PREPARE(elu, EluAttrs, attrs->alpha, 1)
DEFINE_PREPARE(selu, SeluAttrs, attrs->alpha, attrs->gamma)
DEFINE_PREPARE(thresholded_relu, ThresholdedReluAttrs, attrs->alpha, 0)
DEFINE_PREPARE(shrink, ShrinkAttrs, attrs->lambd, attrs->bias)

static Status celu_prepare(Node *node, Compiler *compiler) {
    const float alpha = ((const CeluAttrs *)node->attrs)->alpha;
    const Unary unary = {
        .kernel = alpha > 0 ? UNARY_CELU : UNARY_NONE, .doubles = celu_doubles, .alpha = alpha};
    return set_unary(node, compiler, unary);
}

static Status gelu_prepare(Node *node, Compiler *compiler) {
    static const Unary forms[] = {{.activation = ACTIVATION_GELU, .doubles = gelu_doubles},
                                  {.activation = ACTIVATION_GELU_TANH, .doubles = gelu_tanh_doubles}};
    int form;
    TRY(OP_CHOICE("approximate", ((const GeluAttrs *)node->attrs)->approximate, &form, "none", "tanh"));
    return set_unary(node, compiler, forms[form]);
}

/* ---- Clip ---- */

/* Integers become Max and Min, which keep all 64 bits. */
static Status clip_expand(Node *node, Compiler *compiler) {
    Edge *x = node->inputs[0];
    if (dtype_table[x->type.dtype].is_float)
        return OK;
    if (node_input(node, 1))
        x = EMIT(compiler, OP_Max, x, node->inputs[1]);
    if (node_input(node, 2))
        x = EMIT(compiler, OP_Min, x, node->inputs[2]);
    emit_output(compiler, 0, x);
    return OK;
}

static Status set_bound(Node *node, Compiler *compiler, size_t position, float bound) {
    const DType dtype = node->inputs[0]->type.dtype;
    const double wide = bound;
    return op_set_constant(node, compiler, position, dtype, SCALAR_SHAPE,
                           dtype == ONNXD_FLOAT ? (const void *)&bound : &wide);
}

static Status clip_prepare(Node *node, Compiler *compiler) {
    const ClipAttrs *attrs = node->attrs;
    if (attrs->has.min)
        TRY(set_bound(node, compiler, 1, attrs->min));
    return attrs->has.max ? set_bound(node, compiler, 2, attrs->max) : OK;
}

static Status clip_shape(OpCall *call) {
    TRY(require_single(call->in[1], "min"));
    TRY(require_single(call->in[2], "max"));
    return op_same_shape(call);
}

/* A bound that is left out is the type's largest finite number. */
static Unary clip_between(DType dtype, const Value *low, const Value *high) {
    const double largest = dtype == ONNXD_FLOAT ? FLT_MAX : DBL_MAX;
    return (Unary){.activation = ACTIVATION_CLIP,
                   .doubles = clip_doubles,
                   .alpha = low ? tensor_double(low, 0) : -largest,
                   .beta = high ? tensor_double(high, 0) : largest};
}

static Status clip_run(OpCall *call) {
    const Unary unary = clip_between(call->in[0]->dtype, call->in[1], call->in[2]);
    return unary_apply(call, &unary, NULL);
}

/* ---- SwiGLU and GeGLU ---- */

static Status gated_shape(OpCall *call) {
    if (!shape_equal(&call->in[0]->shape, &call->in[1]->shape))
        return invalid_input("the gate and the value must have the same shape");
    return op_same_shape(call);
}

static Status gated_run(OpCall *call) {
    return unary_apply(call, call->params, call->in[1]);
}

/* ---- For passes and fused operators ---- */

static bool is_fixed_bound(const Edge *bound) {
    return !bound || (bound->constant && bound->constant->count == 1);
}

bool node_activation(const Node *node, Activation *activation) {
    if (!node || !node->impl || !node_input(node, 0) || node->inputs[0]->type.dtype != ONNXD_FLOAT)
        return false;
    Unary unary = {0};
    if (node->impl->run == unary_run)
        unary = *node_unary(node);
    else if (node_is(node, OP_Clip) && is_fixed_bound(node_input(node, 1)) &&
             is_fixed_bound(node_input(node, 2)))
        unary = clip_between(ONNXD_FLOAT, node_constant(node, 1), node_constant(node, 2));
    if (!unary.activation || unary.activation == ACTIVATION_ERF || unary.activation == ACTIVATION_EXP)
        return false;
    *activation = (Activation){unary.activation, unary.alpha, unary.beta};
    return true;
}

static Edge *emit_parameter(Compiler *compiler, Floats params, size_t index, const Edge *like) {
    return index < params.count ? emit_scalar(compiler, like->type.dtype, params.items[index]) : NULL;
}

Status emit_named_activation(Compiler *compiler, String name, Floats params, Edge *x, Edge **y) {
    static const struct {
        OpId op;
        const char *attributes[2];
    } activations[] = {
        {OP_Relu},
        {OP_Sigmoid},
        {OP_Tanh},
        {OP_Softplus},
        {OP_Softsign},
        {OP_HardSwish},
        {OP_LeakyRelu, {"alpha"}},
        {OP_Elu, {"alpha"}},
        {OP_ThresholdedRelu, {"alpha"}},
        {OP_HardSigmoid, {"alpha", "beta"}},
        {OP_Selu, {"alpha", "gamma"}},
    };
    *y = x;
    if (name.size == 0 || !x)
        return OK;
    if (string_is(name, "Clip")) {
        *y = EMIT(compiler, OP_Clip, x, emit_parameter(compiler, params, 0, x),
                  emit_parameter(compiler, params, 1, x));
        return OK;
    }
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (!string_is(name, schema_operators[activations[i].op].name))
            continue;
        Attribute attributes[2];
        size_t count = 0;
        for (; count < MIN(params.count, COUNT_OF(attributes)) && activations[i].attributes[count]; count++)
            attributes[count] = FLOAT_ATTR(activations[i].attributes[count], params.items[count]);
        *y = emit(compiler, activations[i].op, EDGES(x), (Attributes){attributes, count});
        return OK;
    }
    return unsupported("the fused activation '%.*s' is not supported", STRING_ARGS(name));
}

/* ---- Rules ---- */

static Status clip_11(Raising *raising) {
    TRY(attribute_move_to_typed_input(raising, "min", 1));
    return attribute_move_to_typed_input(raising, "max", 2);
}

static Status selu_6(Raising *raising) {
    const Schema *first = schema_operators[OP_Selu].versions;
    for (const AttrSchema *old = first->attributes; old < first->attributes + first->attribute_count; old++)
        if (old->has_default && !node_def_attribute(raising->node, old->name))
            TRY(attribute_put(raising, raising->node, (Attribute){old->name, old->type, old->default_value}));
    return OK;
}

#define ACTIVATION(id, kind, name) \
    UNARY(id, .activation = kind, .doubles = name##_doubles), .rules = ANY_LAYOUT_RULES
#define KERNEL(id, kind, name) UNARY(id, .kernel = kind, .doubles = name##_doubles)
#define GATED(id)                                                                                \
    id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0) | INPUT_BIT(1), .shape = gated_shape, \
        .run = gated_run

static const OpImpl rows[] = {
    {UNARY(OP_Relu, .activation = ACTIVATION_CLIP, .doubles = clip_doubles, .integers = relu_integers,
           .beta = INFINITY),
     .rules = ANY_LAYOUT_RULES},
    {ACTIVATION(OP_LeakyRelu, ACTIVATION_LEAKY_RELU, leaky_relu), .prepare = leaky_relu_prepare},
    {ACTIVATION(OP_HardSigmoid, ACTIVATION_HARD_SIGMOID, hard_sigmoid), .prepare = hard_sigmoid_prepare},
    {UNARY(OP_HardSwish, .activation = ACTIVATION_HARD_SWISH, .doubles = hard_swish_doubles, .alpha = 1.0 / 6,
           .beta = 0.5),
     .rules = ANY_LAYOUT_RULES},
    {ACTIVATION(OP_Sigmoid, ACTIVATION_SIGMOID, sigmoid)},
    {ACTIVATION(OP_Swish, ACTIVATION_SWISH, swish), .prepare = swish_prepare},
    {ACTIVATION(OP_Tanh, ACTIVATION_TANH, tanh)},
    {ACTIVATION(OP_Gelu, ACTIVATION_GELU, gelu), .prepare = gelu_prepare},
    {KERNEL(OP_Elu, UNARY_ELU, elu), .prepare = elu_prepare, .rules = ANY_LAYOUT_RULES},
    {KERNEL(OP_Selu, UNARY_ELU, elu), .prepare = selu_prepare,
     .rules = RULES(infer_elementwise, .channels_last = move_elementwise,
                    .versions = VERSION_CHANGES({6, selu_6}))},
    {KERNEL(OP_Celu, UNARY_CELU, celu), .prepare = celu_prepare, .rules = ELEMENTWISE_RULES},
    {KERNEL(OP_Softplus, UNARY_SOFTPLUS, softplus), .rules = ANY_LAYOUT_RULES},
    {KERNEL(OP_Softsign, UNARY_SOFTSIGN, softsign), .rules = ELEMENTWISE_RULES},
    {KERNEL(OP_Mish, UNARY_MISH, mish), .rules = ANY_LAYOUT_RULES},
    {KERNEL(OP_ThresholdedRelu, UNARY_THRESHOLDED_RELU, thresholded_relu),
     .prepare = thresholded_relu_prepare, .rules = ELEMENTWISE_RULES},
    {KERNEL(OP_Shrink, UNARY_NONE, shrink), .prepare = shrink_prepare, .rules = ELEMENTWISE_RULES},
    {OP_Clip, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0), .expand = clip_expand,
     .prepare = clip_prepare, .shape = clip_shape, .run = clip_run,
     .rules = RULES(infer_elementwise, .channels_last = move_elementwise,
                    .versions = VERSION_CHANGES({11, clip_11}))},
    {GATED(OP_SwiGLU), .family = &(const Unary){.activation = ACTIVATION_SWISH, .doubles = swish_doubles},
     .prepare = swish_prepare},
    {GATED(OP_GeGLU), .prepare = gelu_prepare},
};
OP_FAMILY(activation, rows);
