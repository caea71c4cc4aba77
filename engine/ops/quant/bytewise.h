/* The engine's own operators from bytes to bytes, which stand for floats between a DequantizeLinear and a
 * QuantizeLinear. They work on unsigned bytes, and a FlipSign stands where the file's type is signed. */
#ifndef ENGINE_OPS_QUANT_BYTEWISE_H
#define ENGINE_OPS_QUANT_BYTEWISE_H

#include "engine/op/emit.h"
#include "kernels/quant/quantize.h"

/* From int8 to uint8 or back, which moves each number by 128. Two in a row cancel. */
Edge *emit_flip(Compiler *compiler, Edge *x);
/* What `edge` is the flip of, or NULL. */
Edge *flipped_source(const Edge *edge);

static inline Edge *emit_unsigned(Compiler *compiler, Edge *x) {
    return x && x->type.dtype == ONNXD_INT8 ? emit_flip(compiler, x) : x;
}

/* ByteTable's inputs are the bytes, and a table that must have 256. */
extern const OpImpl byte_table_op;
Edge *emit_byte_table(Compiler *compiler, Edge *x, Edge *table);

/* The operands broadcast. */
Edge *emit_byte_binary(Compiler *compiler, ByteBinary binary, Edge *a, Edge *b);
Status byte_binary_run(OpCall *call, const ByteBinary *binary, const Value *a, const Value *b, Value *y);

#endif
