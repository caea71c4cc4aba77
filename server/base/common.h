/* What every file of the server uses. */
#ifndef SERVER_BASE_COMMON_H
#define SERVER_BASE_COMMON_H

#include "engine/include/onnxd.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Returns the error of a call that failed. */
#define TRY(call)                        \
    do {                                 \
        onnxd_error *try_error = (call); \
        if (try_error)                   \
            return try_error;            \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define MIB ((size_t)1 << 20)

#define invalid(...) onnxd_error_new(ONNXD_INVALID_INPUT, __VA_ARGS__)
#define out_of_memory() onnxd_error_new(ONNXD_NO_MEMORY, "out of memory")

/* For "%.*s": a name from outside, cut to a length that a message can bear. */
#define QUOTED(string) (int)((string).size < 100 ? (string).size : 100), (string).data ? (string).data : ""

static inline onnxd_string string_of(const char *text) {
    return (onnxd_string){text, strlen(text)};
}

static inline bool string_is(onnxd_string string, const char *text) {
    return strlen(text) == string.size && (!string.size || memcmp(string.data, text, string.size) == 0);
}

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

#endif
