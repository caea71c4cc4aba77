#include "engine/media/sound.h"

#define PIECE_SAMPLES ((size_t)1 << 16)

Status sound_append(Sound *sound, const float *samples, size_t count) {
    Arena *arena = &sound->arena;
    while (count) {
        const size_t piece = sound->count / PIECE_SAMPLES, at = sound->count % PIECE_SAMPLES,
                     taken = MIN(count, PIECE_SAMPLES - at);
        if (!at) {
            TRY(ARENA_GROW(arena, sound->pieces, piece));
            TRY(arena_block(arena, arena->budget, PIECE_SAMPLES, sizeof(float),
                            (void *)&sound->pieces[piece]));
        }
        memcpy(sound->pieces[piece] + at, samples, taken * sizeof(float));
        sound->count += taken;
        samples += taken;
        count -= taken;
    }
    return OK;
}

size_t sound_read(const Sound *sound, size_t offset, size_t count, float *samples) {
    count = MIN(count, sound->count - MIN(offset, sound->count));
    for (size_t done = 0, taken; done < count; done += taken) {
        const size_t piece = (offset + done) / PIECE_SAMPLES, at = (offset + done) % PIECE_SAMPLES;
        taken = MIN(count - done, PIECE_SAMPLES - at);
        memcpy(samples + done, sound->pieces[piece] + at, taken * sizeof(float));
    }
    return count;
}

void sound_free(Sound *sound) {
    arena_free(&sound->arena);
    *sound = (Sound){sound->arena};
}
