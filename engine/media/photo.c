/* Sizes are computed in the order of the Python that they copy, since a pixel more or less moves all. */
#include "engine/media/photo.h"

#include <math.h>

static PixelSize by_short_side(const PhotoRecipe *recipe, PixelSize original) {
    const double shorter = (double)MIN(original.height, original.width),
                 longer = (double)MAX(original.height, original.width);
    double wanted = (double)recipe->short_side;
    if (recipe->long_side && longer / shorter * wanted > (double)recipe->long_side)
        wanted = (double)recipe->long_side * shorter / longer;
    const bool is_tall = original.height > original.width;
    const int64_t short_side = lrint(wanted), long_side = (int64_t)(wanted * longer / shorter);
    /* A short side that is right already leaves the other alone, except in a tall photo for YOLOS. */
    if ((double)short_side == shorter && !(recipe->multiple && is_tall))
        return original;
    return is_tall ? (PixelSize){long_side, short_side} : (PixelSize){short_side, long_side};
}

static PixelSize in_proportion(const PhotoRecipe *recipe, PixelSize original) {
    const double height = (double)original.height, width = (double)original.width;
    const double most_height = (double)recipe->size.height, most_width = (double)recipe->size.width;
    if (recipe->filter == FILTER_OPENCV_BILINEAR) {
        const double gain = fmin(most_height / height, most_width / width);
        return (PixelSize){lrint(height * gain), lrint(width * gain)};
    }
    const double excess =
        (recipe->sizing == SIZING_FIT ? fmax : fmin)(height / most_height, width / most_width);
    return (PixelSize){lrint(height / excess), lrint(width / excess)};
}

static PixelSize resized_size(const PhotoRecipe *recipe, PixelSize original) {
    const PixelSize size = recipe->sizing == SIZING_NONE         ? original
                           : recipe->sizing == SIZING_SQUASH     ? recipe->size
                           : recipe->sizing == SIZING_SHORT_SIDE ? by_short_side(recipe, original)
                                                                 : in_proportion(recipe, original);
    const int64_t unit = MAX(recipe->multiple, 1);
    return (PixelSize){MAX(size.height / unit, 1) * unit, MAX(size.width / unit, 1) * unit};
}

static int64_t crop_offset(const PhotoRecipe *recipe, int64_t resized, int64_t kept) {
    const double half = (double)(resized - kept) / 2;
    return (int64_t)(recipe->floors_offset ? floor(half) : half < 0 ? trunc(half) : rint(half));
}

static KeptSpan kept_span(int64_t resized, int64_t offset, int64_t length) {
    const int64_t first = MAX(offset, 0);
    return (KeptSpan){resized, first, MIN(offset + length, resized) - first};
}

static void pad_all(const PhotoRecipe *recipe, const Value *tensor) {
    const size_t plane = tensor->count / RGB_CHANNELS;
    for (int channel = 0; channel < RGB_CHANNELS; channel++) {
        const float padding =
            (float)recipe->padding[channel] * recipe->scale[channel] + recipe->shift[channel];
        float *target = tensor->f32 + channel * plane;
        for (size_t i = 0; i < plane; i++)
            target[i] = padding;
    }
}

static Status follow_recipe(const PhotoRecipe *recipe, const Value *rgb, onnxd_budget *budget,
                            Checkpoint checkpoint, Value **tensor, PhotoGeometry *geometry) {
    const PixelSize original = {rgb->shape.dims[0], rgb->shape.dims[1]},
                    resized = resized_size(recipe, original);
    const PixelSize size = recipe->crop.height ? recipe->crop : resized;
    const int64_t top = crop_offset(recipe, resized.height, size.height),
                  left = crop_offset(recipe, resized.width, size.width);
    *geometry = (PhotoGeometry){original, resized, top, left};
    TRY(tensor_new(budget, ONNXD_FLOAT, SHAPE(RGB_CHANNELS, size.height, size.width), tensor));
    if (resized.height < size.height || resized.width < size.width)
        pad_all(recipe, *tensor);
    const ImageResize resize = {recipe->filter,
                                kept_span(resized.width, left, size.width),
                                kept_span(resized.height, top, size.height),
                                recipe->scale,
                                recipe->shift,
                                (*tensor)->f32 + MAX(-top, 0) * size.width + MAX(-left, 0),
                                size.width,
                                size.height * size.width};
    return image_resize(rgb, &resize, budget, checkpoint);
}

Status photo_prepare(const PhotoRecipe *recipe, const uint8_t *file, size_t size, onnxd_budget *budget,
                     Checkpoint checkpoint, Value **tensor, PhotoGeometry *geometry) {
    Value *rgb;
    *tensor = NULL;
    TRY(image_decode(file, size, (ImageLimits){PHOTO_MOST_PIXELS, PHOTO_MOST_ELONGATION}, budget, checkpoint,
                     &rgb));
    if (!rgb) {
        const char *format = image_format_name(file, size);
        return format ? invalid_input("the %s file is damaged or cut short", format)
                      : invalid_input("the file is not an image: send " IMAGE_FORMATS);
    }
    Status status = follow_recipe(recipe, rgb, budget, checkpoint, tensor, geometry);
    value_release(rgb);
    if (status) {
        value_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

static float original_position(float position, int64_t offset, int64_t resized, int64_t original) {
    return (float)fmin(fmax((position + (double)offset) * (double)original / (double)resized, 0),
                       (double)original);
}

PhotoBox photo_original_box(const PhotoGeometry *geometry, PhotoBox box) {
    const PixelSize resized = geometry->resized, original = geometry->original;
    return (PhotoBox){original_position(box.left, geometry->left, resized.width, original.width),
                      original_position(box.top, geometry->top, resized.height, original.height),
                      original_position(box.right, geometry->left, resized.width, original.width),
                      original_position(box.bottom, geometry->top, resized.height, original.height)};
}
