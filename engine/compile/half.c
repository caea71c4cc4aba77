#include "engine/compile/half.h"

static bool holds_halves(Type type) {
    return (type.dtype == ONNXD_FLOAT16 || type.dtype == ONNXD_BFLOAT16) && type.key == ONNXD_UNDEFINED;
}

static Type with_dtype(Type type, DType dtype) {
    type.dtype = dtype;
    return type;
}

/* ---- Casts, of sequences and optionals too ---- */

static Status cast_item(OpCall *call, const Value *item, Value **result) {
    TRY(op_checkpoint(call));
    TRY(tensor_new(call->budget, call->node->outputs[0]->type.dtype, &item->shape, result));
    onnxd_convert(item->dtype, item->data, (*result)->dtype, (*result)->data, item->count);
    return OK;
}

static Status cast_items_run(OpCall *call) {
    Value *x = call->in[0], *y;
    if (x->kind == ONNXD_NONE)
        y = value_retain(x);
    else if (x->kind == ONNXD_TENSOR)
        TRY(cast_item(call, x, &y));
    else
        TRY(sequence_new(call->budget, x->count, &y));
    op_set_output(call, 0, y);
    for (size_t i = 0; x->kind == ONNXD_SEQUENCE && i < x->count; i++)
        TRY(cast_item(call, x->items[i], &y->items[i]));
    return OK;
}

static const OpImpl cast_items = {.name = "CastItems", .flags = OP_KEEPS_DENORMALS, .run = cast_items_run};

static Status add_cast(Compiler *compiler, Node *before, const Node *origin, Edge *edge, DType dtype,
                       Edge **result) {
    if (type_is_tensor(edge->type))
        return insert_cast(compiler, before, origin, edge, dtype, result);
    Node *node;
    TRY(node_new(before, origin, 1, &node));
    node->impl = &cast_items;
    TRY(node_set_input(node, 0, edge));
    TRY(node_add_output(node, 0, with_dtype(edge->type, dtype)));
    *result = node->outputs[0];
    return OK;
}

static bool is_cast(const Node *node) {
    return node && (node_is(node, OP_Cast) || node->impl == &cast_items);
}

/* A cast that the engine adds has the `op_type` of the node that it serves. */
static bool is_files_cast(const Node *node) {
    return node->op_type == schema_operators[OP_Cast].name ||
           node->op_type == schema_operators[OP_CastLike].name;
}

/* ---- Widening ---- */

static Node *find_cast_to_float(const Edge *edge) {
    for (const Use *use = edge->uses; use; use = use->next)
        if (is_cast(use->node) && use->node->outputs[0]->type.dtype == ONNXD_FLOAT)
            return use->node;
    return NULL;
}

Status widen_edge(Compiler *compiler, Node *node, Edge **edge) {
    if (!*edge || !holds_halves((*edge)->type))
        return OK;
    if (is_cast((*edge)->producer))
        *edge = (*edge)->producer->inputs[0];
    Edge *source = *edge;
    if (source->type.dtype == ONNXD_FLOAT)
        return OK;
    Node *shared = find_cast_to_float(source);
    if (!shared)
        return add_cast(compiler, node, node, source, ONNXD_FLOAT, edge);
    *edge = shared->outputs[0];
    /* This puts it first among the uses, so that all the searches together take linear time. */
    return node_set_input(shared, 0, source);
}

static Status widen_input(Compiler *compiler, Node *node, size_t position) {
    Edge *input = node->inputs[position];
    TRY(widen_edge(compiler, node, &input));
    return input == node->inputs[position] ? OK : node_set_input(node, position, input);
}

static Status widen_inputs(Compiler *compiler, Node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        TRY(widen_input(compiler, node, i));
    return OK;
}

Status add_widened_input(Compiler *compiler, const Node *owner, Graph *graph, const char *name, Type type,
                         Edge **edge) {
    if (compiler->types_only || !holds_halves(type))
        return graph_add_input(graph, name, type, edge);
    TRY(graph_add_input(graph, name, with_dtype(type, ONNXD_FLOAT), edge));
    return add_cast(compiler, graph->first, owner, *edge, type.dtype, edge);
}

bool node_widens_halves(const Node *node) {
    const uint32_t flags = node->impl->flags;
    return !(flags & OP_KEEPS_HALF) && (!node->schema->custom || (flags & OP_HALF_VIA_F32));
}

/* A Cast of a computed half converts the float. Text is the exception: it should show a half's value. */
static bool casts_computed_half(const Node *node) {
    if (!is_files_cast(node))
        return false;
    const Edge *input = node->inputs[0];
    const DType to = node->outputs[0]->type.dtype;
    return is_cast(input->producer) && !is_files_cast(input->producer) && to != input->type.dtype &&
           to != ONNXD_STRING;
}

static Status lower_in_float(Compiler *compiler, Node *node, Edge **results) {
    Graph *graph = node->graph;
    TRY(widen_inputs(compiler, node));
    for (size_t i = 0; i < node->subgraph_count; i++)
        TRY(widen_inputs(compiler, node->subgraphs[i].graph->sink));
    DType *halves; /* of the outputs that had one */
    TRY(ARENA_NEW(compiler->temporary, halves, node->output_count));
    for (size_t i = 0; i < node->output_count; i++) {
        Edge *output = node->outputs[i];
        if (output && holds_halves(output->type)) {
            halves[i] = output->type.dtype;
            output->type.dtype = ONNXD_FLOAT;
        }
    }
    TRY(lower_typed_node(compiler, node, results));
    for (size_t i = 0; i < node->output_count; i++)
        if (halves[i])
            TRY(add_cast(compiler, graph->sink, node, results[i], halves[i], &results[i]));
    return OK;
}

Status lower_widened(Compiler *compiler, Node *node, Attributes attributes, Edge **results) {
    if (compiler->types_only)
        return lower_node(compiler, node, attributes, results);
    TRY(type_node(compiler, node, attributes));
    if (node_widens_halves(node))
        return lower_in_float(compiler, node, results);
    if (casts_computed_half(node))
        TRY(widen_input(compiler, node, 0));
    return lower_typed_node(compiler, node, results);
}
