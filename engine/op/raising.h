/* Rewriting one node for the next version of its operator. */
#ifndef ENGINE_OP_RAISING_H
#define ENGINE_OP_RAISING_H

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
} Raising;

/* A version that only adds types, or attributes and inputs whose defaults keep the old meaning, needs none.
 */
typedef struct {
    uint16_t version;
    Status (*rewrite)(Raising *raising); /* from the version before */
    const char *obstacle;                /* in place of `rewrite` */
} VersionChange;

Status changed_meaning(const Raising *raising, const char *what);
const Edge *raising_input(const Raising *raising, size_t position);
bool raising_output_is_read(const Raising *raising, size_t position);
/* Removes an attribute and returns it. It is ATTR_UNDEFINED if there was none. */
Attribute attribute_take(NodeDef *node, const char *name);
Status attribute_take_int(Raising *raising, const char *name, int64_t fallback, int64_t *value);
Status attribute_read_text(Raising *raising, const char *name, const char *fallback, String *value);
Status attribute_put(Raising *raising, NodeDef *node, Attribute attribute);
Status attribute_put_int(Raising *raising, NodeDef *node, const char *name, int64_t value);
Status attribute_put_text(Raising *raising, const char *name, const char *value);
Status raising_set_input(Raising *raising, NodeDef *node, size_t position, const char *name);
/* A node with one output of a fresh name, and one input unless that is NULL. */
Status raising_new_node(Raising *raising, const char *op_type, const char *input, NodeDef **node);
Status raising_add_before(Raising *raising, const char *op_type, const char *input, NodeDef **node);
Status raising_set_constant(Raising *raising, size_t position, Attribute source);
Status attribute_move_to_input(Raising *raising, const char *name, size_t position);
/* For a float attribute that becomes an input of the data's type. */
Status attribute_move_to_typed_input(Raising *raising, const char *name, size_t position);

/* Rewrites that several families share. */
Status axes_to_input(Raising *raising);
Status drop_broadcast(Raising *raising);
Status drop_is_test(Raising *raising);

#endif
