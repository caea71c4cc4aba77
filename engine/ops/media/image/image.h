/* Decoders from an image file to 8-bit RGB. Transparency, colour profiles and orientation are ignored.
 *
 * A damaged file is not an error, since ImageDecoder answers it with an empty image: the decoder returns OK
 * and leaves `is_complete` false. Errors are for limits, deadlines and variants that are not implemented. */
#ifndef ENGINE_OPS_MEDIA_IMAGE_IMAGE_H
#define ENGINE_OPS_MEDIA_IMAGE_IMAGE_H

#include "engine/ops/op.h"

#define RGB_CHANNELS 3

typedef struct {
    OpCall *call;
    const uint8_t *file;
    size_t size;
    Value *rgb; /* [height, width, 3] */
    size_t width, height;
    bool is_complete;
} Image;

/* Allocates `rgb`, against the run's budget. A decoder calls it before it does any work for the pixels. */
Status image_allocate(Image *image, int64_t width, int64_t height);

static inline uint8_t *image_row(const Image *image, size_t row) {
    return image->rgb->u8 + row * image->width * RGB_CHANNELS;
}

Status decode_jpeg(Image *image);
Status decode_png(Image *image);
Status decode_bmp(Image *image);
Status decode_pnm(Image *image);

#endif
