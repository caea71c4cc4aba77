#include "engine/text/tokenizer/vocabulary.h"

#include "engine/runtime/table.h"

typedef struct {
    Arena *arena;
    Vocabulary *vocabulary;
    const TextNormalizer *normalizer;
    Buffer entries, spellings, keys; /* of TokenEntry, char and TrieKey */
    Rewriter rewriters[2];
    Effort effort;
} VocabularyReader;

static Status set_token(VocabularyReader *reader, int32_t id, String spelling, unsigned flags) {
    if (id >= MOST_TOKENS)
        return too_large("more than %d tokens", MOST_TOKENS);
    if (spelling.size > LONGEST_FIELD)
        return too_large("token %d is longer than %d bytes", id, LONGEST_FIELD);
    while (reader->entries.size <= id * sizeof(TokenEntry) && !reader->entries.error)
        buffer_append(&reader->entries, &(TokenEntry){0}, sizeof(TokenEntry));
    TRY(buffer_check(&reader->entries));
    ((TokenEntry *)reader->entries.data)[id] =
        (TokenEntry){reader->spellings.size, spelling.size, flags | TOKEN_EXISTS};
    buffer_append(&reader->spellings, spelling.data, spelling.size);
    return buffer_check(&reader->spellings);
}

static void add_key(VocabularyReader *reader, String key, int32_t id) {
    buffer_append(&reader->keys, &(TrieKey){key.data, key.size, id}, sizeof(TrieKey));
}

/* Uses up the keys. */
static Status build_trie(VocabularyReader *reader, Trie *trie) {
    const size_t count = reader->keys.size / sizeof(TrieKey);
    TRY(buffer_terminate(&reader->keys));
    reader->keys.size = 0;
    return trie_build(reader->arena, (TrieKey *)reader->keys.data, count, trie);
}

static Status read_pieces(VocabularyReader *reader, const Json *pieces) {
    if (!json_is(pieces, JSON_OBJECT) && !json_is(pieces, JSON_ARRAY))
        return invalid_model("the model has no \"vocab\"");
    for (size_t i = 0; i < pieces->count; i++) {
        const Json *item = &pieces->items[i];
        String spelling = item->key;
        int32_t id = (int32_t)i;
        if (pieces->kind == JSON_OBJECT)
            TRY(read_index(item, "the id of a token", MOST_TOKENS, &id));
        else if (json_is(item, JSON_ARRAY) && item->count == 2 && json_is(item->items, JSON_STRING))
            spelling = item->items->string;
        else
            return invalid_model("row %zu of \"vocab\" must be a token and its score", i);
        TRY(set_token(reader, id, spelling, 0));
        add_key(reader, spelling, id);
    }
    return build_trie(reader, &reader->vocabulary->pieces);
}

static unsigned added_flags(const Json *token) {
    const bool is_special = stage_flag(token, "special", false);
    return TOKEN_ADDED | is_special * TOKEN_SPECIAL |
           stage_flag(token, "normalized", !is_special) * TOKEN_NORMALIZED |
           stage_flag(token, "single_word", false) * TOKEN_SINGLE_WORD |
           stage_flag(token, "lstrip", false) * TOKEN_STRIPS_LEFT |
           stage_flag(token, "rstrip", false) * TOKEN_STRIPS_RIGHT;
}

static Status add_token(VocabularyReader *reader, const Json *token, int32_t id) {
    const unsigned flags = added_flags(token);
    Excerpt spelling = {json_get(token, "content")->string};
    effort_allow(&reader->effort, spelling.text.size);
    if (flags & TOKEN_NORMALIZED)
        TRY(normalizer_apply(reader->normalizer, &spelling, reader->rewriters, &reader->effort));
    return set_token(reader, id, spelling.text, flags);
}

/* The library does not read their ids: one that the model lacks gets the next after the model's. */
static Status read_added(VocabularyReader *reader, const Json *tokens, size_t piece_count, Arena *scratch) {
    Table seen = {0};
    int32_t next = (int32_t)piece_count, *ids;
    TRY(ARENA_NEW(scratch, ids, json_count(tokens)));
    for (size_t i = 0; i < json_count(tokens); i++) {
        const Json *content = json_get(&tokens->items[i], "content");
        if (!json_is(content, JSON_STRING))
            return invalid_model("added token %zu has no \"content\"", i);
        if (!content->string.size)
            continue;
        const int32_t *earlier = table_get(&seen, content->string);
        ids[i] = earlier ? *earlier : trie_find(reader->vocabulary->pieces, content->string);
        ids[i] = ids[i] == NO_TOKEN ? next : ids[i];
        next = MAX(next, ids[i] + 1);
        TRY(table_put(&seen, scratch, content->string, &ids[i]));
        TRY(add_token(reader, &tokens->items[i], ids[i]));
        add_key(reader, content->string, ids[i]);
    }
    return build_trie(reader, &reader->vocabulary->contents);
}

static Status index_added(VocabularyReader *reader, bool normalized, AddedTokens *added) {
    const Vocabulary *vocabulary = reader->vocabulary;
    for (int32_t id = 0; (size_t)id < vocabulary->size; id++) {
        const String token = vocabulary_token(vocabulary, id);
        if (!vocabulary_is(vocabulary, id, TOKEN_ADDED) || !token.size ||
            vocabulary_is(vocabulary, id, TOKEN_NORMALIZED) != normalized)
            continue;
        const int first = (uint8_t)*token.data;
        added->only_first_byte = !added->count++ || added->only_first_byte == first ? first : -1;
        add_key(reader, token, id);
    }
    return build_trie(reader, &added->trie);
}

static Status read_all(VocabularyReader *reader, const Json *file, Arena *scratch) {
    Vocabulary *vocabulary = reader->vocabulary;
    const Json *pieces = json_get(json_get(file, "model"), "vocab");
    TRY(read_pieces(reader, pieces));
    TRY(read_added(reader, json_get(file, "added_tokens"), json_count(pieces), scratch));
    vocabulary->size = reader->entries.size / sizeof(TokenEntry);
    TRY(buffer_terminate(&reader->entries));
    TRY(buffer_terminate(&reader->spellings));
    TRY(ARENA_COPY(reader->arena, vocabulary->entries, reader->entries.data, vocabulary->size));
    TRY(ARENA_COPY(reader->arena, vocabulary->spellings, reader->spellings.data, reader->spellings.size + 1));
    TRY(index_added(reader, false, &vocabulary->raw));
    return index_added(reader, true, &vocabulary->normalized);
}

Status vocabulary_read(const Json *file, const TextNormalizer *normalizer, Arena *arena,
                       Vocabulary *vocabulary) {
    onnxd_budget *budget = arena->budget;
    VocabularyReader reader = {arena,    vocabulary, normalizer,        {budget},
                               {budget}, {budget},   .effort = {budget}};
    Arena scratch = {budget};
    Status error = read_all(&reader, file, &scratch);
    arena_free(&scratch);
    buffer_free(&reader.entries);
    buffer_free(&reader.spellings);
    buffer_free(&reader.keys);
    rewriter_free(&reader.rewriters[0]);
    rewriter_free(&reader.rewriters[1]);
    return error;
}
