/* FusedAttention: Softmax(scale Q K + mask) V over tensors of rank 3 or 4, with MatMul's broadcasting, and
 * with the Transposes around it done by stride. */
#ifndef ENGINE_OPS_FUSED_ATTENTION_H
#define ENGINE_OPS_FUSED_ATTENTION_H

#include "engine/ops/op.h"

/* The mask is optional, and its rank is at most that of the others. `keep` is optional too: a bool tensor
 * that puts `fill` in place of the scaled scores, before the mask, wherever it differs from `keeps_when`. */
enum { FUSED_Q, FUSED_K, FUSED_V, FUSED_MASK, FUSED_KEEP };

#define ATTENTION_MAX_RANK 4

typedef struct {
    int rank;
    /* Axis i of Q, K or V as the formula has it is axis input_axes[...][i] of the input. */
    int input_axes[FUSED_MASK][ATTENTION_MAX_RANK];
    /* Axis i of the output is axis output_axes[i] of the formula's result. The last stays last. */
    int output_axes[ATTENTION_MAX_RANK];
    float scale, fill;
    bool keeps_when, zero_undefined_rows;
} FusedAttention;

extern const OpImpl fused_attention_impl;

#endif
