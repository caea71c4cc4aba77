#include "engine/media/orientation.h"

#define ORIENTATION_TAG 0x0112
#define ENTRY_SIZE 12
#define TILE_SIDE 64 /* pixels: a turned tile's rows and columns both stay in the cache */

enum { JPEG_RESTART = 0xd0, JPEG_START_OF_IMAGE = 0xd8, JPEG_START_OF_SCAN = 0xda, JPEG_APP1 = 0xe1 };
enum { TIFF_SHORT = 3, TIFF_LONG = 4 };

static const char exif_label[] = "Exif\0"; /* and a second zero */

/* Zero unless all of it is inside `bytes`. */
static uint32_t number_at(String bytes, size_t offset, size_t size, bool is_big_endian) {
    uint32_t number = 0;
    for (size_t i = 0; offset + size <= bytes.size && i < size; i++)
        number = number << 8 | (uint8_t)bytes.data[offset + (is_big_endian ? i : size - 1 - i)];
    return number;
}

/* As much of it as there is. */
static String part_of(String bytes, size_t offset, size_t size) {
    offset = MIN(offset, bytes.size);
    return (String){bytes.data + offset, MIN(size, bytes.size - offset)};
}

static bool has_exif_label(String bytes) {
    return bytes.size >= sizeof exif_label && memcmp(bytes.data, exif_label, sizeof exif_label) == 0;
}

static String without_label(String bytes) {
    return has_exif_label(bytes) ? part_of(bytes, sizeof exif_label, SIZE_MAX) : bytes;
}

String exif_in_jpeg(const Image *image) {
    const String file = {(const char *)image->file, image->size};
    for (size_t at = 0; at + 4 <= file.size;) {
        const uint8_t marker = image->file[at + 1];
        /* Filling, stray bytes, and the markers that have no length. */
        if (image->file[at] != 0xff || marker == 0xff || marker <= 1 ||
            (marker >= JPEG_RESTART && marker <= JPEG_START_OF_IMAGE)) {
            at++;
            continue;
        }
        if (marker == JPEG_START_OF_SCAN)
            break;
        const size_t length = MAX(number_at(file, at + 2, 2, true), 2); /* which counts itself */
        const String content = part_of(file, at + 4, length - 2);
        if (marker == JPEG_APP1 && has_exif_label(content))
            return without_label(content);
        at += 2 + length;
    }
    return (String){0};
}

/* The chunk may follow the pixels, and some programs leave JPEG's label in it. */
String exif_in_png(const Image *image) {
    const size_t signature_size = 8, head_size = 8, checksum_size = 4;
    const String file = {(const char *)image->file, image->size};
    for (size_t at = signature_size; at + head_size <= file.size;) {
        const size_t length = number_at(file, at, 4, true);
        const String type = part_of(file, at + 4, 4);
        if (string_is(type, "eXIf"))
            return without_label(part_of(file, at + head_size, length));
        if (string_is(type, "IEND"))
            break;
        at += head_size + length + checksum_size;
    }
    return (String){0};
}

/* Chunks are padded to an even length. */
String exif_in_webp(const Image *image) {
    const size_t signature_size = 12, head_size = 8;
    const String file = {(const char *)image->file, image->size};
    for (size_t at = signature_size; at + head_size <= file.size;) {
        const size_t length = number_at(file, at + 4, 4, false);
        if (string_is(part_of(file, at, 4), "EXIF"))
            return without_label(part_of(file, at + head_size, length));
        at += head_size + length + length % 2;
    }
    return (String){0};
}

/* 0 if none is given. Only the first directory is read: the next describes the thumbnail. */
static uint32_t read_orientation(String exif) {
    if (exif.size < 2 || (memcmp(exif.data, "MM", 2) != 0 && memcmp(exif.data, "II", 2) != 0))
        return 0;
    const bool is_big_endian = exif.data[0] == 'M';
    const size_t directory = number_at(exif, 4, 4, is_big_endian);
    const size_t count = number_at(exif, directory, 2, is_big_endian);
    for (size_t i = 0; i < count; i++) {
        const String entry = part_of(exif, directory + 2 + i * ENTRY_SIZE, ENTRY_SIZE);
        const uint32_t type = number_at(entry, 2, 2, is_big_endian);
        if (number_at(entry, 0, 2, is_big_endian) == ORIENTATION_TAG &&
            (type == TIFF_SHORT || type == TIFF_LONG))
            return number_at(entry, 8, type == TIFF_SHORT ? 2 : 4, is_big_endian);
    }
    return 0;
}

typedef struct {
    bool from_right, from_bottom; /* which stored corner is the upright image's top left */
    bool swaps_axes;
} ImageTurn;

static const ImageTurn turns[] = {
    [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
    [5] = {false, false, true}, [6] = {false, true, true}, [7] = {true, true, true},
    [8] = {true, false, true},
};

static Status copy_turned(const Image *stored, ImageTurn turn, const Image *upright) {
    const ptrdiff_t row_bytes = (ptrdiff_t)stored->width * RGB_CHANNELS;
    const ptrdiff_t across = turn.from_right ? -RGB_CHANNELS : RGB_CHANNELS;
    const ptrdiff_t down = turn.from_bottom ? -row_bytes : row_bytes;
    const ptrdiff_t x_step = turn.swaps_axes ? down : across, y_step = turn.swaps_axes ? across : down;
    const uint8_t *corner = image_row(stored, turn.from_bottom ? stored->height - 1 : 0) +
                            (turn.from_right ? row_bytes - RGB_CHANNELS : 0);
    for (size_t top = 0; top < upright->height; top += TILE_SIDE) {
        for (size_t left = 0; left < upright->width; left += TILE_SIDE)
            for (size_t y = top; y < MIN(top + TILE_SIDE, upright->height); y++)
                for (size_t x = left; x < MIN(left + TILE_SIDE, upright->width); x++)
                    memcpy(image_row(upright, y) + x * RGB_CHANNELS,
                           corner + ((ptrdiff_t)y * y_step + (ptrdiff_t)x * x_step), RGB_CHANNELS);
        TRY(image_checkpoint(stored));
    }
    return OK;
}

uint32_t exif_orientation(String exif) {
    const uint32_t orientation = read_orientation(exif);
    return orientation >= 2 && orientation < COUNT_OF(turns) ? orientation : 0;
}

Status image_turn_upright(Image *image) {
    const ImageTurn turn = turns[image->orientation];
    const Image stored = *image;
    image->orientation = 0;
    image->rgb = NULL;
    Status status = turn.swaps_axes ? image_allocate(image, stored.height, stored.width)
                                    : image_allocate(image, stored.width, stored.height);
    if (status == OK)
        status = copy_turned(&stored, turn, image);
    value_release(stored.rgb);
    return status;
}
