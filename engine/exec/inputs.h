/* Holding a run's inputs to the model's signature. Everything after relies on it. */
#ifndef ENGINE_EXEC_INPUTS_H
#define ENGINE_EXEC_INPUTS_H

#include "engine/exec/engine.h"

/* Chooses the graph and puts a new reference to each of its inputs in `bound`, which has room for the
 * signature's and starts NULL. The caller releases them, also when it fails. */
Status bind_inputs(const onnxd_model *model, Value *const *given, onnxd_budget *budget, Value **bound,
                   const Graph **graph);

#endif
