/* What version rules are written with. */
#include "engine/op/raising.h"

Status changed_meaning(const Raising *raising, const char *what) {
    return unsupported("%s, so it cannot be raised to opset %d", what, (int)raising->target);
}

const Edge *raising_input(const Raising *raising, size_t position) {
    return position < raising->node->input_count
               ? table_get(raising->edges, string_of(raising->node->inputs[position]))
               : NULL;
}

bool raising_output_is_read(const Raising *raising, size_t position) {
    const NodeDef *node = raising->node;
    return position < node->output_count && *node->outputs[position] &&
           table_get(raising->read, string_of(node->outputs[position]));
}

/* ---- Attributes ---- */

Attribute attribute_take(NodeDef *node, const char *name) {
    Attribute *found = node_def_attribute(node, name);
    if (!found)
        return (Attribute){name};
    const Attribute taken = *found;
    memmove(found, found + 1, (size_t)(node->attributes + --node->attribute_count - found) * sizeof *found);
    return taken;
}

Status attribute_take_int(Raising *raising, const char *name, int64_t fallback, int64_t *value) {
    const Attribute attribute = attribute_take(raising->node, name);
    *value = attribute.type == ATTR_INT ? attribute.value.i : fallback;
    return attribute.reference ? changed_meaning(raising, "it depends on an attribute of its function") : OK;
}

Status attribute_read_text(Raising *raising, const char *name, const char *fallback, String *value) {
    const Attribute *attribute = node_def_attribute(raising->node, name);
    *value = attribute && attribute->type == ATTR_STRING ? attribute->value.s : string_of(fallback);
    return attribute && attribute->reference
               ? changed_meaning(raising, "it depends on an attribute of its function")
               : OK;
}

Status attribute_put(Raising *raising, NodeDef *node, Attribute attribute) {
    attribute_take(node, attribute.name);
    ARENA_APPEND(raising->arena, node->attributes, node->attribute_count, attribute);
    return OK;
}

Status attribute_put_int(Raising *raising, NodeDef *node, const char *name, int64_t value) {
    return attribute_put(raising, node, (Attribute){name, ATTR_INT, {.i = value}});
}

Status attribute_put_text(Raising *raising, const char *name, const char *value) {
    return attribute_put(raising, raising->node, (Attribute){name, ATTR_STRING, {.s = string_of(value)}});
}

/* ---- New nodes ---- */

Status raising_set_input(Raising *raising, NodeDef *node, size_t position, const char *name) {
    while (node->input_count <= position)
        ARENA_APPEND(raising->arena, node->inputs, node->input_count, "");
    node->inputs[position] = name;
    return OK;
}

Status raising_new_node(Raising *raising, const char *op_type, const char *input, NodeDef **node) {
    const char *name;
    TRY(node_def_new(raising->arena, op_type, node));
    TRY(arena_format(raising->arena, &name, "%s_%s",
                     raising->node->output_count ? raising->node->outputs[0] : "", op_type));
    TRY(claim_name(raising->taken, raising->arena, name, &name));
    ARENA_APPEND(raising->arena, (*node)->outputs, (*node)->output_count, name);
    return input ? raising_set_input(raising, *node, 0, input) : OK;
}

Status raising_add_before(Raising *raising, const char *op_type, const char *input, NodeDef **node) {
    TRY(raising_new_node(raising, op_type, input, node));
    ARENA_APPEND(raising->arena, raising->graph->nodes, raising->graph->node_count, *node);
    return OK;
}

/* A Constant that gives the value of a numeric attribute. */
static Status constant_value(Raising *raising, Attribute source, Attribute *value) {
    static const char *const names[] = {[ATTR_FLOAT] = "value_float",
                                        [ATTR_INT] = "value_int",
                                        [ATTR_FLOATS] = "value_floats",
                                        [ATTR_INTS] = "value_ints"};
    const bool list = source.type == ATTR_INTS || source.type == ATTR_FLOATS;
    if (!list && source.type != ATTR_INT && source.type != ATTR_FLOAT)
        return invalid_model("attribute '%s' is not numeric", source.name);
    if (source.reference) {
        *value = (Attribute){names[source.type], source.type, .reference = source.reference};
        return OK;
    }
    const DType dtype = source.type == ATTR_INT || source.type == ATTR_INTS ? ONNXD_INT64 : ONNXD_FLOAT;
    const Shape shape = {list, {list ? (int64_t)source.value.ints.count : 0}};
    *value = (Attribute){"value", ATTR_TENSOR};
    TRY(tensor_from(NULL, dtype, &shape, list ? (const void *)source.value.ints.items : &source.value,
                    &value->value.tensor));
    return value_keep(raising->arena, value->value.tensor);
}

Status raising_set_constant(Raising *raising, size_t position, Attribute source) {
    NodeDef *constant;
    Attribute value;
    TRY(constant_value(raising, source, &value));
    TRY(raising_add_before(raising, "Constant", NULL, &constant));
    TRY(attribute_put(raising, constant, value));
    return raising_set_input(raising, raising->node, position, constant->outputs[0]);
}

Status attribute_move_to_input(Raising *raising, const char *name, size_t position) {
    const Attribute source = attribute_take(raising->node, name);
    return source.type == ATTR_UNDEFINED ? OK : raising_set_constant(raising, position, source);
}

Status attribute_move_to_typed_input(Raising *raising, const char *name, size_t position) {
    enum { CAST_LIKE_OPSET = 15 };
    const Edge *data = raising_input(raising, 0);
    if (!node_def_attribute(raising->node, name))
        return OK;
    TRY(attribute_move_to_input(raising, name, position));
    /* Where the type is not known and CastLike is not there, the checker refuses all but float. */
    if (data ? data->type.dtype == ONNXD_FLOAT : raising->target < CAST_LIKE_OPSET)
        return OK;
    NodeDef *cast;
    TRY(raising_add_before(raising, data ? "Cast" : "CastLike", raising->node->inputs[position], &cast));
    raising->node->inputs[position] = cast->outputs[0];
    return data ? attribute_put_int(raising, cast, "to", data->type.dtype)
                : raising_set_input(raising, cast, 1, raising->node->inputs[0]);
}

/* ---- Changes that several families went through ---- */

Status axes_to_input(Raising *raising) {
    return attribute_move_to_input(raising, "axes", 1);
}

Status drop_broadcast(Raising *raising) {
    attribute_take(raising->node, "broadcast");
    return node_def_attribute(raising->node, "axis") ? changed_meaning(raising, "it broadcasts along an axis")
                                                     : OK;
}

Status drop_is_test(Raising *raising) {
    int64_t is_test;
    TRY(attribute_take_int(raising, "is_test", 0, &is_test));
    return is_test ? OK : changed_meaning(raising, "it is in training mode");
}
