/* Bodies in gzip's wrapper or in zlib's, which HTTP calls deflate. */
#ifndef SERVER_BASE_COMPRESSION_H
#define SERVER_BASE_COMPRESSION_H

#include "engine/runtime/buffer.h"
#include "engine/runtime/checkpoint.h"

/* Replaces a gzip, zlib or bare deflate body by what it holds; or sets `*overflows` if that is over
 * `max_size`. */
Status body_inflate(Buffer *body, size_t max_size, Checkpoint checkpoint, bool *overflows);

/* Compresses a reply piece by piece. It costs little until the first. */
typedef struct Deflater Deflater;

Status deflater_new(bool gzip, Deflater **deflater);
Status deflater_write(Deflater *deflater, String piece, bool is_last, Buffer *out);
size_t deflater_consumed(const Deflater *deflater);
/* For Content-Encoding. */
const char *deflater_coding(const Deflater *deflater);
void deflater_free(Deflater *deflater);

#endif
