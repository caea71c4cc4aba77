#include "engine/media/orientation.h"

typedef struct {
    const char *name;
    size_t offset;
    String signature;
    Status (*decode)(Image *image); /* NULL for a format that is refused */
    String (*find_exif)(const Image *image);
} Format;

#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }

static const Format formats[] = {
    {"JPEG", 0, BYTES("\xff\xd8\xff"), decode_jpeg, exif_in_jpeg},
    {"PNG", 0, BYTES("\x89PNG"), decode_png, exif_in_png},
    {"BMP", 0, BYTES("BM"), decode_bmp},
    {"PNM", 0, BYTES("P"), decode_pnm},
    {"TIFF", 0, BYTES("II*\0")},
    {"TIFF", 0, BYTES("MM\0*")},
    {"TIFF", 0, BYTES("II+\0")},
    {"TIFF", 0, BYTES("MM\0+")},
    {"WebP", 8, BYTES("WEBP")},
    {"JPEG 2000", 4, BYTES("jP  \r\n")},
    {"JPEG 2000", 0, BYTES("\xff\x4f\xff\x51")},
};

Status image_allocate(Image *image, int64_t width, int64_t height) {
    image->width = width;
    image->height = height;
    return onnxd_error_wrap(
        tensor_new(image->budget, ONNXD_UINT8, SHAPE(height, width, RGB_CHANNELS), &image->rgb),
        "an image of %lld x %lld pixels", (long long)width, (long long)height);
}

static Status decode(Image *image, const Format *format) {
    if (!format->decode)
        return invalid_input("%s images are not supported: send JPEG, PNG, BMP or PNM", format->name);
    TRY(format->decode(image));
    return image->is_complete && format->find_exif ? image_turn_upright(image, format->find_exif(image)) : OK;
}

/* NULL if there is none. */
static const Format *format_of(const uint8_t *file, size_t size) {
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (size >= format->offset + format->signature.size &&
            memcmp(file + format->offset, format->signature.data, format->signature.size) == 0)
            return format;
    return NULL;
}

Status image_decode(const uint8_t *file, size_t size, onnxd_budget *budget, Checkpoint checkpoint,
                    Value **rgb) {
    const Format *format = format_of(file, size);
    Image image = {file, size, budget, checkpoint};
    Status status = format ? decode(&image, format) : OK;
    *rgb = status == OK && image.is_complete ? image.rgb : NULL;
    if (!*rgb)
        value_release(image.rgb);
    return status;
}
