/* Rewriting one node for the next version of its operator. */
#ifndef ENGINE_API_COMPOSE_STEP_H
#define ENGINE_API_COMPOSE_STEP_H

#include "engine/ir/edit.h"
#include "engine/ir/graph.h"

typedef struct {
    Arena *arena;
    Table *taken;       /* the names of all values in the model */
    const Table *edges; /* by name, from before any rewriting; not every name has one */
    const Table *read;  /* the names that some node or output reads */
    GraphDef *graph;    /* its nodes are those that come before `node`, and more may be added */
    NodeDef *node;
    NodeDef *after;         /* a node that a step puts behind it, or NULL */
    const char *written_as; /* its operator before the first step */
    int64_t target;
} Step;

/* Makes a node of the version before `to` one of `to`, or says why its meaning would change. What is merely
 * invalid afterwards is left for the checker to find. */
Status step_node(Step *step, const Schema *to);

#endif
