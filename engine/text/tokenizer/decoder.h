/* The "decoder" of a tokenizer.json, as it is read. decode.c runs it. */
#ifndef ENGINE_TEXT_TOKENIZER_DECODER_H
#define ENGINE_TEXT_TOKENIZER_DECODER_H

#include "engine/text/tokenizer/fields.h"
#include "engine/text/tokenizer/pattern.h"

typedef struct {
    enum {
        DECODE_SPACED, /* what a file without a decoder gets */
        DECODE_WORD_PIECE,
        DECODE_METASPACE,
        DECODE_ALPHABET,
        DECODE_UTF8,
        DECODE_BYTE_TOKENS,
        DECODE_GATHER, /* makes one token of all, at the end */
        DECODE_STRIP,
        DECODE_REPLACE,
        DECODE_SUFFIX,
        DECODE_CTC,
    } kind;
    bool is_fused; /* what it gets are the parts of one token */
    Pattern pattern;
    String text; /* the prefix, the padding, the character to strip or the replacement */
    bool cleans_up, drops_first;
    size_t start, stop; /* how many to strip */
} DecoderStep;

typedef struct {
    const DecoderStep *steps[MOST_STAGES];
    size_t count;
} TokenDecoder;

Status decoder_read(const Json *stage, Arena *arena, TokenDecoder *decoder);

#endif
