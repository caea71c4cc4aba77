/* Rewrites a pattern from RE2's syntax, which ONNX prescribes, to one that means the same to PCRE2. What
 * RE2 does not have, such as back references and look-around, is refused. */
#ifndef ENGINE_OPS_TEXT_RE2_SYNTAX_H
#define ENGINE_OPS_TEXT_RE2_SYNTAX_H

#include "engine/runtime/arena.h"

typedef struct {
    String text;
    /* It is only a row of characters and classes with greedy repeats, so the first match that backtracking
     * finds is also the longest. */
    bool first_is_longest;
} Pcre2Pattern;

Status re2_translate(Arena *arena, String pattern, Pcre2Pattern *result);

#endif
