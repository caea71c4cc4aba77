/* Constant and Identity, which leave no node behind, and Shape and Size, which planning folds. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"

static DType constant_dtype(const ConstantAttrs *attrs) {
    if (attrs->has.value || attrs->has.sparse_value)
        return (attrs->has.value ? attrs->value : attrs->sparse_value)->dtype;
    if (attrs->has.value_float || attrs->has.value_floats)
        return ONNXD_FLOAT;
    return attrs->has.value_int || attrs->has.value_ints ? ONNXD_INT64 : ONNXD_STRING;
}

static Status constant_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const ConstantAttrs *attrs = node->attrs;
    const int given = attrs->has.value + attrs->has.sparse_value + attrs->has.value_float +
                      attrs->has.value_floats + attrs->has.value_int + attrs->has.value_ints +
                      attrs->has.value_string + attrs->has.value_strings;
    if (given != 1)
        return invalid_model("exactly one value attribute is needed, but there are %d", given);
    op_set_type(node, 0, tensor_type(constant_dtype(attrs)));
    return OK;
}

static Edge *constant_edge(const ConstantAttrs *attrs, Compiler *compiler) {
    if (attrs->has.value || attrs->has.sparse_value)
        return emit_tensor(compiler, attrs->has.value ? attrs->value : attrs->sparse_value);
    if (attrs->has.value_float)
        return emit_constant(compiler, ONNXD_FLOAT, SCALAR_SHAPE, &attrs->value_float);
    if (attrs->has.value_int)
        return emit_constant(compiler, ONNXD_INT64, SCALAR_SHAPE, &attrs->value_int);
    if (attrs->has.value_string)
        return emit_constant(compiler, ONNXD_STRING, SCALAR_SHAPE, &attrs->value_string);
    if (attrs->has.value_floats)
        return emit_constant(compiler, ONNXD_FLOAT, SHAPE((int64_t)attrs->value_floats.count),
                             attrs->value_floats.items);
    if (attrs->has.value_ints)
        return emit_ints(compiler, attrs->value_ints);
    return emit_constant(compiler, ONNXD_STRING, SHAPE((int64_t)attrs->value_strings.count),
                         attrs->value_strings.items);
}

static Status constant_expand(Node *node, Compiler *compiler) {
    emit_output(compiler, 0, constant_edge(node->attrs, compiler));
    return OK;
}

static Status identity_expand(Node *node, Compiler *compiler) {
    emit_output(compiler, 0, node->inputs[0]);
    return OK;
}

static int64_t clamped_axis(int64_t axis, int rank) {
    const int64_t position = axis < 0 ? axis + rank : axis;
    return CLAMP(position, 0, rank);
}

static Status shape_shape(OpCall *call) {
    const ShapeAttrs *attrs = call->attrs;
    const int rank = call->in[0]->shape.rank;
    const int64_t count =
        (attrs->has.end ? clamped_axis(attrs->end, rank) : rank) - clamped_axis(attrs->start, rank);
    return op_set_shape(call, 0, SHAPE(MAX(count, 0)));
}

static Status shape_run(OpCall *call) {
    const ShapeAttrs *attrs = call->attrs;
    const Shape *shape = &call->in[0]->shape;
    memcpy(call->out[0]->data, shape->dims + clamped_axis(attrs->start, shape->rank),
           tensor_bytes(call->out[0]));
    return OK;
}

static Status size_shape(OpCall *call) {
    return op_set_shape(call, 0, SCALAR_SHAPE);
}

static Status size_run(OpCall *call) {
    const Shape *shape = &call->in[0]->shape;
    call->out[0]->i64[0] = shape_product(shape, 0, shape->rank);
    return OK;
}

/* ---- Rules ---- */

static bool infer_shape(Inference *in) {
    int start = 0, end = 0;
    const bool has_rank = in->out->rank >= 0;
    if (has_rank)
        shape_range(in->node, &start, &end);
    in->out->rank = 0;
    return append_size(in->out, has_rank ? size_of(end - start) : SIZE_UNKNOWN);
}

static Size shape_element(const Inference *in, int index) {
    int start, end;
    shape_range(in->node, &start, &end);
    return edge_size(in->node->inputs[0], start + index);
}

/* An exit is not worth making only to be measured. */
static Status move_shape(Node *node, Compiler *compiler) {
    const int rank = exit_rank(node->inputs[0]);
    if (!rank || edge_rank(node->inputs[0]) != rank)
        return OK;
    int start, end;
    int64_t axes[MAX_RANK];
    shape_range(node, &start, &end);
    for (int axis = start; axis < end; axis++)
        axes[axis - start] = axis_when_last(axis, rank);
    if (end > start)
        emit_output(compiler, 0,
                    EMIT(compiler, OP_Gather,
                         EMIT(compiler, OP_Shape, emit_entry(compiler, node->inputs[0], rank)),
                         emit_ints(compiler, (Ints){axes, end - start})));
    return OK;
}

static bool infer_size(Inference *in) {
    in->out->rank = 0;
    return true;
}

static Size size_element(const Inference *in, int index) {
    (void)index;
    return edge_count(in->x);
}

static const OpImpl rows[] = {
    {OP_Constant, .flags = OP_TRANSIENT_ATTRS | OP_KEEPS_HALF, .types = constant_types,
     .expand = constant_expand},
    {OP_Identity, .flags = OP_KEEPS_HALF, .expand = identity_expand},
    {OP_Shape, .flags = OP_SHAPE_ONLY, .shape = shape_shape, .run = shape_run,
     .rules =
         RULES(infer_shape, .takes_any_rank = true, .elements = shape_element, .channels_last = move_shape)},
    {OP_Size, .flags = OP_SHAPE_ONLY, .shape = size_shape, .run = size_run,
     .rules = RULES(infer_size, .takes_any_rank = true, .elements = size_element)},
};
OP_FAMILY(constant, rows);
