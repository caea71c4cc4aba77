#include "engine/compile/probe.h"

#include "engine/compile/import.h"
#include "engine/op/analysis/symbolic.h"

static Status import_all(Compiler *compiler, const onnxd_graph *definition, Graph **graph) {
    Callees callees;
    onnxd_signature signature;
    TRY(callees_init(&callees, definition, compiler->arena));
    TRY(survey_model(&callees));
    TRY(definition_signature(definition, compiler->arena, &signature));
    return import_model(compiler, &callees, &signature, true, graph);
}

Status probe_types(const onnxd_graph *definition, Arena *arena, Graph **graph) {
    return import_all(&(Compiler){.arena = arena, .temporary = arena, .types_only = true}, definition, graph);
}

Status probe_shapes(const onnxd_graph *definition, Arena *arena, Graph **graph) {
    Compiler compiler = {.arena = arena, .temporary = arena};
    TRY(import_all(&compiler, definition, graph));
    return analyse_shapes(*graph, &compiler);
}

/* The name of an input's dimension that is proven equal to this one, or NULL. */
static const char *inherited_name(const Graph *graph, const Edge *output, int axis) {
    for (size_t i = 0; i < graph->input_count; i++) {
        const onnxd_port *port = graph->inputs[i]->declared;
        for (int own = 0; own < port->rank; own++)
            if (port->dim_names[own] && edge_dims_equal(graph->inputs[i], own, output, axis))
                return port->dim_names[own];
    }
    return NULL;
}

static Status complete_port(Arena *arena, const Graph *graph, const Edge *edge, onnxd_port *port) {
    const bool optional = port->type.optional;
    port->type = edge->type;
    port->type.optional |= optional;
    const int rank = edge_rank(edge);
    if (rank < 0)
        return OK;
    const bool declared = port->rank == rank;
    int64_t *dims;
    const char **names;
    TRY(ARENA_NEW(arena, dims, rank));
    TRY(ARENA_NEW(arena, names, rank));
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = edge_dim(edge, axis);
        if (dims[axis] >= 0)
            continue;
        const char *inherited = inherited_name(graph, edge, axis);
        if (declared && (port->dims[axis] >= 0 || port->dim_names[axis])) {
            dims[axis] = port->dims[axis];
            names[axis] = port->dim_names[axis];
        } else if (inherited) {
            TRY(arena_text(arena, string_of(inherited), &names[axis]));
        }
    }
    *port = (onnxd_port){port->name, port->type, rank, dims, names};
    return OK;
}

Status complete_outputs(onnxd_graph *definition) {
    Arena scratch = {0};
    Graph *graph = NULL;
    Status status = probe_shapes(definition, &scratch, &graph);
    for (size_t i = 0; !status && i < definition->main->output_count; i++)
        status =
            complete_port(&definition->arena, graph, graph->sink->inputs[i], &definition->main->outputs[i]);
    arena_free(&scratch);
    return status;
}
