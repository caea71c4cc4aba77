/* Sums of products of two tensors whose axes carry labels: the arithmetic of Einsum. */
#ifndef ENGINE_OPS_MATH_CONTRACTION_H
#define ENGINE_OPS_MATH_CONTRACTION_H

#include "engine/ops/op.h"

/* The axes of an ellipsis, then the letters. */
#define LABEL_COUNT (MAX_RANK + 52)

/* A stride of 0 means that the tensor does not vary along that label, as is so for every label of size 1. */
typedef struct {
    void *data;
    int64_t strides[LABEL_COUNT];
} Labelled;

typedef struct {
    OpCall *call;
    DType dtype;          /* float, double or a 64-bit integer */
    const int64_t *sizes; /* by label; none is 0 */
    const bool *kept;     /* by label; the others are summed over */
    /* If not NULL, where the result goes when it comes out with these strides. */
    const Labelled *destination;
} Contraction;

/* `result` may be `a`. Outside the destination it lives until the call ends. */
Status contract(const Contraction *contraction, const Labelled *a, const Labelled *b, Labelled *result);

#endif
