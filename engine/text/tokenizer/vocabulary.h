/* The tokens of a tokenizer.json: those of its model, and the added ones, which are found in a text first. */
#ifndef ENGINE_TEXT_TOKENIZER_VOCABULARY_H
#define ENGINE_TEXT_TOKENIZER_VOCABULARY_H

#include "engine/text/tokenizer/normalizer.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "engine/text/tokenizer/trie.h"

typedef enum {
    TOKEN_EXISTS = 1 << 0,
    TOKEN_ADDED = 1 << 1,
    TOKEN_SPECIAL = 1 << 2,
    TOKEN_NORMALIZED = 1 << 3,
    TOKEN_SINGLE_WORD = 1 << 4,
    TOKEN_STRIPS_LEFT = 1 << 5,
    TOKEN_STRIPS_RIGHT = 1 << 6,
} TokenFlag;

typedef struct {
    uint32_t start; /* in `spellings` */
    uint16_t size, flags;
} TokenEntry;

typedef struct {
    Trie trie;
    size_t count;
    int only_first_byte; /* with which they all start, or -1 */
} AddedTokens;

typedef struct {
    const TokenEntry *entries; /* by id */
    size_t size;
    const char *spellings;
    Trie pieces;   /* the model's */
    Trie contents; /* the added tokens, as the file spells them */
    AddedTokens raw, normalized;
} Vocabulary;

Status vocabulary_read(const Json *file, const TextNormalizer *normalizer, Arena *arena,
                       Vocabulary *vocabulary);

/* These take any id. */
static inline bool vocabulary_is(const Vocabulary *vocabulary, int32_t id, unsigned flags) {
    return (size_t)id < vocabulary->size && vocabulary->entries[id].flags & flags;
}

static inline String vocabulary_token(const Vocabulary *vocabulary, int32_t id) {
    if (!vocabulary_is(vocabulary, id, TOKEN_EXISTS))
        return (String){0};
    return (String){vocabulary->spellings + vocabulary->entries[id].start, vocabulary->entries[id].size};
}

#endif
