/* Bottleneck: a depthwise convolution with the pointwise ones before and after it, as in MobileNet. The
 * wide tensors between them exist only a few rows at a time, so they never leave the cache. */
#ifndef ENGINE_OPS_FUSED_BOTTLENECK_H
#define ENGINE_OPS_FUSED_BOTTLENECK_H

#include "engine/ops/op.h"

/* A hook for rewrite_nodes, on the last of the convolutions, once their epilogues are complete. */
Status fuse_bottleneck(Node *node, Compiler *compiler);
/* The same after that, for what has no projection right behind it, as before a squeeze-and-excite gate. */
Status fuse_expansion(Node *node, Compiler *compiler);

#endif
