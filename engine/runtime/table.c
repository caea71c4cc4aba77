/* Open addressing with linear probing, at most half full. */
#include "engine/runtime/table.h"

#include <sys/random.h>

/* With its hash at hand, a key is read only when it is found: in a large table each read misses the cache. */
typedef struct TableEntry {
    const char *key;
    uint32_t size, hash;
    const void *item; /* NULL in a free slot */
} TableEntry;

/* Secret, or a file could have keys that all collide. */
static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void) {
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) != sizeof seed)
        seed = (uintptr_t)&seed;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    const unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
    const unsigned char *cursor = bytes;
    uint64_t hash = mix(seed, size), word;
    for (; size >= sizeof word; size -= sizeof word, cursor += sizeof word) {
        memcpy(&word, cursor, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    for (size_t i = 0; i < size; i++)
        word |= (uint64_t)cursor[i] << (8 * i);
    return mix(hash, word);
}

static bool holds(const TableEntry *entry, String key, uint32_t hash) {
    return entry->hash == hash && string_equal((String){entry->key, entry->size}, key);
}

static TableEntry *find_slot(const Table *table, String key, uint32_t hash) {
    const size_t mask = table->capacity - 1;
    size_t slot = hash & mask;
    while (table->entries[slot].item && !holds(&table->entries[slot], key, hash))
        slot = (slot + 1) & mask;
    return &table->entries[slot];
}

void *table_get(const Table *table, String key) {
    return table->count ? (void *)find_slot(table, key, (uint32_t)hash_bytes(key.data, key.size))->item
                        : NULL;
}

static Status grow(Table *table, Arena *arena) {
    Table grown = {.capacity = MAX(2 * table->capacity, (size_t)16), .count = table->count};
    TRY(ARENA_NEW(arena, grown.entries, grown.capacity));
    for (size_t i = 0; i < table->capacity; i++) {
        const TableEntry entry = table->entries[i];
        if (entry.item)
            *find_slot(&grown, (String){entry.key, entry.size}, entry.hash) = entry;
    }
    *table = grown;
    return OK;
}

Status table_put(Table *table, Arena *arena, String key, const void *item) {
    if (key.size > UINT32_MAX)
        return too_large("a name of %zu bytes is too long", key.size);
    if (2 * (table->count + 1) > table->capacity)
        TRY(grow(table, arena));
    const uint32_t hash = (uint32_t)hash_bytes(key.data, key.size);
    TableEntry *entry = find_slot(table, key, hash);
    table->count += !entry->item;
    *entry = (TableEntry){key.data, (uint32_t)key.size, hash, item};
    return OK;
}
