/* Byte strings to ids, as a double array: the child of a node by a byte is at its base plus that byte. No two
 * nodes share a base, so the byte that a slot records tells whose child it is. */
#ifndef ENGINE_TEXT_TOKENIZER_TRIE_H
#define ENGINE_TEXT_TOKENIZER_TRIE_H

#include "engine/runtime/arena.h"

#define MOST_TOKENS (1 << 22)

typedef struct {
    uint32_t base;      /* 0 without children */
    unsigned label : 9; /* one more than the byte; 0 in a free slot */
    signed id : 23;     /* -1 where no key ends */
} TrieNode;

typedef struct {
    const TrieNode *root; /* the first slot */
} Trie;

typedef struct {
    const char *data;
    uint32_t size;
    int32_t id;
} TrieKey;

/* Reorders the keys, and does not keep them. Of equal keys the last counts. */
Status trie_build(Arena *arena, TrieKey *keys, size_t count, Trie *trie);

/* These give NULL where no key goes on that way. */
static inline const TrieNode *trie_step(Trie trie, const TrieNode *node, uint8_t byte) {
    const TrieNode *child = trie.root + node->base + byte;
    return child->label == byte + 1 ? child : NULL;
}

static inline const TrieNode *trie_walk(Trie trie, const TrieNode *node, String text) {
    for (size_t i = 0; node && i < text.size; i++)
        node = trie_step(trie, node, text.data[i]);
    return node;
}

static inline int32_t trie_id(const TrieNode *node) {
    return node ? node->id : -1;
}

static inline int32_t trie_find(Trie trie, String key) {
    return trie_id(trie_walk(trie, trie.root, key));
}

#endif
