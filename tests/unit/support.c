#include "tests/unit/support.h"

#include "kernels/isa/isa.h"

void assert_ok(Status status) {
    if (status)
        fail_msg("%s", onnxd_error_message(status));
}

void assert_fails_with(Status status, onnxd_code code) {
    if (!status || onnxd_error_code(status) != code)
        fail_msg("expected error %d, got: %s", code, status ? onnxd_error_message(status) : "success");
    onnxd_error_free(status);
}

void assert_near(double actual, double expected, double tolerance) {
    if (!is_near(actual, expected, tolerance))
        fail_msg("with %s, %.9g is not within %.3g of %.9g", isa_name(isa_active), actual, tolerance,
                 expected);
}

Value *filled_tensor(const Shape *shape, float value) {
    Value *tensor;
    assert_ok(tensor_new(NULL, ONNXD_FLOAT, shape, &tensor));
    for (size_t i = 0; i < tensor->count; i++)
        tensor->f32[i] = value;
    return tensor;
}

#define APPEND(builder, array, count, ...)                            \
    do {                                                              \
        assert_ok(ARENA_GROW(&(builder).model->arena, array, count)); \
        (array)[(count)++] = __VA_ARGS__;                             \
    } while (0)

static Builder new_graph(onnxd_graph *model) {
    Builder builder = {model};
    assert_ok(ARENA_NEW(&model->arena, builder.graph, 1));
    builder.graph->name = "";
    return builder;
}

Builder build_model(void) {
    onnxd_graph *model;
    assert_ok(definition_new(&model));
    const Builder builder = new_graph(model);
    model->ir_version = 10;
    model->main = builder.graph;
    APPEND(builder, model->opsets, model->opset_count, (Opset){"", 23});
    return builder;
}

Builder build_subgraph(Builder outer, NodeDef *node, const char *attribute) {
    const Builder builder = new_graph(outer.model);
    APPEND(builder, node->attributes, node->attribute_count,
           (Attribute){attribute, ATTR_GRAPH, {.graph = builder.graph}});
    return builder;
}

void build_input(Builder builder, const char *name, DType dtype) {
    APPEND(builder, builder.graph->inputs, builder.graph->input_count, (onnxd_port){name, {dtype}, -1});
}

void build_output(Builder builder, const char *name) {
    APPEND(builder, builder.graph->outputs, builder.graph->output_count, (onnxd_port){name, {0}, -1});
}

void build_constant(Builder builder, const char *name, Value *tensor) {
    assert_ok(value_keep(&builder.model->arena, tensor));
    APPEND(builder, builder.graph->initializers, builder.graph->initializer_count,
           (Initializer){name, tensor});
}

static const char **copy_names(Builder builder, const char **names, size_t *count) {
    const char **copies = NULL;
    for (const char *copy; *names; names++) {
        assert_ok(arena_text(&builder.model->arena, string_of(*names), &copy));
        APPEND(builder, copies, *count, copy);
    }
    return copies;
}

NodeDef *build_node(Builder builder, const char *op, const char **inputs, const char **outputs) {
    NodeDef *node;
    assert_ok(ARENA_NEW(&builder.model->arena, node, 1));
    *node = (NodeDef){.op_type = op, .overload = "", .domain = ""};
    node->inputs = copy_names(builder, inputs, &node->input_count);
    node->outputs = copy_names(builder, outputs, &node->output_count);
    assert_ok(arena_text(&builder.model->arena, string_of(outputs[0]), &node->name));
    APPEND(builder, builder.graph->nodes, builder.graph->node_count, node);
    return node;
}

onnxd_model *build_finish(Builder builder, onnxd_engine *engine) {
    onnxd_model *model;
    assert_ok(onnxd_model_compile(engine, builder.model, &model));
    return model;
}
