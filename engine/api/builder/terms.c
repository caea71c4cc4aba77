/* Inputs, outputs, constants and their names. */
#include "engine/api/builder/builder.h"

Status term_new(onnxd_builder *builder, onnxd_subgraph *graph, const char *stem, Type type,
                onnxd_term **term) {
    Arena *arena = builder->arena;
    TRY(ARENA_NEW(arena, *term, 1));
    **term = (onnxd_term){.port = {.type = type, .rank = -1}, .graph = graph};
    TRY(arena_format(arena, &(*term)->id, "%s_%zu", stem, builder->term_count));
    ARENA_APPEND(arena, builder->terms, builder->term_count, *term);
    return table_put(&builder->ids, arena, string_of((*term)->id), *term);
}

Status term_use(onnxd_builder *builder, onnxd_term *term) {
    if (!term)
        return invalid_input("a term is NULL");
    const char *label = term->port.name ? term->port.name : term->id;
    if (term->graph->builder != builder)
        return invalid_input("'%s' belongs to another builder", label);
    if (term->absence)
        return invalid_model("%s", term->absence);
    if (term->graph->ended)
        return invalid_input("'%s' belongs to a subgraph that has ended", label);
    for (onnxd_subgraph *graph = builder->current; graph != term->graph; graph = graph->outer) {
        if (table_get(&graph->captured, string_of(term->id)))
            continue;
        TRY(table_put(&graph->captured, builder->arena, string_of(term->id), term));
        ARENA_APPEND(builder->arena, graph->captures, graph->capture_count, term);
    }
    return OK;
}

onnxd_type onnxd_term_type(const onnxd_term *term) {
    return term ? term->port.type : (Type){0};
}

/* ---- Names ---- */

static onnxd_term *named_in(const onnxd_subgraph *graph, const char *name) {
    onnxd_term *term = table_get(&graph->names, string_of(name));
    return term && strcmp(term->port.name, name) == 0 ? term : NULL;
}

static Status set_name(onnxd_builder *builder, onnxd_term *term, const char *name) {
    if (!term || term->graph->builder != builder || !name || !*name)
        return invalid_input("naming needs a term of this builder and a name that is not empty");
    const onnxd_term *holder = named_in(term->graph, name);
    if (holder && holder != term && !term->graph->outer)
        return invalid_input("the name '%s' is taken", name);
    TRY(arena_text(builder->arena, string_of(name), &term->port.name));
    return table_put(&term->graph->names, builder->arena, string_of(term->port.name), term);
}

void onnxd_builder_name(onnxd_builder *builder, onnxd_term *term, const char *name) {
    BUILDER_STEP(builder, set_name(builder, term, name));
}

onnxd_term *onnxd_builder_find(onnxd_builder *builder, const char *name) {
    onnxd_term *term = NULL;
    for (const onnxd_subgraph *graph = builder->current; graph && name && !term && !builder->error;
         graph = graph->outer)
        term = named_in(graph, name);
    BUILDER_STEP(builder, term ? OK : invalid_input("nothing is named '%s'", name ? name : ""));
    return term;
}

/* ---- Inputs and outputs ---- */

static Status add_input(onnxd_builder *builder, const char *name, Type type, const char *shape,
                        onnxd_term **term) {
    GraphDef *graph = builder->current->definition;
    if (!onnxd_dtype_describe((int)type.dtype))
        return invalid_input("%d is not an element type", (int)type.dtype);
    if (type.key != ONNXD_UNDEFINED && type.key != ONNXD_INT64 && type.key != ONNXD_STRING)
        return invalid_input("a map's keys must be int64 or string");
    TRY(term_new(builder, builder->current, "input", type, term));
    TRY(shape_parse(builder->arena, shape, &(*term)->port));
    ARENA_APPEND(builder->arena, graph->inputs, graph->input_count, (onnxd_port){(*term)->id, type, -1});
    return name ? set_name(builder, *term, name) : OK;
}

onnxd_term *onnxd_builder_input(onnxd_builder *builder, const char *name, onnxd_type type,
                                const char *shape) {
    onnxd_term *term = NULL;
    BUILDER_STEP(builder, onnxd_error_wrap(add_input(builder, name, type, shape, &term), "input '%s'",
                                           name ? name : ""));
    return builder->error ? NULL : term;
}

static Status add_output(onnxd_builder *builder, const char *name, onnxd_term *term) {
    GraphDef *graph = builder->current->definition;
    term->is_output = true;
    ARENA_APPEND(builder->arena, graph->outputs, graph->output_count,
                 (onnxd_port){term->id, term->port.type, -1});
    return name ? set_name(builder, term, name) : OK;
}

/* An output is computed in its own graph, and has a name of its own. */
static bool needs_copy(const onnxd_builder *builder, const char *name, const onnxd_term *term) {
    const bool named_otherwise = name && term->port.name && strcmp(name, term->port.name) != 0;
    return !term->computed || term->graph != builder->current || term->is_output || named_otherwise;
}

onnxd_term *onnxd_builder_output(onnxd_builder *builder, const char *name, onnxd_term *term) {
    BUILDER_STEP(builder, onnxd_error_wrap(term_use(builder, term), "output '%s'", name ? name : ""));
    onnxd_term *output = term;
    if (!builder->error && needs_copy(builder, name, term))
        onnxd_builder_node(builder, &(onnxd_node){"", "Identity", {&term, 1}}, &output, 1);
    BUILDER_STEP(builder, add_output(builder, name, output));
    return builder->error ? NULL : output;
}

/* ---- Constants ---- */

static uint64_t hash_tensor(const Value *tensor) {
    if (tensor->dtype != ONNXD_STRING)
        return hash_bytes(tensor->data, tensor_bytes(tensor));
    uint64_t hash = 0;
    for (size_t i = 0; i < tensor->count; i++)
        hash = hash * 31 + hash_bytes(tensor->strings[i].data, tensor->strings[i].size);
    return hash;
}

static bool same_tensor(const Value *a, const Value *b) {
    if (a->dtype != b->dtype || !shape_equal(&a->shape, &b->shape))
        return false;
    if (a->dtype != ONNXD_STRING)
        return string_equal((String){a->data, tensor_bytes(a)}, (String){b->data, tensor_bytes(b)});
    for (size_t i = 0; i < a->count; i++)
        if (!string_equal(a->strings[i], b->strings[i]))
            return false;
    return true;
}

/* Constants belong to the main graph, where every subgraph can share them. */
static Status add_tensor(onnxd_builder *builder, Value *tensor, onnxd_term **term) {
    if (!tensor || tensor->kind != ONNXD_TENSOR)
        return invalid_input("a constant must be a tensor");
    const uint64_t hash = hash_tensor(tensor), *key;
    onnxd_term *first = table_get(&builder->constants, (String){(const char *)&hash, sizeof hash});
    for (*term = first; *term; *term = (*term)->same_hash)
        if (same_tensor((*term)->constant, tensor))
            return OK;
    GraphDef *graph = builder->main.definition;
    TRY(value_keep(builder->arena, value_retain(tensor)));
    TRY(term_new(builder, &builder->main, "constant", tensor_type(tensor->dtype), term));
    (*term)->constant = tensor;
    (*term)->same_hash = first;
    ARENA_APPEND(builder->arena, graph->initializers, graph->initializer_count,
                 (Initializer){(*term)->id, tensor});
    TRY(ARENA_COPY(builder->arena, key, &hash, 1));
    return table_put(&builder->constants, builder->arena, (String){(const char *)key, sizeof hash}, *term);
}

onnxd_term *onnxd_builder_tensor(onnxd_builder *builder, onnxd_value *tensor) {
    onnxd_term *term = NULL;
    BUILDER_STEP(builder, add_tensor(builder, tensor, &term));
    return builder->error ? NULL : term;
}

static Status copy_tensor(Arena *arena, DType dtype, const char *text, const void *elements, Value **tensor) {
    onnxd_port port = {0};
    Shape shape;
    size_t count;
    TRY(shape_parse(arena, text, &port));
    if (port.rank < 0 || !onnxd_dtype_describe((int)dtype))
        return invalid_input("a constant needs an element type and a shape");
    TRY(shape_from(port.dims, (size_t)port.rank, &shape));
    TRY(onnxd_error_wrap(shape_check(&shape, &count), "a constant of shape \"%s\"", text));
    if (count && !elements)
        return invalid_input("a constant of shape \"%s\" has no elements", text);
    return tensor_from(NULL, dtype, &shape, elements, tensor);
}

onnxd_term *onnxd_builder_constant(onnxd_builder *builder, onnxd_dtype dtype, const char *shape,
                                   const void *elements) {
    Value *tensor = NULL;
    BUILDER_STEP(builder, copy_tensor(builder->arena, dtype, shape, elements, &tensor));
    onnxd_term *term = onnxd_builder_tensor(builder, tensor);
    value_release(tensor);
    return term;
}
