/* Parses the regular expressions of Split and Replace. What automaton.h cannot run is refused by name. */
#ifndef ENGINE_TEXT_TOKENIZER_REGEX_SYNTAX_H
#define ENGINE_TEXT_TOKENIZER_REGEX_SYNTAX_H

#include "engine/runtime/arena.h"

typedef enum {
    DIALECT_ONIGURUMA,
    DIALECT_FANCY, /* Rust's fancy-regex, which the library's newer files may name */
    DIALECT_OWN,   /* that, with only \p{numeric}, \p{punctuation} and \p{old_punctuation} */
} RegexDialect;

typedef struct CharacterSet {
    enum { SET_RANGE, SET_CATEGORIES, SET_SCRIPT, SET_FLAG, SET_UNION, SET_INTERSECTION } kind;
    bool negated;
    int32_t value; /* the lowest character, a bit for each category, a script or a CharacterFlag */
    int32_t highest;
    struct CharacterSet *members, *next;
} CharacterSet;

#define UNBOUNDED (-1)

typedef struct RegexTerm {
    enum { TERM_CHARACTER, TERM_AHEAD, TERM_BEHIND, TERM_SEQUENCE, TERM_CHOICE, TERM_REPEAT } kind;
    CharacterSet *set;
    bool negated; /* of a look ahead or behind, which then also holds at the edge of the text */
    enum { REPEAT_GREEDY, REPEAT_LAZY, REPEAT_POSSESSIVE } manner; /* the last only of a TERM_CHARACTER */
    int least, most;
    struct RegexTerm *last_part, *previous;
} RegexTerm;

Status regex_parse(Arena *arena, String pattern, RegexDialect dialect, RegexTerm **term);
bool character_set_has(const CharacterSet *set, int32_t character);

#endif
