/* How long work that knows no run learns that it should stop, as at a deadline. */
#ifndef ENGINE_RUNTIME_CHECKPOINT_H
#define ENGINE_RUNTIME_CHECKPOINT_H

#include "engine/runtime/error.h"

/* Called now and then. An error from it ends the work, and is passed on. A zeroed one never stops it. */
typedef struct {
    Status (*function)(void *argument);
    void *argument;
} Checkpoint;

static inline Status checkpoint_pass(Checkpoint checkpoint) {
    return checkpoint.function ? checkpoint.function(checkpoint.argument) : OK;
}

#endif
