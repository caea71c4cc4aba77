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

/* Replaces the contents of `tokens`, a buffer of PlacedToken. Their `text` is left unset. */
Status text_tokens(const Tokenizer *tokenizer, const TextOrder *order, Effort *effort, Buffer *tokens);

#endif
