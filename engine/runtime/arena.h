/* An arena: cleared metadata that is freed all at once. A zeroed Arena is ready for use. Not thread-safe. */
#ifndef ENGINE_RUNTIME_ARENA_H
#define ENGINE_RUNTIME_ARENA_H

#include "engine/runtime/error.h"
#include "engine/runtime/util.h"

typedef struct Arena {
    onnxd_budget *budget; /* borrowed; may be NULL */
    struct ArenaChunk *chunks;
    struct ArenaCleanup *cleanups;
    char *cursor;
    size_t room, bytes;
} Arena;

/* Sets *(void **)result to `count` cleared items, aligned to 16 bytes. The product is overflow-checked. */
Status arena_alloc(Arena *arena, size_t count, size_t size, void *result);
#define ARENA_NEW(arena, pointer, count) arena_alloc(arena, count, sizeof(*(pointer)), (void *)&(pointer))

Status arena_copy(Arena *arena, const void *items, size_t count, size_t size, void *result);
#define ARENA_COPY(arena, pointer, items, count) \
    arena_copy(arena, items, count, sizeof(*(pointer)), (void *)&(pointer))

/* Makes room for one more item in an array of `count` that only ever grows through this call. */
Status arena_grow(Arena *arena, size_t count, size_t size, void *array);
#define ARENA_GROW(arena, array, count) arena_grow(arena, count, sizeof(*(array)), (void *)&(array))

/* A block of its own from onnxd_alloc, uncleared, that is freed with the arena. */
Status arena_block(Arena *arena, onnxd_budget *budget, size_t count, size_t size, void *result);

/* Terminated copies. */
Status arena_text(Arena *arena, String text, const char **result);
__attribute__((format(printf, 3, 4))) Status arena_format(Arena *arena, const char **result,
                                                          const char *format, ...);

/* Calls cleanup(object) when the arena is freed, latest first, or at once if this call fails. */
Status arena_defer(Arena *arena, void (*cleanup)(void *object), void *object);

/* Leaves the arena empty and usable. */
void arena_free(Arena *arena);

#endif
