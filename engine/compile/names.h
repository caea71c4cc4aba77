/* What the names in a definition refer to: values, the order that they impose, and operators. */
#ifndef ENGINE_COMPILE_NAMES_H
#define ENGINE_COMPILE_NAMES_H

#include "engine/ir/schema.h"
#include "engine/runtime/table.h"

/* The values that a graph defines, inside those of the graphs around it. */
typedef struct Names {
    Table table; /* to the NodeDef's place in `nodes`, or to the GraphDef for inputs and initializers */
    const struct Names *outer;
} Names;

Status names_declare(const GraphDef *graph, const Names *outer, Arena *arena, Names *names);
/* The innermost level that defines `name`, or NULL. */
const Names *names_find(const Names *names, const char *name);

/* The nodes in topological order, as close to the file's as can be, counting what their subgraphs read.
 * The error has a line for each cycle. */
Status sort_nodes(const GraphDef *graph, Arena *arena, const NodeDef ***order);

/* For messages: the node's name, or else that of its first output. */
const char *node_label(const NodeDef *node);

/* Looks up the operators and functions of one model. */
typedef struct {
    const onnxd_graph *model;
    Arena *arena;
    Table functions, orders, opsets;
} Callees;

/* One of the two is set. */
typedef struct {
    const Schema *schema;
    const FunctionDef *function;
} Callee;

Status callees_init(Callees *callees, const onnxd_graph *model, Arena *arena);
/* As sort_nodes, but once for each graph, however often its function is called. */
Status find_order(Callees *callees, const GraphDef *graph, const NodeDef ***order);
/* `within` is the function that the node is in, or NULL. The error says why the node cannot run. */
Status find_callee(Callees *callees, const FunctionDef *within, const NodeDef *node, Callee *callee);

#endif
