/* Changing a definition in place. All that is made goes into the given arena, which is the graph's own. */
#ifndef ENGINE_IR_EDIT_H
#define ENGINE_IR_EDIT_H

#include "engine/ir/definition.h"
#include "engine/runtime/table.h"

#define ARENA_APPEND(arena, array, count, ...) \
    do {                                       \
        TRY(ARENA_GROW(arena, array, count));  \
        (array)[count] = (__VA_ARGS__);        \
        (count)++;                             \
    } while (0)

/* A model with an empty main graph and no opsets, produced by this library. */
Status definition_blank(onnxd_graph **graph);
/* The oldest IR version, from 4 on, that goes with an opset of the default domain. */
int64_t ir_version_for(int64_t opset);
/* Keeps the meaning: constants that an old file lists as inputs do not become defaults. */
Status definition_raise_ir(onnxd_graph *graph, int64_t version);
/* Refuses an unknown domain, and an opset that the schemas do not reach. Gives the tables' spelling. */
Status opset_check(const char *domain, int64_t opset, const char **known_domain);
/* 0 for none. */
int64_t opset_imported(const Opset *opsets, size_t count, const char *domain);
/* These borrow the domain. opset_import never lowers a version: of repeated imports the highest counts. */
Status opset_set(Arena *arena, Opset **opsets, size_t *count, const char *domain, int64_t version);
Status opset_import(Arena *arena, Opset **opsets, size_t *count, Opset opset);

/* A node of the default domain with nothing but an operator. */
Status node_def_new(Arena *arena, const char *op_type, NodeDef **node);
/* NULL if there is none. */
Attribute *node_def_attribute(const NodeDef *node, const char *name);
/* The graph that an attribute holds, or NULL. */
GraphDef *attribute_graph(const Attribute *attribute);

/* Adds to `taken` the first of `wish`, `wish_2`, `wish_3`... that is not in it. It borrows `wish`. */
Status claim_name(Table *taken, Arena *arena, const char *wish, const char **name);

/* Calls `visit` for `graph`, and then for every subgraph of the nodes that it has by then. */
Status visit_graphs(GraphDef *graph, Status (*visit)(void *context, GraphDef *graph), void *context);
/* Calls `visit` on every mention of a value, in subgraphs too. It may replace the name. */
Status visit_names(GraphDef *graph, Status (*visit)(void *context, const char **name), void *context);

#endif
