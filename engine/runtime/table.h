/* A hash table from byte strings to pointers, in an arena. Keys are borrowed. A zeroed Table is empty.
 * Any number of threads may look up while none inserts. */
#ifndef ENGINE_RUNTIME_TABLE_H
#define ENGINE_RUNTIME_TABLE_H

#include "engine/runtime/arena.h"

typedef struct {
    struct TableEntry *entries;
    size_t capacity, count;
} Table;

/* NULL if absent. */
void *table_get(const Table *table, String key);
/* Replaces any earlier item of that key. `item` is not NULL. */
Status table_put(Table *table, Arena *arena, String key, const void *item);

/* It differs from process to process. */
uint64_t hash_bytes(const void *bytes, size_t size);

#endif
