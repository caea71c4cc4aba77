#include "engine/op/stored_weights.h"

#define FEWEST_KEPT_NARROW 4096

bool widens_weights(const Node *node) {
    const Value *halves = node_is(node, OP_Cast) ? node_constant(node, 0) : NULL;
    return halves && (halves->dtype == ONNXD_FLOAT16 || halves->dtype == ONNXD_BFLOAT16) &&
           halves->count >= FEWEST_KEPT_NARROW && is_float_tensor(node->outputs[0]);
}

Edge *stored_weights(Edge *edge) {
    if (!is_float_tensor(edge))
        return NULL;
    return edge->constant ? edge : widens_weights(edge->producer) ? edge->producer->inputs[0] : NULL;
}
