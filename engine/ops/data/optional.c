/* Optionals. At run time one is just its value, or none. */
#include "engine/op/emit.h"

static Status optional_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const OptionalAttrs *attrs = node->attrs;
    const Edge *input = node_input(node, 0);
    if (!input && !(attrs->type && attrs->type->type.dtype != ONNXD_UNDEFINED))
        return invalid_model("either an input or the type attribute is needed");
    Type type = input ? input->type : attrs->type->type;
    type.optional = true;
    op_set_type(node, 0, type);
    return OK;
}

static Status optional_run(OpCall *call) {
    Value *value;
    if (call->in[0])
        value = value_retain(call->in[0]);
    else
        TRY(onnxd_none_new(&value));
    op_set_output(call, 0, value);
    return OK;
}

static Status has_element_run(OpCall *call) {
    TRY(op_output(call, 0, SCALAR_SHAPE));
    call->out[0]->u8[0] = call->in[0] && call->in[0]->kind != ONNXD_NONE;
    return OK;
}

static Status get_element_types(Node *node, Compiler *compiler) {
    (void)compiler;
    Type type = node->inputs[0]->type;
    type.optional = false;
    op_set_type(node, 0, type);
    return OK;
}

static Status get_element_expand(Node *node, Compiler *compiler) {
    if (!node->inputs[0]->type.optional)
        emit_output(compiler, 0, node->inputs[0]);
    return OK;
}

static Status get_element_run(OpCall *call) {
    if (call->in[0]->kind == ONNXD_NONE)
        return invalid_input("the optional holds no value");
    op_set_output(call, 0, value_retain(call->in[0]));
    return OK;
}

static const OpImpl rows[] = {
    {OP_Optional, .types = optional_types, .run = optional_run},
    {OP_OptionalHasElement, .run = has_element_run},
    {OP_OptionalGetElement, .types = get_element_types, .expand = get_element_expand, .run = get_element_run},
};
OP_FAMILY(optional, rows);
