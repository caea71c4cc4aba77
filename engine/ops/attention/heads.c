#include "engine/ops/attention/heads.h"

#include "kernels/vector/vector.h"

HeadView heads_stacked(const Value *tensor, int64_t batches, int64_t count, int64_t rows, int64_t size) {
    return (HeadView){tensor, batches, count, rows, size, 0, count * rows * size, rows * size, size};
}

HeadView heads_side_by_side(const Value *tensor, int64_t batches, int64_t count, int64_t rows, int64_t size) {
    return (HeadView){tensor, batches, count, rows, size, 0, count * rows * size, size, count * size};
}

Status heads_in_columns(const Value *tensor, const char *name, int64_t first, int64_t width, int64_t count,
                        HeadView *heads) {
    const int64_t *dims = tensor->shape.dims;
    if (tensor->shape.rank != 3)
        return invalid_input("%s is %s, but must have rank 3", name, SHAPE_TEXT(&tensor->shape));
    if (count <= 0 || width <= 0 || width % count || width > dims[2] - first)
        return invalid_input("%s is %s, which does not divide into %lld heads", name,
                             SHAPE_TEXT(&tensor->shape), (long long)count);
    *heads = (HeadView){tensor, dims[0],           count,         dims[1], width / count,
                        first,  dims[1] * dims[2], width / count, dims[2]};
    return OK;
}

Status heads_of(const Value *tensor, const char *name, int64_t count, HeadView *heads) {
    const int64_t *dims = tensor->shape.dims;
    if (tensor->shape.rank == 3)
        return heads_in_columns(tensor, name, 0, dims[2], count, heads);
    if (tensor->shape.rank != 4 || dims[1] == 0 || dims[3] == 0)
        return invalid_input(
            "%s is %s, but must be [batch, heads, sequence, size] or [batch, sequence, hidden]", name,
            SHAPE_TEXT(&tensor->shape));
    *heads = heads_stacked(tensor, dims[0], dims[1], dims[2], dims[3]);
    return OK;
}

Status heads_allocate(OpCall *call, DType dtype, HeadView *heads) {
    const Shape shape = heads_shape(heads);
    Value *tensor;
    TRY(op_temporary(call, dtype, &shape, &tensor));
    *heads = heads_stacked(tensor, heads->batches, heads->count, heads->rows, heads->size);
    return OK;
}

static void copy_tile(void *argument, Tile tile) {
    const HeadView *from = argument, *to = from + 1;
    const int64_t rows_at_once = from->row_step == from->size && to->row_step == to->size ? from->rows : 1;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const int64_t batch = item / from->count, head = item % from->count;
        for (int64_t row = 0; row < from->rows; row += rows_at_once)
            onnxd_convert(from->tensor->dtype, head_row(from, batch, head, row), to->tensor->dtype,
                          head_row(to, batch, head, row), rows_at_once * from->size);
    }
}

Status heads_copy(OpCall *call, const HeadView *from, const HeadView *to) {
    if (from->rows == 0)
        return OK;
    return op_parallel(call, from->batches * from->count, 0.5 * from->rows * from->size, copy_tile,
                       (HeadView[]){*from, *to});
}

Status heads_duplicate(OpCall *call, DType dtype, HeadView *heads) {
    const HeadView original = *heads;
    TRY(heads_allocate(call, dtype, heads));
    return heads_copy(call, &original, heads);
}

void heads_normalize(const HeadView *heads, const Value *weight, float epsilon) {
    const NormParams params = {.scale = weight->f32, .epsilon = epsilon, .uncentred = true};
    for (size_t i = 0; i < heads->tensor->count; i += heads->size)
        vector_kernels()->normalize(&params, heads->tensor->f32 + i, heads->tensor->f32 + i, heads->size);
}

Status heads_extend(OpCall *call, const HeadView *past, const Value *present, int64_t first,
                    HeadView *current) {
    if (!present && past->rows == 0)
        return OK;
    HeadView all =
        heads_stacked(present, current->batches, current->count, past->rows + current->rows, current->size);
    all.first = first;
    if (!present)
        TRY(heads_allocate(call, current->tensor->dtype, &all));
    HeadView rest = all;
    rest.first += past->rows * all.row_step;
    TRY(heads_copy(call, past, &all));
    TRY(heads_copy(call, current, &rest));
    *current = all;
    return OK;
}
