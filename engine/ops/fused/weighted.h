/* The engine's own float operators with constant weights and channels last: Dense, ConvChannelsLast,
 * ConvTransposeChannelsLast and ByChannel. Each computes activation(product * scale + bias + residual). The
 * passes make them and fold their neighbours in. */
#ifndef ENGINE_OPS_FUSED_WEIGHTED_H
#define ENGINE_OPS_FUSED_WEIGHTED_H

#include "engine/op/emit.h"
#include "engine/ops/linalg/product.h"

/* The inputs. The weights are dropped once they are packed. The bias and the scale are constants of one value
 * for each channel. The residual broadcasts as in Add. */
enum { WEIGHTED_X, WEIGHTED_WEIGHTS, WEIGHTED_BIAS, WEIGHTED_RESIDUAL, WEIGHTED_SCALE, WEIGHTED_INPUT_COUNT };

/* What the params of all begin with. */
typedef struct {
    size_t channels;     /* of the output */
    bool channels_first; /* whether the weights' first axis is the output channel; else their last is */
    int least_rank;      /* the output has at least this many axes */
    Activation activation;
} Weighted;

/* `weights`, floats or halves, is [k, n], or [n, k] if transposed. With `matrix_only`, x must have rank 2, as
 * in Gemm. */
Edge *emit_dense(Compiler *compiler, Edge *x, Edge *weights, bool transposed, bool matrix_only);
/* `operands` are x, the weights, their scales, and their zero points or NULL. */
Edge *emit_dense_on_blocks(Compiler *compiler, Edges operands, BlockSource source, bool may_round);

/* For a Dense in a copy of a graph: gives it params of its own that ask for PackedGemm.steady. */
Status dense_make_steady(Node *node);

/* Whether a float Conv with these constant weights is over one or two axes, has a constant bias, and is
 * faster so. */
bool conv_has_channels_last_form(const Node *node, const Value *weights);
Edge *emit_conv_channels_last(Compiler *compiler, const Node *conv, Edge *x, Edge *weights);

/* `x` as it is if `groups` is 0, else standardized. The Mul and Add that the caller puts after it are folded
 * in. */
Edge *emit_by_channel(Compiler *compiler, Edge *x, int rank, size_t channels, size_t groups, float epsilon);
/* Replaces the node being rewritten with `norm`, an instance or group normalization, on the exit `x`, if its
 * scale and bias are constants with a value for each group or each channel. */
void move_normalization(Compiler *compiler, const Node *norm, Edge *x, int64_t groups, float epsilon);

/* The node's params if it is one of these, else NULL. `node` may be NULL. */
Weighted *node_weighted(const Node *node);

/* ---- For these operators ---- */

extern const OpImpl dense_impl, conv_channels_last_impl, conv_transpose_channels_last_impl, by_channel_impl;

/* Sets output 0's shape from that of the product. */
Status weighted_set_shape(OpCall *call, const Shape *product);

typedef Status WeightedCompute(OpCall *call, const Epilogue *epilogue, float *y);
/* Calls `compute` with the whole epilogue, or adds a residual of another shape afterwards. */
Status weighted_run(OpCall *call, const Shape *product, WeightedCompute *compute);

#endif
