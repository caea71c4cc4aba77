/* Applies the rules to a graph, node by node. */
#include "engine/op/analysis/rules.h"

/* Gives a symbol to each size that a rule could not work out, or that no tensor can have. */
static Status set_known(Symbols *symbols, Edge *edge, const Symbolic *facts, Symbolic **result) {
    TRY(ARENA_COPY(symbols->arena, *result, facts, 1));
    for (int axis = 0; axis < facts->rank; axis++) {
        const Size size = facts->dims[axis];
        if (!size_is_natural(size) || size.factor > SHAPE_MAX_ELEMENTS)
            (*result)->dims[axis] = symbol_new(symbols);
    }
    edge->known = *result;
    return OK;
}

Status infer_input(Symbols *symbols, Edge *input, bool batched) {
    const onnxd_port *port = input->declared;
    input->known = NULL;
    /* A default is not held to the declared shape. */
    if (!port || port->rank < 0 || port->has_default || !type_is_tensor(input->type))
        return OK;
    Symbolic facts = {.rank = port->rank}, *known;
    for (int axis = 0; axis < port->rank; axis++)
        facts.dims[axis] = axis == 0 && batched ? BATCH_SIZE : size_of(port->dims[axis]);
    return set_known(symbols, input, &facts, &known);
}

static Size element_as(DType dtype, Size element) {
    switch (dtype) {
    case ONNXD_BOOL: return size_is_constant(element) ? size_of(element.factor != 0) : SIZE_UNKNOWN;
    case ONNXD_INT32: return element.factor == (int32_t)element.factor ? element : SIZE_UNKNOWN;
    default: return element;
    }
}

static Status infer_elements(const Inference *in, ElementRule *rule, Symbolic *known) {
    const Edge *edge = in->node->outputs[0];
    const DType dtype = edge->type.dtype;
    const int count = edge_length(edge, SYMBOLIC_MAX_ELEMENTS);
    if (known->rank > 1 || count < 0 || (dtype != ONNXD_INT64 && dtype != ONNXD_INT32 && dtype != ONNXD_BOOL))
        return OK;
    Size *elements;
    TRY(ARENA_NEW(in->symbols->arena, elements, (size_t)count + 1));
    for (int i = 0; i < count; i++)
        elements[i] = rule ? element_as(dtype, rule(in, i)) : SIZE_UNKNOWN;
    known->elements = elements;
    known->count = count;
    return OK;
}

static Status apply_rule(Symbols *symbols, const OpRules *rule, const Node *node, size_t position) {
    const Edge *x = node_input(node, 0);
    Symbolic facts = {.rank = edge_rank(x), .worked_axes = ALL_AXES}, *known;
    for (int axis = 0; axis < facts.rank; axis++)
        facts.dims[axis] = edge_size(x, axis);
    Inference in = {symbols, node, position, x, &facts};
    if ((facts.rank < 0 && !rule->takes_any_rank) || !rule->sizes(&in))
        return OK;
    TRY(set_known(symbols, node->outputs[position], &facts, &known));
    return position == 0 ? infer_elements(&in, rule->elements, known) : OK;
}

static Status infer_subgraph(Symbols *symbols, const Node *node, Subgraph subgraph) {
    Graph *graph = subgraph.graph;
    const size_t declared = graph->input_count - graph->capture_count;
    for (size_t i = 0; i < graph->input_count; i++) {
        const Edge *outer = i < declared ? NULL : node_input(node, subgraph.first_capture + i - declared);
        graph->inputs[i]->known = outer ? outer->known : NULL;
    }
    return infer_graph(symbols, graph);
}

static Status infer_node(Symbols *symbols, const Node *node) {
    const OpRules *rules = rule_of(node);
    for (size_t i = 0; i < node->subgraph_count; i++)
        TRY(infer_subgraph(symbols, node, node->subgraphs[i]));
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        node->outputs[i]->known = NULL;
        if (rules && rules->sizes && type_is_tensor(node->outputs[i]->type))
            TRY(apply_rule(symbols, rules, node, i));
    }
    return OK;
}

Status infer_graph(Symbols *symbols, Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        Status status = infer_node(symbols, node);
        status = error_join(status, symbols->failure);
        symbols->failure = OK;
        TRY(status);
    }
    return OK;
}

Status analyse_shapes(Graph *graph, Compiler *compiler) {
    Symbols symbols = {.arena = compiler->temporary};
    for (size_t i = 0; i < graph->input_count; i++)
        TRY(infer_input(&symbols, graph->inputs[i], false));
    return infer_graph(&symbols, graph);
}
