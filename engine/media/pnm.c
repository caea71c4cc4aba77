/* Netpbm's PBM, PGM and PPM, as text (P1 to P3) or binary (P4 to P6). */
#include "engine/media/decoding.h"

#include <ctype.h>

#define MAX_DIGITS 10

typedef struct {
    const uint8_t *next, *end;
    bool is_text, is_bitmap, is_colour;
    int64_t maximum;
} PnmReader;

/* A decimal number of at most `digits` digits, after any space and comments; -1 if there is none. */
static int64_t read_decimal(PnmReader *reader, int digits) {
    for (bool in_comment = false; reader->next < reader->end; reader->next++) {
        const uint8_t c = *reader->next;
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && !isspace(c))
            break;
    }
    int64_t number = -1;
    for (; digits > 0 && reader->next < reader->end && isdigit(*reader->next); digits--)
        number = MAX(number, 0) * 10 + (*reader->next++ - '0');
    return number;
}

/* Sample number `x` of a row that has `count`; -1 if the file ends first. */
static int64_t read_sample(PnmReader *reader, size_t x, size_t count) {
    if (reader->is_text)
        return read_decimal(reader, reader->is_bitmap ? 1 : MAX_DIGITS);
    const uint8_t *bytes = reader->next;
    const int size = reader->maximum > UINT8_MAX ? 2 : 1;
    if (reader->end - bytes < size)
        return -1;
    if (reader->is_bitmap) {
        reader->next += x % 8 == 7 || x + 1 == count;
        return *bytes >> (7 - x % 8) & 1;
    }
    reader->next += size;
    return size == 2 ? bytes[0] << 8 | bytes[1] : bytes[0];
}

static bool read_row(PnmReader *reader, size_t width, uint8_t *rgb) {
    const size_t count = reader->is_colour ? width * RGB_CHANNELS : width;
    const int64_t maximum = reader->maximum;
    for (size_t x = 0; x < count; x++) {
        int64_t sample = read_sample(reader, x, count);
        if (sample < 0)
            return false;
        sample = MIN(sample, maximum);
        if (reader->is_bitmap)
            sample = sample ? 0 : UINT8_MAX;
        else if (maximum != UINT8_MAX)
            sample = (sample * UINT8_MAX + maximum / 2) / maximum;
        if (reader->is_colour)
            rgb[x] = (uint8_t)sample;
        else
            memset(rgb + x * RGB_CHANNELS, (int)sample, RGB_CHANNELS);
    }
    return true;
}

Status decode_pnm(Image *image) {
    const int kind = image->size > 2 ? image->file[1] - '0' : 0;
    if (kind < 1 || kind > 6)
        return OK;
    PnmReader reader = {image->file + 2, image->file + image->size, kind <= 3, kind % 3 == 1, kind % 3 == 0};
    const int64_t width = read_decimal(&reader, MAX_DIGITS), height = read_decimal(&reader, MAX_DIGITS);
    reader.maximum = reader.is_bitmap ? 1 : read_decimal(&reader, MAX_DIGITS);
    if (width < 1 || height < 1 || reader.maximum < 1 || reader.maximum > UINT16_MAX ||
        (reader.end - reader.next) / height < CEIL_DIV(width, 8))
        return OK;
    reader.next += !reader.is_text; /* one space ends the header */
    TRY(image_allocate(image, width, height));
    for (size_t row = 0; row < image->height; row++) {
        if (!read_row(&reader, image->width, image_row(image, row)))
            return OK;
        TRY(image_checkpoint(image));
    }
    image->is_complete = true;
    return OK;
}
