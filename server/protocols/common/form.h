/* Request bodies in multipart/form-data (RFC 7578). */
#ifndef SERVER_PROTOCOLS_COMMON_FORM_H
#define SERVER_PROTOCOLS_COMMON_FORM_H

#include "engine/json/tree.h"

enum { FORM_MOST_FIELDS = 64, FORM_LONGEST_BOUNDARY = 200, FORM_LONGEST_HEAD = 8 << 10 };

/* Makes an object with a string for each field, in order and repeats included, so that body.h can read it.
 * Unlike JSON's, these strings hold any bytes. They stay in the body, where each is terminated. `type` is the
 * Content-Type, or NULL. */
Status form_read(const char *type, char *body, size_t size, Arena *arena, Json **form);

#endif
