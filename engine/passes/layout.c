/* Keeps convolutional regions channels-last. Each Conv becomes a Transpose, ConvChannelsLast and a Transpose
 * back, an "exit". A node that reads an exit and can work channels-last reads through it and gets an exit of
 * its own, so exits move down the graph and those that meet the next Conv vanish. */
#include "engine/op/rules.h"
#include "engine/ops/fused/integer_conv.h"
#include "engine/ops/fused/weighted.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/nn/pool.h"
#include "engine/passes/match.h"

#include <math.h>

static bool is_single_number(const Edge *edge, int rank) {
    return edge->constant && edge->constant->count == 1 && edge->constant->shape.rank <= rank;
}

static Edge *emit_operand(Compiler *compiler, Edge *edge, int rank) {
    static const int64_t leading[MAX_RANK] = {0, 1, 2, 3};
    if (!edge || is_single_number(edge, rank))
        return edge;
    if (!exit_rank(edge) && edge_rank(edge) < rank)
        edge =
            EMIT(compiler, OP_Unsqueeze, edge, emit_ints(compiler, (Ints){leading, rank - edge_rank(edge)}));
    return emit_entry(compiler, edge, rank);
}

/* With one scale, the axis does not matter. */
static bool quantizes_whole_tensor(const Node *node) {
    return (node_is(node, OP_QuantizeLinear) || node_is(node, OP_DequantizeLinear)) &&
           is_single_number(node->inputs[1], 1) &&
           (!node_input(node, 2) || is_single_number(node->inputs[2], 1));
}

static bool is_elementwise(const Node *node) {
    static const OpId others[] = {OP_Add,   OP_Sub,  OP_Mul, OP_Div,  OP_Pow,  OP_Min,      OP_Max,
                                  OP_PRelu, OP_Clip, OP_Elu, OP_Selu, OP_Mish, OP_Softplus, OP_Exp,
                                  OP_Erf,   OP_Sqrt, OP_Abs, OP_Neg,  OP_Sin,  OP_Cast};
    Activation activation;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (node_is(node, others[i]))
            return true;
    return quantizes_whole_tensor(node) || node_activation(node, &activation);
}

static void move_elementwise(Compiler *compiler, const Node *node) {
    Edge *inputs[3];
    int rank = 0;
    for (size_t i = 0; i < node->input_count; i++)
        rank = MAX(rank, exit_rank(node->inputs[i]));
    if (!rank || node->input_count > COUNT_OF(inputs))
        return;
    for (size_t i = 0; i < node->input_count; i++) {
        const Edge *input = node->inputs[i];
        const int own = exit_rank(input) ? exit_rank(input) : edge_rank(input);
        if (input && (own < 0 || own > rank || (exit_rank(input) && own != rank)))
            return;
    }
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = emit_operand(compiler, node->inputs[i], rank);
    emit_exit(compiler, 0, emit_like(compiler, node, (Edges){inputs, node->input_count}), rank);
}

static bool has_channel_constants(const Node *norm, size_t *channels) {
    for (size_t i = 1; i <= 4; i++) {
        const Value *constant = node_constant(norm, i);
        if (!constant || constant->shape.rank != 1 || (i > 1 && constant->count != *channels))
            return false;
        *channels = constant->count;
    }
    return true;
}

/* In inference it is a scale and a shift, which a Conv or Dense before it can then take in. */
static Status move_batch_norm(Compiler *compiler, const Node *norm) {
    const BatchNormalizationAttrs *attrs = norm->attrs;
    Edge *x = norm->inputs[0];
    const int rank = exit_rank(x);
    size_t channels = 0;
    if ((!rank && edge_rank(x) != 2) || !is_float_tensor(x) || attrs->training_mode ||
        norm->output_count > 1 || !has_channel_constants(norm, &channels) ||
        edge_dim(x, 1) != (int64_t)channels)
        return OK;
    float *scales;
    TRY(ARENA_NEW(compiler->temporary, scales, 2 * channels));
    float *shifts = scales + channels;
    for (size_t i = 0; i < channels; i++) {
        const double scale = tensor_double(node_constant(norm, 1), i) /
                             sqrt(tensor_double(node_constant(norm, 4), i) + attrs->epsilon);
        scales[i] = (float)scale;
        shifts[i] = (float)(tensor_double(node_constant(norm, 2), i) -
                            scale * tensor_double(node_constant(norm, 3), i));
    }
    Edge *y = EMIT(compiler, OP_Mul, rank ? x->producer->inputs[0] : x,
                   emit_constant(compiler, ONNXD_FLOAT, SHAPE(channels), scales));
    y = EMIT(compiler, OP_Add, y, emit_constant(compiler, ONNXD_FLOAT, SHAPE(channels), shifts));
    if (rank)
        emit_exit(compiler, 0, y, rank);
    else
        emit_output(compiler, 0, y);
    return OK;
}

static Status move_concat(Compiler *compiler, const Node *concat) {
    int rank = 0, axis;
    size_t exits = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        rank = MAX(rank, exit_rank(concat->inputs[i]));
        exits += exit_rank(concat->inputs[i]) > 0;
    }
    const ConcatAttrs *attrs = concat->attrs;
    if (2 * exits < concat->input_count || !attrs->has.axis || attrs->axis < -rank || attrs->axis >= rank)
        return OK;
    TRY(resolve_axis(attrs->axis, rank, &axis));
    /* What a Loop of no turns leaves is [0], which joins a tensor of any rank. */
    for (size_t i = 0; i < concat->input_count; i++)
        if (!exit_rank(concat->inputs[i]) && edge_rank(concat->inputs[i]) != rank)
            return OK;
    Edge **inputs;
    TRY(ARENA_NEW(compiler->temporary, inputs, concat->input_count));
    for (size_t i = 0; i < concat->input_count; i++)
        inputs[i] = emit_entry(compiler, concat->inputs[i], rank);
    emit_exit(compiler, 0,
              emit(compiler, OP_Concat, (Edges){inputs, concat->input_count},
                   ATTRS(INT_ATTR("axis", axis_when_last(axis, rank)))),
              rank);
    return OK;
}

/* Only where the sizes of the parts are stated, since the versions differ on how to divide evenly. */
static Status move_split(Compiler *compiler, const Node *split, int rank) {
    const int64_t stated = ((const SplitAttrs *)split->attrs)->axis;
    if (!node_input(split, 1) || split->inputs[1]->type.dtype != ONNXD_INT64 || stated < -rank ||
        stated >= rank)
        return OK;
    Edge **parts;
    TRY(ARENA_NEW(compiler->temporary, parts, split->output_count));
    emit_many(compiler, OP_Split, EDGES(emit_entry(compiler, split->inputs[0], rank), split->inputs[1]),
              ATTRS(INT_ATTR("axis", axis_when_last((int)(stated + rank) % rank, rank))), parts,
              split->output_count);
    for (size_t i = 0; i < split->output_count; i++)
        emit_exit(compiler, i, parts[i], rank);
    return OK;
}

/* A mean over height and width is how one exporter writes global pooling. */
static void replace_spatial_mean(Compiler *compiler, const Node *mean) {
    if (exit_rank(mean->inputs[0]) != 4 || reduced_axes_from_end(mean) != 3 ||
        !is_float_tensor(mean->inputs[0]))
        return;
    Edge *pooled = EMIT(compiler, OP_GlobalAveragePool, mean->inputs[0]);
    if (!pooled)
        return;
    pooled = emit_pool_channels_last(compiler, pooled->producer, emit_entry(compiler, mean->inputs[0], 4));
    if (((const ReduceMeanAttrs *)mean->attrs)->keepdims)
        emit_exit(compiler, 0, pooled, 4);
    else
        emit_output(compiler, 0, EMIT(compiler, OP_Flatten, pooled));
}

Status move_channels_last(Node *node, Compiler *compiler) {
    if (node->impl->rules && node->impl->rules->channels_last)
        return node->impl->rules->channels_last(node, compiler);
    Edge *x = node_input(node, 0);
    const int rank = exit_rank(x);
    Edge *filters = node_is(node, OP_Conv) ? stored_weights(node->inputs[1]) : NULL;
    if (filters && conv_has_channels_last_form(node, filters->constant)) {
        const int own = filters->constant->shape.rank;
        emit_exit(compiler, 0, emit_conv_channels_last(compiler, node, emit_entry(compiler, x, own), filters),
                  own);
    } else if (integer_conv_has_channels_last_form(node)) {
        emit_exit(compiler, 0, emit_integer_conv_channels_last(compiler, node, emit_entry(compiler, x, 4)),
                  4);
    } else if (rank == 4 && pool_has_channels_last_form(node)) {
        emit_exit(compiler, 0, emit_pool_channels_last(compiler, node, emit_entry(compiler, x, rank)), rank);
    } else if (is_elementwise(node)) {
        move_elementwise(compiler, node);
    } else if (node_is(node, OP_ReduceMean)) {
        replace_spatial_mean(compiler, node);
    } else if (node_is(node, OP_BatchNormalization)) {
        return move_batch_norm(compiler, node);
    } else if (node_is(node, OP_Concat)) {
        return move_concat(compiler, node);
    } else if (rank && node_is(node, OP_Split)) {
        return move_split(compiler, node, rank);
    } else if (rank && node_is(node, OP_Pad) && !node_input(node, 3)) {
        move_by_lists(compiler, node, rank, INPUT_BIT(1), 2);
    }
    return OK;
}
