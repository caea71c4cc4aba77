#include "engine/ir/edit.h"

#include "engine/ir/schema.h"

#include <inttypes.h>

Status definition_blank(onnxd_graph **graph) {
    TRY(definition_new(graph));
    (*graph)->producer = "onnxd";
    (*graph)->producer_version = ONNXD_VERSION;
    (*graph)->domain = (*graph)->notes.doc = "";
    TRY(ARENA_NEW(&(*graph)->arena, (*graph)->main, 1));
    *(*graph)->main = (GraphDef){.name = "main", .notes.doc = ""};
    return OK;
}

int64_t ir_version_for(int64_t opset) {
    static const int64_t first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25, 28}; /* of IR 5, 6... */
    int64_t version = 4;
    for (size_t i = 0; i < COUNT_OF(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

Status opset_check(const char *domain, int64_t opset, const char **known_domain) {
    for (const Domain *known = schema_domains; known < schema_domains + DOMAIN_COUNT; known++) {
        const char *label = *known->name ? known->name : "ai.onnx";
        if (strcmp(domain, known->name) != 0 && strcmp(domain, label) != 0)
            continue;
        *known_domain = known->name;
        if (opset < 1 || opset > known->newest_opset)
            return invalid_input("%s has opsets 1 to %d, not %" PRId64, label, known->newest_opset, opset);
        return OK;
    }
    return unsupported("domain '%s' is not known", domain);
}

static size_t find_opset(const Opset *opsets, size_t count, const char *domain) {
    size_t at = 0;
    while (at < count && strcmp(opsets[at].domain, domain) != 0)
        at++;
    return at;
}

int64_t opset_imported(const Opset *opsets, size_t count, const char *domain) {
    const size_t at = find_opset(opsets, count, domain);
    return at < count ? MAX(opsets[at].version, 0) : 0;
}

Status opset_set(Arena *arena, Opset **opsets, size_t *count, const char *domain, int64_t version) {
    const size_t at = find_opset(*opsets, *count, domain);
    if (at == *count)
        ARENA_APPEND(arena, *opsets, *count, (Opset){domain});
    (*opsets)[at].version = version;
    return OK;
}

Status opset_import(Arena *arena, Opset **opsets, size_t *count, Opset opset) {
    const int64_t earlier = opset_imported(*opsets, *count, opset.domain);
    return opset_set(arena, opsets, count, opset.domain, MAX(earlier, opset.version));
}

Status node_def_new(Arena *arena, const char *op_type, NodeDef **node) {
    TRY(ARENA_NEW(arena, *node, 1));
    **node = (NodeDef){.name = "", .op_type = op_type, .overload = "", .domain = "", .notes.doc = ""};
    return OK;
}

Attribute *node_def_attribute(const NodeDef *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

GraphDef *attribute_graph(const Attribute *attribute) {
    return attribute->type == ATTR_GRAPH && !attribute->reference ? (GraphDef *)attribute->value.graph : NULL;
}

Status claim_name(Table *taken, Arena *arena, const char *wish, const char **name) {
    /* Each name counts its clashes, so that many equal wishes take linear time. */
    size_t *clashes = table_get(taken, string_of(wish));
    *name = wish;
    while (table_get(taken, string_of(*name)))
        TRY(arena_format(arena, name, "%s_%zu", wish, ++*clashes + 1));
    TRY(ARENA_NEW(arena, clashes, 1));
    return table_put(taken, arena, string_of(*name), clashes);
}

Status visit_graphs(GraphDef *graph, Status (*visit)(void *context, GraphDef *graph), void *context) {
    TRY(visit(context, graph));
    for (size_t i = 0; i < graph->node_count; i++)
        for (size_t j = 0; j < graph->nodes[i]->attribute_count; j++) {
            GraphDef *subgraph = attribute_graph(&graph->nodes[i]->attributes[j]);
            if (subgraph)
                TRY(visit_graphs(subgraph, visit, context));
        }
    return OK;
}

typedef struct {
    Status (*visit)(void *context, const char **name);
    void *context;
} NameVisitor;

static Status visit_name(const NameVisitor *visitor, const char **name) {
    return **name ? visitor->visit(visitor->context, name) : OK;
}

static Status visit_own_names(void *visitor, GraphDef *graph) {
    for (size_t i = 0; i < graph->input_count; i++)
        TRY(visit_name(visitor, &graph->inputs[i].name));
    for (size_t i = 0; i < graph->output_count; i++)
        TRY(visit_name(visitor, &graph->outputs[i].name));
    for (size_t i = 0; i < graph->value_info_count; i++)
        TRY(visit_name(visitor, &graph->value_infos[i].name));
    for (size_t i = 0; i < graph->initializer_count; i++)
        TRY(visit_name(visitor, &graph->initializers[i].name));
    for (size_t i = 0; i < graph->node_count; i++) {
        const NodeDef *node = graph->nodes[i];
        for (size_t j = 0; j < node->input_count; j++)
            TRY(visit_name(visitor, &node->inputs[j]));
        for (size_t j = 0; j < node->output_count; j++)
            TRY(visit_name(visitor, &node->outputs[j]));
    }
    return OK;
}

Status visit_names(GraphDef *graph, Status (*visit)(void *context, const char **name), void *context) {
    return visit_graphs(graph, visit_own_names, &(NameVisitor){visit, context});
}

static Status drop_constant_inputs(void *arena, GraphDef *graph) {
    Table constants = {0};
    for (size_t i = 0; i < graph->initializer_count; i++)
        TRY(table_put(&constants, arena, string_of(graph->initializers[i].name), graph));
    size_t kept = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        if (!table_get(&constants, string_of(graph->inputs[i].name)))
            graph->inputs[kept++] = graph->inputs[i];
    graph->input_count = kept;
    return OK;
}

Status definition_raise_ir(onnxd_graph *graph, int64_t version) {
    if (graph->ir_version < FIRST_IR_WITH_DEFAULTS && version >= FIRST_IR_WITH_DEFAULTS)
        TRY(visit_graphs(graph->main, drop_constant_inputs, &graph->arena));
    graph->ir_version = MAX(graph->ir_version, version);
    return OK;
}
