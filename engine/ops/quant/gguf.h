/* The GGUF block formats of DequantizePacked. */
#ifndef ENGINE_OPS_QUANT_GGUF_H
#define ENGINE_OPS_QUANT_GGUF_H

#include "engine/runtime/value.h"

#define GGUF_MAX_ELEMENTS 256

typedef struct GgufBlock GgufBlock;

typedef struct {
    const char *name;
    int elements, bytes; /* of one block */
    int scale_offset;    /* of its float16 scale */
    float (*element)(const GgufBlock *block, int index);
} GgufFormat;

/* NULL if there is none of that name. */
const GgufFormat *gguf_format(String name);
void gguf_decode(const GgufFormat *format, const uint8_t *block, float *elements);

#endif
