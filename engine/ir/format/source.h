/* Bytes that are read by offset: a message in memory, or a file seen through a small window.
 *
 * A file may change while it is read, so nothing learnt in one pass over it is trusted in the next. */
#ifndef ENGINE_IR_FORMAT_SOURCE_H
#define ENGINE_IR_FORMAT_SOURCE_H

#include "engine/runtime/error.h"
#include "engine/runtime/util.h"

typedef struct {
    const uint8_t *window; /* the bytes from `window_begin` to `window_end` */
    uint64_t window_begin, window_end, size;
    uint8_t *buffer; /* a file's window; NULL for memory, and for a source that is closed */
    int file;
} Source;

/* Part of a source. Reading moves `at`. */
typedef struct {
    Source *source;
    uint64_t at, end;
} Span;

static inline Source source_of_memory(const void *bytes, size_t size) {
    return (Source){.window = bytes, .window_end = size, .size = size};
}

/* Opens a regular file; anything else is refused without blocking. */
Status source_open(const char *path, Source *source);
void source_close(Source *source);

static inline Span source_span(Source *source) {
    return (Span){source, 0, source->size};
}

static inline size_t span_size(Span span) {
    return span.end - span.at;
}

/* Moves a file's window to `offset`. */
Status source_seek(Source *source, uint64_t offset);

#define SPAN_PEEK_LIMIT 4096

/* The first `count` bytes of the span, or all if it has fewer. They last until the source is next read. */
static inline Status span_peek(Span span, size_t count, const uint8_t **bytes) {
    Source *source = span.source;
    if (span.at < source->window_begin || MIN(span.at + count, span.end) > source->window_end)
        TRY(source_seek(source, span.at));
    *bytes = source->window + (span.at - source->window_begin);
    return OK;
}

/* A large part of a file goes straight to `target`, not through the window. */
Status span_copy(Span span, void *target);
/* With a terminator. A NUL inside is refused. */
Status span_copy_name(Span span, char *name);

#endif
