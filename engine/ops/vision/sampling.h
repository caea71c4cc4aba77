/* Reading an image between its pixels: what Resize, GridSample, DeformConv and RoiAlign share. */
#ifndef ENGINE_OPS_VISION_SAMPLING_H
#define ENGINE_OPS_VISION_SAMPLING_H

#include "engine/ops/op.h"

typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;

/* Takes the names of every opset: "bilinear" is "linear". */
Status filter_read(String mode, Filter *filter);

/* How far from its centre a linear or cubic filter reaches. */
static inline int filter_radius(Filter filter) {
    return filter == FILTER_CUBIC ? 2 : 1;
}

/* The weight of a pixel at `distance` in a linear or cubic filter. */
static inline double filter_weight(Filter filter, double distance, double cubic_a) {
    const double d = __builtin_fabs(distance);
    if (d >= filter_radius(filter))
        return 0;
    if (filter == FILTER_LINEAR)
        return 1 - d;
    return d <= 1 ? ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * cubic_a;
}

/* Only nearest-neighbour sampling applies to strings. */
Status filter_check_type(Filter filter, DType dtype);

/* The float or double type of a tensor's parts, and how many an element has: two if it is complex.
 * Integers and bools are interpolated as doubles. */
DType sampling_dtype(DType dtype);
size_t sampling_parts(DType dtype);

/* `x` itself if it is real or complex, else a temporary copy in doubles. */
Status sampling_widen(OpCall *call, Value *x, Value **wide);
/* Stores whole numbers in an integer or bool tensor, saturating. It changes `wide`. */
void sampling_narrow(Value *wide, double (*to_whole)(double), Value *y);

typedef struct {
    int64_t offset;
    double weight;
} Tap;

/* A sample's pixels along one axis, each named once. */
typedef struct {
    size_t count;
    Tap items[4];
} AxisTaps;

void axis_taps_add(AxisTaps *taps, int64_t position, double weight);

/* The taps of a run of samples, worked out once for all channels. */
#define SAMPLES_MAX 128
typedef struct {
    size_t count, ends[SAMPLES_MAX];
    Tap taps[];
} Samples;

/* The bytes that a full Samples needs for an image of these sizes. */
size_t samples_size(Filter filter, int rank, const int64_t *sizes);
/* Appends the sample whose taps are the product of those of each axis, times `weight`. */
void samples_add(Samples *samples, int rank, const int64_t *sizes, const AxisTaps *axes, double weight);
/* Evaluates the samples on one float or double plane. The elements of both are `step` apart. */
void samples_read(const Samples *samples, DType dtype, const void *plane, size_t step, void *y);

#endif
