/* The first pass for 8-bit graphs, before the layout is chosen. Activations become unsigned, and convolutions
 * and products of dequantized operands become the integer operators, with float results. requantize.c then
 * takes the floats out. */
#include "engine/passes/qdq.h"

#include "engine/op/analysis/channels_last.h"
#include "engine/ops/quant/bytewise.h"
#include "engine/ops/quant/integer_conv.h"
#include "engine/ops/quant/integer_product.h"
#include "engine/ops/quant/operands.h"

#include <math.h>

/* A longer sum of products of bytes could pass 32 bits, which the file's floats would not mind. */
#define LONGEST_SUM (INT32_MAX / (255 * 255))

static bool is_8_bit(const Edge *edge) {
    return edge->type.dtype == ONNXD_INT8 || edge->type.dtype == ONNXD_UINT8;
}

static bool is_plain_scale(double scale) {
    return isnormal((float)scale) && scale > 0;
}

static bool read_quantization(const Edge *scale, const Edge *zero, DType dtype, ByteQuantization *q) {
    if (!is_single_number(scale, 1) || (zero && !is_single_number(zero, 1)))
        return false;
    *q = (ByteQuantization){(float)tensor_double(scale->constant, 0),
                            zero_point(zero ? zero->constant : NULL, 0) + left_shift(dtype), 0, UINT8_MAX};
    return is_plain_scale(q->scale);
}

bool match_quantization(const Node *node, OpId op, ByteQuantization *q) {
    if (!node_is(node, op))
        return false;
    const bool quantizes = op == OP_QuantizeLinear;
    const Edge *bytes = quantizes ? node->outputs[0] : node->inputs[0],
               *real = quantizes ? node->inputs[0] : node->outputs[0];
    const int64_t precision = quantizes ? ((const QuantizeLinearAttrs *)node->attrs)->precision : 0;
    return is_8_bit(bytes) && is_float_tensor(real) && is_float_tensor(node->inputs[1]) &&
           (!precision || precision == ONNXD_FLOAT) &&
           read_quantization(node->inputs[1], node_input(node, 2), bytes->type.dtype, q);
}

static Edge *emit_linear(Compiler *compiler, OpId op, Edge *x, ByteQuantization q) {
    Edge *y = EMIT(compiler, op, x, emit_scalar(compiler, ONNXD_FLOAT, q.scale),
                   emit_scalar(compiler, ONNXD_UINT8, q.zero));
    if (y)
        y->known = x->known;
    return y;
}

Edge *emit_quantize(Compiler *compiler, Edge *real, ByteQuantization q) {
    return emit_linear(compiler, OP_QuantizeLinear, real, q);
}

Edge *emit_on_bytes(Compiler *compiler, const Node *original, Edges inputs) {
    Edge *y = emit_like(compiler, original, inputs);
    if (y) {
        y->type = inputs.items[0]->type;
        y->known = original->outputs[0]->known;
    }
    return y;
}

Edge *emit_moved(Compiler *compiler, const Node *original, Edge *bytes) {
    return emit_on_bytes(compiler, original,
                         EDGES(bytes, node_input(original, 1), node_input(original, 2),
                               node_input(original, 3), node_input(original, 4)));
}

bool moves_elements(const Node *node) {
    return node && node->output_count == 1 &&
           ((node->impl->flags & OP_VIEW) || node_is(node, OP_Transpose) || node_is(node, OP_Slice) ||
            node_is(node, OP_MaxPool));
}

/* ---- Unsigned activations ---- */

static Edge *emit_as(Compiler *compiler, Edge *bytes, DType dtype) {
    return dtype == ONNXD_INT8 ? emit_flip(compiler, bytes) : bytes;
}

/* Between a computed float and a DequantizeLinear, halves are only how the file stores its scale. */
static Edge *float_before_half_quantize(const Node *node, ByteQuantization *q) {
    const Node *cast = made_by(node->inputs[0], OP_Cast);
    const Edge *y = node->outputs[0];
    const bool matches = cast && node->inputs[0]->type.dtype == ONNXD_FLOAT16 &&
                         is_float_tensor(cast->inputs[0]) &&
                         !((const QuantizeLinearAttrs *)node->attrs)->precision && is_8_bit(y) && y->uses &&
                         node_is(y->uses->node, OP_DequantizeLinear) &&
                         read_quantization(node->inputs[1], node_input(node, 2), y->type.dtype, q);
    return matches ? cast->inputs[0] : NULL;
}

static void make_quantize_plain(Compiler *compiler, const Node *node) {
    const DType dtype = node->outputs[0]->type.dtype;
    ByteQuantization q;
    Edge *real = dtype == ONNXD_INT8 && match_quantization(node, OP_QuantizeLinear, &q)
                     ? node->inputs[0]
                     : float_before_half_quantize(node, &q);
    if (real)
        emit_output(compiler, 0, emit_as(compiler, emit_quantize(compiler, real, q), dtype));
}

/* A flip moves down the graph until a node takes it into its zero point. */
static void read_through_flip(Compiler *compiler, const Node *node) {
    Edge *source = flipped_source(node->inputs[0]);
    ByteQuantization q;
    if (match_quantization(node, OP_DequantizeLinear, &q))
        emit_output(compiler, 0, emit_linear(compiler, OP_DequantizeLinear, source, q));
    else if (moves_elements(node) && node->outputs[0]->type.dtype == ONNXD_INT8)
        emit_output(compiler, 0, emit_flip(compiler, emit_moved(compiler, node, source)));
}

/* ---- Weights ---- */

static bool multiplies(const Node *node) {
    return node_is(node, OP_Conv) || node_is(node, OP_MatMul) || node_is(node, OP_Gemm);
}

bool may_stay_quantized(const Node *node) {
    if (!node_is(node, OP_DequantizeLinear) || !is_8_bit(node->inputs[0]))
        return false;
    const Use *use = node->outputs[0]->uses;
    if (use && node_is(use->node, OP_Transpose))
        use = use->node->outputs[0]->uses;
    return use && use->position == 1 && multiplies(use->node) &&
           made_by(use->node->inputs[0], OP_DequantizeLinear);
}

/* The DequantizeLinear of constant bytes that makes `edge`, with one scale or one for each index of `axis`.
 */
static const Node *quantized_weights(const Edge *edge, int axis) {
    const Node *node = is_float_tensor(edge) ? made_by(edge, OP_DequantizeLinear) : NULL;
    const Value *w = node ? node_constant(node, 0) : NULL, *scale = node ? node_constant(node, 1) : NULL;
    if (!w || !scale || !is_8_bit(node->inputs[0]) || scale->dtype != ONNXD_FLOAT || scale->shape.rank > 1 ||
        axis >= w->shape.rank)
        return NULL;
    const DequantizeLinearAttrs *attrs = node->attrs;
    const Value *zero = node_constant(node, 2);
    if (node_input(node, 2) && !(zero && zero->shape.rank <= 1 && zero->count == scale->count))
        return NULL;
    const bool along_axis = node_version(node) >= 13 && !attrs->block_size &&
                            (attrs->axis == axis || attrs->axis == axis - w->shape.rank) &&
                            (int64_t)scale->count == w->shape.dims[axis];
    return scale->count == 1 || along_axis ? node : NULL;
}

/* Also for weights that were kept in vain: the passes for floats want them constant. */
static Status fold_now(Compiler *compiler, Node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return OK;
    Value *value;
    bool folded;
    TRY(fold_constants(compiler, node, &value, &folded));
    if (!folded)
        return OK;
    Edge *source = node->inputs[0];
    edge_make_constant(node->graph, node->outputs[0], value);
    node_remove(node);
    edge_drop_if_unused(source);
    return OK;
}

/* Transposes the bytes in place of the floats. The node that multiplies by them folds that. */
static void transpose_weights(Compiler *compiler, const Node *transpose) {
    int axes[MAX_RANK], rank;
    const Value *stored = node_constant(transpose->inputs[0]->producer, 0);
    if (stored && !((const TransposeAttrs *)transpose->attrs)->perm.count) {
        rank = stored->shape.rank;
        for (int axis = 0; axis < rank; axis++)
            axes[axis] = rank - 1 - axis;
    } else if (!match_transpose(transpose, axes, &rank)) {
        return;
    }
    for (int axis = 0; axis < rank; axis++) {
        const Node *w = quantized_weights(transpose->inputs[0], axes[axis]);
        if (!w || ((const DequantizeLinearAttrs *)w->attrs)->block_size)
            continue;
        Edge *bytes = emit_transpose(compiler, w->inputs[0], axes, rank);
        Edge *y = emit(compiler, OP_DequantizeLinear, EDGES(bytes, w->inputs[1], node_input(w, 2)),
                       ATTRS(INT_ATTR("axis", axis)));
        if (y)
            y->known = transpose->outputs[0]->known;
        emit_output(compiler, 0, y);
        return;
    }
}

/* Folds whichever Transpose stands between a multiplication and its constant bytes. */
static Status fold_transposed(Compiler *compiler, const Edge *weights) {
    const Node *w = made_by(weights, OP_DequantizeLinear);
    Node *transpose = made_by(w ? w->inputs[0] : weights, OP_Transpose);
    Node *before = transpose ? made_by(transpose->inputs[0], OP_DequantizeLinear) : NULL;
    if (before)
        TRY(fold_now(compiler, before));
    return transpose ? fold_now(compiler, transpose) : OK;
}

/* ---- Convolutions and products ---- */

static bool lower_conv(Compiler *compiler, const Node *conv, const Node *x) {
    const Node *w = quantized_weights(conv->inputs[1], 0);
    if (!w)
        return false;
    const Shape *shape = &node_constant(w, 0)->shape;
    const ConvOperands operands = {x->inputs[0], w->inputs[0], node_input(x, 2),   node_input(w, 2),
                                   x->inputs[1], w->inputs[1], node_input(conv, 2)};
    if (!integer_conv_takes(conv, &operands) || shape_product(shape, 1, shape->rank) > LONGEST_SUM ||
        (operands.bias && !shape_equal(&operands.bias->constant->shape, SHAPE(shape->dims[0]))))
        return false;
    emit_exit(compiler, 0, emit_integer_conv(compiler, conv, &operands, ONNXD_FLOAT), shape->rank);
    return true;
}

static void lower_qlinear_conv(Compiler *compiler, const Node *conv) {
    Edge *const *in = conv->inputs;
    const ConvOperands operands = {in[0], in[3], in[2], in[5], in[1], in[4], node_input(conv, 8)};
    const DType dtype = conv->outputs[0]->type.dtype;
    ByteQuantization q;
    if (!integer_conv_takes(conv, &operands) || !read_quantization(in[6], in[7], dtype, &q))
        return;
    const int rank = in[3]->constant->shape.rank;
    Edge *y = emit_exit_edge(
        compiler, emit_quantize(compiler, emit_integer_conv(compiler, conv, &operands, ONNXD_FLOAT), q),
        rank);
    if (y)
        y->known = conv->outputs[0]->known;
    emit_output(compiler, 0, emit_as(compiler, y, dtype));
}

static bool describe_gemm(const Node *gemm, const Value *b, IntegerProduct *params) {
    const GemmAttrs *attrs = gemm->attrs;
    const Value *c = node_constant(gemm, 2);
    *params =
        (IntegerProduct){.alpha = attrs->alpha, .only_matrices = true, .transposed_b = attrs->transB != 0};
    return b && !attrs->transA && (node_version(gemm) < 29 || edge_rank(gemm->inputs[0]) == 2) &&
           (!node_input(gemm, 2) ||
            (c && attrs->beta == 1 &&
             shape_broadcasts_to(&c->shape, SHAPE(1, b->shape.dims[!attrs->transB]))));
}

static bool lower_product(Compiler *compiler, const Node *node, const Node *a) {
    const bool is_gemm = node_is(node, OP_Gemm),
               transposed = is_gemm && ((const GemmAttrs *)node->attrs)->transB;
    const Node *b = node->inputs[1]->producer;
    const bool is_matrix =
        quantized_weights(node->inputs[1], !transposed) && node_constant(b, 0)->shape.rank == 2;
    const Value *weights = is_matrix ? node_constant(b, 0) : NULL;
    const int64_t depth = weights ? weights->shape.dims[transposed] : edge_dim(node->inputs[0], -1);
    ByteQuantization q;
    IntegerProduct params = {.alpha = 1};
    if (!(weights || match_quantization(b, OP_DequantizeLinear, &q)) || depth < 0 || depth > LONGEST_SUM ||
        (is_gemm && !describe_gemm(node, weights, &params)))
        return false;
    emit_output(compiler, 0,
                emit_fused(compiler, &integer_product_op,
                           EDGES(a->inputs[0], b->inputs[0], node_input(a, 2), node_input(b, 2), a->inputs[1],
                                 b->inputs[1], node_input(node, 2)),
                           &params, sizeof params, tensor_type(ONNXD_FLOAT)));
    return true;
}

static Status lower_multiplication(Compiler *compiler, const Node *node) {
    TRY(fold_transposed(compiler, node->inputs[1]));
    const Node *x = node->inputs[0]->producer;
    Node *w = made_by(node->inputs[1], OP_DequantizeLinear);
    ByteQuantization q;
    const bool lowered = w && match_quantization(x, OP_DequantizeLinear, &q) &&
                         (node_is(node, OP_Conv) ? lower_conv : lower_product)(compiler, node, x);
    return w && !lowered ? fold_now(compiler, w) : OK;
}

Status lower_to_integers(Node *node, Compiler *compiler) {
    const Edge *x = node_input(node, 0);
    if (multiplies(node))
        return lower_multiplication(compiler, node);
    if (node_is(node, OP_QuantizeLinear))
        make_quantize_plain(compiler, node);
    else if (node_is(node, OP_QLinearConv))
        lower_qlinear_conv(compiler, node);
    else if (node_is(node, OP_Transpose) && made_by(x, OP_DequantizeLinear))
        transpose_weights(compiler, node);
    else if (flipped_source(x) && x->type.dtype == ONNXD_INT8)
        read_through_flip(compiler, node);
    return OK;
}
