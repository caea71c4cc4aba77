/* What the channels-first convolutions share. */
#ifndef ENGINE_OPS_NN_CONV_H
#define ENGINE_OPS_NN_CONV_H

#include "engine/ops/op.h"
#include "engine/ops/window/window.h"

typedef struct {
    Window window;
    size_t batch, groups;
    size_t inputs, outputs; /* channels of one group */
} ConvGeometry;

Status conv_check_attributes(const WindowSpec *spec, int64_t group);

/* Checks `x` against the weights and the bias (may be NULL), and fills all but the window. */
Status conv_read_channels(const Shape *x, const Shape *weights, const Value *bias, int64_t group,
                          bool transposed, ConvGeometry *geometry);

/* The `shape` hook of a forward convolution whose weights are input 1. Its state is a ConvGeometry. */
Status conv_plan(OpCall *call, const WindowSpec *spec, const Value *bias, int64_t group);

/* One item of a convolution's parallel loop: some positions of one group of one image. */
typedef struct {
    size_t image, group;
    WindowRange positions;
} ConvPart;

size_t conv_part_count(const ConvGeometry *geometry, size_t width);
ConvPart conv_part(const ConvGeometry *geometry, size_t width, size_t item);

/* Sets the part of output 0 to the bias (may be NULL) plus input 1 times `columns`. */
void conv_multiply(const OpCall *call, ConvPart part, const Value *bias, const void *columns, size_t stride);

#endif
