/* Weights as their file has them: a large half constant is read through a Cast (passes/narrow_weights.c). */
#ifndef ENGINE_OP_STORED_WEIGHTS_H
#define ENGINE_OP_STORED_WEIGHTS_H

#include "engine/ir/graph.h"

static inline bool is_float_tensor(const Edge *edge) {
    return edge && type_equal(edge->type, tensor_type(ONNXD_FLOAT));
}

/* Whether `node`, which may be NULL, is such a Cast. */
bool widens_weights(const Node *node);
/* The constant that float `edge` is, or that it widens; else NULL. */
Edge *stored_weights(Edge *edge);

#endif
