/* Reads protobuf's text form without a schema, as Triton's and TensorFlow Serving's config files use it.
 *
 * A list is the same as its field repeated. Time and memory grow in proportion to the text. protobuf-c
 * reads only the binary form. */
#ifndef CONFIG_TEXT_PROTO_H
#define CONFIG_TEXT_PROTO_H

#include "config/settings.h"

enum { TEXT_PROTO_MOST_BYTES = 1 << 20, TEXT_PROTO_MOST_DEPTH = 32 };

typedef enum {
    TEXT_MESSAGE,
    TEXT_STRING,
    TEXT_WORD, /* a number, a truth value or the name of an enum's value */
} TextKind;

typedef struct TextField {
    const char *name;
    TextKind kind;
    char *text; /* of a word, or of a string with its escapes undone; else NULL */
    size_t size;
    int line;
    struct TextField *fields; /* of a message, in the file's order */
    struct TextField *next;
    char *own_name; /* `name`, unless that is shared with the item before it in a list */
} TextField;

/* The contents of a regular file within the limit, for free(); or NULL and a complaint. */
char *text_proto_load(const char *path, Complaint *complaint);
/* Gives the top-level fields. Call text_proto_free afterwards, also when it fails. */
bool text_proto_parse(const char *text, TextField **fields, Complaint *complaint);
void text_proto_free(TextField *fields);

/* The first field of that name from `fields` on, or NULL. */
const TextField *text_proto_find(const TextField *fields, const char *name);
/* For a field that may not repeat. `*field` is NULL if it is absent. */
bool text_proto_single(const TextField *fields, const char *name, TextKind kind, const TextField **field,
                       Complaint *complaint);
bool text_proto_integer(const TextField *field, int64_t minimum, int64_t *number, Complaint *complaint);

#endif
