/* Still WebP images, through libwebp. */
#include "engine/media/decoding.h"

#include <webp/decode.h>

/* How much of the file the library is given between two checkpoints. */
#define PIECE_BYTES ((size_t)64 << 10)
/* What it allocates itself. It holds lossless pixels and transparency whole, and otherwise a few rows. */
#define WHOLE_PIXEL_BYTES 5
#define COLUMN_BYTES 256

enum { WEBP_LOSSY = 1 };

static Status read_pixels(Image *image) {
    WebPIDecoder *decoder =
        WebPINewRGB(MODE_RGB, image->rgb->u8, image->rgb->count, (int)image->width * RGB_CHANNELS);
    if (!decoder)
        return out_of_memory();
    VP8StatusCode code = VP8_STATUS_SUSPENDED;
    Status status = OK;
    for (size_t given = 0; status == OK && code == VP8_STATUS_SUSPENDED && given < image->size;) {
        given = MIN(given + PIECE_BYTES, image->size);
        code = WebPIUpdate(decoder, image->file, given);
        status = code == VP8_STATUS_OUT_OF_MEMORY ? out_of_memory() : image_checkpoint(image);
    }
    WebPIDelete(decoder);
    image->is_complete = code == VP8_STATUS_OK;
    return status;
}

Status decode_webp(Image *image) {
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(image->file, image->size, &features) != VP8_STATUS_OK)
        return OK;
    if (features.has_animation)
        return image_refusal("animated WebP");
    TRY(image_allocate(image, features.width, features.height));
    const bool held_whole = features.format != WEBP_LOSSY || features.has_alpha;
    const size_t charge =
        image->width * (COLUMN_BYTES + (held_whole ? image->height * WHOLE_PIXEL_BYTES : 0));
    TRY(onnxd_budget_charge(image->budget, charge));
    Status status = read_pixels(image);
    onnxd_budget_refund(image->budget, charge);
    return status;
}
