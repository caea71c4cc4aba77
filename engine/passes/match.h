/* Questions that the passes ask of edges. */
#ifndef ENGINE_PASSES_MATCH_H
#define ENGINE_PASSES_MATCH_H

#include "engine/op/analysis/symbolic.h"
#include "engine/op/stored_weights.h"
#include "engine/passes/passes.h"

/* The edge's producer if it is that operator, else NULL. `edge` may be NULL. */
static inline Node *made_by(const Edge *edge, OpId op) {
    return edge && node_is(edge->producer, op) ? edge->producer : NULL;
}

/* As made_by, and nothing but one node reads the edge, so that fusing it saves its work. */
static inline Node *made_only_for(const Edge *edge, OpId op) {
    return edge_only_reader(edge) ? made_by(edge, op) : NULL;
}

/* Whether the node widens weights, and has a reader that might do without it. */
bool may_stay_narrow(const Node *cast);
/* The same for a DequantizeLinear of 8-bit weights. */
bool may_stay_quantized(const Node *node);
/* If the node only moves the elements of widened weights, makes it move the narrow ones and widens its
 * result. */
Status move_before_widening(Compiler *compiler, Node *node);

/* Whether `edge` is a constant of one number that, broadcast with `other`, leaves the shape of `other`. */
bool match_scalar(const Edge *edge, const Edge *other, double *value);

/* Whether `node` multiplies or divides a tensor by such a number, finite and not 0. */
bool match_scaling(const Node *node, Edge **x, double *factor);

/* Whether `node` is a Transpose that states its permutation; fills `axes` and `rank`. */
bool match_transpose(const Node *node, int *axes, int *rank);

#endif
