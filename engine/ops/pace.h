/* Checkpoints for a loop outside op_parallel, whose turns are short or of uneven length. */
#ifndef ENGINE_OPS_PACE_H
#define ENGINE_OPS_PACE_H

#include "engine/ops/op.h"

/* Adds `more` to *work, which starts at 0, and passes a checkpoint each time that it reaches `interval`. */
static inline Status pace(OpCall *call, size_t *work, size_t more, size_t interval) {
    *work += more;
    if (*work < interval)
        return OK;
    *work = 0;
    return op_checkpoint(call);
}

#endif
