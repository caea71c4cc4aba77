/* Mono samples at 16 kHz. They lie in pieces, so that a recording whose length is known only at its end is
 * never copied, and takes no more memory than its samples do. */
#ifndef ENGINE_MEDIA_SOUND_H
#define ENGINE_MEDIA_SOUND_H

#include "engine/runtime/arena.h"

#define AUDIO_SAMPLE_RATE 16000

/* Zeroed but for its arena's budget, it is empty. */
typedef struct {
    Arena arena;
    float **pieces;
    size_t count; /* of samples */
} Sound;

Status sound_append(Sound *sound, const float *samples, size_t count);
/* Copies at most `count` samples from `offset` on, and returns how many there were. */
size_t sound_read(const Sound *sound, size_t offset, size_t count, float *samples);
/* Leaves it empty and usable. */
void sound_free(Sound *sound);

#endif
