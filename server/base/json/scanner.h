/* Reads JSON in one pass, without a tree. The text must be followed by BUFFER_PADDING zero bytes. Strings
 * are unescaped where they lie, so each can be read once; skipping leaves the text as it is, which lets a
 * copy of a scanner look ahead. */
#ifndef SERVER_BASE_JSON_SCANNER_H
#define SERVER_BASE_JSON_SCANNER_H

#include "server/base/buffer.h"

typedef struct {
    const char *start, *at, *end;
    int depth, max_depth;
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

/* "expected <what> at byte 12, got ...". */
onnxd_error *json_expected(Scanner *json, const char *what);

/* Steps into an array or object, within the limit on nesting. */
onnxd_error *json_enter(Scanner *json, char bracket);
/* Steps out of it, where a comma would have been right too. */
onnxd_error *json_leave(Scanner *json, char bracket);

onnxd_error *json_string(Scanner *json, onnxd_string *string);
onnxd_error *json_base64(Scanner *json, onnxd_string *bytes);
/* Quoted or not. */
onnxd_error *json_bool(Scanner *json, bool *value);
/* Checks a value and steps over it. */
onnxd_error *json_skip(Scanner *json);
/* The same, for looking ahead, where only success matters. */
bool json_passes(Scanner *json);

/* The callback reads or skips one value. */
typedef onnxd_error *JsonMember(void *user, onnxd_string key);
typedef onnxd_error *JsonItem(void *user);
onnxd_error *json_each_member(Scanner *json, JsonMember *read, void *user);
/* The members of a message, where null means absent, as generated clients write it. */
onnxd_error *json_each_field(Scanner *json, JsonMember *read, void *user);
/* The fields of a message that is all of the text. */
onnxd_error *json_document(Scanner *json, JsonMember *read, void *user);
onnxd_error *json_each_item(Scanner *json, JsonItem *read, void *user);

/* Whether {"b64": "..."} comes next. */
bool json_at_b64_object(Scanner *json);
/* For looking ahead: steps into an object and up to its first member's value. The key stays escaped. */
bool json_seek_first_value(Scanner *json, onnxd_string *raw_key);

#endif
