/* The layout of floats or halves that are rounded to WEIGHTS_BYTES at load. */
#ifndef ENGINE_WEIGHTS_ROUNDED_H
#define ENGINE_WEIGHTS_ROUNDED_H

#include "engine/weights/layouts.h"

typedef struct {
    PackedMatrix packed;
    const float *scales; /* one for each column */
} RoundedMatrix;

/* `source` is one matrix, with one tap, that is the whole tensor. */
Status store_rounded(WeightStore *store, Value *tensor, MatrixSource source, RoundedMatrix *rounded);

#endif
