/* Characters in UTF-8. */
#ifndef ENGINE_RUNTIME_UTF8_H
#define ENGINE_RUNTIME_UTF8_H

#include "engine/runtime/util.h"

#include <utf8proc.h>

/* The offset of the first byte from `at` on that is not ASCII, or the size. */
static inline size_t utf8_skip_ascii(String text, size_t at) {
    for (uint64_t eight; at + sizeof eight <= text.size; at += sizeof eight) {
        memcpy(&eight, text.data + at, sizeof eight);
        if (eight & 0x8080808080808080)
            break;
    }
    while (at < text.size && (uint8_t)text.data[at] < 0x80)
        at++;
    return at;
}

/* The offset of the first byte that does not start a valid character, or the size. */
static inline size_t utf8_valid_prefix(String text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    while (at < text.size) {
        int32_t character;
        const ptrdiff_t size = bytes[at] < 0x80 ? (ptrdiff_t)(utf8_skip_ascii(text, at) - at)
                                                : utf8proc_iterate(bytes + at, text.size - at, &character);
        if (size < 0)
            break;
        at += size;
    }
    return at;
}

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* The rest are for valid text. Where the character that starts at `at` ends. */
static inline size_t utf8_next(String text, size_t at) {
    do
        at++;
    while (at < text.size && utf8_is_continuation(text.data[at]));
    return at;
}

/* Where the character that holds the byte before `at` starts. */
static inline size_t utf8_previous(String text, size_t at) {
    do
        at--;
    while (at > 0 && utf8_is_continuation(text.data[at]));
    return at;
}

/* The character at *at, which it steps over. */
static inline int32_t utf8_take(String text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    if (bytes[0] < 0x80) {
        *at += 1;
        return bytes[0];
    }
    if (bytes[0] < 0xe0) {
        *at += 2;
        return (bytes[0] & 0x1f) << 6 | (bytes[1] & 0x3f);
    }
    if (bytes[0] < 0xf0) {
        *at += 3;
        return (bytes[0] & 0x0f) << 12 | (bytes[1] & 0x3f) << 6 | (bytes[2] & 0x3f);
    }
    *at += 4;
    return (bytes[0] & 0x07) << 18 | (bytes[1] & 0x3f) << 12 | (bytes[2] & 0x3f) << 6 | (bytes[3] & 0x3f);
}

static inline int32_t utf8_at(String text, size_t at) {
    return utf8_take(text, &at);
}

static inline size_t utf8_count(String text) {
    size_t count = 0;
    for (size_t at = 0; at < text.size; at++)
        count += !utf8_is_continuation(text.data[at]);
    return count;
}

#endif
