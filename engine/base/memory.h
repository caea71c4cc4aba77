/* The engine's side of the accounted allocator (onnxd_alloc). */
#ifndef ENGINE_BASE_MEMORY_H
#define ENGINE_BASE_MEMORY_H

#include "engine/base/error.h"

/* `count` cleared items from onnxd_alloc, into *(void **)result. The product is overflow-checked. */
Status memory_new(onnxd_budget *budget, size_t count, size_t size, void *result);
#define MEMORY_NEW(budget, pointer, count) memory_new(budget, count, sizeof(*(pointer)), (void *)&(pointer))

/* The size that `memory` was allocated with, and the budget that pays for it. */
size_t memory_size(const void *memory);
onnxd_budget *memory_budget(const void *memory);

onnxd_budget *budget_retain(onnxd_budget *budget);

#endif
