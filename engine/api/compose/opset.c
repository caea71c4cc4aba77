/* Raises a model's opset, one version of each node's operator at a time. */
#include "engine/compile/names.h"
#include "engine/compile/probe.h"
#include "engine/op/analysis/rules.h"

#include <inttypes.h>

/* The rows state the changes of meaning up to here. Raise it after reading a new release's changes. */
#define REVIEWED_OPSET 29

typedef struct {
    onnxd_graph *model;
    const char *domain;
    int64_t from, to;
    Arena scratch;
    Table taken, read, edges;
    Table definitions; /* by name: the GraphDef that defines it, or this struct if several do */
} Raiser;

static Status note_name(void *context, const char **name) {
    Raiser *raiser = context;
    const char *claimed;
    return table_get(&raiser->taken, string_of(*name))
               ? OK
               : claim_name(&raiser->taken, &raiser->model->arena, *name, &claimed);
}

static Status note_definition(Raiser *raiser, const GraphDef *graph, const char *name) {
    const void *earlier = table_get(&raiser->definitions, string_of(name));
    return table_put(&raiser->definitions, &raiser->scratch, string_of(name),
                     earlier && earlier != graph ? (void *)raiser : graph);
}

static Status note_graph(void *context, GraphDef *graph) {
    Raiser *raiser = context;
    for (size_t i = 0; i < graph->input_count; i++)
        TRY(note_definition(raiser, graph, graph->inputs[i].name));
    for (size_t i = 0; i < graph->initializer_count; i++)
        TRY(note_definition(raiser, graph, graph->initializers[i].name));
    for (size_t i = 0; i < graph->output_count; i++)
        TRY(table_put(&raiser->read, &raiser->scratch, string_of(graph->outputs[i].name), graph));
    for (size_t i = 0; i < graph->node_count; i++) {
        const NodeDef *node = graph->nodes[i];
        for (size_t j = 0; j < node->input_count; j++)
            TRY(table_put(&raiser->read, &raiser->scratch, string_of(node->inputs[j]), graph));
        for (size_t j = 0; j < node->output_count; j++)
            TRY(note_definition(raiser, graph, node->outputs[j]));
    }
    return OK;
}

static Status note_body(Raiser *raiser, GraphDef *body) {
    TRY(visit_names(body, note_name, raiser));
    return visit_graphs(body, note_graph, raiser);
}

/* A name that several graphs define tells nothing. */
static Status note_edge(Raiser *raiser, const Edge *edge) {
    if (!edge || !*edge->name || table_get(&raiser->definitions, string_of(edge->name)) == raiser)
        return OK;
    return table_put(&raiser->edges, &raiser->scratch, string_of(edge->name), edge);
}

static Status note_edges(Raiser *raiser, const Graph *graph) {
    for (const Node *node = graph->first; node; node = node == graph->sink ? NULL : node->next) {
        for (size_t i = 0; i < node->input_count; i++)
            TRY(note_edge(raiser, node->inputs[i]));
        for (size_t i = 0; i < node->subgraph_count; i++)
            TRY(note_edges(raiser, node->subgraphs[i].graph));
    }
    return OK;
}

/* Makes a node of the version before `to` one of `to`, or says why its meaning would change. What is merely
 * invalid afterwards is left for the checker to find. */
static Status raise_one_version(Raising *raising, const Schema *to) {
    if (to->since > REVIEWED_OPSET)
        return changed_meaning(raising, "this release has no rule for its newer version");
    const OpImpl *row = op_resolve(to);
    if (!row) /* in a function that nothing calls: the probe refuses any other */
        return changed_meaning(raising, "its newer version is not in this build");
    attribute_take(raising->node, "consumed_inputs");
    for (const VersionChange *change = row->rules ? row->rules->versions : NULL; change && change->version;
         change++)
        if (change->version == to->since)
            return change->rewrite ? change->rewrite(raising) : changed_meaning(raising, change->obstacle);
    return to->deprecated ? changed_meaning(raising, "the operator is deprecated") : OK;
}

static Status step_to(Raising *step, int64_t opset) {
    const NodeDef *node = step->node;
    const Operator *op = operator_find(node->domain, node->op_type);
    const Schema *from = operator_version(op, opset - 1), *to = operator_version(op, opset);
    if (from == to)
        return OK;
    /* The probe has not checked a function that nothing calls, nor so what earlier steps made of it. */
    if (node->input_count < (size_t)from->min_inputs || node->output_count < (size_t)from->min_outputs)
        return invalid_model("it has too few inputs or outputs");
    return raise_one_version(step, to);
}

static Status raise_node(Raiser *raiser, GraphDef *graph, NodeDef *node) {
    Arena *arena = &raiser->model->arena;
    Raising step = {arena, &raiser->taken, &raiser->edges, &raiser->read, graph,
                    node,  NULL,           node->op_type,  raiser->to};
    const Operator *op =
        strcmp(node->domain, raiser->domain) == 0 ? operator_find(node->domain, node->op_type) : NULL;
    const Schema *first = op ? operator_version(op, raiser->from) : NULL;
    for (int64_t opset = raiser->from + 1; first && opset <= raiser->to; opset++)
        TRY(onnxd_error_wrap(step_to(&step, opset), "node '%s' (%s)", node_label(node), step.written_as));
    ARENA_APPEND(arena, graph->nodes, graph->node_count, node);
    if (step.after)
        ARENA_APPEND(arena, graph->nodes, graph->node_count, step.after);
    return OK;
}

static Status raise_graph(void *raiser, GraphDef *graph) {
    const GraphDef old = *graph;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (size_t i = 0; i < old.node_count; i++)
        TRY(raise_node(raiser, graph, old.nodes[i]));
    return OK;
}

static Status raise_function(Raiser *raiser, FunctionDef *function, int64_t model_opset) {
    const int64_t own = opset_imported(function->opsets, function->opset_count, raiser->domain);
    raiser->from = own ? own : model_opset;
    if (raiser->from >= raiser->to)
        return OK;
    TRY(visit_graphs(&function->body, raise_graph, raiser));
    return opset_set(&raiser->model->arena, &function->opsets, &function->opset_count, raiser->domain,
                     raiser->to);
}

static Status raise_model(Raiser *raiser) {
    onnxd_graph *model = raiser->model;
    const int64_t from = raiser->from;
    Graph *graph;
    TRY(probe_shapes(model, &raiser->scratch, &graph));
    TRY(note_body(raiser, model->main));
    for (size_t i = 0; i < model->function_count; i++)
        TRY(note_body(raiser, &model->functions[i]->body));
    TRY(note_edges(raiser, graph));
    TRY(visit_graphs(model->main, raise_graph, raiser));
    /* A function's values differ from call to call. */
    raiser->edges = (Table){0};
    for (size_t i = 0; i < model->function_count; i++)
        TRY(onnxd_error_wrap(raise_function(raiser, model->functions[i], from), "function '%s'",
                             model->functions[i]->name));
    TRY(opset_set(&model->arena, &model->opsets, &model->opset_count, raiser->domain, raiser->to));
    TRY(definition_raise_ir(model, ir_version_for(opset_imported(model->opsets, model->opset_count, ""))));
    return onnxd_error_wrap(probe_shapes(model, &raiser->scratch, &graph), "at opset %" PRId64, raiser->to);
}

onnxd_error *onnxd_graph_raise_opset(onnxd_graph *graph, const char *domain, int64_t opset) {
    TRY(opset_check(domain, opset, &domain));
    const int64_t from = opset_imported(graph->opsets, graph->opset_count, domain);
    if (from > opset)
        return invalid_input("its opset is %" PRId64 ", which cannot be lowered to %" PRId64, from, opset);
    if (from == 0 || from == opset)
        return opset_set(&graph->arena, &graph->opsets, &graph->opset_count, domain, opset);
    Raiser raiser = {graph, domain, from, opset};
    Status status = raise_model(&raiser);
    arena_free(&raiser.scratch);
    return status;
}
