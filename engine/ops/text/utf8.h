/* UTF-8 text in string tensors. */
#ifndef ENGINE_OPS_TEXT_UTF8_H
#define ENGINE_OPS_TEXT_UTF8_H

#include "engine/ops/op.h"
#include "engine/runtime/utf8.h"

static inline Status utf8_check(const Value *tensor, size_t index) {
    const size_t valid = utf8_valid_prefix(tensor->strings[index]);
    if (valid == tensor->strings[index].size)
        return OK;
    return invalid_input("string %zu is not valid UTF-8 at byte %zu", index, valid);
}

#endif
