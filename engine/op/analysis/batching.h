/* Decides whether requests may be joined along axis 0 (onnxd_model_batching_obstacle). */
#ifndef ENGINE_OP_ANALYSIS_BATCHING_H
#define ENGINE_OP_ANALYSIS_BATCHING_H

#include "engine/op/compiling.h"

/* Sets *obstacle to NULL or to text in compiler->arena. Whatever it cannot prove is an obstacle, so it
 * comes after constant folding and before the fusions. It clears Edge.known: analyse_shapes comes later. */
Status find_batching_obstacle(Graph *graph, Compiler *compiler, const char **obstacle);

#endif
