/* Views that a run makes. The run pays for them, since the tensor may be a constant that no limit covers. */
#ifndef ENGINE_VALUE_VIEW_H
#define ENGINE_VALUE_VIEW_H

#include "engine/value/value.h"

/* As tensor_view, which charges the budget of `tensor`. */
Status view_new(onnxd_budget *budget, Value *tensor, size_t first, const Shape *shape, Value **view);

#endif
