/* BMP: palettes of 1, 4 and 8 bits, plain or run-length coded, and 16, 24 and 32 bits with any masks. */
#include "engine/media/decoding.h"

#define FILE_HEADER_SIZE 14
#define CORE_HEADER_SIZE 12
#define INFO_HEADER_SIZE 40

enum { PLAIN, RUNS_8, RUNS_4, BIT_FIELDS };
enum { END_OF_ROW, END_OF_IMAGE, SKIP };

typedef struct {
    Image *image;
    int64_t width, height;
    bool is_top_down;
    uint32_t bits, compression, masks[RGB_CHANNELS];
    size_t pixels; /* offset in the file */
    uint8_t palette[256][RGB_CHANNELS];
} Bitmap;

/* Little-endian. Bytes past the end of the file are zero. */
static uint32_t number_at(const Image *image, size_t offset, size_t size) {
    uint32_t number = 0;
    for (size_t i = 0; i < size && offset + i < image->size; i++)
        number |= (uint32_t)image->file[offset + i] << 8 * i;
    return number;
}

static void read_colours(Bitmap *bitmap, size_t header_size) {
    static const uint32_t masks_16[] = {0x7c00, 0x3e0, 0x1f}, masks_24[] = {0xff0000, 0xff00, 0xff};
    const size_t entry_size = header_size == CORE_HEADER_SIZE ? 3 : 4;
    for (size_t channel = 0; channel < RGB_CHANNELS; channel++) {
        bitmap->masks[channel] =
            bitmap->compression == BIT_FIELDS
                ? number_at(bitmap->image, FILE_HEADER_SIZE + INFO_HEADER_SIZE + 4 * channel, 4)
                : (bitmap->bits == 16 ? masks_16 : masks_24)[channel];
        for (size_t i = 0; i < COUNT_OF(bitmap->palette); i++) {
            const size_t offset = FILE_HEADER_SIZE + header_size + i * entry_size + 2 - channel;
            bitmap->palette[i][channel] = offset < bitmap->pixels ? number_at(bitmap->image, offset, 1) : 0;
        }
    }
}

static bool read_header(Bitmap *bitmap) {
    const Image *image = bitmap->image;
    const size_t header_size = number_at(image, FILE_HEADER_SIZE, 4);
    const bool is_core = header_size == CORE_HEADER_SIZE;
    const int64_t height = (int32_t)(is_core ? number_at(image, 20, 2) : number_at(image, 22, 4));
    bitmap->pixels = number_at(image, 10, 4);
    bitmap->width = (int32_t)number_at(image, 18, is_core ? 2 : 4);
    bitmap->height = height < 0 ? -height : height;
    bitmap->is_top_down = height < 0;
    bitmap->bits = number_at(image, is_core ? 24 : 28, 2);
    bitmap->compression = is_core ? PLAIN : number_at(image, 30, 4);
    read_colours(bitmap, header_size);
    const uint32_t bits = bitmap->bits;
    return (is_core || header_size >= INFO_HEADER_SIZE) && bitmap->width > 0 && bitmap->height > 0 &&
           bitmap->pixels >= FILE_HEADER_SIZE + header_size && bitmap->pixels < image->size &&
           (bits == 1 || bits == 4 || bits == 8 || bits == 16 || bits == 24 || bits == 32);
}

static uint8_t *target_row(const Bitmap *bitmap, size_t stored_row) {
    return image_row(bitmap->image, bitmap->is_top_down ? stored_row : bitmap->height - 1 - stored_row);
}

static uint8_t masked_channel(uint32_t pixel, uint32_t mask) {
    return mask ? (uint8_t)((uint64_t)(pixel & mask) * 255 / mask) : 0;
}

static void read_row(const Bitmap *bitmap, size_t offset, uint8_t *rgb) {
    const size_t bits = bitmap->bits;
    for (size_t x = 0; x < (size_t)bitmap->width; x++, rgb += RGB_CHANNELS) {
        const uint8_t *bytes = bitmap->image->file + offset + x * bits / 8;
        if (bits <= 8) {
            memcpy(rgb, bitmap->palette[*bytes >> (8 - bits - x * bits % 8) & ((1 << bits) - 1)],
                   RGB_CHANNELS);
        } else if (bits > 16 && bitmap->compression == PLAIN) {
            memcpy(rgb, (uint8_t[]){bytes[2], bytes[1], bytes[0]}, RGB_CHANNELS);
        } else {
            const uint32_t pixel = number_at(bitmap->image, offset + x * bits / 8, bits / 8);
            for (size_t channel = 0; channel < RGB_CHANNELS; channel++)
                rgb[channel] = masked_channel(pixel, bitmap->masks[channel]);
        }
    }
}

static Status read_rows(const Bitmap *bitmap) {
    Image *image = bitmap->image;
    const size_t stride = CEIL_DIV((size_t)bitmap->width * bitmap->bits, 32) * 4;
    if ((image->size - bitmap->pixels) / stride < (size_t)bitmap->height)
        return OK;
    TRY(image_allocate(image, bitmap->width, bitmap->height));
    for (size_t row = 0; row < image->height; row++) {
        read_row(bitmap, bitmap->pixels + row * stride, target_row(bitmap, row));
        TRY(image_checkpoint(image));
    }
    image->is_complete = true;
    return OK;
}

typedef struct {
    size_t offset, x, row;
} RunLengthCursor;

/* Paints `count` pixels from the bytes at the cursor, or from just one of them again and again. */
static void paint(const Bitmap *bitmap, RunLengthCursor *cursor, size_t count, bool repeats) {
    const size_t per_byte = bitmap->compression == RUNS_4 ? 2 : 1;
    for (size_t i = 0; i < count && cursor->x < (size_t)bitmap->width; i++, cursor->x++) {
        const uint32_t byte = number_at(bitmap->image, cursor->offset + (repeats ? 0 : i / per_byte), 1);
        const uint32_t index = per_byte == 1 ? byte : i % 2 ? byte & 15 : byte >> 4;
        memcpy(target_row(bitmap, cursor->row) + cursor->x * RGB_CHANNELS, bitmap->palette[index],
               RGB_CHANNELS);
    }
    cursor->offset += repeats ? 1 : ROUND_UP(CEIL_DIV(count, per_byte), 2);
}

/* Pixels that the runs skip have the first colour. */
static Status read_runs(const Bitmap *bitmap) {
    Image *image = bitmap->image;
    TRY(image_allocate(image, bitmap->width, bitmap->height));
    for (size_t i = 0; i < image->rgb->count; i += RGB_CHANNELS)
        memcpy(image->rgb->u8 + i, bitmap->palette[0], RGB_CHANNELS);
    RunLengthCursor cursor = {bitmap->pixels};
    while (cursor.row < image->height) {
        if (cursor.offset + 2 > image->size)
            return OK;
        const uint8_t count = image->file[cursor.offset], code = image->file[cursor.offset + 1];
        cursor.offset += count ? 1 : 2;
        if (count || code > SKIP) {
            paint(bitmap, &cursor, count ? count : code, count > 0);
        } else if (code == SKIP) {
            cursor.x += number_at(image, cursor.offset++, 1);
            cursor.row += number_at(image, cursor.offset++, 1);
        } else {
            cursor = (RunLengthCursor){cursor.offset, 0, code == END_OF_ROW ? cursor.row + 1 : image->height};
            TRY(image_checkpoint(image));
        }
    }
    image->is_complete = true;
    return OK;
}

Status decode_bmp(Image *image) {
    Bitmap bitmap = {image};
    if (!read_header(&bitmap))
        return OK;
    if (bitmap.compression > BIT_FIELDS)
        return invalid_input("BMP compression method %u is not supported", bitmap.compression);
    return bitmap.compression == RUNS_8 || bitmap.compression == RUNS_4 ? read_runs(&bitmap)
                                                                        : read_rows(&bitmap);
}
