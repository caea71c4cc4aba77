/* Open addressing with linear probing, at most half full. */
#include "engine/runtime/table.h"

typedef struct TableEntry {
    String key;
    const void *item; /* NULL in a free slot */
} TableEntry;

static uint64_t mix(uint64_t hash, uint64_t word) {
    const unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
    const unsigned char *cursor = bytes;
    uint64_t hash = mix(0x243f6a8885a308d3U, size), word;
    for (; size >= sizeof word; size -= sizeof word, cursor += sizeof word) {
        memcpy(&word, cursor, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    for (size_t i = 0; i < size; i++)
        word |= (uint64_t)cursor[i] << (8 * i);
    return mix(hash, word);
}

static TableEntry *find_slot(const Table *table, String key) {
    const size_t mask = table->capacity - 1;
    size_t slot = hash_bytes(key.data, key.size) & mask;
    while (table->entries[slot].item && !string_equal(table->entries[slot].key, key))
        slot = (slot + 1) & mask;
    return &table->entries[slot];
}

void *table_get(const Table *table, String key) {
    return table->count ? (void *)find_slot(table, key)->item : NULL;
}

static Status grow(Table *table, Arena *arena) {
    Table grown = {.capacity = MAX(2 * table->capacity, (size_t)16), .count = table->count};
    TRY(ARENA_NEW(arena, grown.entries, grown.capacity));
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].item)
            *find_slot(&grown, table->entries[i].key) = table->entries[i];
    *table = grown;
    return OK;
}

Status table_put(Table *table, Arena *arena, String key, const void *item) {
    if (2 * (table->count + 1) > table->capacity)
        TRY(grow(table, arena));
    TableEntry *entry = find_slot(table, key);
    table->count += !entry->item;
    *entry = (TableEntry){key, item};
    return OK;
}
