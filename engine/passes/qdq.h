/* Reading the QuantizeLinear and DequantizeLinear nodes that the passes for 8-bit graphs take in. */
#ifndef ENGINE_PASSES_QDQ_H
#define ENGINE_PASSES_QDQ_H

#include "engine/passes/match.h"
#include "kernels/quant/quantize.h"

/* Whether `node`, which may be any node or NULL, is `op` between floats and 8-bit integers, with one constant
 * zero point and one positive scale. `q` is for the bytes once they are unsigned. */
bool match_quantization(const Node *node, OpId op, ByteQuantization *q);

/* To unsigned bytes, over their whole range. */
Edge *emit_quantize(Compiler *compiler, Edge *real, ByteQuantization q);
/* A node like `original` on other inputs, the first of which has the type of its result. */
Edge *emit_on_bytes(Compiler *compiler, const Node *original, Edges inputs);
/* The same with only the first input changed, for a node that moves_elements. */
Edge *emit_moved(Compiler *compiler, const Node *original, Edge *bytes);
/* Whether the node's one result is made of elements of its input 0, whatever their type. */
bool moves_elements(const Node *node);

#endif
