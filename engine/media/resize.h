/* Resizing 8-bit RGB into planes of floats, with the very bytes that Pillow or OpenCV would give.
 * The pass across comes first, as it does up to Pillow 12. Later releases go down first where that is much
 * cheaper, and then round and clip differently. */
#ifndef ENGINE_MEDIA_RESIZE_H
#define ENGINE_MEDIA_RESIZE_H

#include "engine/media/image.h"

/* The first four are Pillow's, with its numbers. All but the first widen when they shrink, against aliasing.
 */
typedef enum {
    FILTER_NEAREST,
    FILTER_LANCZOS,
    FILTER_BILINEAR,
    FILTER_BICUBIC,
    FILTER_OPENCV_BILINEAR, /* two by two pixels at any scale */
} PixelFilter;

/* The axis becomes `resized` long. Only `count` pixels from `first` on, at least one, are computed. */
typedef struct {
    int64_t resized, first, count;
} KeptSpan;

typedef struct {
    PixelFilter filter;
    KeptSpan across, down;
    const float *scale, *shift; /* for each channel: a byte becomes scale byte + shift */
    float *target;              /* the first kept pixel's red */
    size_t row_stride, plane_stride;
} ImageResize;

/* `rgb` is [height, width, 3]. No side, before or after, is longer than 2^24. */
Status image_resize(const Value *rgb, const ImageResize *resize, onnxd_budget *budget, Checkpoint checkpoint);

#endif
