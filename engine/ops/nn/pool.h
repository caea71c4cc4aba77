/* Pooling: the channels-last form for the layout pass, and what it shares with the channels-first form. */
#ifndef ENGINE_OPS_NN_POOL_H
#define ENGINE_OPS_NN_POOL_H

#include "engine/ops/nn/window.h"
#include "engine/ops/op.h"

/* Whether `node`, which may be any node, is a float or 8-bit MaxPool without indices or AveragePool over two
 * axes, or a float GlobalAveragePool or GlobalMaxPool. The caller must know that the input of a global one
 * has rank 4.
 */
bool pool_has_channels_last_form(const Node *node);

/* The same pooling, from [N, H, W, C] to [N, OH, OW, C]. */
Edge *emit_pool_channels_last(Compiler *compiler, const Node *pool, Edge *nhwc);

typedef enum { POOL_MAX, POOL_AVERAGE, POOL_LP } PoolKind;

/* The params of every pooling node. */
typedef struct {
    PoolKind kind;
    bool global, counts_padding, column_major_indices;
    double p;
    WindowSpec spec;
} PoolParams;

/* One axis's factor of an average's divisor, given the taps that fall inside the input. */
static inline int64_t pool_divisor(const PoolParams *params, const WindowAxis *axis, int64_t output,
                                   WindowRange taps) {
    if (params->counts_padding)
        taps = window_clip(output * axis->stride, axis->dilation, axis->kernel,
                           axis->pad_before + axis->input + axis->pad_after);
    return MAX(taps.end - taps.begin, 1);
}

#endif
