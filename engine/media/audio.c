#include "engine/media/recording.h"
#include "engine/media/signature.h"

/* An allowance for what a decoder and the resampler allocate themselves. */
#define LIBRARY_BYTES ((size_t)4 << 20)

typedef struct {
    const char *name;
    FileSignature signature;
    Status (*read)(Recording *recording); /* NULL for a format that is refused */
} AudioFormat;

static const AudioFormat formats[] = {
    {"WAV", SIGNATURE(8, "WAVE"), read_sndfile},
    {"FLAC", SIGNATURE(0, "fLaC"), read_sndfile},
    {"Opus", SIGNATURE(28, "OpusHead"), read_sndfile},
    {"Ogg", SIGNATURE(0, "OggS"), read_vorbis},
    {"3GP", SIGNATURE(4, "ftyp3g")},
    {"M4A or MP4", SIGNATURE(4, "ftyp")},
    {"WebM or Matroska", SIGNATURE(0, "\x1a\x45\xdf\xa3")},
    {"AMR", SIGNATURE(0, "#!AMR")},
    {"WMA", SIGNATURE(0, "\x30\x26\xb2\x75")},
    {"AIFF", SIGNATURE(8, "AIF")},
    {"CAF", SIGNATURE(0, "caff")},
    {"AU", SIGNATURE(0, ".snd")},
    {"AVI", SIGNATURE(8, "AVI ")},
    {"WavPack", SIGNATURE(0, "wvpk")},
};
static const AudioFormat mp3 = {"MP3", .read = read_mp3}, aac = {"AAC"};

/* The size of an ID3 tag, which may come before any format, is four bytes of seven bits. */
static size_t tag_size(const uint8_t *file, size_t size) {
    const size_t header = 10, footer_flag = 0x10;
    if (size < header || memcmp(file, "ID3", 3) != 0)
        return 0;
    size_t length = 0;
    for (size_t i = 6; i < header; i++)
        length = length << 7 | (file[i] & 0x7f);
    return MIN(header + length + (file[5] & footer_flag ? header : 0), size);
}

/* Some programs pad a tag with zeros that its size does not count. */
static String without_tags(const uint8_t *file, size_t size) {
    size_t at = 0;
    for (size_t tag; (tag = tag_size(file + at, size - at));)
        for (at += tag; at + 1 < size && !file[at] &&
                        !has_signature(file + at, size - at, (FileSignature)SIGNATURE(4, "ftyp"));)
            at++;
    return (String){(const char *)file + at, size - at};
}

/* NULL if there is none. MP3 and AAC have only a frame's first bits, and differ in its layer. */
static const AudioFormat *format_of(String *contents) {
    const uint8_t *file = (const uint8_t *)contents->data;
    for (const AudioFormat *format = formats; format < formats + COUNT_OF(formats); format++)
        if (has_signature(file, contents->size, format->signature))
            return format;
    if (mp3_find_start(contents))
        return &mp3;
    if (contents->size < 2 || file[0] != 0xff || file[1] < 0xe0)
        return NULL;
    return file[1] & 0x06 ? &mp3 : &aac;
}

static Status decode(Recording *recording, const AudioFormat *format) {
    TRY(onnxd_alloc(recording->sound->arena.budget, 2 * RECORDING_BLOCK * sizeof(float),
                    (void *)&recording->block));
    recording->resampled = recording->block + RECORDING_BLOCK;
    return format->read(recording) ?: recording_flush(recording);
}

Status audio_decode(const uint8_t *file, size_t size, Checkpoint checkpoint, Sound *sound) {
    String contents = without_tags(file, size);
    const AudioFormat *format = format_of(&contents);
    if (!format)
        return invalid_input("the file is not a recording in a known format: " HOW_TO_CONVERT);
    if (!format->read)
        return invalid_input("%s recordings are not supported: " HOW_TO_CONVERT, format->name);
    TRY(onnxd_budget_charge(sound->arena.budget, LIBRARY_BYTES));
    Recording recording = {format->name, contents, .checkpoint = checkpoint, .sound = sound};
    Status status = decode(&recording, format);
    recording_free(&recording);
    onnxd_budget_refund(sound->arena.budget, LIBRARY_BYTES);
    if (status)
        sound_free(sound);
    return status;
}
