/* com.microsoft's MatMulBnb4: a product with weights in the 4-bit codes of bitsandbytes. The [N, K] codes lie
 * end to end, the first of a byte in its high half, and each block of them has a scale. The weights are
 * decoded by ordinary nodes, which constant folding runs once. */
#include "engine/op/emit.h"

#define CODE_COUNT 16

/* By quant_type: FP4, and NF4, whose values are quantiles of the normal distribution. */
static const float code_values[][CODE_COUNT] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, 0, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F,
     -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.079580300F,
     0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F, 1},
};

/* For each byte, the values of its two codes. */
static Edge *emit_code_pairs(Compiler *compiler, const float *values) {
    float pairs[CODE_COUNT * CODE_COUNT][2];
    for (size_t byte = 0; byte < COUNT_OF(pairs); byte++) {
        pairs[byte][0] = values[byte / CODE_COUNT];
        pairs[byte][1] = values[byte % CODE_COUNT];
    }
    return emit_constant(compiler, ONNXD_FLOAT, SHAPE(COUNT_OF(pairs), 2), pairs);
}

static Edge *emit_reshape(Compiler *compiler, Edge *x, Ints shape) {
    return EMIT(compiler, OP_Reshape, x, emit_ints(compiler, shape));
}

/* [N, K]. The last block may be short, so it is filled up while the scales are applied. */
static Edge *emit_weights(Compiler *compiler, const Node *node) {
    const MsMatMulBnb4Attrs *attrs = node->attrs;
    const int64_t count = attrs->N * attrs->K, bytes = CEIL_DIV(count, 2);
    const int64_t blocks = CEIL_DIV(count, attrs->block_size), filled = blocks * attrs->block_size;
    Edge *codes = emit_reshape(compiler, node->inputs[1], INTS(bytes));
    if (filled > 2 * bytes)
        codes = EMIT(compiler, OP_Pad, codes, emit_ints(compiler, INTS(0, filled / 2 - bytes)));
    Edge *values = EMIT(compiler, OP_Gather, emit_code_pairs(compiler, code_values[attrs->quant_type]),
                        emit_cast(compiler, codes, ONNXD_INT32));
    values = EMIT(compiler, OP_Mul, emit_reshape(compiler, values, INTS(blocks, attrs->block_size)),
                  emit_reshape(compiler, node_input(node, 2), INTS(blocks, 1)));
    if (filled > count)
        values = EMIT(compiler, OP_Slice, emit_reshape(compiler, values, INTS(filled)),
                      emit_ints(compiler, INTS(0)), emit_ints(compiler, INTS(count)));
    return emit_reshape(compiler, values, INTS(attrs->N, attrs->K));
}

static Status bnb4_expand(Node *node, Compiler *compiler) {
    const MsMatMulBnb4Attrs *attrs = node->attrs;
    if (MIN(attrs->N, attrs->K) < 1 || MAX(attrs->N, attrs->K) > INT32_MAX)
        return invalid_model("N %lld or K %lld is out of range", (long long)attrs->N, (long long)attrs->K);
    if (attrs->block_size < 16 || attrs->block_size > INT32_MAX ||
        attrs->block_size & (attrs->block_size - 1))
        return invalid_model("block_size %lld is not a power of 2 from 16 on", (long long)attrs->block_size);
    if (attrs->quant_type < 0 || attrs->quant_type >= (int64_t)COUNT_OF(code_values))
        return invalid_model("quant_type %lld is neither 0 (FP4) nor 1 (NF4)", (long long)attrs->quant_type);
    if (!attrs->transB)
        return unsupported("transB 0, which is for training, is not implemented");
    Edge *weights = EMIT(compiler, OP_Transpose, emit_weights(compiler, node));
    emit_output(compiler, 0, EMIT(compiler, OP_MatMul, node_input(node, 0), weights));
    return OK;
}

static const OpImpl rows[] = {{OP_MsMatMulBnb4, .expand = bnb4_expand}};
OP_FAMILY(matmul_bnb4, rows);
