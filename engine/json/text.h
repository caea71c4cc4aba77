/* Bytes from outside, made safe to show. */
#ifndef ENGINE_JSON_TEXT_H
#define ENGINE_JSON_TEXT_H

#include "engine/runtime/buffer.h"

bool is_utf8(String text);
/* Appends `text` with U+FFFD in place of every byte that is not UTF-8. */
void write_as_utf8(Buffer *out, String text);
/* As write_as_utf8, but as a JSON string with its quotes. */
void json_write_string(Buffer *out, String text);

/* A JSON string that holds the bytes in base64. */
void json_write_base64(Buffer *out, String bytes);
/* Decodes in place either alphabet, with or without padding and line breaks, and updates `*size`. */
bool base64_decode(char *text, size_t *size);

#endif
