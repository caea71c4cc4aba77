/* Bodies in gzip's wrapper or in zlib's, which HTTP calls deflate. Many clients take that word
 * to mean no wrapper at all. */
#include "server/codec/codec.h"

#include <zlib.h>

enum { GZIP_WRAPPER = 16, EITHER_WRAPPER = 32, MEMORY_LEVEL = 8, MOST_PER_CALL = 1 << 30, USUAL_RATIO = 4 };

/* By RFC 1952 and 1950. A bare stream that began so would have an invalid block type, or padding that is not
 * zero. */
static bool has_wrapper(const Buffer *packed) {
    const unsigned char *head = (const unsigned char *)packed->data;
    return packed->size >= 2 && ((head[0] == 0x1F && head[1] == 0x8B) ||
                                 ((head[0] & 0x0F) == Z_DEFLATED && (head[0] << 8 | head[1]) % 31 == 0));
}

static Status inflate_all(z_stream *stream, const Buffer *packed, Buffer *plain, size_t max_size) {
    const Bytef *end = (const Bytef *)packed->data + packed->size;
    stream->next_in = (Bytef *)packed->data;
    for (;;) {
        size_t wanted = larger(2 * plain->size, USUAL_RATIO * packed->size + 1024);
        if (plain->capacity - plain->size <= BUFFER_PADDING &&
            !buffer_resize(plain, smaller(wanted, max_size + 1) + BUFFER_PADDING))
            return buffer_check(plain);
        stream->avail_in = smaller(end - stream->next_in, MOST_PER_CALL);
        stream->next_out = (Bytef *)plain->data + plain->size;
        stream->avail_out = smaller(plain->capacity - plain->size - BUFFER_PADDING, MOST_PER_CALL);
        int result = inflate(stream, Z_NO_FLUSH);
        plain->size = (char *)stream->next_out - plain->data;
        if (plain->size > max_size)
            return onnxd_error_new(ONNXD_TOO_LARGE, "the body inflates to more than %zu MiB (--max-body-mb)",
                                   max_size / MIB);
        if (result == Z_STREAM_END && stream->next_in == end)
            return NULL;
        if (result == Z_STREAM_END && has_wrapper(packed)) /* gzip files may be joined end to end */
            inflateReset(stream);
        else if (result == Z_MEM_ERROR)
            return out_of_memory();
        else if (result != Z_OK)
            return invalid_input("the body is not compressed as its Content-Encoding says: %s",
                                 stream->msg
                                     ?: (result == Z_STREAM_END ? "bytes follow its end" : "it ends early"));
    }
}

Status body_inflate(Buffer *body, size_t max_size) {
    z_stream stream = {0};
    Buffer plain = {body->budget};
    TRY(buffer_terminate(body));
    if (inflateInit2(&stream, has_wrapper(body) ? MAX_WBITS + EITHER_WRAPPER : -MAX_WBITS) != Z_OK)
        return out_of_memory();
    Status error = inflate_all(&stream, body, &plain, max_size);
    inflateEnd(&stream);
    buffer_free(body);
    *body = plain;
    return error;
}

static Status deflate_all(z_stream *stream, const Buffer *plain, Buffer *packed) {
    if (!buffer_resize(packed, deflateBound(stream, plain->size)))
        return buffer_check(packed);
    stream->next_in = (Bytef *)plain->data;
    stream->next_out = (Bytef *)packed->data;
    int result = Z_OK;
    while (result == Z_OK) {
        size_t left = plain->size - stream->total_in;
        stream->avail_in = smaller(left, MOST_PER_CALL);
        stream->avail_out = smaller(packed->capacity - stream->total_out, MOST_PER_CALL);
        result = deflate(stream, left <= MOST_PER_CALL ? Z_FINISH : Z_NO_FLUSH);
    }
    packed->size = stream->total_out;
    return result == Z_STREAM_END ? NULL : onnxd_error_new(ONNXD_INTERNAL, "zlib failed with %d", result);
}

Status body_deflate(Buffer *body, bool gzip) {
    z_stream stream = {0};
    Buffer packed = {body->budget};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + gzip * GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return out_of_memory();
    Status error = deflate_all(&stream, body, &packed);
    deflateEnd(&stream);
    buffer_free(body);
    *body = packed;
    return error;
}
