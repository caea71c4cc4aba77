/* What Split and Replace look for: a literal text or a regular expression. */
#ifndef ENGINE_TEXT_TOKENIZER_PATTERN_H
#define ENGINE_TEXT_TOKENIZER_PATTERN_H

#include "engine/json/tree.h"
#include "engine/text/tokenizer/automaton.h"
#include "engine/text/tokenizer/effort.h"
#include "engine/text/tokenizer/excerpt.h"

typedef struct {
    String literal;      /* not empty, unless there is an automaton */
    Automaton automaton; /* or zeroed */
} Pattern;

/* From the field "pattern" of a stage. */
Status pattern_read(const Json *stage, Arena *arena, Pattern *pattern);

/* The matches in one text, from the left. Set the first three fields, and end it with pattern_search_end. */
typedef struct {
    const Pattern *pattern;
    String text;
    Effort *effort;
    bool found;
    size_t start, end; /* of the latest match */
    /* For each position up to `fruitless_end`, a state from which an earlier attempt found nothing. */
    uint32_t *fruitless;
    size_t fruitless_end;
} PatternSearch;

/* Call it until it leaves `found` false. */
Status pattern_search_next(PatternSearch *search);

/* A quicker way to some of the next matches, if they follow the latest without a gap. Writes where they end,
 * and returns how many, which may be none. */
enum { LONGEST_CHAIN = 512 };
size_t pattern_search_chain(PatternSearch *search, uint32_t ends[LONGEST_CHAIN]);

static inline void pattern_search_end(PatternSearch *search) {
    if (search->fruitless)
        onnxd_free(search->fruitless);
}

/* Writes the rewriter's source with `content` for every match. */
Status pattern_replace(const Pattern *pattern, String content, Rewriter *rewriter, Effort *effort);

#endif
