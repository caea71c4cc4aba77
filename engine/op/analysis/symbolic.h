/* What is proven of each tensor for all runs in which its node succeeds: its rank, its sizes, and the
 * elements of small integer tensors, which is what shape arithmetic works on.
 *
 * Proofs start from constants and from the ranks and fixed sizes of the main graph's inputs, which every
 * run is held to. Names of dimensions and value_info are not enforced, so they prove nothing. */
#ifndef ENGINE_OP_ANALYSIS_SYMBOLIC_H
#define ENGINE_OP_ANALYSIS_SYMBOLIC_H

#include "engine/op/analysis/size.h"
#include "engine/op/compiling.h"

#define SYMBOLIC_MAX_ELEMENTS (2 * MAX_RANK)

typedef struct Symbolic {
    int rank;
    Size dims[MAX_RANK]; /* never SIZE_UNKNOWN: a size that cannot be worked out gets a new symbol */
    /* NULL, or all `count` elements of an int32, int64 or bool tensor of rank 0 or 1. Any may be unknown. */
    const Size *elements;
    int count;
    /* One bit for each axis of the producer's data along which it combines, picks or moves elements. */
    uint32_t worked_axes;
} Symbolic;

/* Sets Edge.known throughout `graph` and its subgraphs, in compiler->temporary. It is NULL where not even
 * the rank is proven, as after the engine's own fused operators. A pass may copy it to an equal edge. */
Status analyse_shapes(Graph *graph, Compiler *compiler);

/* These take any edge, NULL and new constants too. A negative axis counts from the end. */

/* -1 if not proven. */
int edge_rank(const Edge *edge);
Size edge_size(const Edge *edge, int axis);
/* -1 if not proven to be a constant. */
int64_t edge_dim(const Edge *edge, int axis);
/* Of a small integer tensor. */
Size edge_element(const Edge *edge, int index);
bool edge_dims_equal(const Edge *a, int a_axis, const Edge *b, int b_axis);
bool edge_shapes_equal(const Edge *a, const Edge *b);

#endif
