/* PNG, through libpng. It leaves by longjmp, so all state is in a PngDecoder that outlives the setjmp. */
#include "engine/media/decoding.h"

#include <png.h>

typedef struct {
    Image *image;
    size_t offset;
    png_structp png;
    png_infop info;
    Status refusal; /* the allocator's first */
} PngDecoder;

static void on_error(png_structp png, png_const_charp message) {
    (void)message;
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static png_voidp allocate(png_structp png, png_alloc_size_t size) {
    PngDecoder *decoder = png_get_mem_ptr(png);
    void *memory = NULL;
    if (!decoder->refusal)
        decoder->refusal = onnxd_alloc(decoder->image->budget, size, &memory);
    return decoder->refusal ? NULL : memory;
}

static void release(png_structp png, png_voidp memory) {
    (void)png;
    onnxd_free(memory);
}

static void read_bytes(png_structp png, png_bytep target, size_t count) {
    PngDecoder *decoder = png_get_io_ptr(png);
    if (count > decoder->image->size - decoder->offset)
        png_longjmp(png, 1);
    memcpy(target, decoder->image->file + decoder->offset, count);
    decoder->offset += count;
}

static Status read_png(PngDecoder *decoder) {
    png_structp png = decoder->png;
    Image *image = decoder->image;
    png_set_read_fn(png, decoder, read_bytes);
    /* Skips every optional chunk, so that no compressed text or profile is inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, decoder->info);
    TRY(image_allocate(image, png_get_image_width(png, decoder->info),
                       png_get_image_height(png, decoder->info)));
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, decoder->info);
    if (png_get_rowbytes(png, decoder->info) != image->width * RGB_CHANNELS)
        return OK;
    for (int pass = 0; pass < passes; pass++) {
        for (size_t row = 0; row < image->height; row++) {
            png_read_row(png, image_row(image, row), NULL);
            TRY(image_checkpoint(image));
        }
    }
    image->is_complete = true;
    return OK;
}

static Status read_guarded(PngDecoder *decoder) {
    if (setjmp(png_jmpbuf(decoder->png)))
        return OK;
    return read_png(decoder);
}

Status decode_png(Image *image) {
    PngDecoder decoder = {image};
    decoder.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning, &decoder,
                                           allocate, release);
    decoder.info = png_create_info_struct(decoder.png);
    Status status = decoder.info ? read_guarded(&decoder) : OK;
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    return error_join(decoder.refusal, status);
}
