#include "engine/media/orientation.h"
#include "engine/media/signature.h"

typedef struct {
    const char *name;
    FileSignature signature;
    Status (*decode)(Image *image); /* NULL for a format that is refused */
    String (*find_exif)(const Image *image);
} Format;

static const Format formats[] = {
    {"JPEG", SIGNATURE(0, "\xff\xd8\xff"), decode_jpeg, exif_in_jpeg},
    {"PNG", SIGNATURE(0, "\x89PNG"), decode_png, exif_in_png},
    {"WebP", SIGNATURE(8, "WEBP"), decode_webp, exif_in_webp},
    {"BMP", SIGNATURE(0, "BM"), decode_bmp},
    {"PNM", SIGNATURE(0, "P1"), decode_pnm},
    {"PNM", SIGNATURE(0, "P2"), decode_pnm},
    {"PNM", SIGNATURE(0, "P3"), decode_pnm},
    {"PNM", SIGNATURE(0, "P4"), decode_pnm},
    {"PNM", SIGNATURE(0, "P5"), decode_pnm},
    {"PNM", SIGNATURE(0, "P6"), decode_pnm},
    {"TIFF", SIGNATURE(0, "II*\0")},
    {"TIFF", SIGNATURE(0, "MM\0*")},
    {"TIFF", SIGNATURE(0, "II+\0")},
    {"TIFF", SIGNATURE(0, "MM\0+")},
    {"GIF", SIGNATURE(0, "GIF8")},
    {"AVIF", SIGNATURE(4, "ftypavi")},
    {"HEIC", SIGNATURE(4, "ftyphe")},
    {"HEIF", SIGNATURE(4, "ftypmif1")},
    {"HEIF", SIGNATURE(4, "ftypmsf1")},
    {"JPEG XL", SIGNATURE(0, "\xff\x0a")},
    {"JPEG XL", SIGNATURE(4, "JXL \r\n")},
    {"JPEG 2000", SIGNATURE(4, "jP  \r\n")},
    {"JPEG 2000", SIGNATURE(0, "\xff\x4f\xff\x51")},
};

static Status check_limits(ImageLimits limits, double width, double height) {
    if (limits.most_pixels && width * height > (double)limits.most_pixels)
        return too_large("the limit is %lld pixels", (long long)limits.most_pixels);
    if (limits.most_elongation && MAX(width, height) > MIN(width, height) * (double)limits.most_elongation)
        return too_large("one side may be at most %lld times the other", (long long)limits.most_elongation);
    return OK;
}

Status image_allocate(Image *image, int64_t width, int64_t height) {
    image->width = width;
    image->height = height;
    Status status = check_limits(image->limits, (double)width, (double)height);
    if (status == OK)
        status = tensor_new(image->budget, ONNXD_UINT8, SHAPE(height, width, RGB_CHANNELS), &image->rgb);
    if (status == OK && image->orientation &&
        !(status = onnxd_budget_charge(image->budget, image->rgb->count)))
        onnxd_budget_refund(image->budget, image->rgb->count);
    return onnxd_error_wrap(status, "an image of %lld x %lld pixels", (long long)width, (long long)height);
}

static Status decode(Image *image, const Format *format) {
    if (!format->decode)
        return image_refusal(format->name);
    image->orientation = format->find_exif ? exif_orientation(format->find_exif(image)) : 0;
    TRY(format->decode(image));
    return image->is_complete && image->orientation ? image_turn_upright(image) : OK;
}

/* NULL if there is none. */
static const Format *format_of(const uint8_t *file, size_t size) {
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (has_signature(file, size, format->signature))
            return format;
    return NULL;
}

const char *image_format_name(const uint8_t *file, size_t size) {
    const Format *format = format_of(file, size);
    return format ? format->name : NULL;
}

Status image_decode(const uint8_t *file, size_t size, ImageLimits limits, onnxd_budget *budget,
                    Checkpoint checkpoint, Value **rgb) {
    const Format *format = format_of(file, size);
    Image image = {file, size, limits, budget, checkpoint};
    Status status = format ? decode(&image, format) : OK;
    *rgb = status == OK && image.is_complete ? image.rgb : NULL;
    if (!*rgb)
        value_release(image.rgb);
    return status;
}
