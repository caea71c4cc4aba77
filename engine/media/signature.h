/* The bytes by which a file's format is known. */
#ifndef ENGINE_MEDIA_SIGNATURE_H
#define ENGINE_MEDIA_SIGNATURE_H

#include "engine/runtime/util.h"

typedef struct {
    size_t offset;
    String bytes;
} FileSignature;

#define SIGNATURE(offset, literal)       \
    {                                    \
        offset, {                        \
            literal, sizeof(literal) - 1 \
        }                                \
    }

static inline bool has_signature(const uint8_t *file, size_t size, FileSignature signature) {
    return size >= signature.offset + signature.bytes.size &&
           memcmp(file + signature.offset, signature.bytes.data, signature.bytes.size) == 0;
}

#endif
