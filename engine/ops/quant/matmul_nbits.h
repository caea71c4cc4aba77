/* What the passes need to know of MatMulNBits. */
#ifndef ENGINE_OPS_QUANT_MATMUL_NBITS_H
#define ENGINE_OPS_QUANT_MATMUL_NBITS_H

#include "engine/ops/linalg/product.h"

enum { NBITS_A, NBITS_B, NBITS_SCALES, NBITS_ZEROS, NBITS_GROUPS, NBITS_BIAS };

/* Whether the weights are constants of the right sizes, whose blocks are runs of k. If so, sets *source. */
bool nbits_has_packed_form(const Node *node, const Compiler *compiler, BlockSource *source);
/* Whether its accuracy_level lets the rows be rounded to 8 bits. */
bool nbits_may_round(const Node *node);

#endif
