/* Resizing along one axis. Every mode of Resize is separable, so it is a chain of these. */
#ifndef ENGINE_OPS_VISION_RESIZE_AXIS_H
#define ENGINE_OPS_VISION_RESIZE_AXIS_H

#include "engine/ops/vision/sampling.h"

typedef enum {
    TRANSFORM_HALF_PIXEL,
    TRANSFORM_HALF_PIXEL_SYMMETRIC,
    TRANSFORM_PYTORCH_HALF_PIXEL,
    TRANSFORM_ALIGN_CORNERS,
    TRANSFORM_ASYMMETRIC,
    TRANSFORM_TF_HALF_PIXEL_FOR_NN,
    TRANSFORM_TF_CROP_AND_RESIZE,
} Transform;

typedef enum {
    NEAREST_PREFER_FLOOR,
    NEAREST_PREFER_CEIL,
    NEAREST_FLOOR,
    NEAREST_CEIL,
    NEAREST_BEFORE_OPSET_11, /* up when shrinking, else down */
} NearestMode;

typedef struct {
    Filter filter;
    Transform transform;
    NearestMode nearest;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
} ResizeMethod;

typedef struct {
    int64_t input, output;
    double numerator, denominator; /* of the scale, which is kept apart so that a ratio of sizes is exact */
    double roi_start, roi_end;
} ResizeAxis;

/* Whether the output would be the input. */
bool resize_axis_is_identity(const ResizeMethod *method, const ResizeAxis *axis);

/* Fills `y`, which differs from `x` in the size of axis `number`. Neither is empty.
 * Unless the filter is nearest they are real or complex. */
Status resize_axis(OpCall *call, const ResizeMethod *method, const ResizeAxis *axis, int number,
                   const Value *x, Value *y);

#endif
