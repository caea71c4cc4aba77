#include "engine/media/recipe.h"

#include <math.h>
#include <strings.h>

#define USUAL_CROP_FRACTION 0.875
#define LETTERBOX_GREY 114
/* ConvNeXt's processor crops only below this size. */
#define CONVNEXT_SQUASHES_FROM 384
#define YOLOS_PATCH 16

typedef struct {
    double mean[RGB_CHANNELS], deviation[RGB_CHANNELS];
} ChannelStatistics;

static const ChannelStatistics halves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
static const ChannelStatistics imagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
static const ChannelStatistics openai = {{0.48145466, 0.4578275, 0.40821073},
                                         {0.26862954, 0.26130258, 0.27577711}};
static const ChannelStatistics unchanged = {{0, 0, 0}, {1, 1, 1}};

/* ---- Values. Each reader leaves its result alone if the key is missing. ---- */

static bool is_side(double number) {
    return number >= 1 && number <= RECIPE_LONGEST_SIDE && number == floor(number);
}

static Status side_of(const Json *value, const char *key, int64_t *side) {
    if (!is_side(json_number_or(value, 0)))
        return invalid_model("'%s' must give whole numbers of pixels from 1 to %d", key, RECIPE_LONGEST_SIDE);
    *side = (int64_t)json_number_or(value, 0);
    return OK;
}

static Status read_side(const Json *object, const char *key, int64_t *side) {
    return json_get(object, key) ? side_of(json_get(object, key), key, side) : OK;
}

/* A number, [height, width] or {height, width}. */
static Status read_pixel_size(const Json *object, const char *key, PixelSize *size) {
    const Json *value = json_get(object, key);
    if (!value)
        return OK;
    const bool is_pair = value->kind == JSON_ARRAY && value->count == 2,
               is_object = value->kind == JSON_OBJECT;
    TRY(side_of(is_pair     ? &value->items[0]
                : is_object ? json_get(value, "height")
                            : value,
                key, &size->height));
    return side_of(is_pair     ? &value->items[1]
                   : is_object ? json_get(value, "width")
                               : value,
                   key, &size->width);
}

static Status read_switch(const Json *object, const char *key, bool *on) {
    const Json *value = json_get(object, key);
    if (value && value->kind != JSON_BOOL)
        return invalid_model("'%s' must be true or false, not %s", key, json_kind_name(value->kind));
    *on = json_bool_or(value, *on);
    return OK;
}

static Status read_number(const Json *object, const char *key, double low, double high, double *number) {
    if (json_get(object, key))
        *number = json_number_or(json_get(object, key), NAN);
    return *number >= low && *number <= high
               ? OK
               : invalid_model("'%s' must be a number from %g to %g", key, low, high);
}

static Status read_crop_fraction(const Json *object, double *fraction) {
    *fraction = USUAL_CROP_FRACTION;
    return read_number(object, "crop_pct", 0.1, 2, fraction);
}

static Status read_channels(const Json *object, const char *key, double low, double *numbers) {
    const double high = 1e6;
    const Json *value = json_get(object, key);
    const bool is_list = json_is(value, JSON_ARRAY) && value->count == RGB_CHANNELS;
    for (int i = 0; value && i < RGB_CHANNELS; i++) {
        numbers[i] = json_number_or(is_list ? &value->items[i] : value, NAN);
        if (!(numbers[i] >= low && numbers[i] <= high))
            return invalid_model("'%s' must be one number or three, from %g to %g", key, low, high);
    }
    return OK;
}

static Status read_statistics(const Json *object, const char *mean, const char *deviation,
                              ChannelStatistics *statistics) {
    TRY(read_channels(object, mean, -1e6, statistics->mean));
    return read_channels(object, deviation, 1e-6, statistics->deviation);
}

static void set_normalization(PhotoRecipe *recipe, double factor, const ChannelStatistics *statistics) {
    for (int i = 0; i < RGB_CHANNELS; i++) {
        recipe->scale[i] = (float)(factor / statistics->deviation[i]);
        recipe->shift[i] = (float)(-statistics->mean[i] / statistics->deviation[i]);
    }
}

/* ---- transformers ---- */

enum {
    BARE_IS_SQUARE = 1, /* what a size that is one number means; with neither, releases disagree */
    BARE_IS_SHORT_SIDE = 2,
    CROPS = 4, /* by default */
    SKIPS_NORMALIZING = 8,
    USES_CROP_FRACTION = 16,
    DETECTS = 32, /* it never crops, and `max_size` limits a bare size */
    WHOLE_PATCHES = 64,
};

/* A processor's defaults. Its crop is 224 pixels square. */
typedef struct {
    const char *name;
    const char *model_types; /* each between spaces */
    int traits;
    int64_t square, short_side;
    PixelFilter filter;
    const ChannelStatistics *statistics;
} ProcessorClass;

#define DEFAULT_CROP 224
#define DETR_LONG_SIDE 1333
#define LIKE_DETR (BARE_IS_SHORT_SIDE | DETECTS)

static const ProcessorClass classes[] = {
    {"ViT", " vit vit_mae vit_msn swin swinv2 ", BARE_IS_SQUARE, 224, 0, FILTER_BILINEAR, &halves},
    {"DeiT", " deit ", BARE_IS_SQUARE | CROPS, 256, 0, FILTER_BICUBIC, &halves},
    {"Beit", " beit data2vec-vision ", BARE_IS_SQUARE, 224, 0, FILTER_BICUBIC, &halves},
    {"CLIP", " clip ", BARE_IS_SHORT_SIDE | CROPS, 0, 224, FILTER_BICUBIC, &openai},
    {"Siglip", " siglip ", 0, 224, 0, FILTER_BICUBIC, &halves},
    {"Bit", " bit dinov2 focalnet ", BARE_IS_SHORT_SIDE | CROPS, 0, 224, FILTER_BICUBIC, &openai},
    {"ConvNext", " convnext convnextv2 resnet regnet cvt ", BARE_IS_SHORT_SIDE | USES_CROP_FRACTION, 0, 384,
     FILTER_BICUBIC, &halves},
    {"MobileNetV1", " mobilenet_v1 ", BARE_IS_SHORT_SIDE | CROPS, 0, 256, FILTER_BILINEAR, &halves},
    {"MobileNetV2", " mobilenet_v2 ", BARE_IS_SHORT_SIDE | CROPS, 0, 256, FILTER_BILINEAR, &halves},
    {"Detr", " detr table-transformer ", LIKE_DETR, 0, 800, FILTER_BILINEAR, &imagenet},
    {"ConditionalDetr", " conditional_detr ", LIKE_DETR, 0, 800, FILTER_BILINEAR, &imagenet},
    {"DeformableDetr", " deformable_detr ", LIKE_DETR, 0, 800, FILTER_BILINEAR, &imagenet},
    {"RTDetr", " rt_detr ", DETECTS | SKIPS_NORMALIZING, 640, 0, FILTER_BILINEAR, &imagenet},
    {"Yolos", " yolos ", LIKE_DETR | WHOLE_PATCHES, 0, 800, FILTER_BILINEAR, &imagenet},
};

static const char *class_name_in(const Json *preprocessor) {
    return json_text_or(json_get(preprocessor, "image_processor_type"),
                        json_text_or(json_get(preprocessor, "feature_extractor_type"), NULL));
}

static bool names_class(const char *name, const char *stem) {
    static const char *const endings[] = {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil",
                                          "FeatureExtractor"};
    for (size_t i = 0; strncasecmp(name, stem, strlen(stem)) == 0 && i < COUNT_OF(endings); i++)
        if (strcmp(name + strlen(stem), endings[i]) == 0)
            return true;
    return false;
}

static bool lists_word(const char *list, const char *word) {
    for (const char *space = list; space[1]; space = strchr(space + 1, ' '))
        if (string_is((String){space + 1, strcspn(space + 1, " ")}, word))
            return true;
    return false;
}

static Status find_class(const Json *preprocessor, const Json *config, const ProcessorClass **found) {
    const char *name = class_name_in(preprocessor), *type = json_text_or(json_get(config, "model_type"), "");
    for (*found = classes; *found < classes + COUNT_OF(classes); ++*found)
        if (name ? names_class(name, (*found)->name) : lists_word((*found)->model_types, type))
            return OK;
    if (name)
        return unsupported("the image processor '%.80s' is not supported", name);
    return unsupported(
        "'image_processor_type' is missing, and no processor is known for the model type '%.80s'", type);
}

static Status read_size(const Json *preprocessor, const ProcessorClass *class, PhotoRecipe *recipe) {
    const Json *size = json_get(preprocessor, "size");
    const bool is_bare = json_is(size, JSON_INTEGER) || json_is(size, JSON_REAL);
    const int64_t long_side = class->traits & DETECTS ? DETR_LONG_SIDE : 0;
    if (!size) {
        recipe->size = (PixelSize){class->square, class->square};
        recipe->short_side = class->short_side;
        recipe->long_side = long_side;
    } else if (is_bare && (class->traits & BARE_IS_SHORT_SIDE)) {
        recipe->long_side = long_side;
        TRY(side_of(size, "size", &recipe->short_side));
        TRY(long_side ? read_side(preprocessor, "max_size", &recipe->long_side) : OK);
    } else if (is_bare && !(class->traits & BARE_IS_SQUARE)) {
        return unsupported("a bare 'size' is ambiguous for %s: give its 'height' and 'width'", class->name);
    } else if (json_get(size, "shortest_edge")) {
        TRY(read_side(size, "shortest_edge", &recipe->short_side));
        TRY(read_side(size, "longest_edge", &recipe->long_side));
        if (long_side && !recipe->long_side)
            return invalid_model("'size' needs 'longest_edge' too for %s", class->name);
    } else if (json_get(size, "longest_edge") || json_get(size, "max_height")) {
        return unsupported("'size' needs 'shortest_edge', or 'height' and 'width'");
    } else {
        TRY(read_pixel_size(preprocessor, "size", &recipe->size));
    }
    recipe->sizing = recipe->short_side ? SIZING_SHORT_SIDE : SIZING_SQUASH;
    recipe->multiple = (class->traits & WHOLE_PATCHES) && recipe->long_side ? YOLOS_PATCH : 0;
    return OK;
}

static Status apply_crop_fraction(const Json *preprocessor, PhotoRecipe *recipe) {
    const PixelSize square = {recipe->short_side, recipe->short_side};
    double fraction;
    TRY(read_crop_fraction(preprocessor, &fraction));
    if (recipe->sizing != SIZING_SHORT_SIDE)
        return invalid_model("'size' must be a number or have 'shortest_edge' for ConvNext");
    recipe->long_side = 0;
    if (recipe->short_side >= CONVNEXT_SQUASHES_FROM) {
        recipe->sizing = SIZING_SQUASH;
        recipe->size = square;
    } else {
        recipe->short_side = (int64_t)((double)recipe->short_side / fraction);
        recipe->crop = square;
    }
    return OK;
}

static Status read_resizing(const Json *preprocessor, const ProcessorClass *class, PhotoRecipe *recipe) {
    const Json *resample = json_get(preprocessor, "resample");
    const int64_t filter = resample ? json_integer_or(resample, -1) : class->filter;
    if (filter < FILTER_NEAREST || filter > FILTER_BICUBIC)
        return unsupported("'resample' must be 0 (nearest), 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
    recipe->filter = (PixelFilter)filter;
    TRY(read_size(preprocessor, class, recipe));
    return class->traits & USES_CROP_FRACTION ? apply_crop_fraction(preprocessor, recipe) : OK;
}

static Status read_normalization(const Json *preprocessor, const ProcessorClass *class, PhotoRecipe *recipe) {
    bool rescales = true, normalizes = !(class->traits & SKIPS_NORMALIZING);
    double factor = 1.0 / UINT8_MAX;
    ChannelStatistics statistics = *class->statistics;
    TRY(read_switch(preprocessor, "do_rescale", &rescales));
    TRY(read_switch(preprocessor, "do_normalize", &normalizes));
    TRY(rescales ? read_number(preprocessor, "rescale_factor", 1e-6, 1e6, &factor) : OK);
    TRY(normalizes ? read_statistics(preprocessor, "image_mean", "image_std", &statistics) : OK);
    set_normalization(recipe, rescales ? factor : 1, normalizes ? &statistics : &unchanged);
    return OK;
}

static Status read_preprocessor(const Json *preprocessor, const Json *config, PhotoRecipe *recipe) {
    static const char *const lacking[] = {"pad_size", "use_square_size", "do_flip_channel_order"};
    if (preprocessor->kind != JSON_OBJECT)
        return invalid_model("it must be an object, not %s", json_kind_name(preprocessor->kind));
    const ProcessorClass *class;
    TRY(find_class(preprocessor, config, &class));
    for (size_t i = 0; i < COUNT_OF(lacking); i++)
        if (json_get(preprocessor, lacking[i]) && json_bool_or(json_get(preprocessor, lacking[i]), true))
            return unsupported("'%s' is not supported", lacking[i]);
    bool resizes = true, crops = class->traits & CROPS;
    TRY(read_switch(preprocessor, "do_resize", &resizes));
    TRY(read_switch(preprocessor, "do_center_crop", &crops));
    if (crops && (class->traits & (DETECTS | USES_CROP_FRACTION)))
        return unsupported("'do_center_crop' is not supported for %s", class->name);
    recipe->floors_offset = true;
    if (crops) {
        recipe->crop = (PixelSize){DEFAULT_CROP, DEFAULT_CROP};
        TRY(read_pixel_size(preprocessor, "crop_size", &recipe->crop));
    }
    TRY(resizes ? read_resizing(preprocessor, class, recipe) : OK);
    return read_normalization(preprocessor, class, recipe);
}

/* ---- timm ---- */

static Status read_choice(const Json *object, const char *key, const char *const *names, size_t count,
                          int *choice) {
    const Json *value = json_get(object, key);
    for (size_t i = 0; value && i < count; i++) {
        if (strcmp(json_text_or(value, ""), names[i]) == 0) {
            *choice = (int)i;
            return OK;
        }
    }
    return value
               ? unsupported("'%s' cannot be '%.40s'", key, json_text_or(value, json_kind_name(value->kind)))
               : OK;
}

static Status read_timm(const Json *settings, PhotoRecipe *recipe) {
    static const char *const filters[] = {"nearest", "lanczos", "bilinear", "bicubic"};
    static const char *const modes[] = {"center", "squash", "border"};
    static const PhotoSizing sizings[] = {SIZING_COVER, SIZING_SQUASH, SIZING_FIT};
    const Json *input = json_get(settings, "input_size");
    if (!json_is(input, JSON_ARRAY) || input->count != 3 || json_integer_or(input->items, 0) != RGB_CHANNELS)
        return unsupported("'input_size' must be [3, height, width]");
    int filter = FILTER_BICUBIC, mode = 0;
    double fraction;
    ChannelStatistics statistics = imagenet;
    TRY(side_of(&input->items[1], "input_size", &recipe->crop.height));
    TRY(side_of(&input->items[2], "input_size", &recipe->crop.width));
    TRY(read_choice(settings, "interpolation", filters, COUNT_OF(filters), &filter));
    TRY(read_choice(settings, "crop_mode", modes, COUNT_OF(modes), &mode));
    TRY(read_crop_fraction(settings, &fraction));
    TRY(read_statistics(settings, "mean", "std", &statistics));
    recipe->filter = (PixelFilter)filter;
    recipe->size = (PixelSize){(int64_t)((double)recipe->crop.height / fraction),
                               (int64_t)((double)recipe->crop.width / fraction)};
    recipe->sizing = sizings[mode];
    if (recipe->sizing == SIZING_COVER && recipe->size.height == recipe->size.width) {
        recipe->sizing = SIZING_SHORT_SIDE; /* which truncates where the other rounds */
        recipe->short_side = recipe->size.height;
    }
    for (int i = 0; recipe->sizing == SIZING_FIT && i < RGB_CHANNELS; i++)
        recipe->padding[i] = (uint8_t)rint(UINT8_MAX * CLAMP(statistics.mean[i], 0, 1));
    set_normalization(recipe, 1.0 / UINT8_MAX, &statistics);
    return OK;
}

/* Older releases of timm wrote its settings at the top of the file. */
static const Json *timm_settings(const Json *config) {
    const Json *nested = json_get(config, "pretrained_cfg");
    return nested                                                               ? nested
           : json_get(config, "architecture") && json_get(config, "input_size") ? config
                                                                                : NULL;
}

Status recipe_from_folder(const Json *preprocessor, const Json *config, PhotoRecipe *recipe) {
    *recipe = (PhotoRecipe){0};
    const char *name = class_name_in(preprocessor);
    if (timm_settings(config) && (!name || names_class(name, "TimmWrapper")))
        return onnxd_error_wrap(read_timm(timm_settings(config), recipe), "config.json");
    if (!preprocessor)
        return invalid_model("nothing says how to prepare a photo: the folder needs a "
                             "preprocessor_config.json, or timm's config.json");
    return onnxd_error_wrap(read_preprocessor(preprocessor, config, recipe), "preprocessor_config.json");
}

Status recipe_letterbox(PixelSize size, PhotoRecipe *recipe) {
    if (!is_side((double)size.height) || !is_side((double)size.width))
        return invalid_model("the sides of a letterbox must be from 1 to %d pixels", RECIPE_LONGEST_SIDE);
    *recipe = (PhotoRecipe){SIZING_FIT, size, .filter = FILTER_OPENCV_BILINEAR, .crop = size,
                            .padding = {LETTERBOX_GREY, LETTERBOX_GREY, LETTERBOX_GREY}};
    set_normalization(recipe, 1.0 / UINT8_MAX, &unchanged);
    return OK;
}
