/* Where PCRE2 and RE2 mean different characters by one name in \p{...}. */
#ifndef ENGINE_OPS_TEXT_UNICODE_SETS_H
#define ENGINE_OPS_TEXT_UNICODE_SETS_H

#include "engine/runtime/arena.h"

/* Gives the items of a PCRE2 class, without its brackets, for the characters that RE2 has under `name`. */
Status unicode_set_items(Arena *arena, String name, const char **items);
/* Adds to *items the other cases of its characters, as RE2 does under (?i). It takes about a millisecond. */
Status unicode_set_fold(Arena *arena, const char **items);

#endif
