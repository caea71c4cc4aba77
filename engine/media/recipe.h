/* How a model wants its photos: resized, then cut or padded about the centre, then normalized. */
#ifndef ENGINE_MEDIA_RECIPE_H
#define ENGINE_MEDIA_RECIPE_H

#include "engine/json/tree.h"
#include "engine/media/resize.h"

/* No size that a recipe names is larger. */
#define RECIPE_LONGEST_SIDE 8192

typedef struct {
    int64_t height, width;
} PixelSize;

typedef enum {
    SIZING_NONE,
    SIZING_SQUASH,     /* to `size`, whatever the proportions */
    SIZING_SHORT_SIDE, /* to `short_side`, or less if the other would pass `long_side` */
    SIZING_FIT,        /* the largest that lies within `size` */
    SIZING_COVER,      /* the smallest that covers `size` */
} PhotoSizing;

/* A plain value: it points to nothing. */
typedef struct {
    PhotoSizing sizing;
    PixelSize size;
    int64_t short_side, long_side; /* the second is 0 for no limit */
    int64_t multiple;              /* unless 0, both sides are rounded down to one */
    PixelFilter filter;
    PixelSize crop;     /* zeros for none */
    bool floors_offset; /* of the crop, as transformers does. Else it is rounded to even, and odd padding is
                           last */
    uint8_t padding[RGB_CHANNELS];
    float scale[RGB_CHANNELS], shift[RGB_CHANNELS];
} PhotoRecipe;

/* From a folder's preprocessor_config.json and config.json, either of which may be NULL.
 *
 * The first is read as transformers' Pillow processors read it, for these classes: ViT, DeiT, BEiT, CLIP,
 * SigLIP, BiT, ConvNeXt, MobileNet V1 and V2, DETR with its conditional, deformable and RT kinds, and YOLOS.
 * Where it names no class, `model_type` does. Without it, config.json must be timm's.
 *
 * A class or setting that we lack is ONNXD_UNSUPPORTED, and a senseless value ONNXD_INVALID_MODEL. The
 * message names the file and the key. */
Status recipe_from_folder(const Json *preprocessor, const Json *config, PhotoRecipe *recipe);

/* Ultralytics' way: fitted into `size` and centred on grey, from 0 to 1. */
Status recipe_letterbox(PixelSize size, PhotoRecipe *recipe);

/* The size of every tensor that the recipe makes, or zeros if that depends on the photo. */
static inline PixelSize recipe_fixed_size(const PhotoRecipe *recipe) {
    return recipe->crop.height || recipe->sizing != SIZING_SQUASH ? recipe->crop : recipe->size;
}

#endif
