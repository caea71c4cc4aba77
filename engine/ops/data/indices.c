#include "engine/ops/data/indices.h"

#include "engine/ops/data/copy.h"

#include <inttypes.h>

Status resolve_index(int64_t index, int64_t size, int64_t *position) {
    if (index < -size || index >= size)
        return invalid_input("index %" PRId64 " is out of range for size %" PRId64, index, size);
    *position = index < 0 ? index + size : index;
    return OK;
}

static int64_t index_at(const Value *indices, size_t i) {
    return indices->dtype == ONNXD_INT64 ? indices->i64[i] : indices->i32[i];
}

/* The sign bit gathers every index that is negative or too large, with no branch to stop vectorizing. */
static bool all_below(const int64_t *indices, size_t count, int64_t size) {
    int64_t signs = 0;
    for (size_t i = 0; i < count; i++)
        signs |= indices[i] | (size - 1 - indices[i]);
    return signs >= 0;
}

Status resolve_indices(OpCall *call, const Value *indices, int64_t size, const int64_t **positions) {
    if (indices->dtype == ONNXD_INT64 && all_below(indices->i64, indices->count, size)) {
        *positions = indices->i64;
        return OK;
    }
    int64_t *resolved;
    TRY(OP_SCRATCH(call, resolved, indices->count));
    for (size_t i = 0; i < indices->count; i++)
        TRY(resolve_index(index_at(indices, i), size, &resolved[i]));
    *positions = resolved;
    return OK;
}

Status tuples_shape(const Shape *data, const Shape *indices, int64_t batch_axes, Shape *shape) {
    if (data->rank == 0 || indices->rank == 0)
        return invalid_input("data and indices must each have at least one axis");
    if (batch_axes < 0 || batch_axes >= MIN(data->rank, indices->rank))
        return invalid_input("batch_dims %" PRId64 " is out of range", batch_axes);
    if (memcmp(data->dims, indices->dims, batch_axes * sizeof(int64_t)) != 0)
        return invalid_input("data and indices differ on their first %" PRId64 " axes", batch_axes);
    const int64_t length = indices->dims[indices->rank - 1];
    if (length > data->rank - batch_axes)
        return invalid_input("index tuples of length %" PRId64 " are too long for data of shape %s", length,
                             SHAPE_TEXT(data));
    Shape tuples = *indices;
    tuples.rank--;
    *shape = *data;
    return shape_splice(shape, 0, (int)(batch_axes + length), &tuples);
}

Status resolve_tuples(OpCall *call, const Shape *data, const Value *indices, int batch_axes, size_t count,
                      const int64_t **positions) {
    const int64_t length = indices->shape.dims[indices->shape.rank - 1], *sizes = data->dims + batch_axes;
    const int64_t per_batch = shape_product(&indices->shape, batch_axes, indices->shape.rank - 1);
    int64_t *resolved;
    TRY(OP_SCRATCH(call, resolved, count));
    for (size_t tuple = 0; tuple < count; tuple++) {
        int64_t slice = batch_axes ? (int64_t)tuple / per_batch : 0;
        for (int64_t i = 0; i < length; i++) {
            int64_t position = 0;
            TRY(resolve_index(index_at(indices, tuple * length + i), sizes[i], &position));
            slice = slice * sizes[i] + position;
        }
        resolved[tuple] = slice;
    }
    *positions = resolved;
    return OK;
}

Status plan_element_rows(OpCall *call, int64_t axis) {
    const Shape *data = &call->in[0]->shape, *indices = &call->in[1]->shape;
    int indexed;
    TRY(resolve_axis(axis, data->rank, &indexed));
    bool fits = indices->rank == data->rank;
    for (int i = 0; fits && i < data->rank; i++)
        fits = i == indexed || indices->dims[i] <= data->dims[i];
    if (!fits)
        return invalid_input("indices of shape %s do not fit data of shape %s, apart from axis %d",
                             SHAPE_TEXT(indices), SHAPE_TEXT(data), indexed);
    ElementRows *rows;
    TRY(OP_STATE(call, rows));
    rows->rows = *indices;
    rows->columns = indices->dims[--rows->rows.rank];
    rows->axis_size = data->dims[indexed];
    shape_strides(data, rows->row_strides);
    rows->stride = rows->row_strides[indexed];
    rows->row_strides[indexed] = 0;
    rows->step = rows->row_strides[data->rank - 1];
    return OK;
}

int64_t element_row_start(const ElementRows *rows, const int64_t *row_index) {
    int64_t start = 0;
    for (int axis = 0; axis < rows->rows.rank; axis++)
        start += row_index[axis] * rows->row_strides[axis];
    return start;
}

typedef struct {
    const char *source;
    char *target;
    const int64_t *positions;
    size_t count, slice_bytes, block_bytes;
} Slices;

static void slices_tile(void *argument, Tile tile) {
    const Slices *slices = argument;
    size_t block = tile.begin / slices->count, first = tile.begin % slices->count;
    for (size_t done = tile.begin; done < tile.end; block++, first = 0) {
        const size_t count = MIN(slices->count - first, tile.end - done);
        move_gather(slices->slice_bytes, slices->source + block * slices->block_bytes,
                    slices->positions + first, (int64_t)slices->slice_bytes, 0,
                    slices->target + done * slices->slice_bytes, count);
        done += count;
    }
}

Status gather_slices(OpCall *call, const Value *data, AxisSpan span, const int64_t *positions, size_t count,
                     Value *target) {
    if (target->count == 0)
        return OK;
    const size_t size = dtype_size(data->dtype), slice_bytes = span.inner * size;
    if (count == 1)
        return copy_rows(call, size, span.outer, span.inner, tensor_at(data, positions[0] * span.inner),
                         span.length * span.inner, target->data, span.inner);
    Slices slices = {data->data, target->data, positions, count, slice_bytes, span.length * slice_bytes};
    return op_parallel(call, span.outer * count, 3 + (double)slice_bytes / 6, slices_tile, &slices);
}
