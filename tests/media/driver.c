/* engine/media for the tests. The file comes on the standard input. Out goes a line of JSON, with the shape
 * of the result or an error, and then the result's floats.
 *
 *     media_driver photo PREPROCESSOR_JSON CONFIG_JSON      either may be "null"
 *     media_driver letterbox HEIGHT WIDTH
 *     media_driver audio
 *     media_driver mel BINS OFFSET                          the file is floats
 *
 * BUDGET limits the bytes, and CHECKPOINTS how many may be passed. With REPEAT, the least CPU time of that
 * many runs is reported. */
#include "engine/media/audio.h"
#include "engine/media/mel.h"
#include "engine/media/photo.h"
#include "engine/runtime/buffer.h"
#include "kernels/isa/isa.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    char **words;
    uint8_t *file;
    size_t size;
    onnxd_budget *budget;
    long checkpoints_left;
    PhotoGeometry geometry;
} MediaCall;

static long number_of(const char *text, long fallback) {
    return text ? strtol(text, NULL, 10) : fallback;
}

static Status count_down(void *call) {
    return ((MediaCall *)call)->checkpoints_left--
               ? OK
               : onnxd_error_new(ONNXD_INTERNAL, "stopped at a checkpoint");
}

static Status parse_folder(char **texts, Arena *arena, PhotoRecipe *recipe) {
    const Json *preprocessor, *config;
    TRY(json_parse(string_of(texts[0]), arena, &preprocessor));
    TRY(json_parse(string_of(texts[1]), arena, &config));
    return recipe_from_folder(preprocessor->kind == JSON_NULL ? NULL : preprocessor, config, recipe);
}

static Status decode_samples(const MediaCall *call, Checkpoint checkpoint, Sound *sound, Value **result) {
    TRY(audio_decode(call->file, call->size, checkpoint, sound));
    TRY(tensor_new(NULL, ONNXD_FLOAT, SHAPE(sound->count), result));
    sound_read(sound, 0, sound->count, (*result)->f32);
    return OK;
}

static Status make_features(const MediaCall *call, Sound *sound, Value **result) {
    TRY(sound_append(sound, (const float *)call->file, call->size / sizeof(float)));
    return mel_features(sound, number_of(call->words[2], 0), number_of(call->words[1], 0), call->budget,
                        result);
}

static Status perform(MediaCall *call, Value **result) {
    const Checkpoint checkpoint = {count_down, call};
    char **words = call->words;
    if (strcmp(words[0], "audio") == 0 || strcmp(words[0], "mel") == 0) {
        Sound sound = {{call->budget}};
        Status status = strcmp(words[0], "audio") == 0 ? decode_samples(call, checkpoint, &sound, result)
                                                       : make_features(call, &sound, result);
        sound_free(&sound);
        return status;
    }
    Arena arena = {0};
    PhotoRecipe recipe;
    Status status =
        strcmp(words[0], "photo") == 0
            ? parse_folder(words + 1, &arena, &recipe)
            : recipe_letterbox((PixelSize){number_of(words[1], 0), number_of(words[2], 0)}, &recipe);
    arena_free(&arena);
    TRY(status);
    TRY(photo_prepare(&recipe, call->file, call->size, call->budget, checkpoint, result, &call->geometry));
    const PixelSize fixed = recipe_fixed_size(&recipe);
    if (fixed.height && (fixed.height != (*result)->shape.dims[1] || fixed.width != (*result)->shape.dims[2]))
        abort();
    return OK;
}

/* Into a block of exactly its size, for the sanitizer. */
static void read_input(MediaCall *call) {
    Buffer input = {0};
    char piece[1 << 16];
    for (size_t size; (size = fread(piece, 1, sizeof piece, stdin));)
        buffer_append(&input, piece, size);
    call->size = input.size;
    call->file = malloc(MAX(input.size, 1));
    if (buffer_check(&input) || !call->file)
        abort();
    if (input.size)
        memcpy(call->file, input.data, input.size);
    buffer_free(&input);
}

/* `box` is where the tensor's pixels (10, 20) to (30, 40) are in the original. */
static void print_result(const MediaCall *call, const Value *result, double seconds) {
    const PhotoBox box = photo_original_box(&call->geometry, (PhotoBox){10, 20, 30, 40});
    printf("{\"seconds\": %g, \"box\": [%g, %g, %g, %g], \"shape\": [", seconds, box.left, box.top, box.right,
           box.bottom);
    for (int axis = 0; axis < result->shape.rank; axis++)
        printf("%s%lld", axis ? ", " : "", (long long)result->shape.dims[axis]);
    puts("]}");
    fwrite(result->f32, sizeof(float), result->count, stdout);
}

static void print_error(Status error) {
    const onnxd_code code = onnxd_error_code(error);
    printf("{\"error\": \"%s\"}\n%s",
           code == ONNXD_INVALID_INPUT   ? "INVALID_INPUT"
           : code == ONNXD_INVALID_MODEL ? "INVALID_MODEL"
           : code == ONNXD_UNSUPPORTED   ? "UNSUPPORTED"
           : code == ONNXD_TOO_LARGE     ? "TOO_LARGE"
                                         : "OTHER",
           onnxd_error_message(error));
}

static void choose_isa(const char *name) {
    for (Isa isa = ISA_generic; isa < ISA_COUNT; isa++)
        if (isa_supported(isa) && (!name || strcmp(name, isa_name(isa)) == 0))
            isa_active = isa;
}

int main(int count, char **words) {
    MediaCall call = {words + 1, .checkpoints_left = number_of(getenv("CHECKPOINTS"), -1)};
    if (count < 2 || onnxd_budget_new(number_of(getenv("BUDGET"), 1L << 30), NULL, &call.budget))
        return EXIT_FAILURE;
    choose_isa(getenv("ONNXD_ISA"));
    read_input(&call);
    Value *result = NULL;
    Status status = OK;
    double best = INFINITY;
    for (long left = number_of(getenv("REPEAT"), 1); left > 0 && status == OK; left--) {
        value_release(result);
        result = NULL;
        const clock_t start = clock();
        status = perform(&call, &result);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    if (status)
        print_error(status);
    else if (result)
        print_result(&call, result, best);
    onnxd_error_free(status);
    value_release(result);
    free(call.file);
    const bool leaks = onnxd_budget_used(call.budget);
    onnxd_budget_release(call.budget);
    return leaks ? EXIT_FAILURE : EXIT_SUCCESS;
}
