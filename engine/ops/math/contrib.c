/* ONNX Runtime's fused arithmetic, taken apart into standard operators that the passes fuse their own way. */
#include "engine/op/emit.h"
#include "engine/ops/math/activation.h"

/* ---- The Gelu family ---- */

static Status output_gelu(Compiler *compiler, Edge *x, Edge *bias, const char *approximate) {
    Edge *sum = bias ? EMIT(compiler, OP_Add, x, bias) : x;
    emit_output(
        compiler, 0,
        emit(compiler, OP_Gelu, EDGES(sum), ATTRS(STRING_ATTR("approximate", string_of(approximate)))));
    return OK;
}

static Status gelu_expand(Node *node, Compiler *compiler) {
    return output_gelu(compiler, node->inputs[0], node_input(node, 1), "none");
}

static Status fast_gelu_expand(Node *node, Compiler *compiler) {
    return output_gelu(compiler, node->inputs[0], node_input(node, 1), "tanh");
}

static Status gemm_fast_gelu_expand(Node *node, Compiler *compiler) {
    return output_gelu(compiler, EMIT(compiler, OP_MatMul, node->inputs[0], node->inputs[1]),
                       node_input(node, 2), "tanh");
}

static Status quick_gelu_expand(Node *node, Compiler *compiler) {
    const MsQuickGeluAttrs *attrs = node->attrs;
    emit_output(compiler, 0,
                emit(compiler, OP_Swish, EDGES(node->inputs[0]), ATTRS(FLOAT_ATTR("alpha", attrs->alpha))));
    return OK;
}

/* ---- Products ---- */

/* An equation can name the last axes without knowing the rank. With `batch_inside`, the first axis belongs
 * to the matrices. */
static Edge *emit_operand(Compiler *compiler, Edge *x, bool transposed, bool batch_inside) {
    const char *equation = !batch_inside ? "...ij->...ji" : transposed ? "i...j->...ji" : "i...j->...ij";
    if (!transposed && !batch_inside)
        return x;
    return emit(compiler, OP_Einsum, EDGES(x), ATTRS(STRING_ATTR("equation", string_of(equation))));
}

static Status expand_scaled_product(Node *node, Compiler *compiler, const MsFusedMatMulAttrs *attrs) {
    Edge *a = emit_operand(compiler, node->inputs[0], attrs->transA, attrs->transBatchA);
    Edge *b = emit_operand(compiler, node->inputs[1], attrs->transB, attrs->transBatchB);
    Edge *product = EMIT(compiler, OP_MatMul, a, b);
    if (attrs->alpha != 1)
        product =
            EMIT(compiler, OP_Mul, product, emit_scalar(compiler, node->inputs[0]->type.dtype, attrs->alpha));
    emit_output(compiler, 0, product);
    return OK;
}

static Status fused_matmul_expand(Node *node, Compiler *compiler) {
    return expand_scaled_product(node, compiler, node->attrs);
}

static Status transpose_matmul_expand(Node *node, Compiler *compiler) {
    const MsTransposeMatMulAttrs *attrs = node->attrs;
    return expand_scaled_product(
        node, compiler,
        &(MsFusedMatMulAttrs){.alpha = attrs->alpha, .transA = attrs->transA, .transB = attrs->transB});
}

static Status fused_gemm_expand(Node *node, Compiler *compiler) {
    const MsFusedGemmAttrs *attrs = node->attrs;
    Edge *y = emit(compiler, OP_Gemm, EDGES(node->inputs[0], node->inputs[1], node_input(node, 2)),
                   ATTRS(FLOAT_ATTR("alpha", attrs->alpha), FLOAT_ATTR("beta", attrs->beta),
                         INT_ATTR("transA", attrs->transA), INT_ATTR("transB", attrs->transB)));
    const bool has_second = attrs->has.activation_beta || attrs->has.activation_gamma;
    if (has_second && !attrs->has.activation_alpha)
        return invalid_model("activation_beta and activation_gamma need activation_alpha");
    const float params[] = {attrs->activation_alpha,
                            attrs->has.activation_gamma ? attrs->activation_gamma : attrs->activation_beta};
    TRY(emit_named_activation(compiler, attrs->activation,
                              (Floats){params, (size_t)attrs->has.activation_alpha + has_second}, y, &y));
    emit_output(compiler, 0, y);
    return OK;
}

static Edge *emit_squared_lengths(Compiler *compiler, Edge *rows, bool as_column) {
    return emit(compiler, OP_ReduceSumSquare, EDGES(rows, emit_ints(compiler, INTS(1))),
                ATTRS(INT_ATTR("keepdims", as_column)));
}

/* |a - b|^2 = |a|^2 - 2 a.b + |b|^2, which cancels, so it is done in double and kept from going below 0. */
static Status distance_expand(Node *node, Compiler *compiler) {
    int euclidean;
    TRY(OP_CHOICE("metric", ((const MsCDistAttrs *)node->attrs)->metric, &euclidean, "sqeuclidean",
                  "euclidean"));
    Edge *a = emit_cast(compiler, node->inputs[0], ONNXD_DOUBLE);
    Edge *b = emit_cast(compiler, node->inputs[1], ONNXD_DOUBLE);
    Edge *partial = emit(compiler, OP_Gemm, EDGES(a, b, emit_squared_lengths(compiler, b, false)),
                         ATTRS(FLOAT_ATTR("alpha", -2), INT_ATTR("transB", 1)));
    Edge *squares =
        EMIT(compiler, OP_Relu, EMIT(compiler, OP_Add, partial, emit_squared_lengths(compiler, a, true)));
    Edge *distances = euclidean ? EMIT(compiler, OP_Sqrt, squares) : squares;
    emit_output(compiler, 0, emit_cast(compiler, distances, node->inputs[0]->type.dtype));
    return OK;
}

/* ---- BiasSoftmax ---- */

/* The rows of the bias are either each repeated (inner) or repeated as a whole, to match those of the data.
 */
static Status bias_softmax_expand(Node *node, Compiler *compiler) {
    const MsBiasSoftmaxAttrs *attrs = node->attrs;
    Edge *x = node->inputs[0];
    const Attributes first_axis = ATTRS(INT_ATTR("axis", 0));
    Edge *rows = emit(compiler, OP_Flatten, EDGES(x), ATTRS(INT_ATTR("axis", attrs->axis)));
    Edge *length = emit(compiler, OP_Shape, EDGES(rows), ATTRS(INT_ATTR("start", 1)));
    Edge *rest = emit_ints(compiler, INTS(-1));
    Edge *bias = EMIT(compiler, OP_Reshape, node->inputs[1],
                      emit(compiler, OP_Concat, EDGES(rest, length), first_axis));
    Edge *bias_rows = emit(compiler, OP_Shape, EDGES(bias), ATTRS(INT_ATTR("end", 1)));
    const bool inner = attrs->is_inner_broadcast;
    Edge *split = emit(compiler, OP_Concat, EDGES(inner ? bias_rows : rest, inner ? rest : bias_rows, length),
                       first_axis);
    if (inner)
        bias = EMIT(compiler, OP_Unsqueeze, bias, emit_ints(compiler, INTS(1)));
    Edge *sum = EMIT(compiler, OP_Add, EMIT(compiler, OP_Reshape, rows, split), bias);
    emit_output(compiler, 0,
                EMIT(compiler, OP_Reshape, EMIT(compiler, OP_Softmax, sum), EMIT(compiler, OP_Shape, x)));
    return OK;
}

static const OpImpl rows[] = {
    {OP_MsGelu, .expand = gelu_expand},
    {OP_MsBiasGelu, .expand = gelu_expand},
    {OP_MsFastGelu, .expand = fast_gelu_expand},
    {OP_MsGemmFastGelu, .expand = gemm_fast_gelu_expand},
    {OP_MsQuickGelu, .expand = quick_gelu_expand},
    {OP_MsFusedMatMul, .expand = fused_matmul_expand},
    {OP_MsTransposeMatMul, .expand = transpose_matmul_expand},
    {OP_MsFusedGemm, .expand = fused_gemm_expand},
    {OP_MsCDist, .expand = distance_expand},
    {OP_MsBiasSoftmax, .expand = bias_softmax_expand},
};
OP_FAMILY(math_contrib, rows);
