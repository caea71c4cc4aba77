/* The passes. Most are a hook that looks back from the last node of a pattern and, having proved its
 * conditions, emits a replacement for that node; the rest of the pattern then goes as unused. */
#ifndef ENGINE_PASSES_PASSES_H
#define ENGINE_PASSES_PASSES_H

#include "engine/op/lower.h"

/* Optimizes the graph and its subgraphs, unless the compiler says not to, and says what keeps it from
 * being batched if `batching_obstacle` is not NULL. */
Status run_passes(Compiler *compiler, Graph *graph, const char **batching_obstacle);

/* Whether half or 8-bit weights are made floats even where a product could read them as they are. */
typedef enum { KEEP_NARROW, WIDEN_ALL } Widening;

/* Folds constants, merges equal nodes and inlines an If whose condition is constant. */
Status simplify_graph(Compiler *compiler, Graph *graph, Widening widening);
/* For a node whose inputs are all constants. If it sets *folded, the caller owns `outputs`. */
Status fold_constants(Compiler *compiler, const Node *node, Value **outputs, bool *folded);

/* The hooks, each in the file of its subject. */
NodeHook tidy_node, join_transposes, fuse_activation, fuse_normalization, fuse_attention, skip_unread_rows,
    move_channels_last, make_dense, fold_into_weights, lower_to_integers, fuse_conv_integer, fuse_quantized,
    requantize;

#endif
