/* Growing bytes, charged to a budget. The first failure sticks and makes later appends do nothing, so a
 * writer checks once, at its end. */
#ifndef ENGINE_RUNTIME_BUFFER_H
#define ENGINE_RUNTIME_BUFFER_H

#include "engine/runtime/error.h"
#include "engine/runtime/util.h"

typedef struct Buffer {
    onnxd_budget *budget; /* or NULL */
    char *data;           /* from onnxd_alloc */
    size_t size, capacity;
    Status error;
    /* Or NULL. Takes the contents away in place of growing beyond about BUFFER_PIECE. A writer of such a
     * buffer may look back only at what it has just appended. */
    Status (*spill)(struct Buffer *buffer);
} Buffer;

#define BUFFER_PIECE ((size_t)256 << 10)

/* Zero bytes that buffer_terminate puts after the contents, so that scanners need no bounds checks. */
enum { BUFFER_PADDING = 16 };

/* Makes the capacity at least `capacity`, and no more than that. */
bool buffer_resize(Buffer *buffer, size_t capacity);
char *buffer_grow(Buffer *buffer, size_t bytes);

/* Room for `bytes` after the contents, or NULL. Add what you write to `size`. */
static inline char *buffer_reserve(Buffer *buffer, size_t bytes) {
    return bytes < buffer->capacity - buffer->size ? buffer->data + buffer->size : buffer_grow(buffer, bytes);
}

static inline void buffer_append(Buffer *buffer, const void *data, size_t size) {
    char *room = size ? buffer_reserve(buffer, size) : NULL;
    if (room) {
        memcpy(room, data, size);
        buffer->size += size;
    }
}

static inline void buffer_text(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_char(Buffer *buffer, char c) {
    buffer_append(buffer, &c, 1);
}

__attribute__((format(printf, 2, 3))) void buffer_format(Buffer *buffer, const char *format, ...);
/* Hands over the failure, if there was one. The contents are then incomplete. */
Status buffer_check(Buffer *buffer);
/* Adds the padding, which `size` does not count, and does buffer_check. */
Status buffer_terminate(Buffer *buffer);
/* Leaves it empty and usable. */
void buffer_free(Buffer *buffer);

#endif
