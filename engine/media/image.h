/* From the bytes of an image file to upright 8-bit RGB. Transparency and colour profiles are ignored.
 * Files are untrusted. There is no shared state, so any number of threads may decode at once. */
#ifndef ENGINE_MEDIA_IMAGE_H
#define ENGINE_MEDIA_IMAGE_H

#include "engine/runtime/checkpoint.h"
#include "engine/runtime/value.h"

#define RGB_CHANNELS 3

#define IMAGE_FORMATS "JPEG, PNG, WebP, BMP or PNM"

/* A zero is no limit. */
typedef struct {
    int64_t most_pixels;
    int64_t most_elongation; /* the long side over the short one */
} ImageLimits;

/* Decodes one of IMAGE_FORMATS into a uint8 tensor [height, width, 3], turned as its EXIF orientation says,
 * which the caller owns. The size that the file declares is held to `limits`, and charged to `budget`, before
 * any pixel is decoded. The pixels are those of Pillow's convert("RGB"), except for 16-bit grey, which that
 * clips to white and we scale.
 *
 * A damaged or unrecognized file is no error, and leaves *rgb NULL. Errors are for limits, the checkpoint,
 * and formats that are known but not implemented. */
Status image_decode(const uint8_t *file, size_t size, ImageLimits limits, onnxd_budget *budget,
                    Checkpoint checkpoint, Value **rgb);

/* What the file's first bytes say that it is, or NULL. */
const char *image_format_name(const uint8_t *file, size_t size);

#endif
