/* Text in a named encoding to UTF-8, in as many pieces as it comes in. */
#ifndef SERVER_PROTOCOLS_FRAMES_ENCODING_H
#define SERVER_PROTOCOLS_FRAMES_ENCODING_H

#include "engine/runtime/buffer.h"

#include <iconv.h>

typedef struct {
    iconv_t converter; /* NULL for text that is UTF-8 already */
    const char *name;
    size_t offset;
} Transcoder;

/* `name` may be NULL, and is borrowed. */
Status transcoder_open(Transcoder *transcoder, const char *name);
/* Appends to `out`, and leaves in *text the start of a character that the next piece ends. */
Status transcoder_convert(Transcoder *transcoder, String *text, bool is_last, Buffer *out);
void transcoder_close(Transcoder *transcoder);

#endif
