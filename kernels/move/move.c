#include "kernels/move/move.h"

#include "kernels/vector/vector.h"

#include <string.h>

#define SIZED static inline __attribute__((always_inline)) void

/* With a constant size, each memcpy in `function` becomes one load and one store. */
#define CALL_SIZED(function, size, ...)          \
    switch (size) {                              \
    case 1: function(1, __VA_ARGS__); break;     \
    case 2: function(2, __VA_ARGS__); break;     \
    case 4: function(4, __VA_ARGS__); break;     \
    case 8: function(8, __VA_ARGS__); break;     \
    case 16: function(16, __VA_ARGS__); break;   \
    default: function(size, __VA_ARGS__); break; \
    }

/* A loop over fewer elements than this costs more to start than to run. */
#define SHORT_LOOP 8

SIZED fill_row(size_t size, const char *restrict element, char *restrict target, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * (int64_t)size, element, size);
}

SIZED move_rows(size_t size, MoveAxis rows, MoveAxis columns, const char *source, char *target) {
    const bool dense_target = columns.target_stride == (int64_t)size;
    for (int64_t row = 0; row < rows.count; row++) {
        const char *from = source + row * rows.source_stride;
        char *to = target + row * rows.target_stride;
        if (dense_target && columns.source_stride == (int64_t)size) {
            memcpy(to, from, columns.count * size);
        } else if (dense_target && columns.source_stride == 0) {
            fill_row(size, from, to, columns.count);
        } else {
#pragma GCC unroll 4
            for (int64_t i = 0; i < columns.count; i++)
                memcpy(to + i * columns.target_stride, from + i * columns.source_stride, size);
        }
    }
}

static bool is_word_transpose(size_t size, MoveAxis rows, MoveAxis columns, const char *source,
                              const char *target) {
    const uintptr_t addresses = (uintptr_t)source | (uintptr_t)target | (uintptr_t)columns.source_stride |
                                (uintptr_t)rows.target_stride;
    return size == 4 && rows.source_stride == 4 && columns.target_stride == 4 && columns.source_stride > 0 &&
           rows.count >= SHORT_LOOP && columns.count >= SHORT_LOOP && addresses % 4 == 0;
}

void move_plane(size_t size, MoveAxis rows, MoveAxis columns, const char *source, char *target) {
    if (is_word_transpose(size, rows, columns, source, target)) {
        vector_kernels()->transpose((const float *)source, columns.source_stride / 4, (float *)target,
                                    rows.target_stride / 4, columns.count, rows.count);
        return;
    }
    const bool swap = columns.count < SHORT_LOOP && rows.count > columns.count;
    CALL_SIZED(move_rows, size, swap ? columns : rows, swap ? rows : columns, source, target)
}

SIZED gather(size_t size, const char *source, const int64_t *positions, int64_t stride, int64_t step,
             char *target, size_t count) {
    if (stride == (int64_t)size && !step) {
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++)
            memcpy(target + i * size, source + positions[i] * (int64_t)size, size);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy(target + i * size, source + positions[i] * stride + (int64_t)i * step, size);
}

void move_gather(size_t size, const char *source, const int64_t *positions, int64_t stride, int64_t step,
                 char *target,
                 size_t count){CALL_SIZED(gather, size, source, positions, stride, step, target, count)}

SIZED scatter(size_t size, const char *source, const int64_t *positions, char *target, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(target + positions[i] * size, source + i * size, size);
}

void move_scatter(size_t size, const char *source, const int64_t *positions, char *target, size_t count) {
    CALL_SIZED(scatter, size, source, positions, target, count)
}
