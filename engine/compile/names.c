#include "engine/compile/names.h"

#include "engine/ir/edit.h"
#include "engine/op/row.h"

#include <inttypes.h>

const char *node_label(const NodeDef *node) {
    return *node->name || !node->output_count ? node->name : node->outputs[0];
}

Status names_declare(const GraphDef *graph, const Names *outer, Arena *arena, Names *names) {
    *names = (Names){.outer = outer};
    for (size_t i = 0; i < graph->input_count; i++) {
        if (table_get(&names->table, string_of(graph->inputs[i].name)))
            return invalid_model("input '%s' is declared twice", graph->inputs[i].name);
        TRY(table_put(&names->table, arena, string_of(graph->inputs[i].name), graph));
    }
    for (size_t i = 0; i < graph->initializer_count; i++)
        TRY(table_put(&names->table, arena, string_of(graph->initializers[i].name), graph));
    for (size_t i = 0; i < graph->node_count; i++) {
        const NodeDef *node = graph->nodes[i];
        for (size_t j = 0; j < node->output_count; j++) {
            const String name = string_of(node->outputs[j]);
            if (name.size && table_get(&names->table, name))
                return invalid_model("node '%s' (%s): '%s' is already defined", node_label(node),
                                     node->op_type, name.data);
            if (name.size)
                TRY(table_put(&names->table, arena, name, (const void *)&graph->nodes[i]));
        }
    }
    return OK;
}

const Names *names_find(const Names *names, const char *name) {
    while (names && !table_get(&names->table, string_of(name)))
        names = names->outer;
    return names;
}

/* ---- Order ---- */

typedef struct {
    size_t *needs; /* the nodes whose outputs it reads */
    size_t need_count, visited;
    enum { UNSEEN, OPEN, PLACED } state;
} SortEntry;

typedef struct {
    const GraphDef *graph;
    Arena *arena;
    Names names;
    SortEntry *entries;
    size_t *stack;
    const NodeDef **order;
    size_t placed, cycle_count;
    Status cycles;
} Sorter;

static Status add_need(Sorter *sorter, SortEntry *entry, const Names *names, const char *name) {
    if (!*name || names_find(names, name) != &sorter->names)
        return OK;
    const void *definition = table_get(&sorter->names.table, string_of(name));
    if (definition == sorter->graph)
        return OK;
    TRY(ARENA_GROW(sorter->arena, entry->needs, entry->need_count));
    entry->needs[entry->need_count++] = (NodeDef *const *)definition - sorter->graph->nodes;
    return OK;
}

static Status collect_needs(Sorter *sorter, SortEntry *entry, const Names *names, const NodeDef *node) {
    for (size_t i = 0; i < node->input_count; i++)
        TRY(add_need(sorter, entry, names, node->inputs[i]));
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].type != ATTR_GRAPH || node->attributes[i].reference)
            continue;
        const GraphDef *subgraph = node->attributes[i].value.graph;
        Names inner;
        TRY(names_declare(subgraph, names, sorter->arena, &inner));
        for (size_t j = 0; j < subgraph->node_count; j++)
            TRY(collect_needs(sorter, entry, &inner, subgraph->nodes[j]));
        for (size_t j = 0; j < subgraph->output_count; j++)
            TRY(add_need(sorter, entry, &inner, subgraph->outputs[j].name));
    }
    return OK;
}

static void report_cycle(Sorter *sorter, const NodeDef *reader, const NodeDef *writer) {
    const size_t most_reported = 20;
    if (sorter->cycle_count++ < most_reported)
        sorter->cycles = error_join(
            sorter->cycles, invalid_model("node '%.200s' (%.200s) is in a cycle through node '%.200s'",
                                          node_label(reader), reader->op_type, node_label(writer)));
}

/* Depth first, on a stack of its own, since a chain may be as long as the graph. */
static void place(Sorter *sorter, size_t root) {
    size_t depth = 0;
    sorter->stack[depth++] = root;
    while (depth) {
        const size_t index = sorter->stack[depth - 1];
        SortEntry *entry = &sorter->entries[index];
        entry->state = OPEN;
        if (entry->visited == entry->need_count) {
            entry->state = PLACED;
            sorter->order[sorter->placed++] = sorter->graph->nodes[index];
            depth--;
            continue;
        }
        const size_t need = entry->needs[entry->visited++];
        if (sorter->entries[need].state == UNSEEN)
            sorter->stack[depth++] = need;
        else if (sorter->entries[need].state == OPEN)
            report_cycle(sorter, sorter->graph->nodes[index], sorter->graph->nodes[need]);
    }
}

static Status sort_into(Sorter *sorter) {
    const GraphDef *graph = sorter->graph;
    TRY(names_declare(graph, NULL, sorter->arena, &sorter->names));
    TRY(ARENA_NEW(sorter->arena, sorter->entries, graph->node_count));
    TRY(ARENA_NEW(sorter->arena, sorter->stack, graph->node_count));
    for (size_t i = 0; i < graph->node_count; i++)
        TRY(collect_needs(sorter, &sorter->entries[i], &sorter->names, graph->nodes[i]));
    for (size_t i = 0; i < graph->node_count; i++)
        if (sorter->entries[i].state == UNSEEN)
            place(sorter, i);
    return sorter->cycles;
}

Status sort_nodes(const GraphDef *graph, Arena *arena, const NodeDef ***order) {
    TRY(ARENA_NEW(arena, *order, graph->node_count));
    Arena work = {.budget = arena->budget};
    Status status = sort_into(&(Sorter){.graph = graph, .arena = &work, .order = *order});
    arena_free(&work);
    return status;
}

/* ---- Operators and functions ---- */

static Status function_key(Arena *arena, const char *domain, const char *name, const char *overload,
                           const char **key) {
    return arena_format(arena, key, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name, overload);
}

Status callees_init(Callees *callees, const onnxd_graph *model, Arena *arena) {
    *callees = (Callees){model, arena};
    for (size_t i = 0; i < model->function_count; i++) {
        const FunctionDef *function = model->functions[i];
        const char *key;
        TRY(function_key(arena, function->domain, function->name, function->overload, &key));
        TRY(table_put(&callees->functions, arena, string_of(key), function));
    }
    return OK;
}

Status find_order(Callees *callees, const GraphDef *graph, const NodeDef ***order) {
    const String key = {(const char *)&graph->nodes, sizeof graph->nodes};
    if ((*order = (const NodeDef **)table_get(&callees->orders, key)))
        return OK;
    TRY(sort_nodes(graph, callees->arena, order));
    return table_put(&callees->orders, callees->arena, key, (const void *)*order);
}

/* The lists of imports may be long, so each is searched once for a domain. 0 if neither has it. */
static Status find_imported(Callees *callees, const FunctionDef *within, const Operator *op, int64_t *opset) {
    struct {
        const void *key[2];
        int64_t opset;
    } wanted = {{within, op->domain}}, *known;
    known = table_get(&callees->opsets, (String){(const char *)wanted.key, sizeof wanted.key});
    if (!known) {
        const onnxd_graph *model = callees->model;
        wanted.opset = (within ? opset_imported(within->opsets, within->opset_count, op->domain) : 0)
                           ?: opset_imported(model->opsets, model->opset_count, op->domain);
        TRY(ARENA_NEW(callees->arena, known, 1));
        *known = wanted;
        TRY(table_put(&callees->opsets, callees->arena, (String){(const char *)known->key, sizeof known->key},
                      known));
    }
    *opset = known->opset;
    return OK;
}

static Status find_schema(Callees *callees, const FunctionDef *within, const NodeDef *node,
                          const Schema **schema) {
    const char *domain = *node->domain ? node->domain : "ai.onnx";
    if (strcmp(domain, "ai.onnx.training") == 0 || strcmp(domain, "ai.onnx.preview.training") == 0)
        return unsupported("%s is a training domain, and onnxd does inference only", domain);
    const Operator *op = op_find(node->domain, node->op_type);
    if (!op)
        return unsupported("operator %s of domain %s is not supported", node->op_type, domain);
    int64_t opset;
    TRY(find_imported(callees, within, op, &opset));
    /* Files before IR 3 have no imports, and ONNX Runtime's tools often omit that of their own domain. */
    if (!opset && (callees->model->ir_version < 3 || strcmp(domain, "com.microsoft") == 0))
        opset = 1;
    /* Hand-joined pipelines often omit this one, and ONNX Runtime then takes the newest. */
    if (!opset && strcmp(domain, "ai.onnx.ml") == 0)
        opset = op->versions[op->version_count - 1].since;
    if (!opset)
        return invalid_model("the model imports no opset of domain %s", domain);
    *schema = operator_version(op, opset);
    if (!*schema)
        return invalid_model("%s came with opset %d of %s, and the model imports opset %" PRId64, op->name,
                             op->versions[0].since, domain, opset);
    if (!op_is_selected(*schema))
        return unsupported("operator %s was left out of this build", op->name);
    if (!op_resolve(*schema))
        return unsupported("version %d of operator %s is not supported", (*schema)->since, op->name);
    return OK;
}

Status find_callee(Callees *callees, const FunctionDef *within, const NodeDef *node, Callee *callee) {
    *callee = (Callee){0};
    Status no_schema = find_schema(callees, within, node, &callee->schema);
    if (!no_schema || !callees->functions.count || onnxd_error_code(no_schema) == ONNXD_NO_MEMORY)
        return no_schema;
    const char *key;
    Status status = function_key(callees->arena, node->domain, node->op_type, node->overload, &key);
    *callee = (Callee){.function = status ? NULL : table_get(&callees->functions, string_of(key))};
    if (!status && !callee->function)
        return no_schema;
    onnxd_error_free(no_schema);
    return status;
}
