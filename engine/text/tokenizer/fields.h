/* Reading the stages of a tokenizer.json. */
#ifndef ENGINE_TEXT_TOKENIZER_FIELDS_H
#define ENGINE_TEXT_TOKENIZER_FIELDS_H

#include "engine/json/tree.h"

/* LONGEST_FIELD is the bytes of a token, a pattern or any other text. */
enum { MOST_STAGES = 32, LONGEST_FIELD = 4096 };

/* Calls `read` for a stage, or for each in it if it is a Sequence with that `list`. `stage` may be NULL. */
typedef Status StageReader(void *user, const Json *stage, const char *type);
Status read_stages(const Json *stage, const char *list, StageReader *read, void *user);

static inline Status check_stage_room(size_t count) {
    return count < MOST_STAGES ? OK : too_large("more than %d steps", MOST_STAGES);
}

static inline Status unknown_stage(void) {
    return unsupported("this type is not supported");
}

/* A copy in the arena. Without a fallback the field must be there. */
Status stage_text(const Json *object, const char *key, const char *fallback, Arena *arena, String *text);
Status stage_character(const Json *object, const char *key, Arena *arena, String *character);
/* The place of the field's value in `names`, which ends in NULL. */
Status stage_choice(const Json *object, const char *key, const char *const *names, int fallback, int *choice);
/* A whole number from 0 to below `end`. */
Status read_index(const Json *value, const char *what, int64_t end, int32_t *index);

static inline bool stage_flag(const Json *object, const char *key, bool fallback) {
    return json_bool_or(json_get(object, key), fallback);
}

typedef enum { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } PrependScheme;
/* Of a Metaspace, in any of its spellings. */
Status stage_prepend_scheme(const Json *stage, PrependScheme *scheme);

#endif
