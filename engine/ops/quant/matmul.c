/* The quantized matrix products, each stated as an integer_product_op. */
#include "engine/op/emit.h"
#include "engine/ops/quant/integer_product.h"

/* `inputs` are in the order of integer_product.h. */
static Status become_product(Compiler *compiler, Edges inputs, IntegerProduct params, DType dtype) {
    emit_output(
        compiler, 0,
        emit_fused(compiler, &integer_product_op, inputs, &params, sizeof params, tensor_type(dtype)));
    return OK;
}

static Edge *float_input(const Node *node, Compiler *compiler, size_t position) {
    return emit_cast(compiler, node_input(node, position), ONNXD_FLOAT);
}

static Status matmul_integer_expand(Node *node, Compiler *compiler) {
    return become_product(compiler,
                          EDGES(node->inputs[0], node->inputs[1], node_input(node, 2), node_input(node, 3)),
                          (IntegerProduct){.alpha = 1}, ONNXD_INT32);
}

/* A vector stands up as a column; a parameter of higher rank has that form already. */
static Edge *by_row(Compiler *compiler, Edge *parameter) {
    Edge *batches = emit(compiler, OP_Shape, EDGES(parameter), ATTRS(INT_ATTR("end", -2)));
    Edge *shape = emit(compiler, OP_Concat, EDGES(batches, emit_ints(compiler, INTS(-1, 1))),
                       ATTRS(INT_ATTR("axis", 0)));
    return EMIT(compiler, OP_Reshape, parameter, shape);
}

/* The operand at `position`, with the scale and the zero point that follow it applied. */
static Edge *real_operand(const Node *node, Compiler *compiler, size_t position) {
    Edge *scale = float_input(node, compiler, position + 1),
         *zero = float_input(node, compiler, position + 2);
    if (position == 0) {
        scale = by_row(compiler, scale);
        zero = by_row(compiler, zero);
    }
    Edge *real =
        EMIT(compiler, OP_Mul, EMIT(compiler, OP_Sub, float_input(node, compiler, position), zero), scale);
    return emit(compiler, OP_Reshape, EDGES(real, EMIT(compiler, OP_Shape, node->inputs[position])),
                ATTRS(INT_ATTR("allowzero", 1)));
}

static Status qlinear_matmul_expand(Node *node, Compiler *compiler) {
    Edge *const *in = node->inputs;
    const DType dtype = in[7]->type.dtype;
    if (dtype_table[in[0]->type.dtype].is_float || dtype_table[in[3]->type.dtype].is_float ||
        dtype_table[dtype].is_float) {
        Edge *product =
            EMIT(compiler, OP_MatMul, real_operand(node, compiler, 0), real_operand(node, compiler, 3));
        emit_output(compiler, 0,
                    EMIT(compiler, OP_QuantizeLinear, product, float_input(node, compiler, 6), in[7]));
        return OK;
    }
    return become_product(compiler,
                          EDGES(in[0], in[3], in[2], in[5], float_input(node, compiler, 1),
                                float_input(node, compiler, 4), NULL, float_input(node, compiler, 6), in[7]),
                          (IntegerProduct){.alpha = 1}, dtype);
}

static Status to_float_expand(Node *node, Compiler *compiler) {
    Edge *const *in = node->inputs;
    const IntegerProduct params = {.alpha = 1, .a_scale_by_column = true};
    Edge *y = emit_fused(compiler, &integer_product_op,
                         EDGES(in[0], in[1], node_input(node, 4), node_input(node, 5),
                               float_input(node, compiler, 2), float_input(node, compiler, 3),
                               float_input(node, compiler, 6)),
                         &params, sizeof params, tensor_type(ONNXD_FLOAT));
    emit_output(compiler, 0, emit_cast(compiler, y, in[2]->type.dtype));
    return OK;
}

static Status dynamic_expand(Node *node, Compiler *compiler) {
    Edge *a[3] = {0}; /* the bytes, their scale and their zero point */
    emit_many(compiler, OP_DynamicQuantizeLinear, EDGES(node->inputs[0]), NO_ATTRS, a, 3);
    return become_product(
        compiler,
        EDGES(a[0], node->inputs[1], a[2], node_input(node, 3), a[1], node->inputs[2], node_input(node, 4)),
        (IntegerProduct){.alpha = 1}, ONNXD_FLOAT);
}

static DType gemm_dtype(const Node *node) {
    const Edge *zero = node_input(node, 8);
    return zero ? zero->type.dtype : ONNXD_FLOAT;
}

static Status gemm_types(Node *node, Compiler *compiler) {
    (void)compiler;
    if (!node_input(node, 7) != !node_input(node, 8))
        return invalid_model("y_scale and y_zero_point must be given together");
    return op_set_dtype(node, 0, gemm_dtype(node));
}

static Status gemm_expand(Node *node, Compiler *compiler) {
    const MsQGemmAttrs *attrs = node->attrs;
    Edge *const *in = node->inputs;
    Edge *a = attrs->transA ? EMIT(compiler, OP_Transpose, in[0]) : in[0];
    return become_product(
        compiler,
        EDGES(a, in[3], in[2], in[5], in[1], in[4], node_input(node, 6), node_input(node, 7),
              node_input(node, 8)),
        (IntegerProduct){.alpha = attrs->alpha, .only_matrices = true, .transposed_b = attrs->transB != 0},
        gemm_dtype(node));
}

static const OpImpl rows[] = {
    {OP_MatMulInteger, .expand = matmul_integer_expand},
    {OP_QLinearMatMul, .expand = qlinear_matmul_expand},
    {OP_MsMatMulIntegerToFloat, .expand = to_float_expand},
    {OP_MsDynamicQuantizeMatMul, .expand = dynamic_expand},
    {OP_MsQGemm, .types = gemm_types, .expand = gemm_expand},
};
OP_FAMILY(quantized_matmul, rows);
