/* The tokens that a matcher accepts, by a walk over a trie that leaves a branch at its first refused byte.
 *
 * Inside a string nearly nothing is refused, so the plain tokens (whole characters, with no quote, backslash
 * or control) have a trie of their own, which a reading inside a string need not walk: only their length
 * matters. */
#include "engine/generate/grammar/reading.h"
#include "engine/json/text.h"

#include <stdlib.h>

enum { LONGEST_TOKEN = 255, MOST_TOKENS = 1 << 22, MOST_MASK_STEPS = 20000000 };

/* In preorder. Tokens with the same bytes end in twin nodes. */
typedef struct {
    uint32_t after; /* the next node that is not below this one */
    uint32_t token; /* or NO_LIMIT */
    uint8_t byte, depth;
} PreorderNode;

typedef struct {
    PreorderNode *nodes;
    size_t count;
} PreorderTrie;

struct TokenTrie {
    String *tokens;
    size_t count;
    PreorderTrie plain, others;
    uint64_t *plain_mask;
    uint8_t *plain_length; /* in characters; 0 for the others */
};

static uint8_t plain_length(String token) {
    uint8_t length = 0;
    for (size_t i = 0; i < token.size; i++) {
        const uint8_t byte = token.data[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            return 0;
        length += (byte & 0xC0) != 0x80;
    }
    return is_utf8(token) ? length : 0;
}

static int compare_tokens(const void *first, const void *second) {
    const String *a = *(const String *const *)first, *b = *(const String *const *)second;
    return memcmp(a->data, b->data, MIN(a->size, b->size)) ?: (a->size > b->size) - (a->size < b->size);
}

/* How many nodes a token shares with the one before it. Its last is always its own. */
static size_t shared_nodes(const String *const *sorted, size_t index) {
    size_t shared = 0;
    while (index && shared < sorted[index - 1]->size && shared + 1 < sorted[index]->size &&
           sorted[index - 1]->data[shared] == sorted[index]->data[shared])
        shared++;
    return shared;
}

static Status build_nodes(const TokenTrie *trie, bool plain, const String **sorted, Arena *arena,
                          PreorderTrie *result) {
    size_t count = 0, total = 0, depth = 0;
    for (size_t id = 0; id < trie->count; id++)
        if (trie->tokens[id].size && (trie->plain_length[id] != 0) == plain)
            sorted[count++] = &trie->tokens[id];
    qsort((void *)sorted, count, sizeof *sorted, compare_tokens);
    for (size_t i = 0; i < count; i++)
        total += sorted[i]->size - shared_nodes(sorted, i);
    TRY(ARENA_NEW(arena, result->nodes, total));
    uint32_t path[LONGEST_TOKEN] = {0};
    for (size_t i = 0; i < count; i++) {
        for (const size_t shared = shared_nodes(sorted, i); depth > shared;)
            result->nodes[path[--depth]].after = result->count;
        for (; depth < sorted[i]->size; depth++) {
            path[depth] = result->count++;
            result->nodes[path[depth]] = (PreorderNode){total, NO_LIMIT, sorted[i]->data[depth], depth};
        }
        result->nodes[result->count - 1].token = sorted[i] - trie->tokens;
    }
    return OK;
}

Status token_trie_new(const String *tokens, size_t count, Arena *arena, const TokenTrie **result) {
    if (count > MOST_TOKENS)
        return too_large("a vocabulary has %zu tokens, and the limit is %d", count, MOST_TOKENS);
    TokenTrie *trie;
    TRY(ARENA_NEW(arena, trie, 1));
    TRY(ARENA_NEW(arena, trie->tokens, count));
    TRY(ARENA_NEW(arena, trie->plain_mask, CEIL_DIV(count, 64)));
    TRY(ARENA_NEW(arena, trie->plain_length, count));
    trie->count = count;
    for (size_t id = 0; id < count; id++) {
        if (!tokens[id].size || tokens[id].size > LONGEST_TOKEN)
            continue;
        trie->tokens[id].size = tokens[id].size;
        TRY(ARENA_COPY(arena, trie->tokens[id].data, tokens[id].data, tokens[id].size));
        trie->plain_length[id] = plain_length(tokens[id]);
        trie->plain_mask[id / 64] |= (uint64_t)(trie->plain_length[id] != 0) << id % 64;
    }
    Arena scratch = {arena->budget};
    const String **sorted;
    Status error = ARENA_NEW(&scratch, sorted, count) ?: build_nodes(trie, true, sorted, arena, &trie->plain)
                       ?: build_nodes(trie, false, sorted, arena, &trie->others);
    arena_free(&scratch);
    *result = trie;
    return error;
}

size_t token_trie_count(const TokenTrie *trie) {
    return trie->count;
}

String token_trie_bytes(const TokenTrie *trie, size_t id) {
    return id < trie->count ? trie->tokens[id] : (String){0};
}

typedef struct {
    GrammarMatcher *matcher;
    uint64_t *mask;
    size_t steps, widest; /* the readings stepped, and the most that there were at once */
} TrieWalk;

/* Marks the tokens that the readings from `first` on accept. */
static void walk_nodes(TrieWalk *walk, PreorderTrie trie, size_t first) {
    GrammarMatcher *matcher = walk->matcher;
    struct {
        size_t first, readings_size, past_size;
    } levels[LONGEST_TOKEN + 1];
    levels[0] = (__typeof__(*levels)){first, matcher->readings.size, matcher->past.size};
    for (size_t i = 0; i < trie.count && walk->steps <= MOST_MASK_STEPS;) {
        const PreorderNode *node = &trie.nodes[i];
        matcher->readings.size = levels[node->depth].readings_size;
        matcher->past.size = levels[node->depth].past_size;
        const size_t end = reading_count(matcher),
                     count = matcher_step(matcher, levels[node->depth].first, node->byte);
        walk->steps += end - levels[node->depth].first;
        walk->widest = MAX(walk->widest, count);
        levels[node->depth + 1] = (__typeof__(*levels)){end, matcher->readings.size, matcher->past.size};
        if (count && node->token != NO_LIMIT)
            walk->mask[node->token / 64] |= 1ull << node->token % 64;
        i = count ? i + 1 : node->after;
    }
    matcher->readings.size = levels[0].readings_size;
    matcher->past.size = levels[0].past_size;
}

/* How many plain characters a reading takes, whatever they are; -1 if it matters which. */
static int64_t plain_room(const GrammarReading *reading) {
    if (reading->place == IN_FREE_KEY && !reading->part)
        return NO_LIMIT;
    if (reading->place == IN_STRING && !reading->part && !reading->rule->pattern)
        return reading->rule->max_length - reading->count;
    return -1;
}

static void mark_plain(const TokenTrie *trie, int64_t room, uint64_t *mask) {
    const size_t words = CEIL_DIV(trie->count, 64);
    if (room >= LONGEST_TOKEN) {
        memcpy(mask, trie->plain_mask, words * sizeof *mask);
        return;
    }
    memset(mask, 0, words * sizeof *mask);
    for (size_t word = 0; room > 0 && word < words; word++) {
        uint64_t bits = 0;
        for (size_t id = MIN(word * 64 + 64, trie->count); id-- > word * 64;)
            bits = bits * 2 + (trie->plain_length[id] <= room);
        mask[word] = bits & trie->plain_mask[word];
    }
}

Status grammar_mask(GrammarMatcher *matcher, const TokenTrie *trie, uint64_t *mask) {
    const size_t own = reading_count(matcher);
    int64_t room = 0;
    for (size_t i = 0; i < own; i++) {
        const GrammarReading reading = reading_at(matcher, i);
        room = MAX(room, plain_room(&reading));
        if (plain_room(&reading) < 0)
            buffer_append(&matcher->readings, &reading, sizeof reading);
    }
    const size_t in_strings = 2 * own - reading_count(matcher);
    TrieWalk walk = {matcher, mask};
    mark_plain(trie, room, mask);
    walk_nodes(&walk, trie->plain, own);
    matcher->readings.size = own * sizeof(GrammarReading);
    /* Which readings are dropped depends on all of them, so then they cannot walk apart. */
    if (in_strings && walk.widest + in_strings > MOST_READINGS) {
        mark_plain(trie, 0, mask);
        walk_nodes(&walk, trie->plain, 0);
    }
    walk_nodes(&walk, trie->others, 0);
    TRY(matcher_check(matcher));
    return walk.steps > MOST_MASK_STEPS ? too_large("too many branches of the schema match the same text")
                                        : OK;
}
