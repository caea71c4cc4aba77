/* From the bytes of a photo to a model's input. Any number of threads may share a recipe. */
#ifndef ENGINE_MEDIA_PHOTO_H
#define ENGINE_MEDIA_PHOTO_H

#include "engine/media/recipe.h"

#define PHOTO_MOST_PIXELS ((int64_t)128 << 20)
/* The long side over the short one. */
#define PHOTO_MOST_ELONGATION 100

typedef struct {
    PixelSize original; /* upright */
    PixelSize resized;
    int64_t top, left; /* the tensor's corner in the resized photo; negative where it is padded */
} PhotoGeometry;

/* Makes a float tensor [3, height, width], which the caller owns. image.h has the formats.
 *
 * A file that is damaged or of another format is ONNXD_INVALID_INPUT. One that declares a size beyond the
 * limits above, or beyond the budget, is ONNXD_TOO_LARGE before any pixel is decoded. */
Status photo_prepare(const PhotoRecipe *recipe, const uint8_t *file, size_t size, onnxd_budget *budget,
                     Checkpoint checkpoint, Value **tensor, PhotoGeometry *geometry);

typedef struct {
    float left, top, right, bottom;
} PhotoBox;

/* From pixels of the tensor to pixels of the upright original, cut off at its edges. */
PhotoBox photo_original_box(const PhotoGeometry *geometry, PhotoBox box);

#endif
