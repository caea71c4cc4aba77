/* The tokens of short words that were seen lately: the one part of a tokenizer that is written after loading.
 *
 * There is no lock. The version in the header of an entry is odd while a thread writes it, and a reader that
 * finds the header changed has a miss. */
#ifndef ENGINE_TEXT_TOKENIZER_WORD_CACHE_H
#define ENGINE_TEXT_TOKENIZER_WORD_CACHE_H

#include "engine/text/tokenizer/word_model.h"

#include <stdatomic.h>

enum { LONGEST_CACHED_WORD = 24, MOST_CACHED_TOKENS = 8 };
/* A header is the version, the number of tokens and the tag. A token is its id, start and end. */
enum { CACHE_COUNT_SHIFT = 8, CACHE_VERSION_SHIFT = 16, CACHE_POSITION_BITS = 5, CACHE_POSITION_MASK = 31 };

typedef struct CachedWord {
    _Atomic uint64_t header, key[3];
    _Atomic uint32_t tokens[MOST_CACHED_TOKENS];
} CachedWord;

typedef struct {
    uint64_t bytes[3];
    uint8_t tag; /* the size, and which of two uses the word has */
    CachedWord *entry;
} WordKey;

#define CACHE_LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define CACHE_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

/* Reads may overlap: with the size, they still tell all words apart. */
static inline WordKey word_key(const WordModel *model, String word, bool is_other_use) {
    const uint8_t *bytes = (const uint8_t *)word.data;
    uint64_t first = 0, middle = 0, last = 0;
    if (word.size >= 8) {
        memcpy(&first, bytes, 8);
        memcpy(&middle, bytes + word.size / 2 - 4, 8);
        memcpy(&last, bytes + word.size - 8, 8);
    } else if (word.size >= 4) {
        memcpy(&first, bytes, 4);
        memcpy(&last, bytes + word.size - 4, 4);
    } else {
        first = bytes[0] | bytes[word.size / 2] << 8 | bytes[word.size - 1] << 16;
    }
    const uint64_t hash =
        (first + word.size) * 0x9e3779b97f4a7c15 ^ middle * 0xc2b2ae3d27d4eb4f ^ last * 0xff51afd7ed558ccd;
    return (WordKey){
        {first, middle, last}, 2 * word.size + is_other_use, model->cache + (hash >> 48 & model->cache_mask)};
}

/* Writes the tokens, `offset` bytes further on, and returns how many, or 0. */
static inline size_t word_cache_get(const WordKey *key, size_t offset,
                                    PlacedToken tokens[MOST_CACHED_TOKENS]) {
    CachedWord *entry = key->entry;
    const uint64_t header = CACHE_LOAD(entry->header);
    if (((uint8_t)header ^ key->tag) | (CACHE_LOAD(entry->key[0]) ^ key->bytes[0]) |
        (CACHE_LOAD(entry->key[1]) ^ key->bytes[1]) | (CACHE_LOAD(entry->key[2]) ^ key->bytes[2]))
        return 0;
    const size_t count = (uint8_t)(header >> CACHE_COUNT_SHIFT);
    for (size_t i = 0; i < count; i++) {
        const uint32_t token = CACHE_LOAD(entry->tokens[i]);
        tokens[i].id = (int32_t)(token >> 2 * CACHE_POSITION_BITS);
        tokens[i].place.start = offset + (token >> CACHE_POSITION_BITS & CACHE_POSITION_MASK);
        tokens[i].place.end = offset + (token & CACHE_POSITION_MASK);
    }
    return CACHE_LOAD(entry->header) == header ? count : 0;
}

static inline void word_cache_put(const WordKey *key, const PlacedToken *tokens, size_t count) {
    CachedWord *entry = key->entry;
    uint64_t header = CACHE_LOAD(entry->header);
    const uint64_t version = header >> CACHE_VERSION_SHIFT;
    if (count > MOST_CACHED_TOKENS || version % 2 || /* meanwhile the tag is 0, which no word has */
        !atomic_compare_exchange_strong(&entry->header, &header, (version + 1) << CACHE_VERSION_SHIFT))
        return;
    for (size_t i = 0; i < COUNT_OF(key->bytes); i++)
        CACHE_STORE(entry->key[i], key->bytes[i]);
    for (size_t i = 0; i < count; i++)
        CACHE_STORE(entry->tokens[i], ((uint32_t)tokens[i].id << CACHE_POSITION_BITS | tokens[i].place.start)
                                              << CACHE_POSITION_BITS |
                                          tokens[i].place.end);
    CACHE_STORE(entry->header, (version + 2) << CACHE_VERSION_SHIFT | count << CACHE_COUNT_SHIFT | key->tag);
}

#endif
