/* Dropout. It trains only when its training_mode input says so: as in ONNX Runtime, the versions that have
 * no such input always pass their data through. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/arguments.h"

static Status share_shape(OpCall *call) {
    TRY(require_single(call->in[0], "ratio"));
    TRY(require_single(call->in[1], "training_mode"));
    return op_set_shape(call, 0, SCALAR_SHAPE);
}

static Status share_run(OpCall *call) {
    const double ratio = call->in[0] ? tensor_double(call->in[0], 0) : 0.5;
    const double share = call->in[1]->u8[0] ? ratio : 0;
    if (!(share >= 0 && share < 1))
        return invalid_input("ratio %g is outside [0, 1)", share);
    call->out[0]->f64[0] = share;
    return OK;
}

/* The share of elements to drop, from ratio and training_mode. */
static const OpImpl dropped_share = {.name = "DropoutShare", .shape = share_shape, .run = share_run};

static void emit_training(const Node *node, Compiler *compiler) {
    const DropoutAttrs *attrs = node->attrs;
    const DType dtype = node->inputs[0]->type.dtype, wide = dtype == ONNXD_DOUBLE ? dtype : ONNXD_FLOAT;
    Edge *x = emit_cast(compiler, node->inputs[0], wide);
    Edge *exact_share = emit_fused(compiler, &dropped_share, EDGES(node->inputs[1], node->inputs[2]), NULL, 0,
                                   tensor_type(ONNXD_DOUBLE));
    Edge *share = emit_cast(compiler, exact_share, wide);
    Edge *noise = emit(compiler, OP_RandomUniformLike, EDGES(x),
                       ATTRS(ATTR_IF(attrs->has.seed, FLOAT_ATTR("seed", (float)attrs->seed))));
    Edge *mask = EMIT(compiler, OP_GreaterOrEqual, noise, share);
    Edge *kept_share = EMIT(compiler, OP_Sub, emit_scalar(compiler, wide, 1), share);
    Edge *kept = EMIT(compiler, OP_Mul, x, emit_cast(compiler, mask, wide));
    emit_output(compiler, 0, emit_cast(compiler, EMIT(compiler, OP_Div, kept, kept_share), dtype));
    emit_output(compiler, 1, mask);
}

static Status dropout_expand(Node *node, Compiler *compiler) {
    const Value *training = node_constant(node, 2);
    if (node_input(node, 2) && !(training && training->count == 1 && !training->u8[0])) {
        emit_training(node, compiler);
        return OK;
    }
    Edge *x = node->inputs[0];
    const Edge *mask = node_output(node, 1);
    emit_output(compiler, 0, x);
    if (mask) {
        Edge *one = emit_scalar(compiler, mask->type.dtype, 1);
        emit_output(compiler, 1, EMIT(compiler, OP_Expand, one, EMIT(compiler, OP_Shape, x)));
    }
    return OK;
}

/* ---- Rules ---- */

static Status dropout_10(Raising *raising) {
    if (raising_output_is_read(raising, 1))
        return changed_meaning(raising, "its mask is a bool from opset 10 on");
    raising->node->output_count = 1;
    return OK;
}

static Status dropout_12(Raising *raising) {
    return attribute_move_to_input(raising, "ratio", 1);
}

static const OpImpl rows[] = {
    {OP_Dropout, .expand = dropout_expand,
     .rules = RULES(.versions = VERSION_CHANGES({7, drop_is_test}, {10, dropout_10}, {12, dropout_12}))},
};
OP_FAMILY(dropout, rows);
