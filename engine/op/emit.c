/* The emit functions of engine/op/emit.h. Emitters nest, since an emitted node may expand in turn. */
#include "engine/op/lower.h"

typedef struct Emitter {
    Node *node;
    Edge **replacements; /* NULL until the first emit_output */
    Status error;
} Emitter;

bool emit_ok(const Compiler *compiler) {
    return !compiler->emitter->error;
}

/* Records the outcome of a step taken while emit_ok, and returns the edge that it made. */
static Edge *outcome(Compiler *compiler, Status status, Edge *const *edge) {
    compiler->emitter->error = status;
    return status ? NULL : *edge;
}

static Status new_node(Node *before, const Node *origin, Edges inputs, size_t output_count, Node **node) {
    TRY(node_new(before, origin, output_count, node));
    while (inputs.count && !inputs.items[inputs.count - 1])
        inputs.count--;
    for (size_t i = inputs.count; i-- > 0;)
        TRY(node_set_input(*node, i, inputs.items[i]));
    for (size_t i = 0; i < output_count; i++)
        TRY(node_add_output(*node, i, (Type){0}));
    return OK;
}

Status insert_cast(Compiler *compiler, Node *before, const Node *origin, Edge *edge, DType dtype,
                   Edge **result) {
    Node *node;
    TRY(new_node(before, origin, EDGES(edge), 1, &node));
    node->schema = schema_newest(OP_Cast);
    return lower_node(compiler, node, ATTRS(INT_ATTR("to", dtype)), result);
}

static Status add_operator(Compiler *compiler, OpId op, Edges inputs, Attributes attributes, Edge **outputs,
                           size_t output_count) {
    Node *replaced = compiler->emitter->node, *node;
    TRY(new_node(replaced, replaced, inputs, output_count, &node));
    node->schema = schema_newest(op);
    /* Loop and its like need their leading optional inputs counted even when left out. */
    if (node->input_count < (size_t)node->schema->min_inputs)
        TRY(node_set_input(node, node->schema->min_inputs - 1, NULL));
    return onnxd_error_wrap(lower_node(compiler, node, attributes, outputs), "as %s",
                            schema_operators[op].name);
}

void emit_many(Compiler *compiler, OpId op, Edges inputs, Attributes attributes, Edge **outputs,
               size_t output_count) {
    if (emit_ok(compiler)) {
        Status status = add_operator(compiler, op, inputs, attributes, outputs, output_count);
        compiler->emitter->error = status;
    }
    if (!emit_ok(compiler))
        memset((void *)outputs, 0, output_count * sizeof(Edge *));
}

Edge *emit(Compiler *compiler, OpId op, Edges inputs, Attributes attributes) {
    Edge *output;
    emit_many(compiler, op, inputs, attributes, &output, 1);
    return output;
}

static Status add_fused(Compiler *compiler, const OpImpl *impl, Edges inputs, String params, Type type,
                        Edge **output) {
    Node *replaced = compiler->emitter->node, *node;
    TRY(new_node(replaced, replaced, inputs, 1, &node));
    TRY(arena_copy(compiler->arena, params.data, params.size, 1, (void *)&node->params));
    node->impl = impl;
    op_set_type(node, 0, type);
    return finish_node(compiler, node, output);
}

Edge *emit_fused(Compiler *compiler, const OpImpl *impl, Edges inputs, const void *params, size_t params_size,
                 Type type) {
    Edge *output = NULL;
    if (!emit_ok(compiler))
        return NULL;
    return outcome(compiler, add_fused(compiler, impl, inputs, (String){params, params_size}, type, &output),
                   &output);
}

Edge *emit_like(Compiler *compiler, const Node *original, Edges inputs) {
    Node *node = NULL;
    if (emit_ok(compiler))
        compiler->emitter->error = new_node(compiler->emitter->node, original, inputs, 1, &node);
    if (!emit_ok(compiler))
        return NULL;
    node->impl = original->impl;
    node->schema = original->schema;
    node->attrs = original->attrs;
    node->params = original->params;
    op_set_type(node, 0, original->outputs[0]->type);
    return node->outputs[0];
}

Edge *emit_tensor(Compiler *compiler, Value *tensor) {
    Edge *edge = NULL;
    if (!emit_ok(compiler))
        return NULL;
    Graph *graph = compiler->emitter->node->graph;
    return outcome(compiler,
                   graph_add_constant(graph, tensor_type(tensor->dtype), value_retain(tensor), &edge), &edge);
}

Edge *emit_constant(Compiler *compiler, DType dtype, const Shape *shape, const void *elements) {
    Value *tensor = NULL;
    if (emit_ok(compiler))
        compiler->emitter->error = tensor_from(compiler->budget, dtype, shape, elements, &tensor);
    Edge *edge = emit_tensor(compiler, tensor);
    value_release(tensor);
    return edge;
}

Edge *emit_ints(Compiler *compiler, Ints values) {
    return emit_constant(compiler, ONNXD_INT64, SHAPE((int64_t)values.count), values.items);
}

Edge *emit_scalar(Compiler *compiler, DType dtype, double value) {
    uint64_t element[2] = {0};
    onnxd_convert(ONNXD_DOUBLE, &value, dtype, element, 1);
    return emit_constant(compiler, dtype, SCALAR_SHAPE, element);
}

Edge *emit_cast(Compiler *compiler, Edge *edge, DType dtype) {
    if (!edge || edge->type.dtype == dtype)
        return edge;
    return emit(compiler, OP_Cast, EDGES(edge), ATTRS(INT_ATTR("to", dtype)));
}

Edge *emit_transpose(Compiler *compiler, Edge *x, const int *axes, int rank) {
    int64_t perm[MAX_RANK];
    for (int i = 0; i < rank; i++)
        perm[i] = axes[i];
    return emit(compiler, OP_Transpose, EDGES(x), ATTRS(INTS_ATTR("perm", ((Ints){perm, rank}))));
}

void emit_output(Compiler *compiler, size_t position, Edge *edge) {
    Emitter *emitter = compiler->emitter;
    if (emit_ok(compiler) && !emitter->replacements)
        emitter->error = ARENA_NEW(compiler->temporary, emitter->replacements, emitter->node->output_count);
    if (emit_ok(compiler) && position < emitter->node->output_count)
        emitter->replacements[position] = edge;
}

static Status apply_replacements(Node *node, Edge **replacements) {
    for (size_t i = 0; i < node->output_count; i++) {
        Edge *output = node->outputs[i], *replacement = replacements[i];
        if (!output)
            continue;
        if (!replacement || replacement->type.dtype != output->type.dtype)
            return internal_error("output %zu was not replaced by a %s", i, TYPE_TEXT(output->type));
        if (!replacement->known)
            replacement->known = output->known;
        edge_replace(output, replacement);
        node->outputs[i] = replacement;
    }
    node_remove(node);
    return OK;
}

Status replace_node(Compiler *compiler, Node *node, NodeHook *hook) {
    Emitter emitter = {.node = node}, *outer = compiler->emitter;
    compiler->emitter = &emitter;
    Status status = hook(node, compiler);
    compiler->emitter = outer;
    if (emitter.error) {
        onnxd_error_free(status);
        return emitter.error;
    }
    return status || !emitter.replacements ? status : apply_replacements(node, emitter.replacements);
}
