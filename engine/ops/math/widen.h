/* For an `expand` hook that computes in a wider type than its node's. Halves need none of this in a built-in
 * operator: the importer has widened them (compile/half.h). */
#ifndef ENGINE_OPS_MATH_WIDEN_H
#define ENGINE_OPS_MATH_WIDEN_H

#include "engine/op/emit.h"

static inline DType widened_dtype(DType dtype) {
    return dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16 ? ONNXD_FLOAT : dtype;
}

/* NULL for an input that is left out. */
static inline Edge *widened_input(Compiler *compiler, const Node *node, size_t position) {
    Edge *input = node_input(node, position);
    return input ? emit_cast(compiler, input, widened_dtype(input->type.dtype)) : NULL;
}

/* emit_output, after a cast to the type that the node's output has. */
static inline Status narrowed_output(Compiler *compiler, const Node *node, size_t position, Edge *edge) {
    if (node_output(node, position))
        emit_output(compiler, position, emit_cast(compiler, edge, node->outputs[position]->type.dtype));
    return OK;
}

#endif
