/* The last pass for 8-bit graphs. From each QuantizeLinear it looks back for a way to make the same bytes
 * with no tensor of floats. Every rounding that the file states is still made. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/quant/bytewise.h"
#include "engine/ops/quant/integer_conv.h"
#include "engine/ops/quant/integer_product.h"
#include "engine/ops/quant/operands.h"
#include "engine/ops/window/pool.h"
#include "engine/passes/qdq.h"

#include <math.h>

/* How many nodes one QuantizeLinear looks through, and one table stands for. */
#define DEEPEST_LOOK 8
#define MOST_TABULATED 32
/* The most that vec_round takes, and the ratio of scales at which a step still has 1,024 of them. */
#define FINE_STEPS (1 << 22)
#define WIDEST_RESIDUAL 15

static bool is_clipped(ByteQuantization q) {
    return q.low > 0 || q.high < UINT8_MAX;
}

/* Quantizing keeps order, so a clip before it is a narrower range after it. */
static bool take_clip(ByteQuantization *q, Activation activation) {
    if (activation.kind != ACTIVATION_CLIP || !(activation.alpha <= activation.beta))
        return activation.kind == ACTIVATION_NONE;
    const float low = rintf(activation.alpha / q->scale) + (float)q->zero,
                high = rintf(activation.beta / q->scale) + (float)q->zero;
    *q = (ByteQuantization){q->scale, q->zero, (int32_t)CLAMP(low, q->low, q->high),
                            (int32_t)CLAMP(high, q->low, q->high)};
    return true;
}

/* The bytes that `real` is dequantized from, or NULL. */
static Edge *bytes_behind(const Edge *real, ByteQuantization *q) {
    return match_quantization(real->producer, OP_DequantizeLinear, q) ? real->producer->inputs[0] : NULL;
}

/* ---- Functions of one byte ---- */

typedef struct {
    Edge *source;
    int visits;
} Tabulation;

static bool is_table(const Edge *bytes) {
    return bytes->producer && bytes->producer->impl == &byte_table_op;
}

/* Whether each element of `real` depends on nothing but the same element of one tensor of bytes. */
static bool can_tabulate(Tabulation *table, const Edge *real) {
    ByteQuantization q;
    Edge *bytes = bytes_behind(real, &q);
    if (bytes) {
        bytes = is_table(bytes) ? bytes->producer->inputs[0] : bytes;
        bytes = flipped_source(bytes) ? flipped_source(bytes) : bytes;
        table->source = table->source ? table->source : bytes;
        return table->source == bytes;
    }
    const Node *node = real->producer;
    if (!node || !is_float_tensor(real) || !node->impl->rules ||
        node->impl->rules->channels_last != move_elementwise || node->input_count > 3 ||
        ++table->visits > MOST_TABULATED)
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const Edge *input = node->inputs[i];
        if (input && !is_single_number(input, MAX(edge_rank(node_input(node, !i)), 0)) &&
            !can_tabulate(table, input))
            return false;
    }
    return true;
}

/* From the least to the greatest, so that entry i is for the unsigned byte i whatever the type. */
static Edge *emit_every_byte(Compiler *compiler, DType dtype) {
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i - left_shift(dtype));
    return emit_constant(compiler, dtype, SHAPE(sizeof bytes), bytes);
}

/* The same nodes on every byte. Constant folding then makes the table. */
static Edge *emit_tabulated(Compiler *compiler, Edge *real) {
    if (!real || real->constant)
        return real;
    const Node *node = real->producer;
    if (node_is(node, OP_DequantizeLinear)) {
        const Edge *bytes = node->inputs[0];
        Edge *entries =
            is_table(bytes) ? bytes->producer->inputs[1] : emit_every_byte(compiler, bytes->type.dtype);
        return emit_like(compiler, node, EDGES(entries, node->inputs[1], node_input(node, 2)));
    }
    Edge *inputs[3];
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = emit_tabulated(compiler, node->inputs[i]);
    return emit_like(compiler, node, (Edges){inputs, node->input_count});
}

static Edge *by_table(Compiler *compiler, Edge *real, ByteQuantization q) {
    ByteQuantization from;
    Edge *bytes = bytes_behind(real, &from);
    if (bytes && from.scale == q.scale && from.zero == q.zero && !is_clipped(q))
        return emit_unsigned(compiler, bytes);
    Tabulation table = {0};
    if (!can_tabulate(&table, real) || !table.source)
        return NULL;
    Edge *entries =
        EMIT(compiler, OP_Clip, emit_quantize(compiler, emit_tabulated(compiler, real), q),
             emit_scalar(compiler, ONNXD_UINT8, q.low), emit_scalar(compiler, ONNXD_UINT8, q.high));
    return emit_byte_table(compiler, emit_unsigned(compiler, table.source), entries);
}

/* ---- Operators that round their own results ---- */

static Edge *from_conv(Node *conv, ByteQuantization q) {
    IntegerConv *params = conv->params;
    if (!take_clip(&q, params->conv.weighted.activation))
        return NULL;
    params->output = q;
    conv->outputs[0]->type = tensor_type(ONNXD_UINT8);
    return conv->outputs[0];
}

static Edge *from_product(Compiler *compiler, const Node *product, ByteQuantization q) {
    IntegerProduct params = *(const IntegerProduct *)product->params;
    if (!take_clip(&q, params.activation))
        return NULL;
    params.activation = clip_in_steps(q);
    Edge *inputs[INTEGER_INPUT_COUNT] = {[INTEGER_Y_SCALE] = emit_scalar(compiler, ONNXD_FLOAT, q.scale),
                                         [INTEGER_Y_ZERO] = emit_scalar(compiler, ONNXD_UINT8, q.zero)};
    for (size_t i = 0; i < INTEGER_Y_SCALE; i++)
        inputs[i] = node_input(product, i);
    return emit_fused(compiler, &integer_product_op, (Edges){inputs, COUNT_OF(inputs)}, &params,
                      sizeof params, tensor_type(ONNXD_UINT8));
}

/* The convolution behind `real` if it can add a residual in place of the only reader; else NULL. */
static const Node *open_conv(const Edge *real, ByteQuantization q) {
    const Edge *bytes = real->producer->inputs[0];
    const Node *conv = edge_only_reader(real) && edge_only_reader(bytes) ? bytes->producer : NULL;
    if (!conv || conv->impl != &integer_conv_op || node_input(conv, INTEGER_CONV_RESIDUAL))
        return NULL;
    const IntegerConv *params = conv->params;
    return params->output.zero == q.zero && !conv_is_depthwise(&params->conv) ? conv : NULL;
}

static Edge *emit_with_residual(Compiler *compiler, const Node *conv, ByteBinary sum, Edge *residual) {
    IntegerConv params = *(const IntegerConv *)conv->params;
    params.sum = sum;
    Edge *inputs[] = {[INTEGER_CONV_RESIDUAL] = emit_unsigned(compiler, residual)};
    for (size_t i = 0; i < INTEGER_CONV_RESIDUAL; i++)
        inputs[i] = node_input(conv, i);
    Edge *y = emit_fused(compiler, &integer_conv_op, (Edges){inputs, COUNT_OF(inputs)}, &params,
                         sizeof params, tensor_type(ONNXD_UINT8));
    if (y) {
        y->producer->name = conv->name;
        y->producer->op_type = conv->op_type;
    }
    return y;
}

/* A convolution that the file does not round before it adds bytes to it. It is counted in steps so fine that
 * FINE_STEPS of them reach just past where the sum saturates, whatever those bytes are. */
static Edge *from_unrounded_sum(Compiler *compiler, Edge *real, const Edge *other, ByteQuantization q) {
    ByteQuantization from;
    Edge *residual = bytes_behind(other, &from);
    const Node *conv = residual && edge_only_reader(real) ? real->producer : NULL;
    IntegerConv *params = conv && conv->impl == &integer_conv_op ? conv->params : NULL;
    if (!params || params->conv.weighted.activation.kind != ACTIVATION_NONE ||
        conv_is_depthwise(&params->conv) || from.scale > WIDEST_RESIDUAL * q.scale)
        return NULL;
    const float reach = 256 * exp2f(ceilf(log2f(1 + from.scale / q.scale)));
    const ByteQuantization fine = {q.scale * (reach / FINE_STEPS), 0, -FINE_STEPS, FINE_STEPS};
    if (!isnormal(fine.scale))
        return NULL;
    params->output = fine;
    return emit_with_residual(compiler, conv, (ByteBinary){fine, from, q}, residual);
}

static Edge *from_binary(Compiler *compiler, const Node *node, ByteQuantization q) {
    ByteQuantization from[2];
    Edge *bytes[] = {bytes_behind(node->inputs[0], &from[0]), bytes_behind(node->inputs[1], &from[1])};
    const int unrounded = bytes[0] != NULL;
    if (!bytes[0] || !bytes[1])
        return node_is(node, OP_Add)
                   ? from_unrounded_sum(compiler, node->inputs[unrounded], node->inputs[!unrounded], q)
                   : NULL;
    for (int side = 0; side < 2 && node_is(node, OP_Add); side++) {
        const Node *conv = open_conv(node->inputs[side], from[side]);
        if (conv)
            return emit_with_residual(compiler, conv, (ByteBinary){from[side], from[!side], q}, bytes[!side]);
    }
    return emit_byte_binary(compiler, (ByteBinary){from[0], from[1], q, node_is(node, OP_Mul)},
                            emit_unsigned(compiler, bytes[0]), emit_unsigned(compiler, bytes[1]));
}

/* ---- Looking back ---- */

static Edge *quantized(Compiler *compiler, Edge *real, ByteQuantization q, int depth);

static Edge *from_pool(Compiler *compiler, const Node *pool, ByteQuantization q, int depth) {
    ByteQuantization from = q;
    Edge *x = pool->inputs[0];
    Edge *bytes = ((const PoolParams *)pool->params)->kind != POOL_MAX
                      ? emit_unsigned(compiler, bytes_behind(x, &from))
                  : is_clipped(q) ? NULL
                                  : quantized(compiler, x, q, depth + 1);
    return bytes ? emit_byte_pool(compiler, pool, bytes, from, q) : NULL;
}

static Edge *from_concat(Compiler *compiler, const Node *concat, ByteQuantization q) {
    ByteQuantization from;
    Edge *parts[MOST_TABULATED];
    for (size_t i = 0; i < concat->input_count; i++)
        if (i == COUNT_OF(parts) || !bytes_behind(concat->inputs[i], &from))
            return NULL;
    for (size_t i = 0; i < concat->input_count; i++)
        parts[i] = by_table(compiler, concat->inputs[i], q);
    return emit_on_bytes(compiler, concat, (Edges){parts, concat->input_count});
}

static bool repeats_elements(const Node *node) {
    if (!node_is(node, OP_Resize))
        return false;
    const ResizeAttrs *attrs = node->attrs;
    return string_is(attrs->mode, "nearest") &&
           !string_is(attrs->coordinate_transformation_mode, "tf_crop_and_resize");
}

/* `real` as unsigned bytes; or NULL, and then nothing has changed. */
static Edge *quantized(Compiler *compiler, Edge *real, ByteQuantization q, int depth) {
    Edge *bytes = by_table(compiler, real, q);
    Node *node = real->producer;
    if (bytes || !node || !edge_only_reader(real) || depth == DEEPEST_LOOK)
        return bytes;
    Activation activation;
    if (node_activation(node, &activation))
        return take_clip(&q, activation) ? quantized(compiler, node->inputs[0], q, depth + 1) : NULL;
    if (node->impl == &integer_conv_op)
        return from_conv(node, q);
    if (node->impl == &integer_product_op)
        return from_product(compiler, node, q);
    if (node->impl == &channels_last_pool)
        return from_pool(compiler, node, q, depth);
    if (node_is(node, OP_Add) || node_is(node, OP_Mul))
        return from_binary(compiler, node, q);
    if (node_is(node, OP_Concat))
        return from_concat(compiler, node, q);
    if ((moves_elements(node) && !(node_is(node, OP_MaxPool) && is_clipped(q))) || repeats_elements(node))
        bytes = quantized(compiler, node->inputs[0], q, depth + 1);
    return bytes ? emit_moved(compiler, node, bytes) : NULL;
}

static Status read_planes(Node *conv) {
    IntegerConv *params = conv->params;
    const Node *entry = conv->inputs[INTEGER_CONV_X]->producer;
    int axes[MAX_RANK], rank;
    if (!integer_conv_prefers_planes(params) || !match_transpose(entry, axes, &rank) ||
        rank != params->conv.weight_shape.rank)
        return OK;
    for (int axis = 0; axis < rank; axis++)
        if (axes[axis_when_last(axis, rank)] != axis)
            return OK;
    params->planar = true;
    return node_set_input(conv, INTEGER_CONV_X, entry->inputs[0]);
}

Status requantize(Node *node, Compiler *compiler) {
    if (node->impl == &integer_conv_op)
        return read_planes(node);
    ByteQuantization q;
    if (!match_quantization(node, OP_QuantizeLinear, &q) || node->outputs[0]->type.dtype != ONNXD_UINT8)
        return OK;
    Edge *bytes = quantized(compiler, node->inputs[0], q, 0);
    if (bytes)
        emit_output(compiler, 0, bytes);
    return OK;
}
