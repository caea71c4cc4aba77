/* DequantizePacked. The formats are in gguf.c. */
#include "engine/ops/op.h"
#include "engine/ops/quant/gguf.h"

typedef struct {
    const GgufFormat *format;
    Shape shape;
    size_t blocks;
} GgufTensor;

static Status packed_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, ((const DequantizePackedAttrs *)node->attrs)->output_dtype);
}

static Status packed_prepare(Node *node, Compiler *compiler) {
    const DequantizePackedAttrs *attrs = node->attrs;
    GgufTensor *packing;
    TRY(OP_PARAMS(node, compiler, packing));
    packing->format = gguf_format(attrs->format);
    if (!packing->format)
        return invalid_model("there is no format '%.*s'", STRING_ARGS(attrs->format));
    size_t count;
    TRY(shape_from(attrs->shape.items, attrs->shape.count, &packing->shape));
    TRY(shape_check(&packing->shape, &count));
    if (packing->shape.rank == 0 || packing->shape.dims[packing->shape.rank - 1] % packing->format->elements)
        return invalid_model("the last size of shape %s is not a multiple of %d", SHAPE_TEXT(&packing->shape),
                             packing->format->elements);
    packing->blocks = count / packing->format->elements;
    return OK;
}

static Status packed_shape(OpCall *call) {
    const GgufTensor *packing = call->params;
    const size_t bytes = packing->blocks * packing->format->bytes;
    if (!shape_equal(&call->in[0]->shape, SHAPE(bytes)))
        return invalid_input("x is %s, but must be [%zu]", SHAPE_TEXT(&call->in[0]->shape), bytes);
    return op_set_shape(call, 0, &packing->shape);
}

static void packed_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const GgufFormat *format = ((const GgufTensor *)call->params)->format;
    const Value *y = call->out[0];
    for (size_t block = tile.begin; block < tile.end; block++) {
        float elements[GGUF_MAX_ELEMENTS];
        gguf_decode(format, call->in[0]->u8 + block * format->bytes, elements);
        onnxd_convert(ONNXD_FLOAT, elements, y->dtype,
                      y->u8 + block * format->elements * dtype_size(y->dtype), format->elements);
    }
}

static Status packed_run(OpCall *call) {
    const GgufTensor *packing = call->params;
    return op_parallel(call, packing->blocks, 15.0 * packing->format->elements, packed_tile, call);
}

static const OpImpl rows[] = {
    {OP_DequantizePacked, .flags = OP_KEEPS_DENORMALS, .types = packed_types, .prepare = packed_prepare,
     .shape = packed_shape, .run = packed_run},
};
OP_FAMILY(dequantize_packed, rows);
