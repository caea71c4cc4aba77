/* Whisper's input: the log-mel spectrogram of 30 s of mono samples at 16 kHz. */
#ifndef ENGINE_MEDIA_MEL_H
#define ENGINE_MEDIA_MEL_H

#include "engine/media/sound.h"
#include "engine/runtime/value.h"

#define MEL_HOP 160 /* samples from one frame to the next */
#define MEL_FRAMES 3000
#define MEL_WINDOW_SAMPLES (MEL_FRAMES * MEL_HOP)
#define MEL_MOST_BINS 128

/* Makes a float tensor [1, bins, MEL_FRAMES], which the caller owns, of the window that begins at sample
 * `offset`, with silence after the sound's end. It is what transformers' WhisperFeatureExtractor gives
 * for those samples alone. Models have 80 or 128 bins. It takes a few milliseconds, so it has no checkpoint.
 */
Status mel_features(const Sound *sound, size_t offset, size_t bins, onnxd_budget *budget, Value **features);

#endif
