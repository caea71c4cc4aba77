/* Pooling: the channels-last form, and what it shares with the channels-first form. */
#ifndef ENGINE_OPS_WINDOW_POOL_H
#define ENGINE_OPS_WINDOW_POOL_H

#include "engine/ops/op.h"
#include "engine/ops/window/window.h"
#include "kernels/quant/quantize.h"

/* The layout rule: float and uint8 maxima without indices, and averages, over two axes run channels-last. */
Status move_pool(Node *node, Compiler *compiler);

/* The same pooling, from [N, H, W, C] to [N, OH, OW, C]. */
Edge *emit_pool_channels_last(Compiler *compiler, const Node *pool, Edge *nhwc);
/* The same on unsigned bytes. A maximum ignores what they stand for. */
Edge *emit_byte_pool(Compiler *compiler, const Node *pool, Edge *nhwc, ByteQuantization from,
                     ByteQuantization to);
/* What both make. Its params begin with a PoolParams. */
extern const OpImpl channels_last_pool;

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
