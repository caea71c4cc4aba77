/* Half precision: float16 and bfloat16 are types to store and send values in, never to compute in.
 *
 * Converted files count on that: their sums overflow 16 bits and their epsilons vanish in them. So a node
 * is checked against the file's types, and is then given floats in place of halves, before it is expanded
 * or prepared. Each of its half results is a float followed by a Cast, which the next node reads around
 * and which is swept away unless something needs the half itself. That leaves the float32 graph, with
 * - one Cast up for each half input and each half constant of a graph. No constant is widened here;
 * - a Cast down for each half output of the main graph;
 * - the file's own Cast to half where another of its Casts reads it directly;
 * - Casts around the operators that keep halves: see node_widens_halves.
 *
 * These functions are for the importer alone: they count on `node` being the last of its graph. */
#ifndef ENGINE_COMPILE_HALF_H
#define ENGINE_COMPILE_HALF_H

#include "engine/op/lower.h"

/* Whether the node, and the inputs and outputs of its subgraphs, get floats in place of halves. */
bool node_widens_halves(const Node *node);

/* As lower_node. `results` have the file's types. */
Status lower_widened(Compiler *compiler, Node *node, Attributes attributes, Edge **results);

/* Replaces *edge, if it holds halves, by the same value as floats, for `node` to read. */
Status widen_edge(Compiler *compiler, Node *node, Edge **edge);

/* Adds an input to a subgraph of `owner`, which takes floats if `type` holds halves. *edge is of `type`. */
Status add_widened_input(Compiler *compiler, const Node *owner, Graph *graph, const char *name, Type type,
                         Edge **edge);

#endif
