/* The "piece_normalizer" and "pre_tokenizer" of a tokenizer.json, which cut text into words. Each step hands
 * its pieces to the next as it finds them, so no list of words is ever made. */
#ifndef ENGINE_TEXT_TOKENIZER_PRE_TOKENIZER_H
#define ENGINE_TEXT_TOKENIZER_PRE_TOKENIZER_H

#include "engine/text/tokenizer/effort.h"
#include "engine/text/tokenizer/excerpt.h"
#include "engine/text/tokenizer/fields.h"

typedef struct {
    const struct CuttingStep *steps[MOST_STAGES];
    size_t count;
    bool is_byte_level; /* the last step, spelling in GPT-2's alphabet, is left to the model */
    bool cuts_at_space; /* a word always ends between a letter and a space, whatever follows */
} PreTokenizer;

Status pre_tokenizer_read(const Json *file, Arena *arena, PreTokenizer *pre_tokenizer);

typedef struct WordCutter {
    const PreTokenizer *pre_tokenizer;
    Effort *effort;
    Status (*take_word)(struct WordCutter *cutter, const Excerpt *word); /* which is never empty */
    bool has_enough;                                                     /* it may set this, to get no more */
    /* The same for words that lie end to end between `count` + 1 edges, when nobody asks for origins. */
    Status (*take_row)(struct WordCutter *cutter, String text, const uint32_t *edges, size_t count);
    Rewriter rewriters[MOST_STAGES];
} WordCutter;

Status word_cutter_cut(WordCutter *cutter, const Excerpt *text);
void word_cutter_free(WordCutter *cutter);

#endif
