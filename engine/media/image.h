/* From the bytes of an image file to upright 8-bit RGB. Transparency and colour profiles are ignored.
 * Files are untrusted. There is no shared state, so any number of threads may decode at once. */
#ifndef ENGINE_MEDIA_IMAGE_H
#define ENGINE_MEDIA_IMAGE_H

#include "engine/runtime/checkpoint.h"
#include "engine/runtime/value.h"

#define RGB_CHANNELS 3

/* Decodes JPEG, PNG, BMP or PNM into a uint8 tensor [height, width, 3], turned as its EXIF orientation says,
 * which the caller owns. The size that the file declares is charged to `budget` before any pixel is decoded.
 *
 * A damaged or unrecognized file is no error, and leaves *rgb NULL. Errors are for limits, the checkpoint,
 * and formats that are known but not implemented. */
Status image_decode(const uint8_t *file, size_t size, onnxd_budget *budget, Checkpoint checkpoint,
                    Value **rgb);

#endif
