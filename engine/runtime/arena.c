#include "engine/runtime/arena.h"

#include "engine/runtime/memory.h"
#include "kernels/isa/sanitizer.h"

#include <stdarg.h>
#include <stdio.h>

#define ITEM_ALIGNMENT 16
#define FIRST_CHUNK ((size_t)768)
#define LARGEST_CHUNK ((size_t)64 << 10)

typedef struct ArenaChunk {
    _Alignas(ITEM_ALIGNMENT) struct ArenaChunk *next;
} ArenaChunk;

typedef struct ArenaCleanup {
    void (*cleanup)(void *object);
    void *object;
    struct ArenaCleanup *next;
} ArenaCleanup;

static Status add_chunk(Arena *arena, size_t size, void *result) {
    ArenaChunk *chunk;
    TRY(onnxd_alloc(arena->budget, sizeof *chunk + size, (void **)&chunk));
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->bytes += size;
    *(void **)result = chunk + 1;
    POISON(chunk + 1, size);
    return OK;
}

static Status take_room(Arena *arena, size_t bytes, void *result) {
    if (bytes > arena->room) {
        const size_t chunk = CLAMP(arena->bytes / 2, FIRST_CHUNK, LARGEST_CHUNK - sizeof(ArenaChunk));
        if (bytes > chunk / 2)
            return add_chunk(arena, bytes, result);
        TRY(add_chunk(arena, chunk, (void *)&arena->cursor));
        arena->room = chunk;
    }
    *(void **)result = arena->cursor;
    arena->cursor += bytes;
    arena->room -= bytes;
    return OK;
}

static Status reserve(Arena *arena, size_t count, size_t size, void *result) {
    size_t bytes;
    TRY(memory_bytes(count, size, &bytes));
    TRY(take_room(arena, ROUND_UP(MAX(bytes, (size_t)1) + GUARD_BYTES(8), ITEM_ALIGNMENT), result));
    UNPOISON(*(void **)result, bytes);
    return OK;
}

Status arena_alloc(Arena *arena, size_t count, size_t size, void *result) {
    TRY(reserve(arena, count, size, result));
    memset(*(void **)result, 0, count * size);
    return OK;
}

Status arena_copy(Arena *arena, const void *items, size_t count, size_t size, void *result) {
    TRY(reserve(arena, count, size, result));
    if (count)
        memcpy(*(void **)result, items, count * size);
    return OK;
}

/* The capacity is implied: the next power of two. */
Status arena_grow(Arena *arena, size_t count, size_t size, void *array) {
    if (count & (count - 1))
        return OK;
    void *grown;
    TRY(arena_alloc(arena, count ? 2 * count : 1, size, (void *)&grown));
    if (count)
        memcpy(grown, *(void **)array, count * size);
    *(void **)array = grown;
    return OK;
}

Status arena_block(Arena *arena, onnxd_budget *budget, size_t count, size_t size, void *result) {
    size_t bytes;
    TRY(memory_bytes(count, size, &bytes));
    TRY(onnxd_alloc(budget, bytes, result));
    return arena_defer(arena, onnxd_free, *(void **)result);
}

Status arena_text(Arena *arena, String text, const char **result) {
    char *copy;
    TRY(ARENA_NEW(arena, copy, text.size + 1));
    if (text.size)
        memcpy(copy, text.data, text.size);
    *result = copy;
    return OK;
}

Status arena_format(Arena *arena, const char **result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text;
    TRY(ARENA_NEW(arena, text, MAX(size, (size_t)1)));
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    *result = text;
    return OK;
}

Status arena_defer(Arena *arena, void (*cleanup)(void *object), void *object) {
    ArenaCleanup *entry;
    Status status = ARENA_NEW(arena, entry, 1);
    if (status) {
        cleanup(object);
        return status;
    }
    *entry = (ArenaCleanup){cleanup, object, arena->cleanups};
    arena->cleanups = entry;
    return OK;
}

void arena_free(Arena *arena) {
    for (const ArenaCleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->cleanup(entry->object);
    ArenaChunk *chunk = arena->chunks;
    *arena = (Arena){.budget = arena->budget};
    while (chunk) {
        ArenaChunk *next = chunk->next;
        onnxd_free(chunk);
        chunk = next;
    }
}
