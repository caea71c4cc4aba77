/* Dense at 8 bits: weights rounded at load, and rows as they come. The sums are exact and a row's scale is
 * its own, so its result has the same bits in any company. */
#ifndef ENGINE_OPS_FUSED_DENSE_INT8_H
#define ENGINE_OPS_FUSED_DENSE_INT8_H

#include "engine/ops/op.h"
#include "engine/weights/rounded.h"

/* Before packing: marks the large float Dense nodes of the graph and its subgraphs, and returns how many. */
size_t dense_choose_int8(Graph *graph);

bool int8_suits(size_t k, size_t n);
/* y[rows, n] = epilogue(x[rows, k] weights) */
Status int8_multiply(OpCall *call, const float *x, size_t rows, const RoundedMatrix *weights,
                     Epilogue epilogue, float *y);

#endif
