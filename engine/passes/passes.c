/* The order of the passes, and the walk that they share. */
#include "engine/passes/passes.h"

#include "engine/op/analysis/batching.h"
#include "engine/op/analysis/symbolic.h"
#include "engine/ops/fused/bottleneck.h"

#define DEEPEST_PRUNING 64
#define NODES_PER_LOOK_AT_THE_CLOCK 16

/* A dead node's reads would keep the next pattern from proving that it is an edge's only reader. */
static void prune(Edge *edge, int depth) {
    if (!edge || edge->use_count)
        return;
    edge_drop_if_unused(edge);
    Node *node = edge->producer;
    if (!node || !node->graph || !node_is_unused(node) || depth == DEEPEST_PRUNING)
        return;
    Edge *inputs[SCHEMA_MAX_PARAMS];
    const size_t count = MIN(node->input_count, COUNT_OF(inputs));
    for (size_t i = 0; i < count; i++)
        inputs[i] = node->inputs[i];
    node_remove(node);
    for (size_t i = 0; i < count; i++)
        prune(inputs[i], depth + 1);
}

/* Offers each node in turn to `hook`, as if it were the node's `expand`. A large graph does not fit the
 * cache, so the walk looks at nothing but the nodes unless the hook changes them. */
static Status rewrite_nodes(Compiler *compiler, Graph *graph, NodeHook *hook) {
    size_t visited = 0;
    FOR_EACH_NODE (node, graph) {
        if (visited++ % NODES_PER_LOOK_AT_THE_CLOCK == 0 && onnxd_now() > compiler->passes_deadline)
            break;
        Edge *inputs[SCHEMA_MAX_PARAMS];
        const size_t count = MIN(node->input_count, COUNT_OF(inputs));
        for (size_t i = 0; i < count; i++)
            inputs[i] = node->inputs[i];
        TRY(blame_node(replace_node(compiler, node, hook), node));
        for (size_t i = 0; i < count; i++)
            if (inputs[i] != node->inputs[i])
                prune(inputs[i], 0);
    }
    graph_sweep(graph);
    return OK;
}

static Status fuse(Compiler *compiler, Graph *graph) {
    /* These read the file's own operators, so they come before any of them is taken apart or folded in. */
    static NodeHook *const patterns[] = {tidy_node,         fuse_activation,    fuse_normalization,
                                         fuse_attention,    skip_unread_rows,   lower_to_integers,
                                         fuse_conv_integer, move_channels_last, join_transposes,
                                         make_dense,        fuse_quantized,     requantize};
    FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->subgraph_count; i++)
            TRY(fuse(compiler, node->subgraphs[i].graph));
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        TRY(rewrite_nodes(compiler, graph, patterns[i]));
    /* The new nodes include Transposes of constants, and equal ones of the same tensor. */
    TRY(simplify_graph(compiler, graph, WIDEN_ALL));
    TRY(rewrite_nodes(compiler, graph, fold_into_weights));
    TRY(rewrite_nodes(compiler, graph, fuse_bottleneck));
    return rewrite_nodes(compiler, graph, fuse_expansion);
}

Status run_passes(Compiler *compiler, Graph *graph, const char **batching_obstacle) {
    if (compiler->optimize)
        TRY(simplify_graph(compiler, graph, KEEP_NARROW));
    if (batching_obstacle)
        TRY(find_batching_obstacle(graph, compiler, batching_obstacle));
    if (!compiler->optimize)
        return OK;
    TRY(analyse_shapes(graph, compiler));
    return fuse(compiler, graph);
}
