#include "engine/op/lower.h"

Status blame_node(Status error, const Node *node) {
    if (!error)
        return OK;
    error = error_recode(error, ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL);
    return onnxd_error_wrap(error, "node '%s' (%s)", node->name, node->op_type);
}

static const ParamSchema *output_param(const Node *node, size_t position) {
    return schema_param(node->schema->outputs, node->schema->output_count, position);
}

static Status check_types(Compiler *compiler, Node *node) {
    Type *inputs, *outputs;
    TRY(ARENA_NEW(compiler->temporary, inputs, node->input_count + node->output_count));
    outputs = inputs + node->input_count;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = node->inputs[i]->type;
    TRY(schema_check_types(node->schema, inputs, node->input_count, outputs, node->output_count));
    for (size_t i = 0; i < node->output_count; i++) {
        /* Operators may count on every output that their schema does not call optional. */
        if (!node->outputs[i] && output_param(node, i)->option != PARAM_OPTIONAL)
            TRY(node_add_output(node, i, outputs[i]));
        op_set_type(node, i, outputs[i]);
    }
    return OK;
}

static Status infer_types(Compiler *compiler, Node *node) {
    TRY(check_types(compiler, node));
    if (node->impl->types)
        TRY(node->impl->types(node, compiler));
    /* Before opset 9 the schema allowed only floats, but exporters wrote shapes as integer constants anyway.
     */
    if (node_is(node, OP_Constant))
        return OK;
    for (size_t i = 0; i < node->output_count; i++) {
        const Edge *output = node->outputs[i];
        const ParamSchema *param = output_param(node, i);
        if (output && !type_set_contains(schema_types(node->schema, param->types), output->type))
            return invalid_model("output %zu (%s) cannot be %s in version %d of the operator", i, param->name,
                                 TYPE_TEXT(output->type), node_version(node));
    }
    return OK;
}

/* The element type that the operator computes in. The importer has taken most halves out (compile/half.h):
 * those that get here are meant to be rounded. */
static DType working_dtype(uint32_t flags, const Edge *edge) {
    const DType dtype = edge->type.dtype;
    const bool half = dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16;
    const onnxd_dtype_info *info = &dtype_table[dtype];
    if (!type_is_tensor(edge->type))
        return dtype;
    if ((flags & OP_HALF_VIA_F32) && half)
        return ONNXD_FLOAT;
    if ((flags & OP_INT_VIA_I64) && info->is_integer && info->bits >= 8 && info->bits < 64)
        return ONNXD_INT64;
    return dtype;
}

static Status widen(Compiler *compiler, Node *node, Edge **results) {
    const uint32_t flags = node->impl->flags;
    for (size_t i = 0; i < node->input_count; i++) {
        Edge *input = node->inputs[i];
        if (!input || working_dtype(flags, input) == input->type.dtype)
            continue;
        TRY(insert_cast(compiler, node, node, input, working_dtype(flags, input), &input));
        TRY(node_set_input(node, i, input));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        Edge *output = results[i] = node->outputs[i];
        if (!output || working_dtype(flags, output) == output->type.dtype)
            continue;
        const DType narrow = output->type.dtype;
        output->type.dtype = working_dtype(flags, output);
        TRY(insert_cast(compiler, node->next, node, output, narrow, &results[i]));
    }
    return OK;
}

Status finish_node(Compiler *compiler, Node *node, Edge **results) {
    const OpImpl *impl = node->impl;
    TRY(widen(compiler, node, results));
    if (impl->prepare)
        TRY(impl->prepare(node, compiler));
    if (impl->flags & OP_TRANSIENT_ATTRS)
        node->attrs = NULL;
    return OK;
}

Status type_node(Compiler *compiler, Node *node, Attributes attributes) {
    const OpImpl *impl = node->impl = op_resolve(node->schema);
    const Operator *op = schema_operator(node->schema);
    if (!impl)
        return unsupported("version %d of %s is not implemented", node_version(node), op->name);
    void *attrs;
    TRY(arena_alloc(compiler->arena, 1, op->attrs_size, (void *)&attrs));
    TRY(schema_read_attributes(node->schema, attributes.items, attributes.count, attrs));
    node->attrs = attrs;
    return infer_types(compiler, node);
}

Status lower_typed_node(Compiler *compiler, Node *node, Edge **results) {
    const OpImpl *impl = node->impl;
    if (impl->expand && !compiler->types_only)
        TRY(replace_node(compiler, node, impl->expand));
    if (!node->graph || compiler->types_only) {
        memcpy((void *)results, (void *)node->outputs, node->output_count * sizeof(Edge *));
        return OK;
    }
    if (!(impl->flags & OP_TRANSIENT_ATTRS))
        TRY(schema_keep_attributes(node->schema, compiler->arena, (void *)node->attrs));
    return finish_node(compiler, node, results);
}

Status lower_node(Compiler *compiler, Node *node, Attributes attributes, Edge **results) {
    TRY(type_node(compiler, node, attributes));
    return lower_typed_node(compiler, node, results);
}
