/* The scalings that ONNX had as experiments until opset 10, and that old models still hold. */
#include "engine/op/emit.h"

static Edge *emit_with(Compiler *compiler, OpId op, Edge *x, float number) {
    return x ? EMIT(compiler, op, x, emit_scalar(compiler, x->type.dtype, number)) : NULL;
}

static Edge *emit_scaled_input(Compiler *compiler, const Node *node, float scale) {
    return emit_with(compiler, OP_Mul, node_input(node, 0), scale);
}

static Status scale_expand(Node *node, Compiler *compiler) {
    const ScaleAttrs *attrs = node->attrs;
    emit_output(compiler, 0, emit_scaled_input(compiler, node, attrs->scale));
    return OK;
}

static Status affine_expand(Node *node, Compiler *compiler) {
    const AffineAttrs *attrs = node->attrs;
    Edge *scaled = emit_scaled_input(compiler, node, attrs->alpha);
    emit_output(compiler, 0, emit_with(compiler, OP_Add, scaled, attrs->beta));
    return OK;
}

static Status image_scaler_expand(Node *node, Compiler *compiler) {
    const ImageScalerAttrs *attrs = node->attrs;
    Edge *y = emit_scaled_input(compiler, node, attrs->scale);
    if (attrs->bias.count) {
        Edge *bias = emit_constant(compiler, ONNXD_FLOAT, SHAPE(attrs->bias.count, 1, 1), attrs->bias.items);
        y = EMIT(compiler, OP_Add, y, emit_cast(compiler, bias, node->inputs[0]->type.dtype));
    }
    emit_output(compiler, 0, y);
    return OK;
}

/* alpha f(beta x). The two operators have the same attributes. */
static Status expand_scaled_function(Node *node, Compiler *compiler, OpId function) {
    const ScaledTanhAttrs *attrs = node->attrs;
    if (!attrs->has.alpha || !attrs->has.beta)
        return invalid_model("alpha and beta must be given");
    Edge *y = EMIT(compiler, function, emit_scaled_input(compiler, node, attrs->beta));
    emit_output(compiler, 0, emit_with(compiler, OP_Mul, y, attrs->alpha));
    return OK;
}

static Status scaled_tanh_expand(Node *node, Compiler *compiler) {
    return expand_scaled_function(node, compiler, OP_Tanh);
}

static Status parametric_softplus_expand(Node *node, Compiler *compiler) {
    return expand_scaled_function(node, compiler, OP_Softplus);
}

static const OpImpl rows[] = {
    {OP_Affine, .expand = affine_expand},
    {OP_ImageScaler, .expand = image_scaler_expand},
    {OP_ParametricSoftplus, .expand = parametric_softplus_expand},
    {OP_Scale, .expand = scale_expand},
    {OP_ScaledTanh, .expand = scaled_tanh_expand},
};
OP_FAMILY(scaled, rows);
