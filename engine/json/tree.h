/* A JSON text as a tree in an arena. Unlike cJSON's it is charged to a budget, its strings may hold U+0000,
 * and it tells 1 from 1.0 and keeps all 64 bits: what vocabularies, templates and users' texts need. */
#ifndef ENGINE_JSON_TREE_H
#define ENGINE_JSON_TREE_H

#include "engine/json/scanner.h"
#include "engine/runtime/arena.h"

typedef enum { JSON_NULL, JSON_BOOL, JSON_INTEGER, JSON_REAL, JSON_STRING, JSON_ARRAY, JSON_OBJECT } JsonKind;

typedef struct Json {
    JsonKind kind;
    String key; /* of a member of an object */
    union {
        bool boolean;
        int64_t integer; /* written with neither point nor exponent */
        double real;
        String string; /* valid UTF-8, and terminated */
        struct {
            const struct Json *items; /* in the order of the text */
            size_t count;
        };
    };
} Json;

/* Reads the value that comes next. Strings and keys stay in the scanner's text, which must outlive the tree.
 */
Status json_read_tree(Scanner *scanner, Arena *arena, Json *tree);
/* Reads all of a text, which it copies into the arena. */
Status json_parse(String text, Arena *arena, const Json **tree);
/* The same for a file. Errors name the file, not its folder. *tree is NULL if there is no such file. */
Status json_parse_file(const char *path, Arena *arena, const Json **tree);

/* The last member of that name, or NULL if that is null or missing, or `object` is NULL or no object. */
const Json *json_get(const Json *object, const char *key);

/* These take NULL, and give `fallback` for it and for a value of another kind. */
static inline bool json_is(const Json *value, JsonKind kind) {
    return value && value->kind == kind;
}

static inline bool json_bool_or(const Json *value, bool fallback) {
    return json_is(value, JSON_BOOL) ? value->boolean : fallback;
}

static inline int64_t json_integer_or(const Json *value, int64_t fallback) {
    return json_is(value, JSON_INTEGER) ? value->integer : fallback;
}

static inline double json_number_or(const Json *value, double fallback) {
    return json_is(value, JSON_REAL)      ? value->real
           : json_is(value, JSON_INTEGER) ? (double)value->integer
                                          : fallback;
}

static inline const char *json_text_or(const Json *value, const char *fallback) {
    return json_is(value, JSON_STRING) ? value->string.data : fallback;
}

/* The items of an array or the members of an object; none for anything else. */
static inline size_t json_count(const Json *value) {
    return json_is(value, JSON_ARRAY) || json_is(value, JSON_OBJECT) ? value->count : 0;
}

/* "a string", for messages. */
const char *json_kind_name(JsonKind kind);

#endif
