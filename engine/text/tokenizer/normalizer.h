/* The "normalizer" of a tokenizer.json. */
#ifndef ENGINE_TEXT_TOKENIZER_NORMALIZER_H
#define ENGINE_TEXT_TOKENIZER_NORMALIZER_H

#include "engine/text/tokenizer/effort.h"
#include "engine/text/tokenizer/excerpt.h"
#include "engine/text/tokenizer/fields.h"

typedef struct {
    const struct NormalizerStep *steps[MOST_STAGES];
    size_t count;
    /* Text that is cut between a letter and a space becomes the start of what all of it becomes. */
    bool is_local;
} TextNormalizer;

Status normalizer_read(const Json *stage, Arena *arena, TextNormalizer *normalizer);
/* The result may lie in one of the two rewriters. */
Status normalizer_apply(const TextNormalizer *normalizer, Excerpt *excerpt, Rewriter rewriters[2],
                        Effort *effort);

#endif
