/* FusedAttention: Softmax(scale Q K + mask) V over tensors of rank 3 or 4, with MatMul's broadcasting, and
 * with the Transposes around it done by stride. */
#ifndef ENGINE_OPS_FUSED_ATTENTION_H
#define ENGINE_OPS_FUSED_ATTENTION_H

#include "engine/ops/op.h"
#include "kernels/attention/attention.h"

/* The last three are optional, and of a rank at most that of the others. The bias is added to the scaled
 * scores; then `keep`, a bool tensor, puts `fill` in their place wherever it differs from `keeps_when`; then
 * the mask is added. */
enum { FUSED_Q, FUSED_K, FUSED_V, FUSED_MASK, FUSED_KEEP, FUSED_BIAS, FUSED_INPUT_COUNT };

#define ATTENTION_MAX_RANK 4

typedef struct {
    int rank;
    /* Axis i of Q, K or V as the formula has it is axis input_axes[...][i] of the input. */
    int input_axes[FUSED_MASK][ATTENTION_MAX_RANK];
    /* Axis i of the output is axis output_axes[i] of the formula's result. The last stays last. */
    int output_axes[ATTENTION_MAX_RANK];
    float scale, fill;
    bool keeps_when, zero_undefined_rows, rounds;
    AttentionRoundings roundings; /* of a quantized graph, if it `rounds` */
} FusedAttention;

extern const OpImpl fused_attention_impl;

#endif
