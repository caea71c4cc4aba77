/* The tokens of short words that were seen lately: the one part of a tokenizer that is written after loading.
 *
 * There is no lock. The version in the header of an entry is odd while a thread writes it, and a reader that
 * finds the header changed has a miss. */
#ifndef ENGINE_TEXT_TOKENIZER_WORD_CACHE_H
#define ENGINE_TEXT_TOKENIZER_WORD_CACHE_H

#include "engine/text/tokenizer/word_model.h"

#include <endian.h>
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
    uint8_t tag;   /* the size, and which of two uses the word has */
    uint32_t slot; /* it is there, or in the other of that pair */
} WordKey;

#define CACHE_LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define CACHE_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static inline WordKey word_key_of(const WordModel *model, uint64_t first, uint64_t middle, uint64_t last,
                                  uint8_t tag) {
    const uint64_t hash =
        (first + tag) * 0x9e3779b97f4a7c15 ^ middle * 0xc2b2ae3d27d4eb4f ^ last * 0xff51afd7ed558ccd;
    return (WordKey){{first, middle, last}, tag, hash >> 48 & model->cache_mask};
}

static inline uint64_t little_endian(const void *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return le64toh(value);
}

/* Eight bytes from `at` on, with zeros after the word. */
static inline uint64_t padded_bytes(String word, size_t at) {
    if (at >= word.size)
        return 0;
    const uint8_t *bytes = (const uint8_t *)word.data + at;
    const size_t size = word.size - at;
    if (size >= 8)
        return little_endian(bytes, 8);
    if (size >= 4)
        return little_endian(bytes, 4) | little_endian(bytes + size - 4, 4) << 8 * (size - 4);
    return bytes[0] | bytes[size / 2] << 8 * (size / 2) | bytes[size - 1] << 8 * (size - 1);
}

static inline WordKey word_key(const WordModel *model, String word, bool is_other_use) {
    return word_key_of(model, padded_bytes(word, 0), padded_bytes(word, 8), padded_bytes(word, 16),
                       2 * word.size + is_other_use);
}

/* The same without a branch, where LONGEST_CACHED_WORD bytes can be read. */
static inline WordKey word_key_amid_text(const WordModel *model, String word, bool is_other_use) {
    static const uint64_t ones_then_zeros[6] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    const char *mask = (const char *)ones_then_zeros + LONGEST_CACHED_WORD - word.size;
    return word_key_of(model, little_endian(word.data, 8) & little_endian(mask, 8),
                       little_endian(word.data + 8, 8) & little_endian(mask + 8, 8),
                       little_endian(word.data + 16, 8) & little_endian(mask + 16, 8),
                       2 * word.size + is_other_use);
}

static inline size_t cached_word_read(CachedWord *entry, const WordKey *key, uint32_t *tokens) {
    const uint64_t header = CACHE_LOAD(entry->header);
    if (((uint8_t)header ^ key->tag) | (CACHE_LOAD(entry->key[0]) ^ key->bytes[0]) |
        (CACHE_LOAD(entry->key[1]) ^ key->bytes[1]) | (CACHE_LOAD(entry->key[2]) ^ key->bytes[2]))
        return 0;
#pragma GCC unroll MOST_CACHED_TOKENS
    for (size_t i = 0; i < MOST_CACHED_TOKENS; i++) /* all, since their number cannot be predicted */
        tokens[i] = CACHE_LOAD(entry->tokens[i]);
    return CACHE_LOAD(entry->header) == header ? (uint8_t)(header >> CACHE_COUNT_SHIFT) : 0;
}

/* Writes the tokens as they are stored, and returns how many, or 0. */
static inline size_t word_cache_get(CachedWord *cache, const WordKey *key,
                                    uint32_t tokens[MOST_CACHED_TOKENS]) {
    return cached_word_read(&cache[key->slot], key, tokens)
               ?: cached_word_read(&cache[key->slot ^ 1], key, tokens);
}

static inline uint32_t cached_id(uint32_t token) {
    return token >> 2 * CACHE_POSITION_BITS;
}

static inline PlacedToken cached_token(uint32_t token, size_t offset) {
    return (PlacedToken){(int32_t)cached_id(token),
                         offset + (token >> CACHE_POSITION_BITS & CACHE_POSITION_MASK),
                         offset + (token & CACHE_POSITION_MASK)};
}

/* It takes the entry of the pair that has been written less often. */
static inline void word_cache_put(CachedWord *cache, const WordKey *key, const PlacedToken *tokens,
                                  size_t count) {
    CachedWord *entry = &cache[key->slot], *other = &cache[key->slot ^ 1];
    if (CACHE_LOAD(other->header) >> CACHE_VERSION_SHIFT < CACHE_LOAD(entry->header) >> CACHE_VERSION_SHIFT)
        entry = other;
    uint64_t header = CACHE_LOAD(entry->header);
    const uint64_t version = header >> CACHE_VERSION_SHIFT;
    if (count > MOST_CACHED_TOKENS || version % 2 || /* meanwhile the tag is 0, which no word has */
        !atomic_compare_exchange_strong(&entry->header, &header, (version + 1) << CACHE_VERSION_SHIFT))
        return;
    for (size_t i = 0; i < COUNT_OF(key->bytes); i++)
        CACHE_STORE(entry->key[i], key->bytes[i]);
    for (size_t i = 0; i < count; i++)
        CACHE_STORE(entry->tokens[i], ((uint32_t)tokens[i].id << CACHE_POSITION_BITS | tokens[i].start)
                                              << CACHE_POSITION_BITS |
                                          tokens[i].end);
    CACHE_STORE(entry->header, (version + 2) << CACHE_VERSION_SHIFT | count << CACHE_COUNT_SHIFT | key->tag);
}

#endif
