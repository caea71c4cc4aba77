/* A map for each row of a matrix, as classifiers return their probabilities. */
#ifndef ENGINE_RUNTIME_ROW_MAPS_H
#define ENGINE_RUNTIME_ROW_MAPS_H

#include "engine/runtime/value.h"

/* In place of the reference count of a value that lies in its `owner`'s allocation, and is counted there. */
#define COUNTED_BY_OWNER SIZE_MAX

/* `matrix` holds `rows` rows of numbers, each as long as `keys`. The maps share both tensors' elements. */
Status row_maps_new(onnxd_budget *budget, Value *keys, Value *matrix, size_t rows, Value **sequence);

#endif
