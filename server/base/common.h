/* What every file of the server uses. */
#ifndef SERVER_BASE_COMMON_H
#define SERVER_BASE_COMMON_H

#include "engine/runtime/error.h"
#include "engine/runtime/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define MIB ((size_t)1 << 20)

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

#endif
