#include "engine/runtime/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum { SMALLEST_CAPACITY = 448 };

bool buffer_resize(Buffer *buffer, size_t capacity) {
    void *data = NULL;
    if (capacity <= buffer->capacity)
        return true;
    if (buffer->error || (buffer->error = onnxd_alloc(buffer->budget, capacity, &data))) {
        buffer->capacity = buffer->size;
        return false;
    }
    if (buffer->size)
        memcpy(data, buffer->data, buffer->size);
    onnxd_free(buffer->data);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

static void spill(Buffer *buffer) {
    if ((buffer->error = buffer->spill(buffer)))
        buffer->capacity = buffer->size;
    else
        buffer_resize(buffer, BUFFER_PIECE);
}

char *buffer_grow(Buffer *buffer, size_t bytes) {
    if (buffer->spill && !buffer->error && buffer->size >= BUFFER_PIECE / 2)
        spill(buffer);
    size_t needed = buffer->size + MIN(bytes, SIZE_MAX / 2);
    if (needed > buffer->capacity || !buffer->data)
        buffer_resize(buffer, MAX(needed, MAX(buffer->capacity * 2, (size_t)SMALLEST_CAPACITY)));
    return buffer->error ? NULL : buffer->data + buffer->size;
}

void buffer_format(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = size > 0 ? buffer_reserve(buffer, (size_t)size + 1) : NULL;
    if (!room)
        return;
    va_start(arguments, format);
    buffer->size += vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

Status buffer_check(Buffer *buffer) {
    Status error = buffer->error;
    buffer->error = NULL;
    return error;
}

Status buffer_terminate(Buffer *buffer) {
    if (buffer_resize(buffer, buffer->size + BUFFER_PADDING))
        memset(buffer->data + buffer->size, 0, BUFFER_PADDING);
    return buffer_check(buffer);
}

void buffer_free(Buffer *buffer) {
    onnxd_free(buffer->data);
    onnxd_error_free(buffer->error);
    *buffer = (Buffer){buffer->budget, .spill = buffer->spill};
}
