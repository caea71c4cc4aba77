/* The tokens of one text, before they are cut to a length and framed. */
#ifndef ENGINE_TEXT_TOKENIZER_TEXT_TOKENS_H
#define ENGINE_TEXT_TOKENIZER_TEXT_TOKENS_H

#include "engine/text/tokenizer/stages.h"

typedef struct {
    String text;
    const TextRange *user_ranges;
    size_t user_range_count;
    bool with_places;
    size_t enough; /* it may stop once it has so many */
} TextOrder;

typedef struct {
    Buffer ids;    /* of int32_t */
    Buffer places; /* of TokenPlace, if they are asked for. Their `text` is left unset */
} TextTokens;

/* Replaces the contents of `tokens`. */
Status text_tokens(const Tokenizer *tokenizer, const TextOrder *order, Effort *effort, TextTokens *tokens);

#endif
