/* Joining and cutting tensors along an axis, for Concat, Split and their counterparts on sequences. */
#ifndef ENGINE_OPS_DATA_CONCAT_H
#define ENGINE_OPS_DATA_CONCAT_H

#include "engine/ops/op.h"

/* Of the first of `count` parts, at least one, that tells the rank of the whole. */
const Shape *concat_first_shape(Value *const *parts, size_t count);
/* Checks that `count` parts, at least one, fit together along `axis`, and gives the shape of the whole. */
Status concat_shape_of(Value *const *parts, size_t count, int axis, Shape *shape);
/* Fills `whole` with the parts, side by side in each of `outer` rows. */
Status concat_parts(OpCall *call, Value *const *parts, size_t count, int64_t outer, Value *whole);

/* Checks that `lengths` are not negative and add up to `total`. */
Status check_split(const Value *lengths, int64_t total);
/* The part of `tensor` from `start` along `axis`, with as many elements as `shape`, which it is given.
 * It is a view where it can be. The caller owns it. */
Status tensor_part(OpCall *call, Value *tensor, int axis, int64_t start, const Shape *shape, Value **part);

#endif
