/* Joins models into one. The result borrows their nodes and tensors, and frees them with itself.
 *
 * Values, nodes, functions and named sizes keep their names, except where an earlier claim has taken one. */
#include "engine/api/compose/part.h"
#include "engine/compile/names.h"
#include "engine/compile/probe.h"
#include "engine/ir/schema.h"

typedef struct {
    onnxd_graph *result;
    Arena *arena;
    Part *parts, *part;
    size_t part_count;
    Table values, sizes, nodes, functions; /* the names taken */
} Composer;

/* Replaces a model's own name by the one that it has in the result. */
static Status translate(Composer *composer, Table *own, Table *taken, const char **name) {
    const char *known = table_get(own, string_of(*name));
    if (!known) {
        TRY(claim_name(taken, composer->arena, *name, &known));
        TRY(table_put(own, composer->arena, string_of(*name), known));
    }
    *name = known;
    return OK;
}

static Status translate_value(void *context, const char **name) {
    Composer *composer = context;
    return translate(composer, &composer->part->values, &composer->values, name);
}

/* Runtimes take sizes of one name to be equal, which holds only within a model. */
static Status translate_sizes(Composer *composer, const onnxd_port *ports, size_t count) {
    for (const onnxd_port *port = ports; count--; port++)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->dim_names[axis])
                TRY(translate(composer, &composer->part->sizes, &composer->sizes,
                              (const char **)&port->dim_names[axis]));
    return OK;
}

static Status translate_calls(void *context, GraphDef *graph) {
    const Composer *composer = context;
    for (size_t i = 0; i < graph->node_count; i++) {
        NodeDef *node = graph->nodes[i];
        const char *name = table_get(&composer->part->functions, string_of(node->op_type));
        if (name && !operator_find(node->domain, node->op_type))
            node->op_type = name;
    }
    return OK;
}

/* ONNX wants nodes in topological order. Notes on values are dropped, since they may be stale. */
static Status tidy_graph(void *context, GraphDef *graph) {
    Composer *composer = context;
    const NodeDef **order;
    TRY(sort_nodes(graph, composer->arena, &order));
    for (size_t i = 0; i < graph->node_count; i++) {
        NodeDef *node = graph->nodes[i] = (NodeDef *)order[i];
        if (*node->name)
            TRY(claim_name(&composer->nodes, composer->arena, node->name, &node->name));
    }
    graph->value_info_count = 0;
    TRY(translate_sizes(composer, graph->inputs, graph->input_count));
    TRY(translate_sizes(composer, graph->outputs, graph->output_count));
    return translate_calls(composer, graph);
}

/* ---- Opsets ---- */

static Status merge_opsets(onnxd_graph *result, const onnxd_graph *model) {
    result->ir_version = MAX(result->ir_version, model->ir_version);
    for (const Opset *opset = model->opsets; opset < model->opsets + model->opset_count; opset++)
        TRY(opset_import(&result->arena, &result->opsets, &result->opset_count, *opset));
    return OK;
}

static bool has_schemas(const char *domain) {
    for (size_t i = 0; i < DOMAIN_COUNT; i++)
        if (strcmp(schema_domains[i].name, domain) == 0)
            return true;
    return false;
}

static Status prepare_part(Composer *composer, Part *part) {
    const onnxd_graph *result = composer->result;
    onnxd_graph *model = part->model;
    TRY(definition_raise_ir(model, result->ir_version));
    TRY(complete_outputs(model));
    for (const Opset *opset = result->opsets; opset < result->opsets + result->opset_count; opset++) {
        const int64_t own = opset_imported(model->opsets, model->opset_count, opset->domain);
        if (own && own < opset->version && has_schemas(opset->domain))
            TRY(onnxd_graph_raise_opset(model, opset->domain, opset->version));
    }
    return definition_signature(model, composer->arena, &part->signature);
}

/* ---- Merging ---- */

static bool is_public(const Part *part, size_t output) {
    return !part->feeding[output] || part->kept[output];
}

static bool is_fed(const Part *part, const char *name) {
    for (size_t i = 0; i < part->signature.input_count; i++)
        if (part->feeds[i].part && strcmp(part->signature.inputs[i].name, name) == 0)
            return true;
    return false;
}

/* The result's inputs have the first claim to their names, and then its outputs, from the last model back. */
static Status claim_public_names(Composer *composer) {
    for (Part *part = composer->parts; part < composer->parts + composer->part_count; part++)
        for (size_t i = 0; i < part->signature.input_count; i++)
            if (!part->feeds[i].part)
                TRY(translate(composer, &part->values, &composer->values,
                              &(const char *){part->signature.inputs[i].name}));
    for (size_t p = composer->part_count; p-- > 0;) {
        Part *part = &composer->parts[p];
        for (size_t i = 0; i < part->signature.output_count; i++) {
            const char *name = part->signature.outputs[i].name;
            if (is_public(part, i) && !is_fed(part, name))
                TRY(translate(composer, &part->values, &composer->values, &name));
        }
    }
    return OK;
}

/* Gives a fed input, and its named sizes, the names of their source. */
static Status adopt_names(Composer *composer, const onnxd_port *input, Feed feed) {
    Part *part = composer->part;
    for (int axis = 0; axis < MIN(input->rank, feed.port->rank); axis++) {
        const char *own = input->dim_names[axis], *source = feed.port->dim_names[axis];
        if (own && source && !table_get(&part->sizes, string_of(own)))
            TRY(table_put(&part->sizes, composer->arena, string_of(own),
                          table_get(&feed.part->sizes, string_of(source))));
    }
    return table_put(&part->values, composer->arena, string_of(input->name),
                     table_get(&feed.part->values, string_of(feed.port->name)));
}

static Status merge_functions(Composer *composer) {
    onnxd_graph *result = composer->result, *model = composer->part->model;
    for (size_t i = 0; i < model->function_count; i++) {
        FunctionDef *function = model->functions[i];
        if (!operator_find(function->domain, function->name))
            TRY(translate(composer, &composer->part->functions, &composer->functions, &function->name));
        ARENA_APPEND(composer->arena, result->functions, result->function_count, function);
    }
    for (size_t i = 0; i < model->function_count; i++)
        TRY(visit_graphs(&model->functions[i]->body, translate_calls, composer));
    return OK;
}

/* A key keeps its first value. */
static Status merge_properties(Arena *arena, Notes *target, const Notes *source, Table *keys) {
    for (size_t i = 0; i < source->property_count; i++) {
        const Property *property = &source->properties[i];
        if (table_get(keys, string_of(property->key)))
            continue;
        TRY(table_put(keys, arena, string_of(property->key), property));
        ARENA_APPEND(arena, target->properties, target->property_count, *property);
    }
    return OK;
}

static Status merge_output(Composer *composer, size_t position) {
    const Part *part = composer->part;
    GraphDef *target = composer->result->main;
    onnxd_port port = part->model->main->outputs[position];
    const char *own = part->signature.outputs[position].name;
    /* An output that is also a fed input has taken its source's name, and needs one of its own. */
    if (is_fed(part, own)) {
        NodeDef *copy;
        TRY(node_def_new(composer->arena, "Identity", &copy));
        ARENA_APPEND(composer->arena, copy->inputs, copy->input_count, port.name);
        TRY(claim_name(&composer->values, composer->arena, own, &port.name));
        ARENA_APPEND(composer->arena, copy->outputs, copy->output_count, port.name);
        ARENA_APPEND(composer->arena, target->nodes, target->node_count, copy);
    }
    ARENA_APPEND(composer->arena, target->outputs, target->output_count, port);
    return OK;
}

static Status merge_part(Composer *composer, Part *part) {
    Arena *arena = composer->arena;
    GraphDef *graph = part->model->main, *target = composer->result->main;
    composer->part = part;
    for (size_t i = 0; i < part->signature.input_count; i++)
        if (part->feeds[i].part)
            TRY(adopt_names(composer, &part->signature.inputs[i], part->feeds[i]));
    TRY(merge_functions(composer));
    TRY(visit_graphs(graph, tidy_graph, composer));
    size_t kept = 0;
    for (size_t i = 0; i < graph->initializer_count; i++)
        if (!is_fed(part, graph->initializers[i].name))
            graph->initializers[kept++] = graph->initializers[i];
    graph->initializer_count = kept;
    TRY(visit_names(graph, translate_value, composer));
    for (size_t i = 0; i < graph->input_count; i++)
        if (!part->feeds[i].part)
            ARENA_APPEND(arena, target->inputs, target->input_count, graph->inputs[i]);
    for (size_t i = 0; i < graph->initializer_count; i++)
        ARENA_APPEND(arena, target->initializers, target->initializer_count, graph->initializers[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        ARENA_APPEND(arena, target->nodes, target->node_count, graph->nodes[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        if (is_public(part, i))
            TRY(merge_output(composer, i));
    return OK;
}

static Status compose(Composer *composer, onnxd_graph *const *graphs, const onnxd_link *links,
                      size_t link_count) {
    onnxd_graph *result = composer->result;
    const size_t count = composer->part_count;
    TRY(ARENA_NEW(composer->arena, composer->parts, count));
    for (size_t i = 0; i < count; i++) {
        composer->parts[i] = (Part){graphs[i], i + 1};
        TRY(merge_opsets(result, graphs[i]));
    }
    TRY(definition_raise_ir(result, ir_version_for(opset_imported(result->opsets, result->opset_count, ""))));
    for (size_t i = 0; i < count; i++)
        TRY(onnxd_error_wrap(prepare_part(composer, &composer->parts[i]), "model %zu", i + 1));
    TRY(link_parts(composer->parts, count, links, link_count, composer->arena));
    TRY(claim_public_names(composer));
    Table keys = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(merge_part(composer, &composer->parts[i]));
        TRY(merge_properties(composer->arena, &result->notes, &graphs[i]->notes, &keys));
    }
    return onnxd_error_wrap(complete_outputs(result), "the joined model");
}

static void free_graph(void *graph) {
    onnxd_graph_free(graph);
}

onnxd_error *onnxd_graph_compose(onnxd_graph *const *graphs, size_t graph_count, const onnxd_link *links,
                                 size_t link_count, onnxd_graph **result) {
    *result = NULL;
    Status status = graph_count ? definition_blank(result) : invalid_input("there are no models to join");
    for (size_t i = 0; i < graph_count; i++) {
        if (status)
            onnxd_graph_free(graphs[i]);
        else
            status = arena_defer(&(*result)->arena, free_graph, graphs[i]);
    }
    if (!status)
        status = compose(&(Composer){*result, &(*result)->arena, .part_count = graph_count}, graphs, links,
                         link_count);
    if (status) {
        onnxd_graph_free(*result);
        *result = NULL;
    }
    return status;
}
