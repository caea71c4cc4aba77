#include "engine/text/tokenizer/trie.h"

#include "engine/runtime/buffer.h"
#include "engine/runtime/memory.h"

enum { BYTE_VALUES = 256, FEW_KEYS = 24 };

/* A node that has yet to get its children: the keys that share their first `depth` bytes. */
typedef struct {
    uint32_t slot, depth, first, end;
} TrieBranch;

typedef struct {
    Buffer nodes, is_base, pending; /* of TrieNode, bool and TrieBranch */
    TrieKey *keys, *spare;
    size_t hole; /* an only child looks for a slot from here */
    size_t top;  /* the highest base */
} TrieBuilder;

/* 0 where the key ends. */
static unsigned label_at(const TrieKey *key, size_t depth) {
    return depth < key->size ? (uint8_t)key->data[depth] + 1 : 0;
}

/* Both ways are stable. */
static void sort_by_label(TrieKey *keys, size_t count, size_t depth, TrieKey *spare) {
    if (count <= FEW_KEYS) {
        for (size_t i = 1; i < count; i++) {
            const TrieKey key = keys[i];
            size_t at = i;
            for (; at > 0 && label_at(&keys[at - 1], depth) > label_at(&key, depth); at--)
                keys[at] = keys[at - 1];
            keys[at] = key;
        }
        return;
    }
    uint32_t starts[BYTE_VALUES + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[label_at(&keys[i], depth) + 1]++;
    for (size_t label = 1; label <= BYTE_VALUES; label++)
        starts[label] += starts[label - 1];
    for (size_t i = 0; i < count; i++)
        spare[starts[label_at(&keys[i], depth)]++] = keys[i];
    memcpy(keys, spare, count * sizeof *keys);
}

static Status pad_with_zeros(Buffer *buffer, size_t size) {
    if (size > buffer->size && buffer_reserve(buffer, size - buffer->size)) {
        memset(buffer->data + buffer->size, 0, size - buffer->size);
        buffer->size = size;
    }
    return buffer_check(buffer);
}

static bool children_fit(const TrieBuilder *builder, size_t base, const uint8_t *bytes, size_t count) {
    const TrieNode *nodes = (const TrieNode *)builder->nodes.data;
    for (size_t i = 0; i < count; i++)
        if (nodes[base + bytes[i]].label)
            return false;
    return !builder->is_base.data[base];
}

/* Siblings look only near the top, which bounds the search. Only children, which most are, fill the gaps. */
static size_t choose_base(TrieBuilder *builder, const uint8_t *bytes, size_t count) {
    const size_t slot = count == 1 ? builder->hole : builder->top;
    size_t base = MIN(slot > bytes[0] ? slot - bytes[0] : 1, builder->top + 1);
    while (!children_fit(builder, base, bytes, count))
        base++;
    if (count == 1)
        builder->hole = base + bytes[0];
    builder->is_base.data[base] = true;
    builder->top = MAX(builder->top, base);
    return base;
}

static Status grow_branch(TrieBuilder *builder, TrieBranch branch) {
    const size_t slots = ROUND_UP(builder->top + (size_t)2 * BYTE_VALUES + 1, 1024);
    TRY(pad_with_zeros(&builder->nodes, slots * sizeof(TrieNode)));
    TRY(pad_with_zeros(&builder->is_base, slots));
    TrieNode *nodes = (TrieNode *)builder->nodes.data;
    sort_by_label(builder->keys + branch.first, branch.end - branch.first, branch.depth, builder->spare);

    uint8_t bytes[BYTE_VALUES];
    uint32_t firsts[BYTE_VALUES + 1];
    size_t count = 0;
    nodes[branch.slot].id = -1;
    for (uint32_t i = branch.first; i < branch.end; i++) {
        const unsigned label = label_at(&builder->keys[i], branch.depth);
        if (!label) {
            nodes[branch.slot].id = builder->keys[i].id;
        } else if (!count || bytes[count - 1] != label - 1) {
            bytes[count] = label - 1;
            firsts[count++] = i;
        }
    }
    firsts[count] = branch.end;
    const uint32_t base = nodes[branch.slot].base = count ? choose_base(builder, bytes, count) : 0;
    while (count-- > 0) {
        const TrieBranch child = {base + bytes[count], branch.depth + 1, firsts[count], firsts[count + 1]};
        nodes[child.slot].label = bytes[count] + 1;
        buffer_append(&builder->pending, &child, sizeof child);
    }
    return buffer_check(&builder->pending);
}

static Status grow_all(TrieBuilder *builder, size_t count, Arena *arena, Trie *trie) {
    TRY(MEMORY_NEW(arena->budget, builder->spare, count));
    TRY(grow_branch(builder, (TrieBranch){.end = count}));
    while (builder->pending.size) {
        builder->pending.size -= sizeof(TrieBranch);
        TRY(grow_branch(builder, *(TrieBranch *)(builder->pending.data + builder->pending.size)));
    }
    return ARENA_COPY(arena, trie->root, builder->nodes.data, builder->top + BYTE_VALUES);
}

Status trie_build(Arena *arena, TrieKey *keys, size_t count, Trie *trie) {
    TrieBuilder builder = {{arena->budget}, {arena->budget}, {arena->budget}, keys};
    Status error = grow_all(&builder, count, arena, trie);
    buffer_free(&builder.nodes);
    buffer_free(&builder.is_base);
    buffer_free(&builder.pending);
    onnxd_free(builder.spare);
    return error;
}
