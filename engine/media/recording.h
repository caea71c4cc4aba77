/* What the readers of audio formats share. A reader takes its bytes from a Recording and gives it blocks of
 * frames, which it averages, resamples and keeps, within the limits of audio.h. */
#ifndef ENGINE_MEDIA_RECORDING_H
#define ENGINE_MEDIA_RECORDING_H

#include "engine/media/audio.h"

#define HOW_TO_CONVERT \
    "send WAV, FLAC, Ogg or MP3, for example from `ffmpeg -i FILE -ar 16000 -ac 1 out.flac`"
/* Of all channels together. */
#define RECORDING_BLOCK 16384

typedef struct {
    const char *format;
    String file;
    int64_t offset;
    Checkpoint checkpoint;
    float *block; /* RECORDING_BLOCK samples, for the reader to fill */
    int64_t rate;
    struct soxr *resampler; /* NULL if the rate is right */
    float *resampled;       /* room for a block of its output */
    Sound *sound;
} Recording;

/* As read and lseek do. */
int64_t recording_read(Recording *recording, void *target, int64_t size);
int64_t recording_seek(Recording *recording, int64_t offset, int whence);

/* Before the first block, and wherever the rate changes. */
Status recording_set_rate(Recording *recording, int64_t rate);
/* Refuses at once a length that the file declares, if it will not fit. */
Status recording_expect(Recording *recording, int64_t frames);
Status recording_add_block(Recording *recording, size_t frames, int channels);
/* Takes what the resampler still holds. */
Status recording_flush(Recording *recording);
void recording_free(Recording *recording);

static inline Status recording_damaged(const Recording *recording) {
    return invalid_input("the %s file is damaged, or has a codec that is not supported: " HOW_TO_CONVERT,
                         recording->format);
}

Status read_sndfile(Recording *recording);
Status read_vorbis(Recording *recording);
Status read_mp3(Recording *recording);
/* Drops what comes before the first whole frame, as in a piece of a stream. False if none is near. */
bool mp3_find_start(String *contents);

#endif
