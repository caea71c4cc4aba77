#include "engine/text/tokenizer/word_model.h"

#include "engine/text/tokenizer/word_cache.h"

#include <stdio.h>

enum { FEWEST_CACHED_WORDS = 64, MOST_CACHED_WORDS = 1 << 15, WORDS_AT_ONCE = 32 };
/* Far more than the tokens of a word that is cached, which must stay together. */
enum { MOST_UNSETTLED = 1024 };

static Status word_level_encode(const WordModel *model, String word, ModelWork *work) {
    const int32_t id = usable_token(model, work, trie_find(model->vocabulary->pieces, word));
    if (id == NO_TOKEN)
        return add_unknown(model, work, 0, word.size);
    model_work_add(work, id, 0, word.size);
    return OK;
}

static Status word_piece_encode(const WordModel *model, String word, ModelWork *work) {
    const Trie trie = model->vocabulary->pieces;
    if (word.size > model->longest_word && utf8_count(word) > model->longest_word)
        return add_unknown(model, work, 0, word.size);
    const TrieNode *continuing = trie_walk(trie, trie.root, model->prefix);
    const size_t size_before = work->tokens.size;
    for (size_t start = 0, end = 0; start < word.size; start = end) {
        const TrieNode *node = start ? continuing : trie.root;
        int32_t longest = NO_TOKEN;
        size_t at = start;
        while (node && at < word.size) {
            node = trie_step(trie, node, word.data[at++]);
            if (usable_token(model, work, trie_id(node)) != NO_TOKEN) {
                longest = trie_id(node);
                end = at;
            }
        }
        if (longest == NO_TOKEN) {
            work->tokens.size = size_before;
            return add_unknown(model, work, 0, word.size);
        }
        model_work_add(work, longest, start, end);
        TRY(effort_spend(work->effort, at - start));
    }
    return OK;
}

static Status encode_spelled(const WordModel *model, String word, ModelWork *work) {
    switch (model->kind) {
    case MODEL_WORD_PIECE: return word_piece_encode(model, word, work);
    case MODEL_BPE: return bpe_encode(model, word, work);
    case MODEL_UNIGRAM: return unigram_encode(model, word, work);
    default: return word_level_encode(model, word, work);
    }
}

/* Moves *at to `position` in `spelled`, and returns how many characters lie before it, given `count` before
 * *at. */
static size_t count_up_to(String spelled, size_t *at, size_t position, size_t count) {
    for (; *at < position; ++*at)
        count += !utf8_is_continuation(spelled.data[*at]);
    return count;
}

static Status encode_bytes(const WordModel *model, String word, ModelWork *work) {
    if (!work->avoids_special && bpe_knows_bytes(model, word))
        return bpe_encode_bytes(model, word, work);
    const size_t first = model_work_count(work);
    Excerpt spelled;
    rewriter_start(&work->spelling, (Excerpt){word}, work->effort->budget);
    rewriter_put_alphabet(&work->spelling);
    TRY(rewriter_finish(&work->spelling, &spelled));
    TRY(encode_spelled(model, spelled.text, work));
    for (size_t i = first, start = 0, end = 0, before_start = 0, before_end = 0; i < model_work_count(work);
         i++) {
        PlacedToken *token = &model_work_tokens(work)[i];
        before_start = count_up_to(spelled.text, &start, token->start + 1, before_start);
        before_end = count_up_to(spelled.text, &end, token->end, before_end);
        *token = (PlacedToken){token->id, before_start - 1, before_end};
    }
    return OK;
}

/* Remembers the tokens under `key`, unless that is NULL. */
static Status encode_anew(const WordModel *model, String part, size_t offset, const WordKey *key,
                          ModelWork *work) {
    const size_t first = model_work_count(work);
    TRY((model->is_byte_level ? encode_bytes : encode_spelled)(model, part, work));
    TRY(buffer_check(&work->tokens));
    const size_t count = model_work_count(work);
    if (key && count > first)
        word_cache_put(model->cache, key, model_work_tokens(work) + first, count - first);
    for (size_t i = first; offset && i < count; i++) {
        model_work_tokens(work)[i].start += offset;
        model_work_tokens(work)[i].end += offset;
    }
    return OK;
}

static inline bool is_cacheable(String word, const ModelWork *work) {
    return word.size <= LONGEST_CACHED_WORD && !work->avoids_special;
}

static inline bool recall(const WordModel *model, const WordKey *key, size_t offset, ModelWork *work) {
    PlacedToken *room = (PlacedToken *)buffer_reserve(&work->tokens, MOST_CACHED_TOKENS * sizeof *room);
    uint32_t stored[MOST_CACHED_TOKENS];
    const size_t count = room ? word_cache_get(model->cache, key, stored) : 0;
    for (size_t i = 0; i < count; i++)
        room[i] = cached_token(stored[i], offset);
    work->tokens.size += count * sizeof *room;
    return count;
}

static int32_t find_whole(const WordModel *model, String word) {
    const Trie trie = model->vocabulary->pieces;
    const TrieNode *node = model->is_byte_level ? trie.root : trie_walk(trie, trie.root, word);
    for (size_t i = 0; model->is_byte_level && node && i < word.size; i++) {
        uint8_t bytes[4];
        node =
            trie_walk(trie, node,
                      (String){(char *)bytes, utf8proc_encode_char(alphabet_character(word.data[i]), bytes)});
    }
    return trie_id(node);
}

/* A long word, which may be a whole text, falls into parts that are merged, and remembered, one by one. */
static Status encode_between_seams(const WordModel *model, String word, ModelWork *work) {
    for (size_t at = 0, end; at < word.size && !model_work_has_enough(work); at = end) {
        if (!work->keeps_places && model_work_count(work) >= MOST_UNSETTLED)
            TRY(model_work_settle(work));
        end = bpe_next_seam(model, word, at);
        const String part = text_between(word, at, end);
        TRY(effort_spend(work->effort, part.size));
        const int32_t own =
            model->is_byte_level && part.size == 1 ? model->alphabet_tokens[(uint8_t)*part.data] : NO_TOKEN;
        if (own != NO_TOKEN && !work->avoids_special) {
            model_work_add(work, own, at, end);
            continue;
        }
        if (!is_cacheable(part, work)) {
            TRY(encode_anew(model, part, at, NULL, work));
            continue;
        }
        const WordKey key = at + LONGEST_CACHED_WORD <= word.size
                                ? word_key_amid_text(model, part, model->ignores_merges)
                                : word_key(model, part, model->ignores_merges);
        if (!recall(model, &key, at, work))
            TRY(encode_anew(model, part, at, &key, work));
    }
    return OK;
}

static Status encode_unseen(const WordModel *model, String word, const WordKey *key, ModelWork *work) {
    const int32_t whole =
        model->ignores_merges ? usable_token(model, work, find_whole(model, word)) : NO_TOKEN;
    /* Outside ASCII, a short word may have more tokens than the cache holds. */
    const bool may_be_many =
        !key || (word.size > MOST_CACHED_TOKENS && (uint8_t)word.data[word.size / 2] >= 0x80);
    if (whole != NO_TOKEN)
        model_work_add(work, whole, 0, word.size);
    else if (may_be_many && model->joinable && bpe_next_seam(model, word, 0) < word.size)
        TRY(encode_between_seams(model, word, work));
    else
        return encode_anew(model, word, 0, key, work);
    TRY(buffer_check(&work->tokens));
    if (key && model_work_count(work) && !model_work_has_enough(work))
        word_cache_put(model->cache, key, model_work_tokens(work), model_work_count(work));
    return OK;
}

Status word_model_encode(const WordModel *model, String word, ModelWork *work) {
    TRY(effort_spend(work->effort, word.size));
    if (!is_cacheable(word, work))
        return encode_unseen(model, word, NULL, work);
    const WordKey key = word_key(model, word, false);
    return recall(model, &key, 0, work) ? OK : encode_unseen(model, word, &key, work);
}

Status model_work_settle(ModelWork *work) {
    const size_t count = model_work_count(work);
    int32_t *room = (int32_t *)buffer_reserve(&work->ids, count * sizeof *room);
    if (!room)
        return buffer_check(&work->ids);
    for (size_t i = 0; i < count; i++)
        room[i] = model_work_tokens(work)[i].id;
    work->ids.size += count * sizeof *room;
    work->tokens.size = 0;
    return OK;
}

/* Returns how many of the first words the cache has, whose ids it adds. */
static size_t recall_row(const WordModel *model, const WordKey *keys, size_t count, ModelWork *work) {
    uint32_t *const room = (uint32_t *)buffer_reserve(&work->ids, count * MOST_CACHED_TOKENS * sizeof *room);
    CachedWord *const cache = model->cache;
    size_t done = 0, written = 0;
    for (size_t found; room && done < count && (found = word_cache_get(cache, &keys[done], room + written));
         done++)
        written += found;
    for (size_t i = 0; i < written; i++)
        room[i] = cached_id(room[i]);
    work->ids.size += written * sizeof *room;
    return done;
}

/* The keys of several words are made first, so that their entries come from memory together. */
Status word_model_encode_row(const WordModel *model, String text, const uint32_t *edges, size_t count,
                             ModelWork *work) {
    TRY(effort_spend(work->effort, edges[count] - edges[0]));
    for (const uint32_t *const end = edges + count; edges < end; edges += count) {
        WordKey keys[WORDS_AT_ONCE];
        count = MIN(end - edges, WORDS_AT_ONCE);
        for (size_t i = 0; i < count; i++) {
            const String word = text_between(text, edges[i], edges[i + 1]);
            keys[i] = word.size > LONGEST_CACHED_WORD               ? (WordKey){.tag = UINT8_MAX}
                      : edges[i] + LONGEST_CACHED_WORD <= text.size ? word_key_amid_text(model, word, false)
                                                                    : word_key(model, word, false);
            __builtin_prefetch(&model->cache[keys[i].slot]);
        }
        for (size_t i = 0; (i += recall_row(model, keys + i, count - i, work)) < count; i++)
            TRY(word_model_encode(model, text_between(text, edges[i], edges[i + 1]), work)
                    ?: model_work_settle(work));
    }
    return OK;
}

void model_work_free(ModelWork *work) {
    buffer_free(&work->tokens);
    buffer_free(&work->scratch);
    rewriter_free(&work->spelling);
}

/* Old files name no type. */
static int kind_by_fields(const Json *model) {
    return json_get(model, "merges")                       ? MODEL_BPE
           : json_is(json_get(model, "vocab"), JSON_ARRAY) ? MODEL_UNIGRAM
           : json_get(model, "continuing_subword_prefix")  ? MODEL_WORD_PIECE
                                                           : MODEL_WORD_LEVEL;
}

static void find_byte_tokens(WordModel *model, bool falls_back) {
    for (unsigned byte = 0; byte < COUNT_OF(model->byte_tokens); byte++) {
        char token[sizeof "<0xFF>"];
        snprintf(token, sizeof token, "<0x%02X>", byte);
        model->byte_tokens[byte] =
            falls_back ? trie_find(model->vocabulary->pieces, string_of(token)) : NO_TOKEN;
    }
}

static Status make_cache(WordModel *model, Arena *arena) {
    size_t count = FEWEST_CACHED_WORDS;
    while (count < MIN(model->vocabulary->size, MOST_CACHED_WORDS))
        count *= 2;
    model->cache_mask = count - 1;
    TRY(arena_block(arena, arena->budget, count, sizeof *model->cache, (void *)&model->cache));
    memset(model->cache, 0, count * sizeof *model->cache);
    return OK;
}

Status word_model_read(const Json *model, const Vocabulary *vocabulary, bool is_byte_level, Arena *arena,
                       WordModel *result) {
    static const char *const kinds[] = {"WordPiece", "BPE", "Unigram", "WordLevel", NULL};
    int kind;
    String unknown;
    TRY(stage_choice(model, "type", kinds, kind_by_fields(model), &kind));
    TRY(stage_text(model, "unk_token", "", arena, &unknown));
    *result = (WordModel){kind, vocabulary, is_byte_level, trie_find(vocabulary->pieces, unknown)};
    TRY(stage_text(model, "continuing_subword_prefix", kind == MODEL_WORD_PIECE ? "##" : "", arena,
                   &result->prefix));
    result->longest_word = MAX(json_integer_or(json_get(model, "max_input_chars_per_word"), 100), 0);
    find_byte_tokens(result, stage_flag(model, "byte_fallback", false));
    TRY(make_cache(result, arena));
    return kind == MODEL_BPE       ? bpe_read(model, arena, result)
           : kind == MODEL_UNIGRAM ? unigram_read(model, arena, result)
                                   : OK;
}
