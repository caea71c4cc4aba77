/* Runs an elementwise loop over up to three inputs that broadcast to output 0. */
#ifndef ENGINE_OPS_MATH_BROADCAST_H
#define ENGINE_OPS_MATH_BROADCAST_H

#include "engine/ops/op.h"
#include "kernels/elementwise/elementwise.h"

/* Elementwise work is split at multiples of this many elements, so that threads share no cache line. */
#define ELEMENT_GRAIN 64

/* A `shape` hook. It sets call->state. */
Status broadcast_shape(OpCall *call);

typedef struct {
    ElementLoop *loop;
    double cycles; /* for one element */
    bool swapped;  /* the loop takes input 1 first */
} BroadcastLoop;

Status broadcast_run(OpCall *call, BroadcastLoop loop);

#endif
