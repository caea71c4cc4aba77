/* The work of one call, counted in steps of about a byte read or written. It passes the checkpoint, and holds
 * a file whose stages multiply the text, or read it over and over, to a time in proportion to the text. */
#ifndef ENGINE_TEXT_TOKENIZER_EFFORT_H
#define ENGINE_TEXT_TOKENIZER_EFFORT_H

#include "engine/runtime/checkpoint.h"
#include "engine/runtime/util.h"

enum { STEPS_PER_TEXT_BYTE = 2048, STEPS_BETWEEN_CHECKPOINTS = 1 << 16 };

typedef struct {
    onnxd_budget *budget;
    Checkpoint checkpoint;
    size_t allowed, spent, next_check;
} Effort;

static inline void effort_allow(Effort *effort, size_t text_size) {
    effort->allowed += (text_size + 16) * STEPS_PER_TEXT_BYTE;
}

static inline Status effort_spend(Effort *effort, size_t steps) {
    effort->spent += steps;
    if (__builtin_expect(effort->spent < effort->next_check, 1))
        return OK;
    if (effort->spent > effort->allowed)
        return too_large("the tokenizer needs more than %d steps a byte for this text", STEPS_PER_TEXT_BYTE);
    effort->next_check = effort->spent + STEPS_BETWEEN_CHECKPOINTS;
    return checkpoint_pass(effort->checkpoint);
}

#endif
