/* Small arithmetic and string helpers. */
#ifndef ENGINE_RUNTIME_UTIL_H
#define ENGINE_RUNTIME_UTIL_H

#include "engine/include/onnxd.h"
#include "kernels/isa/arithmetic.h"

#include <string.h>

#define CONTAINER_OF(pointer, Type, member) ((Type *)((char *)(pointer)-offsetof(Type, member)))

typedef onnxd_string String;

/* For printf("%.*s"). Text from a model or request is cut to a readable length. */
#define STRING_ARGS(string) (int)MIN((string).size, (size_t)200), (string).size ? (string).data : ""

static inline String string_of(const char *text) {
    return (String){text, strlen(text)};
}

static inline bool string_equal(String a, String b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool string_is(String string, const char *text) {
    return string_equal(string, string_of(text));
}

#endif
