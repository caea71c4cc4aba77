/* UTF-8 text in string tensors. */
#ifndef ENGINE_OPS_TEXT_UTF8_H
#define ENGINE_OPS_TEXT_UTF8_H

#include "engine/ops/op.h"

#include <utf8proc.h>

/* The offset of the first byte that does not start a valid character, or the size. */
static inline size_t utf8_valid_prefix(String text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    while (at < text.size) {
        int32_t character;
        const ptrdiff_t size =
            bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, text.size - at, &character);
        if (size < 0)
            break;
        at += size;
    }
    return at;
}

static inline Status utf8_check(const Value *tensor, size_t index) {
    const size_t valid = utf8_valid_prefix(tensor->strings[index]);
    if (valid == tensor->strings[index].size)
        return OK;
    return invalid_input("string %zu is not valid UTF-8 at byte %zu", index, valid);
}

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* In valid text, where the character that starts at `at` ends. */
static inline size_t utf8_next(String text, size_t at) {
    do
        at++;
    while (at < text.size && utf8_is_continuation(text.data[at]));
    return at;
}

#endif
