/* A regular expression as a table of states, which finds the match that a backtracking engine would.
 *
 * PCRE2 is not used: its Unicode tables and its dialect differ from those of the `tokenizers` library, and
 * its time is not linear in the text. */
#ifndef ENGINE_TEXT_TOKENIZER_AUTOMATON_H
#define ENGINE_TEXT_TOKENIZER_AUTOMATON_H

#include "engine/text/tokenizer/regex_syntax.h"

#define BASIC_PLANE_END 0x10000

/* Characters that the expression does not tell apart are one class. Class 0 is the edge of the text. */
typedef struct {
    int32_t first;
    uint8_t class;
} ClassRun;

/* A state is the place of its row in `moves`, and from state 0 nothing can match. A move is twice the next
 * state, plus MATCHED_BEFORE if a match ends before the character that makes it. */
enum { MATCHED_BEFORE = 1 };

/* For text in which each match starts where the last one ended, and is known to end at the next character: a
 * move that goes straight on into the next match, so that reading needs no branch. State 0 gives up. */
typedef struct {
    uint16_t state, ends_match;
} ChainMove;

typedef struct {
    const uint32_t *moves;
    const ChainMove *chain_moves; /* laid out as `moves`; NULL if the expression does not allow them */
    const uint32_t *starts;       /* by the class of the character before */
    bool looks_behind;            /* if not, they are all the same */
    bool reads_only_space; /* it never reads or looks at anything but white space, and no match is empty */
    const uint8_t *basic_classes;
    const ClassRun *runs;
    size_t run_count;
} Automaton;

Status automaton_compile(Arena *arena, String pattern, RegexDialect dialect, Automaton *automaton);

static inline uint8_t automaton_class(const Automaton *automaton, int32_t character) {
    if (character < BASIC_PLANE_END)
        return automaton->basic_classes[character];
    size_t low = 0;
    for (size_t count = automaton->run_count; count > 1; count -= count / 2)
        low += automaton->runs[low + count / 2].first <= character ? count / 2 : 0;
    return automaton->runs[low].class;
}

#endif
