/* Ends the building: drops what is unused, gives the terms their names, and checks the whole. */
#include "engine/api/builder/builder.h"
#include "engine/compile/probe.h"

static bool is_live(const onnxd_builder *builder, const char *id) {
    return *id && term_by_id(builder, id)->live;
}

static bool any_live(const onnxd_builder *builder, const NodeDef *node, size_t first) {
    for (size_t i = first; i < node->output_count; i++)
        if (is_live(builder, node->outputs[i]))
            return true;
    return false;
}

/* Some optional outputs cannot be left out one by one: statistics in training, and a key-value cache. */
static bool must_stay(const onnxd_builder *builder, const NodeDef *node, OpId op, size_t position) {
    const Attribute *training = node_def_attribute(node, "training_mode");
    if (op == OP_BatchNormalization)
        return (training && training->value.i) || any_live(builder, node, 1);
    if (op != OP_Attention || position > 2)
        return false;
    const bool has_past = node->input_count > 4 && *node->inputs[4];
    return has_past || (node->output_count > 2 && is_live(builder, node->outputs[3 - position]));
}

static void drop_unused_outputs(const onnxd_builder *builder, NodeDef *node) {
    const onnxd_graph *model = builder->model;
    const Schema *schema = operator_version(operator_find(node->domain, node->op_type),
                                            opset_imported(model->opsets, model->opset_count, node->domain));
    for (size_t i = 0; i < node->output_count; i++)
        if (schema_param(schema->outputs, schema->output_count, i)->option == PARAM_OPTIONAL &&
            !is_live(builder, node->outputs[i]) && !must_stay(builder, node, schema->op, i))
            node->outputs[i] = "";
    while (node->output_count > (size_t)schema->min_outputs && !*node->outputs[node->output_count - 1])
        node->output_count--;
}

static void prune(onnxd_builder *builder, GraphDef *graph) {
    for (size_t i = 0; i < graph->output_count; i++)
        term_by_id(builder, graph->outputs[i].name)->live = true;
    for (size_t i = graph->node_count; i-- > 0;) {
        const NodeDef *node = graph->nodes[i];
        if (!any_live(builder, node, 0))
            continue;
        for (size_t j = 0; j < node->input_count; j++)
            if (*node->inputs[j])
                term_by_id(builder, node->inputs[j])->live = true;
        for (size_t j = 0; j < node->attribute_count; j++)
            if (attribute_graph(&node->attributes[j]))
                prune(builder, attribute_graph(&node->attributes[j]));
    }
    size_t nodes = 0, initializers = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        if (any_live(builder, graph->nodes[i], 0))
            drop_unused_outputs(builder, graph->nodes[nodes++] = graph->nodes[i]);
    for (size_t i = 0; i < graph->initializer_count; i++)
        if (is_live(builder, graph->initializers[i].name))
            graph->initializers[initializers++] = graph->initializers[i];
    graph->node_count = nodes;
    graph->initializer_count = initializers;
}

/* The names given in the main graph are claimed first, so they stay as they are. */
static Status settle_names(onnxd_builder *builder) {
    Table taken = {0};
    for (int exact = 1; exact >= 0; exact--)
        for (size_t i = 0; i < builder->term_count; i++) {
            onnxd_term *term = builder->terms[i];
            const char *wish = term->port.name ? term->port.name : term->id;
            if ((term->port.name && term->graph == &builder->main) == exact)
                TRY(claim_name(&taken, builder->arena, wish, &term->port.name));
        }
    return OK;
}

static void declare_ports(const onnxd_builder *builder, onnxd_port *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *id = ports[i].name;
        ports[i] = term_by_id(builder, id)->port;
        ports[i].name = id;
    }
}

static Status declare_graph(void *builder, GraphDef *graph) {
    declare_ports(builder, graph->inputs, graph->input_count);
    declare_ports(builder, graph->outputs, graph->output_count);
    return OK;
}

static Status apply_name(void *builder, const char **name) {
    *name = term_by_id(builder, *name)->port.name;
    return OK;
}

static Status finish(onnxd_builder *builder) {
    GraphDef *graph = builder->main.definition;
    if (builder->current != &builder->main)
        return invalid_input("a subgraph was begun and not ended");
    if (graph->output_count == 0)
        return invalid_model("the graph has no output");
    prune(builder, graph);
    TRY(settle_names(builder));
    TRY(visit_graphs(graph, declare_graph, builder));
    TRY(visit_names(graph, apply_name, builder));
    return complete_outputs(builder->model);
}

onnxd_error *onnxd_builder_finish(onnxd_builder *builder, onnxd_graph **graph) {
    BUILDER_STEP(builder, finish(builder));
    Status status = builder->error;
    *graph = status ? NULL : builder->model;
    builder->model = status ? builder->model : NULL;
    builder->error = OK;
    onnxd_builder_free(builder);
    return status;
}
