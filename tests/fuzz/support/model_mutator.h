/* Random changes to a model that mostly keep it well formed, so that they reach the operators. */
#ifndef TESTS_FUZZ_SUPPORT_MODEL_MUTATOR_H
#define TESTS_FUZZ_SUPPORT_MODEL_MUTATOR_H

#include "engine/ir/edit.h"

/* Changes `graph` and writes it as a file. Returns the size, or 0 if it would pass `room`. */
size_t model_mutate(onnxd_graph *graph, unsigned seed, uint8_t *file, size_t room);

/* Tensors that fill the kernels' blocks would not fit a small file. So `model_version` may name, from bit 16
 * on, sizes to enlarge wherever they appear. This does so, and returns whether it names any. */
bool model_stretch(onnxd_graph *graph);

/* NULL if there is none. */
Initializer *model_initializer(const GraphDef *graph, const char *name);

#endif
