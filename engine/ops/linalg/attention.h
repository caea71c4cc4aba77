/* The attention core (kernels/attention/attention.h), tiled over the pool. */
#ifndef ENGINE_OPS_LINALG_ATTENTION_H
#define ENGINE_OPS_LINALG_ATTENTION_H

#include "engine/ops/op.h"
#include "kernels/attention/attention.h"

Status attention_run(OpCall *call, const Attention *attention);
/* Writes each sequence's new keys and values to its pages. The same description then serves attention_run. */
Status attention_append(OpCall *call, const Attention *attention);

#endif
