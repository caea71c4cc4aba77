#include "engine/ir/graph.h"

static void release_constants(void *argument) {
    const Graph *graph = argument;
    for (const Edge *edge = graph->constants; edge; edge = edge->next_constant)
        value_release(edge->constant);
}

Status graph_new(Arena *arena, Graph **result) {
    Graph *graph;
    TRY(ARENA_NEW(arena, graph, 1));
    TRY(ARENA_NEW(arena, graph->sink, 1));
    *graph->sink = (Node){.graph = graph, .name = "", .op_type = ""};
    graph->arena = arena;
    graph->first = graph->sink;
    *result = graph;
    return arena_defer(arena, release_constants, graph);
}

static Status edge_new(Graph *graph, const char *name, Type type, Edge **edge) {
    TRY(ARENA_NEW(graph->arena, *edge, 1));
    **edge = (Edge){.name = name, .type = type};
    return OK;
}

Status graph_add_input(Graph *graph, const char *name, Type type, Edge **edge) {
    TRY(edge_new(graph, name, type, edge));
    TRY(ARENA_GROW(graph->arena, graph->inputs, graph->input_count));
    graph->inputs[graph->input_count++] = *edge;
    return OK;
}

Status graph_add_constant(Graph *graph, Type type, Value *value, Edge **edge) {
    Status status = edge_new(graph, "", type, edge);
    if (status)
        value_release(value);
    else
        edge_make_constant(graph, *edge, value);
    return status;
}

static void detach_from_producer(Edge *edge) {
    if (edge->producer)
        edge->producer->outputs[edge->position] = NULL;
    edge->producer = NULL;
}

void edge_make_constant(Graph *graph, Edge *edge, Value *value) {
    detach_from_producer(edge);
    edge->constant = value;
    edge->next_constant = graph->constants;
    graph->constants = edge;
    graph->is_swept = false;
}

void edge_drop_if_unused(Edge *edge) {
    if (!edge || edge->use_count)
        return;
    value_release(edge->constant);
    edge->constant = NULL;
}

/* ---- Uses ---- */

static void attach_input(Node *node, size_t position, Edge *edge) {
    node->inputs[position] = edge;
    if (!edge)
        return;
    Use *use = &node->uses[position];
    *use = (Use){node, position, NULL, edge->uses};
    if (edge->uses)
        edge->uses->previous = use;
    edge->uses = use;
    edge->use_count++;
}

static Edge *detach_input(Node *node, size_t position) {
    Edge *edge = node->inputs[position];
    if (!edge)
        return NULL;
    const Use *use = &node->uses[position];
    *(use->previous ? &use->previous->next : &edge->uses) = use->next;
    if (use->next)
        use->next->previous = use->previous;
    edge->use_count--;
    node->inputs[position] = NULL;
    node->graph->is_swept = false;
    return edge;
}

static Status grow_inputs(Node *node, size_t capacity) {
    Edge **inputs;
    Use *uses;
    TRY(ARENA_NEW(node->graph->arena, inputs, capacity));
    TRY(ARENA_NEW(node->graph->arena, uses, capacity));
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = detach_input(node, i);
    node->inputs = inputs;
    node->uses = uses;
    node->input_capacity = capacity;
    for (size_t i = 0; i < node->input_count; i++)
        attach_input(node, i, inputs[i]);
    return OK;
}

Status node_set_input(Node *node, size_t position, Edge *edge) {
    if (position >= node->input_capacity)
        TRY(grow_inputs(node, MAX(position + 2, 2 * node->input_capacity)));
    node->input_count = MAX(node->input_count, position + 1);
    detach_input(node, position);
    attach_input(node, position, edge);
    return OK;
}

void edge_replace(Edge *edge, Edge *replacement) {
    while (edge != replacement && edge->uses) {
        const Use use = *edge->uses;
        detach_input(use.node, use.position);
        attach_input(use.node, use.position, replacement);
    }
}

/* ---- Nodes ---- */

static void link_node(Node *node, Node *before) {
    node->graph = before->graph;
    node->previous = before->previous;
    node->next = before;
    *(node->previous ? &node->previous->next : &node->graph->first) = node;
    before->previous = node;
    node->graph->is_swept = false;
}

/* The node keeps its own `next`, so that a loop standing on it can go on. */
static void unlink_node(Node *node) {
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    node->next->previous = node->previous;
    node->graph = NULL;
}

Status node_new(Node *before, const Node *origin, size_t output_count, Node **result) {
    Node *node;
    TRY(ARENA_NEW(before->graph->arena, node, 1));
    TRY(ARENA_NEW(before->graph->arena, node->outputs, output_count));
    node->output_count = output_count;
    node->name = origin ? origin->name : "";
    node->op_type = origin ? origin->op_type : "";
    link_node(node, before);
    *result = node;
    return OK;
}

Status node_add_output(Node *node, size_t position, Type type) {
    Edge *edge;
    TRY(edge_new(node->graph, "", type, &edge));
    edge->producer = node;
    edge->position = position;
    node->outputs[position] = edge;
    node->graph->is_swept = false;
    return OK;
}

void node_move_before(Node *node, Node *before) {
    unlink_node(node);
    link_node(node, before);
}

void node_remove_inputs(Node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        detach_input(node, i);
}

void node_remove(Node *node) {
    node_remove_inputs(node);
    unlink_node(node);
}

bool node_is_unused(const Node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->use_count)
            return false;
    return true;
}

static void drop_optional_outputs(Node *node) {
    const Schema *schema = node->schema;
    for (size_t i = 0; schema && i < node->output_count; i++) {
        const bool optional =
            schema_param(schema->outputs, schema->output_count, i)->option == PARAM_OPTIONAL;
        if (optional && node->outputs[i] && !node->outputs[i]->use_count)
            detach_from_producer(node->outputs[i]);
    }
}

void graph_sweep(Graph *graph) {
    if (graph->is_swept)
        return;
    for (Node *node = graph->sink->previous; node; node = node->previous) {
        if (node_is_unused(node))
            node_remove(node);
        else
            drop_optional_outputs(node);
    }
    for (Edge **link = &graph->constants; *link;) {
        edge_drop_if_unused(*link);
        if ((*link)->constant)
            link = &(*link)->next_constant;
        else
            *link = (*link)->next_constant;
    }
    graph->is_swept = true;
}
