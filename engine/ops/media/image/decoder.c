/* ImageDecoder. */
#include "engine/ops/media/image/image.h"

typedef enum { PIXELS_RGB, PIXELS_BGR, PIXELS_GRAYSCALE } PixelFormat;

typedef struct {
    const char *name;
    size_t offset;
    String signature;
    Status (*decode)(Image *image); /* NULL for a format that is refused */
} Format;

#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }

static const Format formats[] = {
    {"JPEG", 0, BYTES("\xff\xd8\xff"), decode_jpeg},
    {"PNG", 0, BYTES("\x89PNG"), decode_png},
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
        op_temporary(image->call, ONNXD_UINT8, SHAPE(height, width, RGB_CHANNELS), &image->rgb),
        "an image of %lld x %lld pixels", (long long)width, (long long)height);
}

static Status decode(Image *image) {
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (image->size < format->offset + format->signature.size ||
            memcmp(image->file + format->offset, format->signature.data, format->signature.size) != 0)
            continue;
        if (!format->decode)
            return invalid_input("%s images are not supported: send JPEG, PNG, BMP or PNM", format->name);
        return format->decode(image);
    }
    return OK;
}

static Status decoder_prepare(Node *node, Compiler *compiler) {
    int *format;
    TRY(OP_PARAMS(node, compiler, format));
    return OP_CHOICE("pixel_format", ((const ImageDecoderAttrs *)node->attrs)->pixel_format, format, "RGB",
                     "BGR", "Grayscale");
}

static Status decoder_run(OpCall *call) {
    const PixelFormat format = *(const int *)call->params;
    Image image = {call, call->in[0]->u8, call->in[0]->count};
    TRY(decode(&image));
    if (!image.is_complete)
        return op_output(call, 0, SHAPE(0, 0, format == PIXELS_GRAYSCALE ? 1 : RGB_CHANNELS));
    const size_t count = image.width * image.height;
    uint8_t *pixel = image.rgb->u8;
    if (format == PIXELS_GRAYSCALE) {
        TRY(op_output(call, 0, SHAPE(image.height, image.width, 1)));
        uint8_t *gray = call->out[0]->u8;
        for (size_t i = 0; i < count;
             i++, pixel += RGB_CHANNELS) /* ITU-R BT.601 luma, in 16-bit fixed point */
            gray[i] = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
        return OK;
    }
    for (size_t i = 0; format == PIXELS_BGR && i < count; i++, pixel += RGB_CHANNELS) {
        const uint8_t red = pixel[0];
        pixel[0] = pixel[2];
        pixel[2] = red;
    }
    op_set_output(call, 0, value_retain(image.rgb));
    return OK;
}

static const OpImpl rows[] = {
    {OP_ImageDecoder, .flags = OP_VARIABLE_TIME, .prepare = decoder_prepare, .run = decoder_run},
};
OP_FAMILY(image, rows);
