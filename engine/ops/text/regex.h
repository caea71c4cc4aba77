/* RE2's regular expressions, on PCRE2.
 *
 * PCRE2's backtracking matcher is fast but can take exponential time. It is given a number of steps in
 * proportion to the text; past that, or where it might miss the longest match, the slower DFA matcher
 * answers, in linear time. */
#ifndef ENGINE_OPS_TEXT_REGEX_H
#define ENGINE_OPS_TEXT_REGEX_H

#include "engine/ops/op.h"

typedef struct {
    struct pcre2_real_code_8 *code;
    bool may_backtrack;
} Regex;

typedef enum { REGEX_WHOLE, REGEX_LONGEST } RegexMode;

/* The model keeps it. */
Status regex_compile(Compiler *compiler, String pattern, RegexMode mode, Regex *regex);

typedef struct Matcher Matcher;

/* Calls `body` with a matcher that lasts until it returns. */
Status regex_with_matcher(OpCall *call, Status (*body)(OpCall *call, Matcher *matcher));

#define NO_MATCH SIZE_MAX

/* Sets *end to the end of a match that starts at `start` in valid UTF-8, or NO_MATCH. Passes checkpoints. */
Status regex_match(Matcher *matcher, const Regex *regex, String text, size_t start, size_t *end);

#endif
