/* From the bytes of a recording to mono floats at 16 kHz, through libsndfile, libvorbisfile, libmpg123 and
 * libsoxr. Files are untrusted. Any number of threads may decode at once. */
#ifndef ENGINE_MEDIA_AUDIO_H
#define ENGINE_MEDIA_AUDIO_H

#include "engine/media/sound.h"
#include "engine/runtime/checkpoint.h"

#define AUDIO_LOWEST_RATE 1000
#define AUDIO_HIGHEST_RATE 768000
/* An hour takes 220 MiB. */
#define AUDIO_MOST_SECONDS (2 * 3600)

/* Decodes WAV, FLAC, Ogg (Vorbis or Opus) or MP3 into an empty sound, whose budget pays for all. It may stay
 * empty, and does after an error. Channels are averaged. A WAV, Ogg or MP3 file that was cut short gives what
 * it has.
 *
 * A damaged file is ONNXD_INVALID_INPUT, and so is another format, which the message names with a way to
 * convert it. A recording longer than the limit or the budget allows is ONNXD_TOO_LARGE: at once if the
 * header of a WAV, FLAC or Opus file says so, and otherwise as soon as that much is decoded. */
Status audio_decode(const uint8_t *file, size_t size, Checkpoint checkpoint, Sound *sound);

#endif
