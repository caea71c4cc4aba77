/* Copying a frozen graph, so that the copy can be rewritten. */
#include "engine/exec/plan.h"
#include "engine/generate/variant.h"

typedef struct {
    Graph *copy;
    const Edge *has_past;
    Arena scratch;
} GraphCopier;

static Status copy_body(GraphCopier *copier, const Graph *source, Edge **edges);

static Edge *copied(Edge *const *edges, const Edge *edge) {
    return edge ? edges[edge->slot] : NULL;
}

/* The copy's subgraphs stay uncounted until it is frozen, since the original's are frozen already. */
static Status copy_node(Graph *copy, const Node *source, Edge **edges) {
    Node *node;
    TRY(node_new(copy->sink, source, source->output_count, &node));
    node->impl = source->impl;
    node->schema = source->schema;
    node->attrs = source->attrs;
    node->params = source->params;
    node->capture_count = source->capture_count;
    memcpy(node->subgraphs, source->subgraphs, source->subgraph_count * sizeof *node->subgraphs);
    for (size_t i = 0; i < source->input_count; i++)
        TRY(node_set_input(node, i, copied(edges, source->inputs[i])));
    for (size_t i = 0; i < source->output_count; i++) {
        if (!source->outputs[i])
            continue;
        TRY(node_add_output(node, i, source->outputs[i]->type));
        edges[source->outputs[i]->slot] = node->outputs[i];
    }
    return OK;
}

static Status copy_then_branch(GraphCopier *copier, const Node *node, Edge **edges) {
    const Subgraph *branch = &node->subgraphs[0];
    const Graph *graph = branch->graph;
    Edge **inner;
    TRY(ARENA_NEW(&copier->scratch, inner, graph->slot_count));
    for (size_t i = 0; i < graph->input_count; i++)
        inner[graph->inputs[i]->slot] = copied(edges, node->inputs[branch->first_capture + i]);
    copier->has_past = NULL;
    TRY(copy_body(copier, graph, inner));
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            edges[node->outputs[i]->slot] = copied(inner, graph->sink->inputs[i]);
    return OK;
}

/* `edges` has the copy of each of the source's, by slot. */
static Status copy_body(GraphCopier *copier, const Graph *source, Edge **edges) {
    for (const Edge *edge = source->constants; edge; edge = edge->next_constant)
        TRY(graph_add_constant(copier->copy, edge->type, value_retain(edge->constant), &edges[edge->slot]));
    FOR_EACH_NODE (node, source)
        TRY(node_is(node, OP_If) && node->inputs[0] == copier->has_past
                ? copy_then_branch(copier, node, edges)
                : copy_node(copier->copy, node, edges));
    return OK;
}

static Status copy_whole(GraphCopier *copier, const Graph *source) {
    Edge **edges, *extra;
    TRY(ARENA_NEW(&copier->scratch, edges, source->slot_count));
    for (size_t i = 0; i < source->input_count; i++) {
        const Edge *input = source->inputs[i];
        TRY(graph_add_input(copier->copy, input->name, input->type, &edges[input->slot]));
    }
    for (size_t i = 0; i < VARIANT_INPUT_COUNT; i++)
        TRY(graph_add_input(copier->copy, "", tensor_type(ONNXD_UINT8), &extra));
    TRY(copy_body(copier, source, edges));
    for (size_t i = 0; i < source->sink->input_count; i++)
        TRY(node_set_input(copier->copy->sink, i, copied(edges, source->sink->inputs[i])));
    return OK;
}

Status graph_copy(const Graph *source, const Edge *has_past, Arena *arena, Graph **copy) {
    TRY(graph_new(arena, copy));
    GraphCopier copier = {*copy, has_past};
    Status status = copy_whole(&copier, source);
    arena_free(&copier.scratch);
    return status;
}

Status graph_set_outputs(Graph *graph, Edge *const *outputs, size_t count) {
    node_remove_inputs(graph->sink);
    graph->sink->input_count = 0;
    for (size_t i = 0; i < count; i++)
        TRY(node_set_input(graph->sink, i, outputs[i]));
    return OK;
}

Status graph_freeze_copy(Graph *graph) {
    TRY(graph_freeze(graph));
    FOR_EACH_NODE (node, graph)
        while (node->subgraph_count < NODE_MAX_SUBGRAPHS && node->subgraphs[node->subgraph_count].graph)
            node->subgraph_count++;
    return OK;
}
