/* Convolution kernels on float images laid out [batch, height, width, channels]. */
#ifndef KERNELS_CONV_CONV_H
#define KERNELS_CONV_CONV_H

#include "kernels/gemm/gemm.h"

typedef struct {
    int64_t input, output, kernel, stride, dilation, pad;
} ConvAxis;

static inline int64_t conv_position(const ConvAxis *axis, int64_t output, int64_t tap) {
    return output * axis->stride - axis->pad + tap * axis->dilation;
}

static inline bool conv_inside(const ConvAxis *axis, int64_t position) {
    return (uint64_t)position < (uint64_t)axis->input;
}

typedef struct {
    const float *x;
    float *y;
    size_t input_channels, output_channels;
    ConvAxis height, width;
    Epilogue epilogue;
    /* For depthwise: what lay_out_filters made, and the channels of one group. */
    const float *filters;
    size_t group_width;
} ConvImages;

/* "Depthwise" includes groups that have as many outputs as inputs, if that is a power of two up to `lanes`.
 */
typedef struct {
    size_t lanes;
    /* From [channels, group_width, taps]. The result has the channels padded to a multiple of `lanes`. */
    void (*lay_out_filters)(const float *filters, size_t channels, size_t group_width, size_t taps,
                            float *result);
    /* Columns [first, end) of one output row; rows are counted through the whole batch. */
    void (*depthwise)(const ConvImages *images, size_t row, size_t first, size_t end);
} ConvKernels;

ISA_TABLE(ConvKernels, conv_kernels)

typedef struct {
    /* For a few columns, which would leave most of a tile's lanes idle. The rows are in pieces, c is dense,
     * and b->data is floats [n, k]. */
    void (*multiply)(const PackedGemm *product);
} FewFilterKernels;

ISA_TABLE(FewFilterKernels, few_filter_kernels)

/* Transformed tiles: [point][tile][channel], with each tile's channels padded to whole vectors. */
typedef struct {
    float *data;
    size_t tile_stride, point_stride;
} WinogradPoints;

/* A tile has `side` by `side` outputs, 2 or 4, and side + 2 squared points. Tiles are numbered row by row
 * through the whole batch; `points` starts at the tile's own. */
typedef struct {
    void (*transform_input)(size_t side, const ConvImages *images, size_t tile, WinogradPoints points);
    void (*transform_output)(size_t side, const ConvImages *images, size_t tile, WinogradPoints points);
    /* From nine arrays of `count` weights, a multiple of the vector length, to one array for each point. */
    void (*transform_filters)(size_t side, const float *taps, size_t tap_stride, float *points,
                              size_t point_stride, size_t count);
} WinogradKernels;

ISA_TABLE(WinogradKernels, winograd_kernels)

/* The same over `width` alone, for filters of SIGNAL_TILE taps. A tile is as many outputs, a dilation apart
 * from `first` on. Those past the end of the signal are not stored. */
#define SIGNAL_TILE 4
#define SIGNAL_POINTS 7

typedef struct {
    void (*transform_input)(const ConvImages *signals, size_t signal, int64_t first, WinogradPoints points);
    void (*transform_output)(const ConvImages *signals, size_t signal, int64_t first, WinogradPoints points);
    void (*transform_filters)(const float *taps, float *points, size_t stride, size_t count);
} SignalKernels;

ISA_TABLE(SignalKernels, signal_kernels)

typedef struct {
    /* Each channel's mean over one pixel or more, and the sum of the squares of the offsets from it. */
    void (*moments)(const float *x, size_t pixels, size_t channels, float *means, float *squares);
    /* y = epilogue(x - centres). `centres` may be NULL, and `y` may be `x`. */
    void (*finish)(const float *x, const float *centres, Epilogue epilogue, float *y, size_t pixels,
                   size_t channels);
} ChannelKernels;

ISA_TABLE(ChannelKernels, channel_kernels)

#endif
