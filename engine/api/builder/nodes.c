/* Adding a node. Its types come from importing it alone, so the builder has no rules of its own for them. */
#include "engine/api/builder/builder.h"
#include "engine/compile/probe.h"

#include <inttypes.h>

#define DEFAULT_ML_OPSET 3

typedef struct {
    onnxd_builder *builder;
    const Schema *schema;
    int64_t opset;
    NodeDef *node;
    Arena scratch;
    GraphDef alone; /* the node, with all that it reads as inputs */
    Table declared;
} NodeDraft;

static Status find_schema(NodeDraft *draft, const char *domain, const char *op_type) {
    onnxd_graph *model = draft->builder->model;
    TRY(opset_check(domain, 1, &domain));
    const Operator *op = operator_find(domain, op_type);
    if (!op)
        return unsupported("domain %s has no such operator", *domain ? domain : "ai.onnx");
    draft->opset = opset_imported(model->opsets, model->opset_count, domain);
    if (!draft->opset) {
        draft->opset = strcmp(domain, "ai.onnx.ml") == 0 ? DEFAULT_ML_OPSET : 1;
        TRY(opset_set(&model->arena, &model->opsets, &model->opset_count, domain, draft->opset));
    }
    TRY(table_put(&draft->builder->used_domains, &model->arena, string_of(domain), op));
    draft->schema = operator_version(op, draft->opset);
    /* What is experimental in the default domain is ONNX Runtime's own addition to it. */
    if (draft->schema && !draft->schema->deprecated && (*domain || !draft->schema->experimental))
        return OK;
    for (const Schema *later = op->versions; later < op->versions + op->version_count; later++)
        if (later->since > draft->opset && !later->deprecated)
            return invalid_model("opset %" PRId64 " lacks this operator, which came with opset %d",
                                 draft->opset, later->since);
    return invalid_model("opset %" PRId64 " lacks this operator, which is deprecated or not standard",
                         draft->opset);
}

static Status read_term(NodeDraft *draft, onnxd_term *term) {
    TRY(term_use(draft->builder, term));
    if (table_get(&draft->declared, string_of(term->id)))
        return OK;
    ARENA_APPEND(&draft->scratch, draft->alone.inputs, draft->alone.input_count,
                 (onnxd_port){term->id, term->port.type, -1});
    return table_put(&draft->declared, &draft->scratch, string_of(term->id), term);
}

static Status add_inputs(NodeDraft *draft, onnxd_terms terms) {
    NodeDef *node = draft->node;
    for (size_t i = 0; i < terms.count; i++) {
        onnxd_term *term = terms.items[i];
        if (term)
            TRY(read_term(draft, term));
        ARENA_APPEND(draft->builder->arena, node->inputs, node->input_count, term ? term->id : "");
    }
    return OK;
}

static Status trim_inputs(NodeDraft *draft) {
    NodeDef *node = draft->node;
    const Schema *schema = draft->schema, *newest = schema_newest(schema->op);
    while (node->input_count > (size_t)schema->min_inputs && !*node->inputs[node->input_count - 1])
        node->input_count--;
    if (node->input_count > (size_t)schema->max_inputs && node->input_count <= newest->input_count)
        return invalid_model("opset %" PRId64 " lacks input '%s'", draft->opset,
                             newest->inputs[node->input_count - 1].name);
    return OK;
}

/* ---- Attributes ---- */

static bool is_given(const onnxd_attribute *attribute) {
    const onnxd_int_attribute *integer = attribute->value;
    const onnxd_float_attribute *real = attribute->value;
    switch (attribute->kind) {
    case ONNXD_ATTRIBUTE_INT: return integer->given || integer->value != 0;
    case ONNXD_ATTRIBUTE_FLOAT: return real->given || real->value != 0;
    case ONNXD_ATTRIBUTE_TYPE: return ((const Type *)attribute->value)->dtype != ONNXD_UNDEFINED;
    default: return *(const void *const *)attribute->value != NULL; /* the others begin with a pointer */
    }
}

static Status copy_string(Arena *arena, const char *text, String *copy) {
    *copy = string_of(text ? text : "");
    return arena_text(arena, *copy, &copy->data);
}

static Status copy_strings(Arena *arena, const onnxd_strings *source, Strings *copy) {
    String *items;
    TRY(ARENA_NEW(arena, items, source->count));
    *copy = (Strings){items, source->count};
    for (size_t i = 0; i < source->count; i++)
        TRY(copy_string(arena, source->items[i], &items[i]));
    return OK;
}

static Status attach_subgraph(NodeDraft *draft, onnxd_subgraph *graph, Attribute *attribute) {
    if (graph->outer != draft->builder->current || graph->attached)
        return invalid_input("a subgraph is for one attribute, in the graph where it was begun");
    graph->attached = true;
    graph->definition->name = attribute->name;
    attribute->value.graph = graph->definition;
    for (size_t i = 0; i < graph->capture_count; i++)
        TRY(read_term(draft, graph->captures[i]));
    return OK;
}

static Status copy_value(NodeDraft *draft, const void *source, Attribute *attribute) {
    Arena *arena = draft->builder->arena;
    AttrValue *value = &attribute->value;
    switch (attribute->type) {
    case ATTR_INT: value->i = ((const onnxd_int_attribute *)source)->value; return OK;
    case ATTR_FLOAT: value->f = ((const onnxd_float_attribute *)source)->value; return OK;
    case ATTR_STRING: return copy_string(arena, *(const char *const *)source, &value->s);
    case ATTR_STRINGS: return copy_strings(arena, source, &value->strings);
    case ATTR_GRAPH: return attach_subgraph(draft, *(onnxd_subgraph *const *)source, attribute);
    case ATTR_INTS:
        value->ints.count = ((const onnxd_ints *)source)->count;
        return ARENA_COPY(arena, value->ints.items, ((const onnxd_ints *)source)->items, value->ints.count);
    case ATTR_FLOATS:
        value->floats.count = ((const onnxd_floats *)source)->count;
        return ARENA_COPY(arena, value->floats.items, ((const onnxd_floats *)source)->items,
                          value->floats.count);
    case ATTR_TENSOR:
        value->tensor = *(Value *const *)source;
        if (value->tensor->kind != ONNXD_TENSOR)
            return invalid_input("it must be a tensor");
        return value_keep(arena, value_retain(value->tensor));
    case ATTR_TYPE_PROTO:
        if (!onnxd_dtype_describe((int)((const Type *)source)->dtype))
            return invalid_input("it has no valid element type");
        return ARENA_COPY(arena, value->type, (&(onnxd_port){"", *(const Type *)source, -1}), 1);
    default: return invalid_input("%d is not a kind of attribute", (int)attribute->type);
    }
}

static Status add_attribute(NodeDraft *draft, const onnxd_attribute *source) {
    if (!source->value || !is_given(source))
        return OK;
    for (size_t i = 0; i < draft->schema->attribute_count; i++) {
        Attribute attribute = {draft->schema->attributes[i].name, (AttrType)source->kind};
        if (strcmp(attribute.name, source->name) != 0)
            continue;
        TRY(onnxd_error_wrap(copy_value(draft, source->value, &attribute), "attribute '%s'", attribute.name));
        ARENA_APPEND(draft->builder->arena, draft->node->attributes, draft->node->attribute_count, attribute);
        return OK;
    }
    return invalid_model("opset %" PRId64 " lacks attribute '%s'", draft->opset, source->name);
}

/* ---- Outputs ---- */

static Status add_outputs(NodeDraft *draft, onnxd_term **outputs, size_t count) {
    onnxd_builder *builder = draft->builder;
    NodeDef *node = draft->node;
    const Schema *newest = schema_newest(draft->schema->op);
    for (size_t i = 0; i < count; i++) {
        TRY(term_new(builder, builder->current, node->op_type, (Type){0}, &outputs[i]));
        outputs[i]->computed = true;
        if (i < (size_t)draft->schema->max_outputs) {
            ARENA_APPEND(builder->arena, node->outputs, node->output_count, outputs[i]->id);
            ARENA_APPEND(&draft->scratch, draft->alone.outputs, draft->alone.output_count,
                         (onnxd_port){outputs[i]->id, .rank = -1});
        } else {
            TRY(arena_format(builder->arena, &outputs[i]->absence,
                             "opset %" PRId64 " lacks output %zu (%s) of %s", draft->opset, i,
                             i < newest->output_count ? newest->outputs[i].name : "unknown", node->op_type));
        }
    }
    return OK;
}

static Status type_outputs(NodeDraft *draft, onnxd_term **outputs) {
    onnxd_graph model = *draft->builder->model;
    model.main = &draft->alone;
    draft->alone.nodes = &draft->node;
    draft->alone.node_count = 1;
    Graph *graph;
    TRY(probe_types(&model, &draft->scratch, &graph));
    for (size_t i = 0; i < draft->node->output_count; i++)
        outputs[i]->port.type = graph->sink->inputs[i]->type;
    return OK;
}

static Status define_node(NodeDraft *draft, const onnxd_node *source) {
    onnxd_builder *builder = draft->builder;
    TRY(find_schema(draft, source->domain ? source->domain : "", source->op_type));
    const Operator *op = &schema_operators[draft->schema->op];
    TRY(node_def_new(builder->arena, op->name, &draft->node));
    draft->node->domain = op->domain;
    TRY(add_inputs(draft, source->inputs));
    TRY(add_inputs(draft, source->more_inputs));
    TRY(trim_inputs(draft));
    for (size_t i = 0; i < source->attribute_count; i++)
        TRY(add_attribute(draft, &source->attributes[i]));
    return OK;
}

static Status add_node(NodeDraft *draft, const onnxd_node *source, onnxd_term **outputs,
                       size_t output_count) {
    onnxd_builder *builder = draft->builder;
    GraphDef *graph = builder->current->definition;
    const char *name;
    TRY(arena_format(builder->arena, &name, "node_%zu", builder->node_count++));
    TRY(onnxd_error_wrap(define_node(draft, source), "node '%s' (%s)", name, source->op_type));
    draft->node->name = name;
    TRY(add_outputs(draft, outputs, output_count));
    TRY(type_outputs(draft, outputs));
    ARENA_APPEND(builder->arena, graph->nodes, graph->node_count, draft->node);
    return OK;
}

void onnxd_builder_node(onnxd_builder *builder, const onnxd_node *node, onnxd_term **outputs,
                        size_t output_count) {
    NodeDraft draft = {builder};
    BUILDER_STEP(builder, add_node(&draft, node, outputs, output_count));
    arena_free(&draft.scratch);
    for (size_t i = 0; builder->error && i < output_count; i++)
        outputs[i] = NULL;
}
