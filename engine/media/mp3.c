/* MP3, through libmpg123. libsndfile uses it too, but lets it write to the standard error, and stops at a
 * length that for a file of variable rate without a header is only a guess. */
#include "engine/media/recording.h"

#include <mpg123.h>

/* The size of the Layer III frame whose header is there, or 0. The library would take any noise that looks
 * like one header for the start of a recording. */
static size_t frame_size(String file, size_t at) {
    enum { MPEG_2_5, RESERVED, MPEG_2, MPEG_1 };
    static const size_t rates[] = {44100, 48000, 32000, 0};
    static const size_t kilobits[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    if (at + 4 > file.size)
        return 0;
    const uint8_t *header = (const uint8_t *)file.data + at;
    const int version = header[1] >> 3 & 3, is_padded = header[2] >> 1 & 1;
    const size_t rate = rates[header[2] >> 2 & 3], bits = 1000 * kilobits[version == MPEG_1][header[2] >> 4];
    if (header[0] != 0xff || (header[1] & 0xe6) != 0xe2 || version == RESERVED || !rate || !bits)
        return 0;
    /* MPEG-2 halves both the rate and the samples of a frame, and 2.5 halves the rate again. */
    return (version == MPEG_2_5 ? 288 : 144) * bits / rate + is_padded;
}

bool mp3_find_start(String *contents) {
    enum { FARTHEST_START = 2048, FRAMES_IN_A_ROW = 5 };
    size_t zeros = 0;
    while (zeros < contents->size && !contents->data[zeros])
        zeros++;
    for (size_t start = zeros; start < zeros + FARTHEST_START; start++) {
        size_t frames = 0;
        for (size_t at = start, size; frames < FRAMES_IN_A_ROW && (size = frame_size(*contents, at));
             at += size)
            frames++;
        if (frames == FRAMES_IN_A_ROW) {
            *contents = (String){contents->data + start, contents->size - start};
            return true;
        }
    }
    return false;
}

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
