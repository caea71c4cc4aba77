/* Constant folding, merging of equal nodes, and constants passed into subgraphs, in one walk forward. */
#include "engine/passes/match.h"
#include "engine/runtime/table.h"

#define LARGEST_MERGED_CONSTANT 128

typedef struct {
    Compiler *compiler;
    Graph *graph;
    Widening widening;
    Table constants, nodes; /* by what they hold, and by what they compute */
} Simplifier;

/* The engine's own operators are left alone: some cannot run before they are packed. */
static bool is_repeatable(const Node *node) {
    return node->schema && !(node->impl->flags & OP_RANDOM) && !node->subgraph_count;
}

/* Equal small constants become one edge, so that the nodes reading them compare equal too. */
static Status merge_constant(Simplifier *simplifier, Edge *edge) {
    const Value *value = edge->constant;
    if (!value || !type_is_tensor(edge->type) || value->dtype == ONNXD_STRING || value->shape.rank > 1 ||
        tensor_bytes(value) > LARGEST_MERGED_CONSTANT)
        return OK;
    char key[2 + LARGEST_MERGED_CONSTANT] = {(char)value->dtype, (char)value->shape.rank};
    memcpy(key + 2, value->data, tensor_bytes(value));
    String text = {key, 2 + tensor_bytes(value)};
    Edge *earlier = table_get(&simplifier->constants, text);
    if (earlier && earlier->constant) {
        edge_replace(edge, earlier);
        return OK;
    }
    TRY(arena_text(simplifier->compiler->temporary, text, &text.data));
    return table_put(&simplifier->constants, simplifier->compiler->temporary, text, edge);
}

static Status fold_node(Simplifier *simplifier, Node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return OK;
    Value **values;
    Edge **edges;
    bool folded;
    const size_t input_count = node->input_count;
    TRY(ARENA_NEW(simplifier->compiler->temporary, values, node->output_count));
    TRY(ARENA_NEW(simplifier->compiler->temporary, edges, input_count + node->output_count));
    TRY(fold_constants(simplifier->compiler, node, values, &folded));
    if (!folded)
        return OK;
    for (size_t i = 0; i < input_count; i++)
        edges[i] = node->inputs[i];
    for (size_t i = 0; i < node->output_count; i++)
        if ((edges[input_count + i] = node->outputs[i]))
            edge_make_constant(simplifier->graph, node->outputs[i], values[i]);
    node_remove(node);
    for (size_t i = 0; i < input_count; i++)
        edge_drop_if_unused(edges[i]);
    for (size_t i = 0; i < node->output_count; i++)
        if (edges[input_count + i])
            TRY(merge_constant(simplifier, edges[input_count + i]));
    return OK;
}

static Status merge_node(Simplifier *simplifier, Node *node) {
    if (!node->attrs)
        return OK;
    uintptr_t *key;
    TRY(ARENA_NEW(simplifier->compiler->temporary, key, 2 + node->input_count));
    key[0] = (uintptr_t)node->schema;
    key[1] = schema_hash_attributes(node->schema, node->attrs);
    for (size_t i = 0; i < node->input_count; i++)
        key[2 + i] = (uintptr_t)node->inputs[i];
    const String text = {(const char *)key, (2 + node->input_count) * sizeof *key};
    const Node *earlier = table_get(&simplifier->nodes, text);
    /* A Cast of weights is removed once its last reader has moved before it. */
    bool same = earlier && earlier->graph && earlier->output_count == node->output_count &&
                schema_same_attributes(node->schema, node->attrs, earlier->attrs);
    for (size_t i = 0; same && i < node->output_count; i++)
        same = !node->outputs[i] ||
               (earlier->outputs[i] && type_equal(earlier->outputs[i]->type, node->outputs[i]->type));
    if (!same)
        return table_put(&simplifier->nodes, simplifier->compiler->temporary, text, node);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            edge_replace(node->outputs[i], earlier->outputs[i]);
    node_remove(node);
    return OK;
}

static Edge *captured_input(const Subgraph *subgraph, size_t capture) {
    const Graph *graph = subgraph->graph;
    return graph->inputs[graph->input_count - graph->capture_count + capture];
}

/* An outer value that has become constant is one inside too, and a capture that nothing reads is dropped. */
static Status simplify_subgraph(const Simplifier *outer, Node *node, const Subgraph *subgraph) {
    Graph *graph = subgraph->graph;
    for (size_t i = 0; i < graph->capture_count; i++) {
        Value *constant = node_constant(node, subgraph->first_capture + i);
        Edge *capture = captured_input(subgraph, i), *inner;
        if (!constant)
            continue;
        TRY(graph_add_constant(graph, capture->type, value_retain(constant), &inner));
        edge_replace(capture, inner);
    }
    TRY(simplify_graph(outer->compiler, graph, outer->widening));
    for (size_t i = 0; i < graph->capture_count; i++)
        if (!captured_input(subgraph, i)->use_count)
            TRY(node_set_input(node, subgraph->first_capture + i, NULL));
    return OK;
}

static const Subgraph *certain_branch(const Node *node) {
    const Value *condition = node_is(node, OP_If) ? node_constant(node, 0) : NULL;
    if (!condition || condition->count != 1)
        return NULL;
    const Subgraph *branch = &node->subgraphs[condition->u8[0] ? 0 : 1];
    for (size_t i = 0; i < node->output_count; i++)
        if (!type_equal(node->outputs[i]->type, branch->graph->sink->inputs[i]->type))
            return NULL;
    return branch;
}

/* The branch's nodes go after the If, where the walk meets them next. */
static void inline_branch(Node *node, const Subgraph *branch) {
    Graph *inner = branch->graph, *outer = node->graph;
    for (size_t i = 0; i < inner->capture_count; i++)
        if (node->inputs[branch->first_capture + i])
            edge_replace(captured_input(branch, i), node->inputs[branch->first_capture + i]);
    for (Node *after = node->next; inner->first != inner->sink;)
        node_move_before(inner->first, after);
    while (inner->constants) {
        Edge *constant = inner->constants;
        inner->constants = constant->next_constant;
        edge_make_constant(outer, constant, constant->constant);
    }
    for (size_t i = 0; i < node->output_count; i++)
        edge_replace(node->outputs[i], inner->sink->inputs[i]);
    node_remove_inputs(inner->sink);
    node_remove(node);
}

static Status simplify_node(Simplifier *simplifier, Node *node) {
    const Subgraph *branch = certain_branch(node);
    if (branch) {
        inline_branch(node, branch);
        return OK;
    }
    for (size_t i = 0; i < node->subgraph_count; i++)
        TRY(simplify_subgraph(simplifier, node, &node->subgraphs[i]));
    if (!is_repeatable(node))
        return OK;
    TRY(move_before_widening(simplifier->compiler, node));
    if (simplifier->widening == WIDEN_ALL || !(may_stay_narrow(node) || may_stay_quantized(node)))
        TRY(fold_node(simplifier, node));
    return node->graph ? merge_node(simplifier, node) : OK;
}

Status simplify_graph(Compiler *compiler, Graph *graph, Widening widening) {
    Simplifier simplifier = {compiler, graph, widening};
    graph_sweep(graph);
    for (Edge *edge = graph->constants; edge; edge = edge->next_constant)
        TRY(merge_constant(&simplifier, edge));
    FOR_EACH_NODE (node, graph)
        TRY(simplify_node(&simplifier, node));
    graph_sweep(graph);
    return OK;
}
