/* Copies a definition into a graph: resolves names, inlines functions, turns the outer values that a
 * subgraph reads into inputs of its node, and lowers each node as it arrives. */
#include "engine/compile/import.h"

#include "engine/compile/half.h"

/* Functions that call each other twice over grow exponentially. */
#define MOST_INLINED_NODES 500000
/* Each call reads the names in its function again, and that takes no memory which would end it. */
#define MOST_INLINED_NAME_BYTES ((size_t)1 << 30)

typedef struct {
    Callees *callees;
    size_t inlined_nodes, inlined_name_bytes;
} Importer;

/* The names of one graph, or of one call of a function. */
typedef struct Scope {
    Importer *importer;
    Graph *graph;
    Table edges;
    struct Scope *outer;         /* of a subgraph: the scope around it */
    Node *owner;                 /* likewise: the node that holds it */
    const FunctionDef *function; /* the innermost one around, or NULL */
    Attributes arguments;        /* the attributes that `function` was called with */
    int depth;
} Scope;

/* What a function's parameter names when the caller left it out. */
static const Edge left_out;

static Status count_name(const Scope *scope, const char *name, size_t readings) {
    if (scope->function &&
        (scope->importer->inlined_name_bytes += (strlen(name) + 1) * readings) > MOST_INLINED_NAME_BYTES)
        return too_large("the model's functions expand to more than %zu MiB of names",
                         MOST_INLINED_NAME_BYTES >> 20);
    return OK;
}

static Status bind(Compiler *compiler, Scope *scope, const char *name, Edge *edge) {
    TRY(count_name(scope, name, 1));
    if (!*name)
        return OK;
    if (edge && !*edge->name)
        TRY(arena_text(compiler->arena, string_of(name), &edge->name));
    return table_put(&scope->edges, compiler->temporary, string_of(name), edge ? edge : &left_out);
}

/* Brings an edge of the scope around into a subgraph. A constant stays one. */
static Status capture(Compiler *compiler, Scope *scope, Edge *outer, Edge **inner) {
    if (outer->constant)
        return graph_add_constant(scope->graph, outer->type, value_retain(outer->constant), inner);
    TRY(add_widened_input(compiler, scope->owner, scope->graph, outer->name, outer->type, inner));
    if (!compiler->types_only)
        TRY(widen_edge(compiler, scope->owner, &outer));
    TRY(node_set_input(scope->owner, scope->owner->input_count, outer));
    scope->graph->capture_count++;
    scope->owner->capture_count++;
    return OK;
}

static Status look_up(Compiler *compiler, Scope *scope, const char *name, Edge **edge) {
    TRY(count_name(scope, name, 1));
    Edge *found = *name ? table_get(&scope->edges, string_of(name)) : NULL;
    *edge = found == &left_out ? NULL : found;
    if (found || !*name)
        return OK;
    if (!scope->outer)
        return invalid_model("'%s' is not defined anywhere", name);
    TRY(look_up(compiler, scope->outer, name, edge));
    if (*edge)
        TRY(capture(compiler, scope, *edge, edge));
    return bind(compiler, scope, name, *edge);
}

static const Attribute *find_attribute(Attributes attributes, const char *name) {
    for (size_t i = 0; i < attributes.count; i++)
        if (attributes.items[i].type != ATTR_UNDEFINED && strcmp(attributes.items[i].name, name) == 0)
            return &attributes.items[i];
    return NULL;
}

/* Puts the caller's attributes in place of references to them. One that it does not give is left out. */
static Status resolve_attributes(Compiler *compiler, const Scope *scope, const NodeDef *node,
                                 Attributes *resolved) {
    Attribute *items;
    TRY(ARENA_NEW(compiler->temporary, items, node->attribute_count));
    *resolved = (Attributes){items, 0};
    for (size_t i = 0; i < node->attribute_count; i++) {
        const Attribute *own = &node->attributes[i], *source = own;
        if (own->reference && !scope->function)
            return invalid_model("attribute '%s' refers to '%s' outside a function", own->name,
                                 own->reference);
        if (own->reference)
            TRY(count_name(scope, own->reference, scope->arguments.count + scope->function->attribute_count));
        if (own->reference && !(source = find_attribute(scope->arguments, own->reference)))
            source = find_attribute(
                (Attributes){scope->function->attributes, scope->function->attribute_count}, own->reference);
        if (source)
            items[resolved->count++] = (Attribute){own->name, source->type, source->value, NULL};
    }
    return OK;
}

static Status import_nodes(Compiler *compiler, Scope *scope, const GraphDef *definition);

static Status inline_function(Compiler *compiler, Scope *caller, const NodeDef *call,
                              const FunctionDef *function, Attributes arguments) {
    const GraphDef *body = &function->body;
    if (call->input_count > body->input_count || call->output_count > body->output_count)
        return invalid_model("the function takes %zu inputs and gives %zu outputs", body->input_count,
                             body->output_count);
    Scope scope = {caller->importer, caller->graph, .function = function, .arguments = arguments,
                   .depth = caller->depth + 1};
    for (size_t i = 0; i < body->input_count; i++) {
        Edge *edge;
        TRY(look_up(compiler, caller, i < call->input_count ? call->inputs[i] : "", &edge));
        TRY(bind(compiler, &scope, body->inputs[i].name, edge));
    }
    TRY(import_nodes(compiler, &scope, body));
    for (size_t i = 0; i < call->output_count; i++) {
        Edge *edge;
        TRY(look_up(compiler, &scope, body->outputs[i].name, &edge));
        TRY(bind(compiler, caller, call->outputs[i], edge));
    }
    return OK;
}

/* Exporters pad the lists with empty names, even past the operator's last parameter. */
static size_t count_without_padding(const char *const *names, size_t count, int32_t most) {
    while (count > (size_t)most && !*names[count - 1])
        count--;
    return count;
}

static Status import_operator(Compiler *compiler, Scope *scope, const NodeDef *definition,
                              const Schema *schema, Attributes attributes) {
    const size_t input_count =
        count_without_padding(definition->inputs, definition->input_count, schema->max_inputs);
    const size_t output_count =
        count_without_padding(definition->outputs, definition->output_count, schema->max_outputs);
    Node *node;
    TRY(node_new(scope->graph->sink, NULL, output_count, &node));
    TRY(arena_text(compiler->arena, string_of(node_label(definition)), &node->name));
    node->op_type = schema_operator(schema)->name;
    node->schema = schema;
    for (size_t i = input_count; i-- > 0;) {
        Edge *input;
        TRY(look_up(compiler, scope, definition->inputs[i], &input));
        TRY(node_set_input(node, i, input));
    }
    for (size_t i = 0; i < output_count; i++)
        if (*definition->outputs[i])
            TRY(node_add_output(node, i, (Type){0}));
    Edge **results;
    TRY(ARENA_NEW(compiler->temporary, results, output_count));
    compiler->scope = scope;
    TRY(lower_widened(compiler, node, attributes, results));
    for (size_t i = 0; i < output_count; i++)
        TRY(bind(compiler, scope, definition->outputs[i], results[i]));
    return OK;
}

static Status import_node(Compiler *compiler, Scope *scope, const NodeDef *node) {
    if (scope->function && ++scope->importer->inlined_nodes > MOST_INLINED_NODES)
        return too_large("the model's functions expand to more than %d nodes", MOST_INLINED_NODES);
    Callee callee;
    Attributes attributes;
    TRY(find_callee(scope->importer->callees, scope->function, node, &callee));
    TRY(resolve_attributes(compiler, scope, node, &attributes));
    if (callee.function)
        return inline_function(compiler, scope, node, callee.function, attributes);
    return import_operator(compiler, scope, node, callee.schema, attributes);
}

static Status import_nodes(Compiler *compiler, Scope *scope, const GraphDef *definition) {
    if (scope->depth > IMPORT_MAX_DEPTH)
        return invalid_model("functions and subgraphs nest deeper than %d: is a function recursive?",
                             IMPORT_MAX_DEPTH);
    const NodeDef **order;
    TRY(find_order(scope->importer->callees, definition, &order));
    for (size_t i = 0; i < definition->node_count; i++) {
        Status status = import_node(compiler, scope, order[i]);
        if (status)
            return blame_node(status, &(Node){.name = node_label(order[i]), .op_type = order[i]->op_type});
    }
    return OK;
}

static Status import_initializers(Compiler *compiler, Scope *scope, const GraphDef *definition) {
    for (size_t i = 0; i < definition->initializer_count; i++) {
        const Initializer *initializer = &definition->initializers[i];
        Edge *edge;
        TRY(graph_add_constant(scope->graph, tensor_type(initializer->tensor->dtype),
                               value_retain(initializer->tensor), &edge));
        TRY(bind(compiler, scope, initializer->name, edge));
    }
    return OK;
}

static Status import_input(Compiler *compiler, Scope *scope, const char *name, Type type, Edge **edge) {
    if (type.dtype == ONNXD_UNDEFINED)
        return invalid_model("input '%s' has no type", name);
    TRY(arena_text(compiler->arena, string_of(name), &name));
    if (scope->owner && node_widens_halves(scope->owner))
        TRY(add_widened_input(compiler, scope->owner, scope->graph, name, type, edge));
    else
        TRY(graph_add_input(scope->graph, name, type, edge));
    return bind(compiler, scope, name, *edge);
}

static Status import_body(Compiler *compiler, Scope *scope, const GraphDef *definition) {
    Scope *outer = compiler->scope;
    Status status = import_nodes(compiler, scope, definition);
    compiler->scope = outer;
    TRY(status);
    for (size_t i = 0; i < definition->output_count; i++) {
        Edge *edge;
        TRY(look_up(compiler, scope, definition->outputs[i].name, &edge));
        if (!edge)
            return invalid_model("output %zu ('%s') has no value", i, definition->outputs[i].name);
        TRY(node_set_input(scope->graph->sink, i, edge));
    }
    return OK;
}

Status op_import_subgraph(Node *node, Compiler *compiler, const GraphDef *definition, const Type *input_types,
                          size_t input_count, Graph **graph) {
    Scope *outer = compiler->scope;
    TRY(graph_new(compiler->arena, graph));
    node->subgraphs[node->subgraph_count++] = (Subgraph){*graph, node->input_count};
    Scope scope = {outer->importer,  *graph,          {0}, outer, node, outer->function,
                   outer->arguments, outer->depth + 1};
    TRY(import_initializers(compiler, &scope, definition));
    for (size_t i = 0; i < definition->input_count; i++) {
        const char *name = definition->inputs[i].name;
        /* Old files list initializers as inputs too. */
        if (definition->input_count != input_count && table_get(&scope.edges, string_of(name)))
            continue;
        if ((*graph)->input_count == input_count)
            return invalid_model("subgraph '%s' has more than the %zu inputs that it is given",
                                 definition->name, input_count);
        Edge *edge;
        TRY(import_input(compiler, &scope, name, input_types[(*graph)->input_count], &edge));
    }
    if ((*graph)->input_count != input_count)
        return invalid_model("subgraph '%s' has %zu inputs and is given %zu", definition->name,
                             (*graph)->input_count, input_count);
    return import_body(compiler, &scope, definition);
}

Status import_model(Compiler *compiler, Callees *callees, const onnxd_signature *signature, bool overridable,
                    Graph **graph) {
    TRY(graph_new(compiler->arena, graph));
    Importer importer = {callees};
    Scope scope = {&importer, *graph};
    TRY(import_initializers(compiler, &scope, callees->model->main));
    for (size_t i = 0; i < signature->input_count; i++) {
        const onnxd_port *port = &signature->inputs[i];
        if (port->has_default && !overridable)
            continue;
        Edge *edge;
        TRY(import_input(compiler, &scope, port->name, port->type, &edge));
        edge->declared = port;
    }
    TRY(import_body(compiler, &scope, callees->model->main));
    /* The casts to half that nothing reads would count as readers in the first pass. */
    if (compiler->optimize)
        graph_sweep(*graph);
    return OK;
}
