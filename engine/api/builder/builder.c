/* The builder's lifetime, opsets and subgraphs. */
#include "engine/api/builder/builder.h"

#include "engine/runtime/memory.h"

/* Each level takes three of the 64 levels of messages that a file may have. */
#define MOST_SUBGRAPH_DEPTH 16

static Status set_opset(onnxd_builder *builder, const char *domain, int64_t opset) {
    onnxd_graph *model = builder->model;
    TRY(opset_check(domain ? domain : "", opset, &domain));
    if (table_get(&builder->used_domains, string_of(domain)))
        return invalid_input("the opset of domain '%s' must be chosen before its first node", domain);
    if (!*domain)
        model->ir_version = ir_version_for(opset);
    return opset_set(builder->arena, &model->opsets, &model->opset_count, domain, opset);
}

static Status start(onnxd_builder *builder, int64_t opset) {
    TRY(definition_blank(&builder->model));
    builder->arena = &builder->model->arena;
    builder->main = (onnxd_subgraph){builder, builder->model->main};
    builder->current = &builder->main;
    return set_opset(builder, "", opset);
}

onnxd_error *onnxd_builder_new(int64_t opset, onnxd_builder **builder) {
    *builder = NULL;
    TRY(MEMORY_NEW(NULL, *builder, 1));
    Status status = start(*builder, opset);
    if (status) {
        onnxd_builder_free(*builder);
        *builder = NULL;
    }
    return status;
}

void onnxd_builder_free(onnxd_builder *builder) {
    if (!builder)
        return;
    onnxd_error_free(builder->error);
    onnxd_graph_free(builder->model);
    onnxd_free(builder);
}

const onnxd_error *onnxd_builder_error(const onnxd_builder *builder) {
    return builder->error;
}

void onnxd_builder_import(onnxd_builder *builder, const char *domain, int64_t opset) {
    BUILDER_STEP(builder, set_opset(builder, domain, opset));
}

static Status set_property(Arena *arena, Notes *notes, const char *key, const char *value) {
    if (!key || !value)
        return invalid_input("metadata needs a key and a value");
    size_t at = 0;
    while (at < notes->property_count && strcmp(notes->properties[at].key, key) != 0)
        at++;
    if (at == notes->property_count)
        ARENA_APPEND(arena, notes->properties, notes->property_count, (Property){0});
    TRY(arena_text(arena, string_of(key), &notes->properties[at].key));
    return arena_text(arena, string_of(value), &notes->properties[at].value);
}

void onnxd_builder_metadata(onnxd_builder *builder, const char *key, const char *value) {
    BUILDER_STEP(builder, set_property(builder->arena, &builder->model->notes, key, value));
}

static Status begin_subgraph(onnxd_builder *builder) {
    if (builder->current->depth == MOST_SUBGRAPH_DEPTH)
        return too_large("subgraphs nest deeper than %d", MOST_SUBGRAPH_DEPTH);
    onnxd_subgraph *graph;
    TRY(ARENA_NEW(builder->arena, graph, 1));
    *graph = (onnxd_subgraph){builder, .outer = builder->current, .depth = builder->current->depth + 1};
    TRY(ARENA_NEW(builder->arena, graph->definition, 1));
    graph->definition->notes.doc = "";
    builder->current = graph;
    return OK;
}

void onnxd_builder_begin(onnxd_builder *builder) {
    BUILDER_STEP(builder, begin_subgraph(builder));
}

onnxd_subgraph *onnxd_builder_end(onnxd_builder *builder) {
    onnxd_subgraph *graph = builder->current;
    BUILDER_STEP(builder, graph->outer ? OK : invalid_input("onnxd_builder_end: no subgraph was begun"));
    if (builder->error)
        return NULL;
    graph->ended = true;
    builder->current = graph->outer;
    return graph;
}
