/* The builder's state. It adds to a definition as it goes, in that definition's arena.
 *
 * Until the finish, the definition calls each term by its `id`, which is unique in the whole model. So names
 * can change freely, and what is unused can be found without regard to scopes. */
#ifndef ENGINE_API_BUILDER_BUILDER_H
#define ENGINE_API_BUILDER_BUILDER_H

#include "engine/include/onnxd_builder.h"
#include "engine/ir/edit.h"
#include "engine/ir/schema.h"

/* The main graph is one too. */
struct onnxd_subgraph {
    onnxd_builder *builder;
    GraphDef *definition;
    onnxd_subgraph *outer;
    Table names;    /* to terms; an entry is stale once its term has another name */
    Table captured; /* by id: the terms of outer graphs that it reads */
    onnxd_term **captures;
    size_t capture_count;
    int depth;
    bool ended, attached;
};

struct onnxd_term {
    const char *id;
    onnxd_port port; /* `name` is NULL until one is given */
    onnxd_subgraph *graph;
    const char *absence; /* why an output does not exist at this opset; else NULL */
    Value *constant;
    onnxd_term *same_hash; /* the next constant to compare with */
    bool computed, is_output, live;
};

struct onnxd_builder {
    onnxd_graph *model;
    Arena *arena;
    Status error;
    onnxd_subgraph main, *current;
    Table ids, constants; /* to terms: by id, and by the hash of their elements */
    Table used_domains;
    onnxd_term **terms;
    size_t term_count, node_count;
};

/* Takes a step unless an earlier one has failed. */
#define BUILDER_STEP(builder, step)    \
    do {                               \
        if (!(builder)->error)         \
            (builder)->error = (step); \
    } while (0)

Status term_new(onnxd_builder *builder, onnxd_subgraph *graph, const char *stem, Type type,
                onnxd_term **term);
/* Checks that the open graph can read `term`, and notes it as a capture where it is one. */
Status term_use(onnxd_builder *builder, onnxd_term *term);

static inline onnxd_term *term_by_id(const onnxd_builder *builder, const char *id) {
    return table_get(&builder->ids, string_of(id));
}

/* Sets the rank, sizes and names of `port` from a shape's text. */
Status shape_parse(Arena *arena, const char *text, onnxd_port *port);

#endif
