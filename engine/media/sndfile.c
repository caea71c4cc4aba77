/* WAV, FLAC and Opus, through libsndfile. */
#include "engine/media/recording.h"

#include <ogg/ogg.h>
#include <sndfile.h>

#define SIZE_BYTES 4
#define CHUNK_HEAD 8
#define MOST_WAV_CHANNELS 1024 /* the library's limit, past which it only fails */
#define WAV_CODEC_MP3 0x55

enum { OGG_FLAGS = 5, OGG_SEGMENTS = 26, OGG_HEADER = 27 }; /* offsets in a page */
enum { WAV_CODEC = 0, WAV_CHANNELS = 2 };                   /* offsets in the chunk "fmt " */

typedef struct {
    Recording *recording;
    int64_t unwritten_size; /* where a WAV file lacks the size of its samples, or 0 */
} SoundSource;

static sf_count_t source_length(void *source) {
    return (sf_count_t)((SoundSource *)source)->recording->file.size;
}

static sf_count_t source_tell(void *source) {
    return ((SoundSource *)source)->recording->offset;
}

static sf_count_t source_seek(sf_count_t offset, int whence, void *source) {
    return recording_seek(((SoundSource *)source)->recording, offset, whence);
}

/* An unwritten size reads as the largest, which the library cuts down to what there is. */
static sf_count_t source_read(void *target, sf_count_t size, void *argument) {
    const SoundSource *source = argument;
    const int64_t first = source->recording->offset, count = recording_read(source->recording, target, size);
    for (int64_t at = source->unwritten_size; at && at < source->unwritten_size + SIZE_BYTES; at++)
        if (at >= first && at < first + count)
            ((uint8_t *)target)[at - first] = UINT8_MAX;
    return count;
}

static size_t size_at(String file, size_t at) {
    const uint8_t *bytes = (const uint8_t *)file.data + at;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (size_t)bytes[3] << 24;
}

/* Where the contents of a WAV file's chunk begin, or 0. Its size comes just before. */
static size_t find_chunk(String file, const char *name) {
    const size_t first_chunk = 12;
    if (file.size < first_chunk || memcmp(file.data, "RIFF", 4) != 0)
        return 0;
    for (size_t at = first_chunk; at + CHUNK_HEAD <= file.size;
         at += CHUNK_HEAD + ROUND_UP(size_at(file, at + 4), 2))
        if (memcmp(file.data + at, name, 4) == 0)
            return at + CHUNK_HEAD;
    return 0;
}

/* A recorder that streams, or was stopped, leaves the sizes in a WAV file as they were before any sample. */
static int64_t find_unwritten_size(String file) {
    const size_t data = find_chunk(file, "data");
    return data && size_at(file, data - SIZE_BYTES) == 0 && size_at(file, 4) + CHUNK_HEAD != file.size
               ? (int64_t)data - SIZE_BYTES
               : 0;
}

/* 0 if the file has none. */
static size_t wav_format_field(String file, size_t offset) {
    const size_t format = find_chunk(file, "fmt ");
    return format && format + offset + SIZE_BYTES <= file.size ? size_at(file, format + offset) & UINT16_MAX
                                                               : 0;
}

/* The frames of an MP3 in a WAV file, for the reasons in mp3.c. NULL data for any other file. */
static String wrapped_mp3(String file) {
    const size_t data = find_chunk(file, "data");
    return data && wav_format_field(file, WAV_CODEC) == WAV_CODEC_MP3
               ? (String){file.data + data, file.size - data}
               : (String){0};
}

/* Some programs put MP3's oldest tag after a FLAC's last frame, where the library takes it for damage. */
static String without_last_tag(String file) {
    const size_t tag_size = 128;
    if (file.size > tag_size && memcmp(file.data, "fLaC", 4) == 0 &&
        memcmp(file.data + file.size - tag_size, "TAG", 3) == 0)
        file.size -= tag_size;
    return file;
}

/* Whether a second Ogg stream follows the first, after which libsndfile would silently stop. */
static bool is_chained(String contents) {
    enum { BEGINS_STREAM = 2 };
    bool has_data = false;
    for (size_t at = 0; at + OGG_HEADER <= contents.size && memcmp(contents.data + at, "OggS", 4) == 0;) {
        const uint8_t *page = (const uint8_t *)contents.data + at;
        if (has_data && (page[OGG_FLAGS] & BEGINS_STREAM))
            return true;
        has_data = !(page[OGG_FLAGS] & BEGINS_STREAM);
        at += OGG_HEADER + page[OGG_SEGMENTS];
        for (size_t i = 0; i < page[OGG_SEGMENTS] && at < contents.size; i++)
            at += page[OGG_HEADER + i];
    }
    return false;
}

static Status read_frames(Recording *recording, SNDFILE *reader, SF_INFO info) {
    const bool declares_length = info.frames > 0 && info.frames < SF_COUNT_MAX;
    TRY(recording_set_rate(recording, info.samplerate));
    TRY(declares_length ? recording_expect(recording, info.frames) : OK);
    sf_count_t total = 0;
    for (sf_count_t frames = 1; frames > 0; total += frames) {
        frames = sf_readf_float(reader, recording->block, RECORDING_BLOCK / info.channels);
        if (frames < 0 || sf_error(reader))
            return recording_damaged(recording);
        TRY(recording_add_block(recording, frames, info.channels));
    }
    const bool is_flac = (info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
    return is_flac && declares_length && total < info.frames ? recording_damaged(recording) : OK;
}

/* Opus has a first page of one segment. The library passes over a damaged one, and takes the codec of the
 * next, which may be Vorbis (see vorbis.c). */
static bool has_whole_first_page(String file) {
    uint8_t header[OGG_HEADER + 1];
    if (file.size < sizeof header)
        return false;
    memcpy(header, file.data, sizeof header);
    ogg_page page = {header, sizeof header, (uint8_t *)file.data + sizeof header, header[OGG_HEADER]};
    if (header[OGG_SEGMENTS] != 1 || sizeof header + page.body_len > file.size)
        return false;
    ogg_page_checksum_set(&page);
    return memcmp(header, file.data, sizeof header) == 0;
}

/* The library chooses among its many formats by the first bytes, which the signatures of WAV and Opus skip.
 */
static bool begins_as_ours(String file) {
    const String start = {file.data, 4};
    return string_is(start, "RIFF") || string_is(start, "RIFX") || string_is(start, "RF64") ||
           string_is(start, "fLaC") || (string_is(start, "OggS") && has_whole_first_page(file));
}

Status read_sndfile(Recording *recording) {
    if (!begins_as_ours(recording->file))
        return recording_damaged(recording);
    if (is_chained(recording->file))
        return invalid_input("chained Opus recordings are not supported: " HOW_TO_CONVERT);
    if (wav_format_field(recording->file, WAV_CHANNELS) > MOST_WAV_CHANNELS)
        return invalid_input("a recording may have %d channels", MOST_WAV_CHANNELS);
    const String frames = wrapped_mp3(recording->file);
    recording->file = frames.data ? frames : without_last_tag(recording->file);
    if (frames.data)
        return read_mp3(recording);
    SF_VIRTUAL_IO io = {source_length, source_seek, source_read, NULL, source_tell};
    SoundSource source = {recording, find_unwritten_size(recording->file)};
    SF_INFO info = {0};
    SNDFILE *reader = sf_open_virtual(&io, SFM_READ, &info, &source);
    if (!reader)
        return recording_damaged(recording);
    Status status = read_frames(recording, reader, info);
    sf_close(reader);
    return status;
}
