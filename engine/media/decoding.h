/* What the decoders of the formats share. For a damaged file, a decoder returns OK and leaves `is_complete`
 * false. Whatever happens, its caller releases `rgb`. */
#ifndef ENGINE_MEDIA_DECODING_H
#define ENGINE_MEDIA_DECODING_H

#include "engine/media/image.h"

typedef struct {
    const uint8_t *file;
    size_t size;
    ImageLimits limits;
    onnxd_budget *budget;
    Checkpoint checkpoint;
    uint32_t orientation; /* EXIF's, from 2 to 8, while the pixels are still to be turned; else 0 */
    Value *rgb;           /* [height, width, 3] */
    size_t width, height;
    bool is_complete;
} Image;

/* Allocates `rgb`, within the limits and the budget, which must hold a turned copy too. A decoder calls it
 * before it does any work for the pixels. */
Status image_allocate(Image *image, int64_t width, int64_t height);

static inline Status image_refusal(const char *format) {
    return invalid_input("%s images are not supported: send " IMAGE_FORMATS, format);
}

static inline Status image_checkpoint(const Image *image) {
    return checkpoint_pass(image->checkpoint);
}

static inline uint8_t *image_row(const Image *image, size_t row) {
    return image->rgb->u8 + row * image->width * RGB_CHANNELS;
}

Status decode_jpeg(Image *image);
Status decode_png(Image *image);
Status decode_webp(Image *image);
Status decode_bmp(Image *image);
Status decode_pnm(Image *image);

#endif
