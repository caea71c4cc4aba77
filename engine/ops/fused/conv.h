/* What the methods of ConvChannelsLast share. A convolution over one axis is one of height 1. */
#ifndef ENGINE_OPS_FUSED_CONV_H
#define ENGINE_OPS_FUSED_CONV_H

#include "engine/ops/fused/weighted.h"
#include "engine/ops/window/window.h"
#include "kernels/conv/conv.h"

typedef struct {
    Weighted weighted;
    WindowSpec spec;
    Shape weight_shape;
    size_t groups, inputs, outputs, taps; /* the channels are those of one group */
    int64_t known_positions;              /* of one input image, where the graph fixes them; else 0 */
    const struct ConvMethod *method;
    const PackedMatrix *packed; /* one for each group, or for each point of a Winograd tile */
    const float *depthwise;     /* as that kernel lays them out */
    size_t winograd_side;       /* of a tile's outputs */
} ConvParams;

static inline bool ints_all_equal(Ints values, int64_t value) {
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i] != value)
            return false;
    return true;
}

/* The operator's state. */
typedef struct {
    size_t batch;
    ConvAxis height, width;
    Shape product;
} ConvPlan;

typedef struct ConvMethod {
    Status (*pack)(ConvParams *params, Compiler *compiler, Value *weights);
    WeightedCompute *compute;
} ConvMethod;

extern const ConvMethod conv_by_products, conv_by_dots, conv_depthwise, conv_by_winograd,
    conv_by_signal_winograd;

/* From a Conv or QLinearConv. The method and the packed weights are left unset. */
ConvParams conv_describe(const Node *conv, const Shape *weights);
/* Checks `x` and fills `plan`, and adds the work to call->flops. */
Status conv_plan_channels_last(OpCall *call, const ConvParams *params, const Shape *x, ConvPlan *plan);

bool conv_is_depthwise(const ConvParams *params);
bool conv_has_few_filters(const ConvParams *params);
bool winograd_suits(const ConvParams *params);
bool signal_winograd_suits(const ConvParams *params);

WinogradPoints winograd_lay_out_points(float *data, size_t tiles, size_t channels);
/* Equal blocks of about `most` tiles, in a number that `threads` divides. */
size_t winograd_block_size(size_t tiles, size_t most, size_t threads);

/* The method by products, for floats and for bytes. Of `product`, the caller sets `a` and `c` to the images,
 * and the epilogue and the integer terms for all the filters. */
Status conv_store_filters(ConvParams *params, Compiler *compiler, Value *weights);
Status conv_run_products(OpCall *call, const ConvParams *params, const ConvPlan *plan, PackedGemm product);

#endif
