/* Indices from a request, checked and made non-negative before anything is read or written through them.
 * The resulting arrays last until the hook returns. */
#ifndef ENGINE_OPS_DATA_INDICES_H
#define ENGINE_OPS_DATA_INDICES_H

#include "engine/ops/data/arguments.h"

/* Maps an index in [-size, size) to [0, size); the error names any other. */
Status resolve_index(int64_t index, int64_t size, int64_t *position);
/* resolve_index for every element of `indices`. */
Status resolve_indices(OpCall *call, const Value *indices, int64_t size, const int64_t **positions);

/* The shape of what GatherND reads, and ScatterND writes, through `indices`. */
Status tuples_shape(const Shape *data, const Shape *indices, int64_t batch_axes, Shape *shape);
/* For each of `count` tuples along the last axis of `indices`, the number of the slice of `data` that it
 * names. */
Status resolve_tuples(OpCall *call, const Shape *data, const Value *indices, int batch_axes, size_t count,
                      const int64_t **positions);

/* Where GatherElements reads and ScatterElements writes. Column c of a row of the indices, holding position
 * p, names element element_row_start(row) + p * stride + c * step of the data. */
typedef struct {
    Shape rows; /* the shape of the indices, without the last axis */
    int64_t row_strides[MAX_RANK];
    int64_t columns, stride, step;
    int64_t axis_size;
} ElementRows;

/* From `shape`: checks inputs 0 and 1 and makes an ElementRows the state. */
Status plan_element_rows(OpCall *call, int64_t axis);
int64_t element_row_start(const ElementRows *rows, const int64_t *row_index);

/* Fills `target` with the slices of `data` at `count` valid positions along the middle axis of `span`. */
Status gather_slices(OpCall *call, const Value *data, AxisSpan span, const int64_t *positions, size_t count,
                     Value *target);

#endif
