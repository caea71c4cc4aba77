/* Byte-pair encoding: of all neighbours that have a merge, those of the lowest rank join, the leftmost first.
 */
#include "engine/text/tokenizer/word_model.h"

#include <unistd.h>

enum { JOINABLE_BITS = 20, NO_SYMBOL = -1 };
#define GOLDEN_RATIO 0x9e3779b97f4a7c15

typedef struct MergeRule {
    int32_t left, right, merged;
    uint32_t rank; /* from 1; 0 in a free slot */
} MergeRule;

/* Goes with the token of the same number. */
typedef struct {
    int32_t previous, next, merged;
    uint32_t rank; /* of the merge with the next, or 0 */
} MergeLink;

static uint64_t hash_pair(uint32_t left, uint32_t right, uint64_t seed) {
    return (((uint64_t)left << 32 | right) ^ seed) * GOLDEN_RATIO;
}

static size_t merge_slot(const WordModel *model, int32_t left, int32_t right) {
    const uint64_t hash = hash_pair(left, right, model->merge_seed);
    size_t slot = ((hash ^ hash >> 32) * GOLDEN_RATIO >> 32) * model->merge_slots >> 32;
    while (model->merges[slot].rank &&
           (model->merges[slot].left != left || model->merges[slot].right != right))
        slot = slot + 1 == model->merge_slots ? 0 : slot + 1;
    return slot;
}

static size_t joinable_bit(int32_t left, int32_t right) {
    return hash_pair(left, right, 0) >> (64 - JOINABLE_BITS);
}

static size_t byte_pair_bit(uint8_t left, uint8_t right) {
    return left << 8 | right;
}

static void set_bit(uint64_t *bits, size_t bit) {
    bits[bit / 64] |= (uint64_t)1 << bit % 64;
}

static bool is_joinable(const WordModel *model, size_t bit) {
    return model->joinable[bit / 64] >> bit % 64 & 1;
}

static int32_t own_token(const WordModel *model, int32_t character) {
    uint8_t bytes[4];
    return trie_find(model->vocabulary->pieces,
                     (String){(char *)bytes, utf8proc_encode_char(character, bytes)});
}

/* ---- Reading ---- */

static bool split_merge(const Json *row, String *left, String *right) {
    if (row->kind == JSON_ARRAY && row->count == 2 && json_is(&row->items[0], JSON_STRING) &&
        json_is(&row->items[1], JSON_STRING)) {
        *left = row->items[0].string;
        *right = row->items[1].string;
        return true;
    }
    const char *space = row->kind == JSON_STRING ? memchr(row->string.data, ' ', row->string.size) : NULL;
    if (space) {
        *left = text_between(row->string, 0, space - row->string.data);
        *right = text_between(row->string, left->size + 1, row->string.size);
    }
    return space;
}

static Status read_merge(WordModel *model, const Json *row, uint32_t rank, MergeRule *merges,
                         uint64_t *joinable) {
    const Trie trie = model->vocabulary->pieces;
    String left, right;
    if (!split_merge(row, &left, &right) || !left.size || right.size < MAX(model->prefix.size, 1))
        return invalid_model("merge %u is not two tokens", rank);
    const TrieNode *node = trie_walk(trie, trie.root, left);
    const MergeRule rule = {
        trie_id(node), trie_find(trie, right),
        trie_id(trie_walk(trie, node, text_between(right, model->prefix.size, right.size))), rank};
    if (rule.left == NO_TOKEN || rule.right == NO_TOKEN || rule.merged == NO_TOKEN)
        return invalid_model("the vocabulary lacks a token for the merge of '%.*s' and '%.*s'",
                             STRING_ARGS(left), STRING_ARGS(right));
    merges[merge_slot(model, rule.left, rule.right)] = rule;
    const int32_t last = utf8_at(left, utf8_previous(left, left.size)), first = utf8_at(right, 0);
    if (joinable)
        set_bit(joinable, model->is_byte_level ? byte_pair_bit(alphabet_byte(last), alphabet_byte(first))
                                               : joinable_bit(last, first));
    return OK;
}

/* An unknown character may vanish or join its neighbours, so there is no seam beside it. */
static void find_alphabet(WordModel *model, uint64_t *joinable) {
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        model->alphabet_tokens[byte] = own_token(model, alphabet_character(byte));
        for (unsigned other = 0; joinable && model->alphabet_tokens[byte] == NO_TOKEN && other <= UINT8_MAX;
             other++) {
            set_bit(joinable, byte_pair_bit(byte, other));
            set_bit(joinable, byte_pair_bit(other, byte));
        }
    }
}

Status bpe_read(const Json *json, Arena *arena, WordModel *model) {
    const Json *rows = json_get(json, "merges");
    if (!json_is(rows, JSON_ARRAY))
        return invalid_model("\"merges\" must be an array");
    if (json_number_or(json_get(json, "dropout"), 0) != 0)
        return unsupported("\"dropout\", which makes tokens random, is not supported");
    TRY(stage_text(json, "end_of_word_suffix", "", arena, &model->suffix));
    model->drops_unknown = !json_get(json, "unk_token");
    model->fuses_unknown = stage_flag(json, "fuse_unk", false);
    model->ignores_merges = stage_flag(json, "ignore_merges", false);
    const bool has_affixes = model->prefix.size || model->suffix.size;
    if (getentropy(&model->merge_seed, sizeof model->merge_seed) != 0)
        return internal_error("the system gives no random numbers");
    MergeRule *merges;
    uint64_t *joinable = NULL;
    model->merge_slots = 2 * rows->count + 1;
    TRY(ARENA_NEW(arena, merges, model->merge_slots));
    if (!has_affixes)
        TRY(ARENA_NEW(arena, joinable, (1 << JOINABLE_BITS) / 64));
    if (model->is_byte_level)
        find_alphabet(model, joinable);
    model->merges = merges;
    model->joinable = joinable;
    for (size_t i = 0; i < rows->count; i++)
        if (!json_is(&rows->items[i], JSON_STRING) ||
            !text_starts_with(rows->items[i].string, string_of("#version")))
            TRY(read_merge(model, &rows->items[i], i + 1, merges, joinable));
    return OK;
}

/* ---- Encoding ---- */

size_t bpe_next_seam(const WordModel *model, String word, size_t at) {
    if (model->is_byte_level) {
        while (++at < word.size && is_joinable(model, byte_pair_bit(word.data[at - 1], word.data[at])))
            continue;
        return at;
    }
    int32_t left = utf8_take(word, &at);
    for (size_t next = at; at < word.size; at = next) {
        const int32_t right = utf8_take(word, &next);
        if (!is_joinable(model, joinable_bit(left, right)) && own_token(model, left) != NO_TOKEN &&
            own_token(model, right) != NO_TOKEN)
            break;
        left = right;
    }
    return at;
}

/* The affixes are spelled in bytes too, as the library does it. */
static bool add_as_bytes(const WordModel *model, const String parts[3], size_t start, ModelWork *work) {
    for (int i = 0; i < 3; i++)
        if (!has_byte_tokens(model, parts[i]))
            return false;
    for (int i = 0; i < 3; i++)
        for (size_t at = 0; at < parts[i].size; at++)
            model_work_add(work, model->byte_tokens[(uint8_t)parts[i].data[at]], start,
                           start + parts[1].size);
    return true;
}

static Status add_characters(const WordModel *model, String word, ModelWork *work) {
    const Trie trie = model->vocabulary->pieces;
    bool follows_unknown = false;
    for (size_t at = 0, end; at < word.size; at = end) {
        end = utf8_next(word, at);
        const String parts[3] = {at ? model->prefix : (String){0}, text_between(word, at, end),
                                 end == word.size ? model->suffix : (String){0}};
        const TrieNode *node =
            trie_walk(trie, trie_walk(trie, trie_walk(trie, trie.root, parts[0]), parts[1]), parts[2]);
        const int32_t id = usable_token(model, work, trie_id(node));
        const bool is_unknown =
            id == NO_TOKEN && !add_as_bytes(model, parts, at, work) && !model->drops_unknown;
        if (id != NO_TOKEN)
            model_work_add(work, id, at, end);
        else if (is_unknown && follows_unknown && model->fuses_unknown)
            model_work_tokens(work)[model_work_count(work) - 1].end = end;
        else if (is_unknown)
            TRY(add_unknown(model, work, at, end));
        follows_unknown = is_unknown;
        TRY(effort_spend(work->effort, 1 + parts[0].size));
        if (work->tokens.error)
            break;
    }
    return buffer_check(&work->tokens);
}

/* The candidates are a heap of rank and position. One whose link has changed since is passed over. A merge
 * that must wait for a neighbour's is left out until that has changed, which keeps the heap small. */
typedef struct {
    const WordModel *model;
    const ModelWork *work;
    PlacedToken *tokens;
    MergeLink *links;
    uint64_t *heap;
    size_t heap_size;
} Merger;

static void heap_rise(Merger *merger, size_t at, uint64_t candidate) {
    for (; at && merger->heap[(at - 1) / 2] > candidate; at = (at - 1) / 2)
        merger->heap[at] = merger->heap[(at - 1) / 2];
    merger->heap[at] = candidate;
}

static uint64_t heap_take(Merger *merger) {
    uint64_t *heap = merger->heap;
    const uint64_t first = heap[0];
    const size_t size = --merger->heap_size;
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * child + 1) {
        child += heap[child + 1] < heap[child];
        heap[at] = heap[child];
    }
    heap_rise(merger, at, heap[size]);
    return first;
}

static void find_merge(Merger *merger, int32_t at) {
    const WordModel *model = merger->model;
    MergeLink *link = &merger->links[at];
    link->rank = 0;
    if (link->next == NO_SYMBOL)
        return;
    const MergeRule *rule =
        &model->merges[merge_slot(model, merger->tokens[at].id, merger->tokens[link->next].id)];
    if (!rule->rank || usable_token(model, merger->work, rule->merged) == NO_TOKEN)
        return;
    link->rank = rule->rank;
    link->merged = rule->merged;
}

/* Last of all for no merge. */
static uint32_t turn_of(const Merger *merger, int32_t at) {
    return at == NO_SYMBOL ? UINT32_MAX : merger->links[at].rank - 1;
}

static void offer_merge(Merger *merger, int32_t at) {
    const MergeLink *link = &merger->links[at];
    const uint32_t turn = link->rank - 1;
    const bool beats_left = turn < turn_of(merger, link->previous);
    const bool beats_right = turn <= turn_of(merger, link->next);
    if (beats_left & beats_right) /* one branch, as neither can be predicted */
        heap_rise(merger, merger->heap_size++, (uint64_t)link->rank << 32 | at);
}

static void merge_with_next(Merger *merger, int32_t at) {
    MergeLink *link = &merger->links[at], *gone = &merger->links[link->next];
    merger->tokens[at].id = link->merged;
    merger->tokens[at].end = merger->tokens[link->next].end;
    gone->rank = 0;
    link->next = gone->next;
    if (link->next != NO_SYMBOL)
        merger->links[link->next].previous = at;
    find_merge(merger, at);
    if (link->previous != NO_SYMBOL) {
        find_merge(merger, link->previous);
        offer_merge(merger, link->previous);
        if (merger->links[link->previous].previous != NO_SYMBOL)
            offer_merge(merger, merger->links[link->previous].previous);
    }
    offer_merge(merger, at);
    if (link->next != NO_SYMBOL)
        offer_merge(merger, link->next);
}

/* Of the tokens from number `first` on. */
static Status merge_all(const WordModel *model, size_t first, ModelWork *work) {
    const size_t count = model_work_count(work) - first;
    if (count < 2)
        return OK;
    if (count > LONGEST_TEXT)
        return too_large("a word of more than %zu tokens", LONGEST_TEXT);
    /* A merge takes one candidate, and adds two at most, since neighbours are never both offered. */
    Merger merger = {model, work, model_work_tokens(work) + first};
    merger.heap =
        (uint64_t *)buffer_reserve(&work->scratch, count * (2 * sizeof *merger.heap + sizeof *merger.links));
    if (!merger.heap)
        return buffer_check(&work->scratch);
    merger.links = (MergeLink *)(merger.heap + 2 * count);
    for (int32_t at = 0; (size_t)at < count; at++) {
        merger.links[at] = (MergeLink){at - 1, (size_t)at + 1 < count ? at + 1 : NO_SYMBOL};
        find_merge(&merger, at);
    }
    for (int32_t at = 0; (size_t)at < count; at++)
        offer_merge(&merger, at);
    while (merger.heap_size) {
        const uint64_t candidate = heap_take(&merger);
        if (merger.links[(uint32_t)candidate].rank == candidate >> 32)
            merge_with_next(&merger, (int32_t)candidate);
        TRY(effort_spend(work->effort, 1));
    }
    size_t kept = 0;
    for (int32_t at = 0; at != NO_SYMBOL; at = merger.links[at].next)
        merger.tokens[kept++] = merger.tokens[at];
    work->tokens.size = (first + kept) * sizeof(PlacedToken);
    return OK;
}

Status bpe_encode(const WordModel *model, String word, ModelWork *work) {
    const size_t first = model_work_count(work);
    TRY(add_characters(model, word, work));
    return merge_all(model, first, work);
}

bool bpe_knows_bytes(const WordModel *model, String word) {
    bool knows = model->joinable;
    for (size_t at = 0; at < word.size; at++)
        knows &= model->alphabet_tokens[(uint8_t)word.data[at]] != NO_TOKEN;
    return knows;
}

Status bpe_encode_bytes(const WordModel *model, String word, ModelWork *work) {
    const size_t first = model_work_count(work);
    buffer_reserve(&work->tokens, word.size * sizeof(PlacedToken));
    TRY(buffer_check(&work->tokens));
    for (size_t at = 0; at < word.size; at++)
        model_work_add(work, model->alphabet_tokens[(uint8_t)word.data[at]], at, at + 1);
    return merge_all(model, first, work);
}
