/* The Precompiled normalizer: the rules of SentencePiece, as a Darts double array and their replacements. */
#ifndef ENGINE_TEXT_TOKENIZER_CHARSMAP_H
#define ENGINE_TEXT_TOKENIZER_CHARSMAP_H

#include "engine/json/tree.h"
#include "engine/text/tokenizer/effort.h"
#include "engine/text/tokenizer/excerpt.h"

typedef struct {
    const uint32_t *units;
    size_t unit_count;
    String replacements;   /* valid UTF-8, each ended by a zero */
    bool keeps_ascii[128]; /* when it stands alone */
    bool keeps_space;      /* no rule starts with one */
} Charsmap;

Status charsmap_read(const Json *stage, Arena *arena, Charsmap *map);
Status charsmap_write(const Charsmap *map, Rewriter *rewriter, Effort *effort);

#endif
