/* ImageDecoder. */
#include "engine/media/image.h"
#include "engine/ops/op.h"

typedef enum { PIXELS_RGB, PIXELS_BGR, PIXELS_GRAYSCALE } PixelFormat;

static Status decoder_prepare(Node *node, Compiler *compiler) {
    int *format;
    TRY(OP_PARAMS(node, compiler, format));
    return OP_CHOICE("pixel_format", ((const ImageDecoderAttrs *)node->attrs)->pixel_format, format, "RGB",
                     "BGR", "Grayscale");
}

static Status pass_checkpoint(void *call) {
    return op_checkpoint(call);
}

/* ITU-R BT.601 luma, in 16-bit fixed point. */
static Status output_gray(OpCall *call, const Value *rgb) {
    TRY(op_output(call, 0, SHAPE(rgb->shape.dims[0], rgb->shape.dims[1], 1)));
    const uint8_t *pixel = rgb->u8;
    uint8_t *gray = call->out[0]->u8;
    for (size_t i = 0; i < rgb->count / RGB_CHANNELS; i++, pixel += RGB_CHANNELS)
        gray[i] = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
    return OK;
}

static void swap_red_and_blue(const Value *rgb) {
    for (uint8_t *pixel = rgb->u8, *end = pixel + rgb->count; pixel < end; pixel += RGB_CHANNELS) {
        const uint8_t red = pixel[0];
        pixel[0] = pixel[2];
        pixel[2] = red;
    }
}

static Status decoder_run(OpCall *call) {
    const PixelFormat format = *(const int *)call->params;
    Value *rgb;
    TRY(image_decode(call->in[0]->u8, call->in[0]->count, (ImageLimits){0}, call->budget,
                     (Checkpoint){pass_checkpoint, call}, &rgb));
    if (!rgb)
        return op_output(call, 0, SHAPE(0, 0, format == PIXELS_GRAYSCALE ? 1 : RGB_CHANNELS));
    if (format == PIXELS_GRAYSCALE) {
        Status status = output_gray(call, rgb);
        value_release(rgb);
        return status;
    }
    if (format == PIXELS_BGR)
        swap_red_and_blue(rgb);
    op_set_output(call, 0, rgb);
    return OK;
}

static const OpImpl rows[] = {
    {OP_ImageDecoder, .flags = OP_VARIABLE_TIME, .prepare = decoder_prepare, .run = decoder_run},
};
OP_FAMILY(image, rows);
