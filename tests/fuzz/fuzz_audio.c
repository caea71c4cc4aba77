/* Recordings, through decoding and resampling. */
#include "engine/media/audio.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

#define BUDGET ((size_t)8 << 20) /* of which the libraries are charged half */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    onnxd_budget *budget;
    REQUIRE(!onnxd_budget_new(BUDGET, NULL, &budget));
    Sound sound = {{budget}};
    Status status = audio_decode(data, size, (Checkpoint){0}, &sound);
    REQUIRE(!status || onnxd_error_code(status) == ONNXD_INVALID_INPUT ||
            onnxd_error_code(status) == ONNXD_TOO_LARGE);
    REQUIRE(!status || !sound.count);
    float samples[1024];
    for (size_t at = 0, count; (count = sound_read(&sound, at, COUNT_OF(samples), samples)); at += count)
        for (size_t i = 0; i < count; i++)
            REQUIRE(isfinite(samples[i]));
    onnxd_error_free(status);
    sound_free(&sound);
    REQUIRE(onnxd_budget_used(budget) == 0);
    onnxd_budget_release(budget);
    return 0;
}
