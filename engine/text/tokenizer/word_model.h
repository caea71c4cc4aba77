/* The "model" of a tokenizer.json, which makes tokens of a word. */
#ifndef ENGINE_TEXT_TOKENIZER_WORD_MODEL_H
#define ENGINE_TEXT_TOKENIZER_WORD_MODEL_H

#include "engine/text/tokenizer/unicode.h"
#include "engine/text/tokenizer/vocabulary.h"

typedef struct {
    int32_t id;
    uint32_t start, end; /* bytes of the word */
} PlacedToken;

typedef struct {
    enum { MODEL_WORD_PIECE, MODEL_BPE, MODEL_UNIGRAM, MODEL_WORD_LEVEL } kind;
    const Vocabulary *vocabulary;
    bool is_byte_level;       /* the vocabulary spells a word in GPT-2's alphabet */
    int32_t unknown;          /* or NO_TOKEN */
    int32_t byte_tokens[256]; /* with byte_fallback; otherwise NO_TOKEN */
    String prefix, suffix;    /* of the tokens that continue a word, and that end it */
    struct CachedWord *cache;
    size_t cache_mask;

    size_t longest_word; /* WordPiece, in characters */

    const struct MergeRule *merges; /* BPE: a hash table */
    size_t merge_slots;
    uint64_t merge_seed;      /* random, so that no file can make its merges collide */
    const uint64_t *joinable; /* a bit for two bytes or characters that have no seam; NULL with affixes */
    int32_t alphabet_tokens[256];
    bool drops_unknown, fuses_unknown, ignores_merges;

    const double *scores; /* Unigram */
    double unknown_score;
} WordModel;

typedef struct {
    Effort *effort;
    Buffer ids;          /* of int32_t: the tokens that are settled */
    Buffer tokens;       /* of PlacedToken: those of the present word, which follow */
    bool keeps_places;   /* if not, the start of a long word may be settled early */
    size_t enough;       /* a word may be left unfinished once there are so many */
    bool avoids_special; /* other than the unknown token */
    Buffer scratch;
    Rewriter spelling;
} ModelWork;

Status word_model_read(const Json *model, const Vocabulary *vocabulary, bool is_byte_level, Arena *arena,
                       WordModel *result);
/* Gives the work, all of whose tokens are settled, those of the next word. */
Status word_model_encode(const WordModel *model, String word, ModelWork *work);

/* Moves the work's tokens to its ids. */
Status model_work_settle(ModelWork *work);

/* Both, for words that lie end to end in `text`, between `count` + 1 edges. */
Status word_model_encode_row(const WordModel *model, String text, const uint32_t *edges, size_t count,
                             ModelWork *work);

static inline size_t model_work_count(const ModelWork *work) {
    return work->tokens.size / sizeof(PlacedToken);
}

static inline PlacedToken *model_work_tokens(const ModelWork *work) {
    return (PlacedToken *)work->tokens.data;
}

/* A failure waits in the buffer. */
static inline void model_work_add(ModelWork *work, int32_t id, size_t start, size_t end) {
    buffer_append(&work->tokens, &(PlacedToken){id, start, end}, sizeof(PlacedToken));
}

static inline bool model_work_has_enough(const ModelWork *work) {
    return work->ids.size / sizeof(int32_t) + model_work_count(work) >= work->enough;
}

/* All but the ids. */
void model_work_free(ModelWork *work);

/* ---- For the kinds of model, which get words as the vocabulary spells them ---- */

/* The id, or NO_TOKEN if the work must avoid it. */
static inline int32_t usable_token(const WordModel *model, const ModelWork *work, int32_t id) {
    return work->avoids_special && id != model->unknown && vocabulary_is(model->vocabulary, id, TOKEN_SPECIAL)
               ? NO_TOKEN
               : id;
}

static inline bool has_byte_tokens(const WordModel *model, String text) {
    for (size_t i = 0; i < text.size; i++)
        if (model->byte_tokens[(uint8_t)text.data[i]] == NO_TOKEN)
            return false;
    return true;
}

static inline Status add_unknown(const WordModel *model, ModelWork *work, size_t start, size_t end) {
    if (model->unknown == NO_TOKEN)
        return invalid_input(
            "the text has a part that is not in the vocabulary, which has no token for the unknown");
    model_work_add(work, model->unknown, start, end);
    return OK;
}

Status bpe_read(const Json *json, Arena *arena, WordModel *model);
Status bpe_encode(const WordModel *model, String word, ModelWork *work);
/* Whether each byte of a word that is not spelled in the alphabet is a token as it is; and for such a word.
 */
bool bpe_knows_bytes(const WordModel *model, String word);
Status bpe_encode_bytes(const WordModel *model, String word, ModelWork *work);
/* In a word that is not yet spelled in the alphabet, the first position after `at` that no merge crosses. */
size_t bpe_next_seam(const WordModel *model, String word, size_t at);

Status unigram_read(const Json *json, Arena *arena, WordModel *model);
Status unigram_encode(const WordModel *model, String word, ModelWork *work);

#endif
