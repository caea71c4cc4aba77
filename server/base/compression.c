/* Many clients take "deflate" to mean no wrapper at all. */
#include "server/base/compression.h"
#include "server/base/common.h"

#include <zlib.h>

enum { GZIP_WRAPPER = 16, EITHER_WRAPPER = 32, MEMORY_LEVEL = 8, MOST_PER_CALL = 1 << 18, USUAL_RATIO = 4 };

/* By RFC 1952 and 1950. A bare stream that began so would have an invalid block type, or padding that is not
 * zero. */
static bool has_wrapper(const Buffer *packed) {
    const unsigned char *head = (const unsigned char *)packed->data;
    return packed->size >= 2 && ((head[0] == 0x1F && head[1] == 0x8B) ||
                                 ((head[0] & 0x0F) == Z_DEFLATED && (head[0] << 8 | head[1]) % 31 == 0));
}

/* A first piece shows the ratio. It may not last, so the step after it is bounded. */
static size_t more_room(size_t consumed, size_t left, size_t produced) {
    enum { SLACK = 1024 };
    if (!consumed)
        return smaller(USUAL_RATIO * left + SLACK, BUFFER_PIECE);
    double expected = 1.125 * (double)left * (double)produced / (double)consumed;
    size_t most = larger(produced, USUAL_RATIO * left);
    return larger((size_t)MIN(expected, (double)most), produced / 4) + SLACK;
}

static Status inflate_all(z_stream *stream, const Buffer *packed, Buffer *plain, size_t max_size,
                          Checkpoint checkpoint) {
    const Bytef *end = (const Bytef *)packed->data + packed->size;
    stream->next_in = (Bytef *)packed->data;
    for (;;) {
        TRY(checkpoint_pass(checkpoint));
        size_t left = end - stream->next_in;
        size_t wanted = plain->size + more_room(packed->size - left, left, plain->size);
        if (plain->capacity - plain->size <= BUFFER_PADDING &&
            !buffer_resize(plain, smaller(wanted, max_size + 1) + BUFFER_PADDING))
            return buffer_check(plain);
        stream->avail_in = smaller(left, MOST_PER_CALL);
        stream->next_out = (Bytef *)plain->data + plain->size;
        stream->avail_out = smaller(plain->capacity - plain->size - BUFFER_PADDING, MOST_PER_CALL);
        int result = inflate(stream, Z_NO_FLUSH);
        plain->size = (char *)stream->next_out - plain->data;
        if (plain->size > max_size || (result == Z_STREAM_END && stream->next_in == end))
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

Status body_inflate(Buffer *body, size_t max_size, Checkpoint checkpoint, bool *overflows) {
    z_stream stream = {0};
    Buffer plain = {body->budget};
    TRY(buffer_terminate(body));
    if (inflateInit2(&stream, has_wrapper(body) ? MAX_WBITS + EITHER_WRAPPER : -MAX_WBITS) != Z_OK)
        return out_of_memory();
    Status error = inflate_all(&stream, body, &plain, max_size, checkpoint);
    *overflows = plain.size > max_size;
    inflateEnd(&stream);
    buffer_free(body);
    *body = plain;
    return error;
}

struct Deflater {
    z_stream stream;
    bool gzip, started;
};

Status deflater_new(bool gzip, Deflater **deflater) {
    if (!(*deflater = calloc(1, sizeof **deflater)))
        return out_of_memory();
    (*deflater)->gzip = gzip;
    return OK;
}

Status deflater_write(Deflater *deflater, String piece, bool is_last, Buffer *out) {
    z_stream *stream = &deflater->stream;
    if (!deflater->started &&
        deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + deflater->gzip * GZIP_WRAPPER,
                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return out_of_memory();
    deflater->started = true;
    stream->next_in = (Bytef *)piece.data;
    stream->avail_in = piece.size;
    do {
        if (!(stream->next_out = (Bytef *)buffer_reserve(out, piece.size / 2 + 256)))
            return buffer_check(out);
        stream->avail_out = out->capacity - out->size;
        if (deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR)
            return internal_error("zlib failed");
        out->size = out->capacity - stream->avail_out;
    } while (!stream->avail_out);
    return OK;
}

size_t deflater_consumed(const Deflater *deflater) {
    return deflater->stream.total_in;
}

const char *deflater_coding(const Deflater *deflater) {
    return deflater->gzip ? "gzip" : "deflate";
}

void deflater_free(Deflater *deflater) {
    if (deflater && deflater->started)
        deflateEnd(&deflater->stream);
    free(deflater);
}
