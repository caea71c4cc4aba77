/* Rotary position embedding of float heads. */
#ifndef ENGINE_OPS_ATTENTION_ROTARY_H
#define ENGINE_OPS_ATTENTION_ROTARY_H

#include "engine/ops/attention/heads.h"

typedef struct {
    const Value *cos, *sin;   /* tables whose last axis holds at least `pairs` values */
    const int64_t *positions; /* for each [batch, row] its row in the tables; NULL for one after the other */
    int64_t pairs;            /* rotated in each head; the elements after them are copied */
    bool interleaved;         /* a pair is two neighbours, not one element from each half */
} Rotation;

/* Refuses tables that differ, are not of that rank or are too narrow, and more pairs than fit a head. */
Status rotation_check(const Rotation *rotation, int table_rank, int64_t head_size);
/* Refuses a position outside the tables. `y` may be `x`. */
Status rotate_heads(OpCall *call, const Rotation *rotation, const HeadView *x, const HeadView *y);

#endif
