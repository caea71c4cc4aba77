/* Activations, as the passes and the fused operators of ONNX Runtime need them. */
#ifndef ENGINE_OPS_MATH_ACTIVATION_H
#define ENGINE_OPS_MATH_ACTIVATION_H

#include "engine/ops/op.h"
#include "kernels/vector/vector.h"

/* Whether the node is a float function of its input 0 that an Activation expresses, and if so which.
 * Erf and Exp do not count. `node` may be NULL. */
bool node_activation(const Node *node, Activation *activation);

/* From `expand`: emits the operator that FusedConv's or FusedGemm's `activation` names, applied to `x`.
 * `params` are its alpha and beta, or Clip's bounds; missing ones take the operator's defaults.
 * With an empty name the result is `x`. */
Status emit_named_activation(Compiler *compiler, String name, Floats params, Edge *x, Edge **y);

#endif
