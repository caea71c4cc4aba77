/* Reads JSON in one pass, without a tree. The text must be followed by BUFFER_PADDING zero bytes. Strings
 * are unescaped where they lie, so each can be read once; skipping leaves the text as it is, which lets a
 * copy of a scanner look ahead. */
#ifndef ENGINE_JSON_SCANNER_H
#define ENGINE_JSON_SCANNER_H

#include "engine/runtime/buffer.h"
#include "engine/runtime/checkpoint.h"

typedef struct {
    const char *start, *at, *end;
    int depth, max_depth;
    Checkpoint checkpoint; /* optional; passed now and then in a long text */
    size_t checked;        /* the offset at which it last was */
} Scanner;

/* Steps over a byte order mark. */
Scanner json_scanner(Buffer *text, int max_depth);

/* Skips white space, and returns the byte that follows. */
static inline char json_peek(Scanner *json) {
    const char *at = json->at;
    while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    json->at = at;
    return *at;
}

/* Steps over `c` if that comes next. */
static inline bool json_take(Scanner *json, char c) {
    return json_peek(json) == c && ++json->at;
}

bool json_take_word(Scanner *json, const char *word);

static inline size_t json_offset(const Scanner *json) {
    return json->at - json->start;
}

static inline Status json_pass_checkpoint(Scanner *json) {
    if (json_offset(json) < json->checked + BUFFER_PIECE)
        return OK;
    json->checked = json_offset(json);
    return checkpoint_pass(json->checkpoint);
}

/* "expected <what> at byte 12, got ...". */
Status json_expected(Scanner *json, const char *what);

/* Steps into an array or object, within the limit on nesting. */
Status json_enter(Scanner *json, char bracket);
/* Steps out of it, where a comma would have been right too. */
Status json_leave(Scanner *json, char bracket);

Status json_string(Scanner *json, String *string);
Status json_base64(Scanner *json, String *bytes);
/* Quoted or not. */
Status json_bool(Scanner *json, bool *value);
/* Checks a value and steps over it. */
Status json_skip(Scanner *json);
/* The same, for looking ahead, where only success matters. */
bool json_passes(Scanner *json);

/* The callback reads or skips one value. */
typedef Status JsonMember(void *user, String key);
typedef Status JsonItem(void *user);
Status json_each_member(Scanner *json, JsonMember *read, void *user);
/* The members of a message, where null means absent, as generated clients write it. */
Status json_each_field(Scanner *json, JsonMember *read, void *user);
/* The fields of a message that is all of the text. */
Status json_document(Scanner *json, JsonMember *read, void *user);
Status json_each_item(Scanner *json, JsonItem *read, void *user);

/* Whether {"b64": "..."} comes next. */
bool json_at_b64_object(Scanner *json);
/* For looking ahead: steps into an object and up to its first member's value. The key stays escaped. */
bool json_seek_first_value(Scanner *json, String *raw_key);

#endif
