/* MP3, through libmpg123. libsndfile uses it too, but lets it write to the standard error, and stops at a
 * length that for a file of variable rate without a header is only a guess. */
#include "engine/media/recording.h"

#include <mpg123.h>

static ssize_t read_bytes(void *recording, void *target, size_t size) {
    return recording_read(recording, target, (int64_t)size);
}

static off_t seek_bytes(void *recording, off_t offset, int whence) {
    return recording_seek(recording, offset, whence);
}

/* Whatever is between frames or after them, such as a tag with a picture, is passed over. */
static bool open_decoder(mpg123_handle *decoder, Recording *recording) {
    const long flags = MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2;
    return mpg123_param(decoder, MPG123_ADD_FLAGS, flags, 0) == MPG123_OK &&
           mpg123_param(decoder, MPG123_RESYNC_LIMIT, -1, 0) == MPG123_OK &&
           mpg123_replace_reader_handle(decoder, read_bytes, seek_bytes, NULL) == MPG123_OK &&
           mpg123_open_handle(decoder, recording) == MPG123_OK;
}

/* Files that were joined may differ in rate and channels. */
static Status read_frames(mpg123_handle *decoder, Recording *recording) {
    int channels = 0, code = MPG123_OK;
    while (code == MPG123_OK || code == MPG123_NEW_FORMAT) {
        size_t size = 0;
        code = mpg123_read(decoder, recording->block, RECORDING_BLOCK * sizeof(float), &size);
        TRY(channels ? recording_add_block(recording, size / sizeof(float) / channels, channels) : OK);
        long rate;
        int encoding;
        if (code != MPG123_NEW_FORMAT)
            continue;
        if (mpg123_getformat(decoder, &rate, &channels, &encoding) != MPG123_OK ||
            encoding != MPG123_ENC_FLOAT_32)
            return recording_damaged(recording);
        TRY(recording_set_rate(recording, rate));
    }
    return channels && (code == MPG123_DONE || recording->offset >= (int64_t)recording->file.size)
               ? OK
               : recording_damaged(recording);
}

Status read_mp3(Recording *recording) {
    mpg123_handle *decoder = mpg123_new(NULL, NULL);
    if (!decoder)
        return out_of_memory();
    Status status =
        open_decoder(decoder, recording) ? read_frames(decoder, recording) : recording_damaged(recording);
    mpg123_delete(decoder);
    return status;
}
