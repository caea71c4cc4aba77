#include "engine/runtime/memory.h"
#include "engine/text/tokenizer/stages.h"

#define MOST_LOADING_BYTES ((size_t)1 << 30)

static bool added_tokens_span_spaces(const Vocabulary *vocabulary) {
    for (int32_t id = 0; (size_t)id < vocabulary->size; id++) {
        const String token = vocabulary_token(vocabulary, id);
        if (vocabulary_is(vocabulary, id, TOKEN_ADDED) && token.size &&
            memchr(token.data + 1, ' ', token.size - 1))
            return true;
    }
    return false;
}

static Status read_stages_in_order(const Json *file, Tokenizer *tokenizer) {
    Arena *arena = &tokenizer->arena;
    const Json *model = json_get(file, "model");
    if (!json_is(model, JSON_OBJECT))
        return invalid_model("there is no \"model\", so this is not a tokenizer");
    TRY(onnxd_error_wrap(normalizer_read(json_get(file, "normalizer"), arena, &tokenizer->normalizer),
                         "normalizer"));
    TRY(pre_tokenizer_read(file, arena, &tokenizer->pre_tokenizer));
    TRY(onnxd_error_wrap(post_processor_read(json_get(file, "post_processor"), &tokenizer->post_processor),
                         "post_processor"));
    TRY(onnxd_error_wrap(decoder_read(json_get(file, "decoder"), arena, &tokenizer->decoder), "decoder"));
    TRY(vocabulary_read(file, &tokenizer->normalizer, arena, &tokenizer->vocabulary));
    TRY(onnxd_error_wrap(word_model_read(model, &tokenizer->vocabulary,
                                         tokenizer->pre_tokenizer.is_byte_level, arena, &tokenizer->model),
                         "model"));
    tokenizer->can_read_start_alone = tokenizer->normalizer.is_local &&
                                      tokenizer->pre_tokenizer.cuts_at_space &&
                                      !added_tokens_span_spaces(&tokenizer->vocabulary);
    return OK;
}

/* From the file at `path`, or if that is NULL from `json`. */
static Status load(const char *path, String json, Arena *scratch, Tokenizer **tokenizer) {
    const Json *file;
    TRY(path ? json_parse_file(path, scratch, &file)
             : error_recode(json_parse(json, scratch, &file), ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL));
    if (!file)
        return OK;
    TRY(MEMORY_NEW(scratch->budget, *tokenizer, 1));
    (*tokenizer)->arena.budget = scratch->budget;
    unicode_prepare();
    Status error = read_stages_in_order(file, *tokenizer);
    return path ? onnxd_error_wrap(error, "%s", basename(path)) : error;
}

static Status load_within_limit(const char *path, String json, onnxd_budget *budget, Tokenizer **tokenizer) {
    Arena scratch = {0};
    *tokenizer = NULL;
    TRY(onnxd_budget_new(MOST_LOADING_BYTES, budget, &scratch.budget));
    Status error = load(path, json, &scratch, tokenizer);
    arena_free(&scratch);
    if (error) {
        tokenizer_free(*tokenizer);
        *tokenizer = NULL;
    }
    onnxd_budget_release(scratch.budget); /* the tokenizer's memory keeps it alive */
    return error;
}

Status tokenizer_read(const char *path, onnxd_budget *budget, Tokenizer **tokenizer) {
    return load_within_limit(path, (String){0}, budget, tokenizer);
}

Status tokenizer_parse(String json, onnxd_budget *budget, Tokenizer **tokenizer) {
    return load_within_limit(NULL, json, budget, tokenizer);
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (tokenizer)
        arena_free(&tokenizer->arena);
    onnxd_free(tokenizer);
}

size_t tokenizer_resident_bytes(const Tokenizer *tokenizer) {
    return onnxd_budget_used(tokenizer->arena.budget);
}

size_t tokenizer_vocabulary_size(const Tokenizer *tokenizer) {
    return tokenizer->vocabulary.size;
}

int32_t tokenizer_id(const Tokenizer *tokenizer, String token) {
    const int32_t added = trie_find(tokenizer->vocabulary.contents, token);
    return added != NO_TOKEN ? added : trie_find(tokenizer->vocabulary.pieces, token);
}

String tokenizer_token(const Tokenizer *tokenizer, int32_t id) {
    return vocabulary_token(&tokenizer->vocabulary, id);
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id) {
    return vocabulary_is(&tokenizer->vocabulary, id, TOKEN_SPECIAL);
}

int32_t tokenizer_unknown_id(const Tokenizer *tokenizer) {
    return tokenizer->model.unknown;
}

String tokenizer_subword_prefix(const Tokenizer *tokenizer) {
    return tokenizer->model.prefix;
}

size_t tokenizer_framing_count(const Tokenizer *tokenizer, bool is_pair) {
    const TokenFrame *frame = is_pair ? &tokenizer->post_processor.pair : &tokenizer->post_processor.single;
    return frame->count ? frame->count - 1 - is_pair : 0;
}
