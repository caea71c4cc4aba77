/* JPEG, through libjpeg-turbo. It leaves by longjmp, so all state is in a JpegDecoder that outlives the
 * setjmp.
 */
#include "engine/media/decoding.h"

#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

#define CMYK_CHANNELS 4
/* Encoders write about ten. Each may cost a pass over all pixels, however few its bytes. */
#define MOST_SCANS 100
/* What the library keeps for each sample of a row, at most: a few rows of blocks. */
#define ROW_BUFFER_BYTES 64

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that the library's pointer is also ours */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Image *image;
    uint8_t *inks;  /* one row of a CMYK file */
    size_t charged; /* for the library's own allocations */
    Status status;
} JpegDecoder;

static void on_error(j_common_ptr jpeg) {
    JpegDecoder *decoder = (JpegDecoder *)jpeg;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        decoder->status = out_of_memory();
    longjmp(decoder->escape, 1);
}

/* The library would fill the rest of a file that ends early with grey. */
static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    JpegDecoder *decoder = (JpegDecoder *)jpeg;
    decoder->status = decoder->jpeg.input_scan_number > MOST_SCANS
                          ? too_large("a JPEG may have %d scans", MOST_SCANS)
                          : image_checkpoint(decoder->image);
    if (decoder->status)
        longjmp(decoder->escape, 1);
}

/* A file of several scans is held whole, as coefficients. */
static Status charge_library(JpegDecoder *decoder) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    size_t bytes = (size_t)jpeg->image_width * jpeg->num_components * ROW_BUFFER_BYTES;
    for (int i = 0; jpeg_has_multiple_scans(jpeg) && i < jpeg->num_components; i++)
        bytes += sizeof(JBLOCK) * jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    TRY(onnxd_budget_charge(decoder->image->budget, bytes));
    decoder->charged = bytes;
    return OK;
}

/* Inks are stored inverted, as Adobe's programs write them. */
static void cmyk_to_rgb(const uint8_t *inks, uint8_t *rgb, size_t width) {
    for (size_t x = 0; x < width; x++, inks += CMYK_CHANNELS)
        for (int channel = 0; channel < RGB_CHANNELS; channel++)
            *rgb++ = (inks[channel] * inks[CMYK_CHANNELS - 1] + 127) / 255;
}

static Status read_jpeg(JpegDecoder *decoder) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    Image *image = decoder->image;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, image->file, image->size);
    jpeg_read_header(jpeg, TRUE);
    TRY(image_allocate(image, jpeg->image_width, jpeg->image_height));
    TRY(charge_library(decoder));
    if (jpeg->out_color_space == JCS_CMYK)
        TRY(onnxd_alloc(image->budget, image->width * CMYK_CHANNELS, (void *)&decoder->inks));
    else
        jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    uint8_t *inks = decoder->inks;
    for (size_t row = 0; row < image->height; row++) {
        if (jpeg_read_scanlines(jpeg, &(JSAMPROW){inks ? inks : image_row(image, row)}, 1) != 1)
            return OK;
        if (inks)
            cmyk_to_rgb(inks, image_row(image, row), image->width);
    }
    image->is_complete = true;
    return OK;
}

static Status read_guarded(JpegDecoder *decoder) {
    if (setjmp(decoder->escape))
        return decoder->status;
    return read_jpeg(decoder);
}

Status decode_jpeg(Image *image) {
    JpegDecoder decoder = {.progress.progress_monitor = on_progress, .image = image};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    Status status = read_guarded(&decoder);
    jpeg_destroy_decompress(&decoder.jpeg);
    onnxd_free(decoder.inks);
    onnxd_budget_refund(image->budget, decoder.charged);
    return status;
}
