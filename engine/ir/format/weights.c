#include "engine/ir/format/weights.h"

#include <inttypes.h>

/* A few bytes can describe a sparse tensor of any size. */
#define MAX_DENSE_BYTES ((size_t)1 << 30)

static Status in_tensor(Status status, const char *name) {
    return status && *name ? onnxd_error_wrap(status, "tensor '%.200s'", name) : status;
}

static Status read_name(Span span, Arena *arena, const char **name) {
    char *copy;
    TRY(ARENA_NEW(arena, copy, span_size(span) + 1));
    TRY(span_copy_name(span, copy));
    *name = copy;
    return OK;
}

/* The caller gets the reference. */
static Status read_named(ModelFile *model, const Onnxfile__Extent *extent, Initializer *weights) {
    TensorHeader header;
    Status status = tensor_header_read(extent_span(&model->file, extent), &header);
    weights->name = "";
    status = error_join(status, read_name(header.name, model->arena, &weights->name));
    if (!status && header.is_external)
        status = external_locate(&model->external, &header);
    if (!status)
        status = tensor_read(NULL, &header, &weights->tensor);
    return in_tensor(status, weights->name);
}

Status weights_read(ModelFile *model, const Onnxfile__Extent *extent, Initializer *weights) {
    TRY(read_named(model, extent, weights));
    return value_keep(model->arena, weights->tensor);
}

/* Indices are [n] positions in the flattened tensor, or [n, rank] coordinates. */
static Status check_indices(const Value *indices, size_t count, const Shape *dense) {
    if (count == 0 && (!indices || indices->count == 0))
        return OK;
    if (!indices || !dtype_table[indices->dtype].is_integer)
        return invalid_model("a sparse tensor needs integer indices");
    if (!shape_equal(&indices->shape, SHAPE((int64_t)count)) &&
        !shape_equal(&indices->shape, SHAPE((int64_t)count, dense->rank)))
        return invalid_model("indices of shape %s do not place %zu values in a sparse tensor of shape %s",
                             SHAPE_TEXT(&indices->shape), count, SHAPE_TEXT(dense));
    return OK;
}

static Status scatter(const Value *values, const Value *indices, Value *dense) {
    size_t size = dtype_size(dense->dtype), next = 0;
    Shape bounds = indices->shape.rank == 1 ? *SHAPE((int64_t)dense->count) : dense->shape;
    for (size_t i = 0; i < values->count; i++) {
        int64_t position = 0;
        for (int axis = 0; axis < bounds.rank; axis++) {
            int64_t index = tensor_int(indices, next++);
            if (index < 0 || index >= bounds.dims[axis])
                return invalid_model("index %" PRId64 " is outside a sparse tensor of shape %s", index,
                                     SHAPE_TEXT(&dense->shape));
            position = position * bounds.dims[axis] + index;
        }
        memcpy(dense->u8 + position * size, values->u8 + i * size, size);
    }
    return OK;
}

static Status make_dense(ModelFile *model, const Onnxfile__SparseTensorProto *sparse, const Value *values,
                         const Value *indices, Value **dense) {
    Shape shape;
    size_t count;
    TRY(shape_from(sparse->dims, sparse->n_dims, &shape));
    TRY(shape_check(&shape, &count));
    TRY(check_indices(indices, values->count, &shape));
    model->dense_bytes += count * dtype_size(values->dtype);
    if (model->dense_bytes > MAX_DENSE_BYTES)
        return too_large("with this one of shape %s, the sparse tensors take more than %zu MiB when dense",
                         SHAPE_TEXT(&shape), MAX_DENSE_BYTES >> 20);
    TRY(tensor_new(NULL, values->dtype, &shape, dense));
    TRY(value_keep(model->arena, *dense));
    if (count && values->dtype != ONNXD_STRING)
        memset((*dense)->data, 0, tensor_bytes(*dense));
    if (values->count)
        TRY(scatter(values, indices, *dense));
    return value_seal(NULL, *dense);
}

Status weights_read_sparse(ModelFile *model, const Onnxfile__SparseTensorProto *sparse,
                           Initializer *weights) {
    if (!sparse->values)
        return invalid_model("a sparse tensor has no values");
    Initializer values = {0}, indices = {0};
    TRY(read_named(model, sparse->values, &values));
    weights->name = values.name;
    Status status = sparse->indices ? read_named(model, sparse->indices, &indices) : OK;
    if (!status)
        status = make_dense(model, sparse, values.tensor, indices.tensor, &weights->tensor);
    value_release(values.tensor);
    value_release(indices.tensor);
    return in_tensor(status, weights->name);
}
