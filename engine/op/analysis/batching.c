/* Infers shapes with one symbol for axis 0 of every input, then follows the rows from there to the outputs.
 */
#include "engine/op/analysis/batching.h"

#include "engine/op/analysis/flow.h"

typedef struct {
    const Edge *edge;
    Flow flow;
} EdgeFlow;

typedef struct {
    Compiler *compiler;
    Table flows; /* by the address of the edge; a constant has none */
    const char *obstacle;
} RowSearch;

#define OBSTACLE(batching, ...) arena_format((batching)->compiler->arena, &(batching)->obstacle, __VA_ARGS__)

static String key_of(const Edge *const *edge) {
    return (String){(const char *)edge, sizeof *edge};
}

static Flow flow_of(const RowSearch *batching, const Edge *edge) {
    const EdgeFlow *entry = table_get(&batching->flows, key_of(&edge));
    return entry ? entry->flow : SHARED_FLOW;
}

static Status set_flow(RowSearch *batching, const Edge *edge, Flow flow) {
    EdgeFlow *entry;
    TRY(ARENA_NEW(batching->compiler->temporary, entry, 1));
    *entry = (EdgeFlow){edge, flow};
    return table_put(&batching->flows, batching->compiler->temporary, key_of(&entry->edge), entry);
}

static Status blame(RowSearch *batching, const Node *node, const char *reason) {
    return OBSTACLE(batching, "node '%.200s' (%.200s) %s", node->name, node->op_type, reason);
}

static Status start_input(RowSearch *batching, Symbols *symbols, Edge *input) {
    const onnxd_port *port = input->declared;
    TRY(infer_input(symbols, input, true));
    if (!port || port->has_default)
        return OK;
    if (!type_is_tensor(input->type))
        return OBSTACLE(batching, "input '%.200s' is not a tensor", port->name);
    if (port->rank < 1)
        return OBSTACLE(batching, "input '%.200s' %s", port->name,
                        port->rank ? "declares no shape" : "is a scalar");
    if (port->dims[0] >= 0)
        return OBSTACLE(batching, "input '%.200s' has a fixed size on axis 0", port->name);
    return set_flow(batching, input, (Flow){FLOW_ROWS, 0, SIZE_UNKNOWN, SIZE_UNKNOWN});
}

/* The node itself or one in its subgraphs; NULL if none is random. */
static const Node *find_random(const Node *node) {
    if (node->impl->flags & OP_RANDOM)
        return node;
    for (size_t i = 0; i < node->subgraph_count; i++) {
        FOR_EACH_NODE (inner, node->subgraphs[i].graph) {
            const Node *found = find_random(inner);
            if (found)
                return found;
        }
    }
    return NULL;
}

static Status visit_node(RowSearch *batching, const Node *node) {
    const Node *random = find_random(node);
    if (random)
        return blame(batching, random, "draws random numbers");
    Flow *inputs, output;
    TRY(ARENA_NEW(batching->compiler->temporary, inputs, node->input_count));
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = flow_of(batching, node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i] || node->outputs[i]->use_count == 0)
            continue;
        const char *reason = follow_node(node, inputs, i, &output);
        if (reason)
            return blame(batching, node, reason);
        TRY(set_flow(batching, node->outputs[i], output));
    }
    return OK;
}

static Status check_output(RowSearch *batching, const Edge *output, size_t position) {
    const Flow flow = flow_of(batching, output);
    const bool one_for_each = !type_is_tensor(output->type) || size_equal(edge_size(output, 0), BATCH_SIZE);
    if (flow.kind == FLOW_ROWS && one_for_each)
        return OK;
    const char *fault = flow.kind > FLOW_ROWS ? "depends on a row's place in the batch"
                                              : "does not have one entry on axis 0 for each row";
    if (!output->producer)
        return OBSTACLE(batching, "output %zu %s", position, fault);
    return OBSTACLE(batching, "output %zu, from node '%.200s' (%.200s), %s", position, output->producer->name,
                    output->producer->op_type, fault);
}

static Status search(RowSearch *batching, Graph *graph) {
    Symbols symbols = {.arena = batching->compiler->temporary};
    for (size_t i = 0; i < graph->input_count && !batching->obstacle; i++)
        TRY(start_input(batching, &symbols, graph->inputs[i]));
    if (batching->obstacle)
        return OK;
    if (batching->flows.count == 0)
        return OBSTACLE(batching, "the model has no required input");
    TRY(infer_graph(&symbols, graph));
    for (const Node *node = graph->first; node != graph->sink && !batching->obstacle; node = node_next(node))
        TRY(visit_node(batching, node));
    for (size_t i = 0; i < graph->sink->input_count && !batching->obstacle; i++)
        TRY(check_output(batching, graph->sink->inputs[i], i));
    return OK;
}

/* What was inferred here rests on equal first sizes, which runs in general are not held to. */
static void forget_shapes(Graph *graph) {
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i]->known = NULL;
    FOR_EACH_NODE (node, graph) {
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                node->outputs[i]->known = NULL;
        for (size_t i = 0; i < node->subgraph_count; i++)
            forget_shapes(node->subgraphs[i].graph);
    }
}

Status find_batching_obstacle(Graph *graph, Compiler *compiler, const char **obstacle) {
    RowSearch batching = {compiler};
    Status status = search(&batching, graph);
    forget_shapes(graph);
    *obstacle = batching.obstacle;
    return status;
}
