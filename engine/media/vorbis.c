/* Ogg Vorbis, through libvorbisfile. libsndfile 1.2.0 leaks the headers of every file that it refuses. */
#include "engine/media/recording.h"

#define OV_EXCLUDE_STATIC_CALLBACKS
#include <vorbis/vorbisfile.h>

#define MOST_CHANNELS 255

static size_t read_items(void *target, size_t size, size_t count, void *recording) {
    return recording_read(recording, target, (int64_t)(size * count)) / size;
}

/* Streams that were joined may differ in rate and channels. A hole is a lost page, or such a joint. */
static Status read_frames(OggVorbis_File *decoder, Recording *recording) {
    for (;;) {
        float **planes;
        const long frames = ov_read_float(decoder, &planes, RECORDING_BLOCK / MOST_CHANNELS, NULL);
        if (frames == OV_HOLE)
            continue;
        if (frames <= 0)
            return frames ? recording_damaged(recording) : OK;
        const vorbis_info *info = ov_info(decoder, -1);
        for (long frame = 0; frame < frames; frame++)
            for (int channel = 0; channel < info->channels; channel++)
                recording->block[frame * info->channels + channel] = planes[channel][frame];
        TRY(recording_set_rate(recording, info->rate));
        TRY(recording_add_block(recording, frames, info->channels));
    }
}

Status read_vorbis(Recording *recording) {
    OggVorbis_File decoder;
    if (ov_open_callbacks(recording, &decoder, NULL, 0, (ov_callbacks){read_items}))
        return recording_damaged(recording);
    Status status = read_frames(&decoder, recording);
    ov_clear(&decoder);
    return status;
}
