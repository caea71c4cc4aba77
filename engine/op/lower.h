/* Lowering: from a node with inputs and named attributes to nodes that are ready for the passes. */
#ifndef ENGINE_OP_LOWER_H
#define ENGINE_OP_LOWER_H

#include "engine/op/emit.h"

typedef Status NodeHook(Node *node, Compiler *compiler);

/* Checks, types, expands, widens and prepares a new node whose schema, inputs and untyped outputs are set.
 * `results` gets the edge that now stands for each output. */
Status lower_node(Compiler *compiler, Node *node, Attributes attributes, Edge **results);

/* The two steps of lower_node, between which the importer takes half precision out. */
Status type_node(Compiler *compiler, Node *node, Attributes attributes);
Status lower_typed_node(Compiler *compiler, Node *node, Edge **results);

/* Widens and prepares a typed node. */
Status finish_node(Compiler *compiler, Node *node, Edge **results);

/* Runs `hook` with the emit functions aimed at `node`. If it names replacements, the node's readers move
 * to them and the node is removed; its `outputs` then hold the replacements. */
Status replace_node(Compiler *compiler, Node *node, NodeHook *hook);

/* A Cast before `before`, named after `origin`. */
Status insert_cast(Compiler *compiler, Node *before, const Node *origin, Edge *edge, DType dtype,
                   Edge **result);

/* Puts the node's name and operator in front of an error met while compiling. */
Status blame_node(Status error, const Node *node);

#endif
