/* What a Tokenizer is made of, in the order in which a text meets it. */
#ifndef ENGINE_TEXT_TOKENIZER_STAGES_H
#define ENGINE_TEXT_TOKENIZER_STAGES_H

#include "engine/text/tokenizer/decoder.h"
#include "engine/text/tokenizer/post_processor.h"
#include "engine/text/tokenizer/pre_tokenizer.h"
#include "engine/text/tokenizer/word_model.h"

struct Tokenizer {
    Arena arena; /* its budget is the tokenizer's own, and so counts what is resident */
    Vocabulary vocabulary;
    TextNormalizer normalizer;
    PreTokenizer pre_tokenizer;
    WordModel model;
    PostProcessor post_processor;
    TokenDecoder decoder;
    /* The tokens of a text that is cut between a letter and a space are the first of those of all of it. */
    bool can_read_start_alone;
};

#endif
