/* Image files, with their EXIF data, through decoding, turning and resizing. The length picks the recipe. */
#include "engine/media/photo.h"
#include "tests/fuzz/fuzz.h"

#define BUDGET ((size_t)8 << 20)
#define SIDE 24

static PhotoRecipe recipe_number(size_t number) {
    PhotoRecipe recipe;
    REQUIRE(!recipe_letterbox((PixelSize){SIDE, SIDE}, &recipe));
    recipe.filter = (PixelFilter)(number % (FILTER_OPENCV_BILINEAR + 1));
    recipe.sizing = (PhotoSizing)(number / (FILTER_OPENCV_BILINEAR + 1) % (SIZING_COVER + 1));
    recipe.short_side = SIDE + 3;
    recipe.long_side = number % 2 * 2 * SIDE;
    return recipe;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const PhotoRecipe recipe = recipe_number(size);
    onnxd_budget *budget;
    REQUIRE(!onnxd_budget_new(BUDGET, NULL, &budget));
    Value *tensor;
    PhotoGeometry geometry;
    Status status = photo_prepare(&recipe, data, size, budget, (Checkpoint){0}, &tensor, &geometry);
    if (status) {
        REQUIRE(onnxd_error_code(status) == ONNXD_INVALID_INPUT ||
                onnxd_error_code(status) == ONNXD_TOO_LARGE);
        REQUIRE(!tensor);
    } else {
        REQUIRE(tensor->count == RGB_CHANNELS * SIDE * SIDE);
        for (size_t i = 0; i < tensor->count; i++)
            REQUIRE(tensor->f32[i] >= 0 && tensor->f32[i] <= 1);
    }
    onnxd_error_free(status);
    value_release(tensor);
    REQUIRE(onnxd_budget_used(budget) == 0);
    onnxd_budget_release(budget);
    return 0;
}
