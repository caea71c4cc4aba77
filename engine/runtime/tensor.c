/* Tensors. A small one's elements follow its header in the same allocation. */
#include "engine/runtime/memory.h"
#include "engine/runtime/value.h"
#include "kernels/isa/sanitizer.h"

#define HEADER_BYTES ROUND_UP(sizeof(Value) + GUARD_BYTES(64), 64)
#define LARGEST_INLINE ((size_t)4096)

static Status check_tensor(DType dtype, const Shape *shape, size_t *count) {
    if (!onnxd_dtype_describe(dtype))
        return invalid_input("%d is not an element type", (int)dtype);
    return shape_check(shape, count);
}

static Status new_header(onnxd_budget *budget, size_t inline_bytes, DType dtype, const Shape *shape,
                         size_t count, Value **tensor) {
    TRY(onnxd_alloc(budget, HEADER_BYTES + inline_bytes, (void **)tensor));
    **tensor =
        (Value){1, ONNXD_TENSOR, dtype, count, .data = (char *)*tensor + HEADER_BYTES, .shape = *shape};
    POISON(*tensor + 1, HEADER_BYTES - sizeof(Value));
    return OK;
}

/* Takes over `storage`, also when it fails. */
static Status wrap_storage(void *storage, DType dtype, const Shape *shape, size_t count, Value **tensor) {
    Status status = new_header(memory_budget(storage), 0, dtype, shape, count, tensor);
    if (status)
        onnxd_free(storage);
    else
        (*tensor)->data = (*tensor)->storage = storage;
    return status;
}

Status tensor_new(onnxd_budget *budget, DType dtype, const Shape *shape, Value **tensor) {
    *tensor = NULL;
    size_t count;
    TRY(check_tensor(dtype, shape, &count));
    const size_t bytes = count * dtype_size(dtype);
    if (bytes <= LARGEST_INLINE) {
        TRY(new_header(budget, bytes, dtype, shape, count, tensor));
    } else {
        void *storage;
        Status status = onnxd_alloc(budget, bytes, &storage);
        if (status)
            return onnxd_error_wrap(status, "a %s tensor of shape %s", dtype_name(dtype), SHAPE_TEXT(shape));
        TRY(wrap_storage(storage, dtype, shape, count, tensor));
    }
    if (dtype == ONNXD_STRING)
        for (size_t i = 0; i < count; i++)
            (*tensor)->strings[i] = (String){"", 0};
    return OK;
}

Status tensor_from(onnxd_budget *budget, DType dtype, const Shape *shape, const void *elements,
                   Value **tensor) {
    TRY(tensor_new(budget, dtype, shape, tensor));
    if ((*tensor)->count)
        memcpy((*tensor)->data, elements, tensor_bytes(*tensor));
    Status status = onnxd_tensor_seal(budget, *tensor);
    if (status) {
        value_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

Status view_new(onnxd_budget *budget, Value *tensor, size_t first, const Shape *shape, Value **view) {
    *view = NULL;
    size_t count;
    TRY(shape_check(shape, &count));
    first = count ? first : 0;
    if (first > tensor->count || count > tensor->count - first)
        return invalid_input("shape %s from element %zu does not fit in %s", SHAPE_TEXT(shape), first,
                             SHAPE_TEXT(&tensor->shape));
    TRY(new_header(budget, 0, tensor->dtype, shape, count, view));
    (*view)->data = tensor->u8 + first * dtype_size(tensor->dtype);
    (*view)->owner = value_retain(tensor->owner ? tensor->owner : tensor);
    return OK;
}

Status tensor_view(Value *tensor, size_t first, const Shape *shape, Value **view) {
    return view_new(memory_budget(tensor->owner ? tensor->owner : tensor), tensor, first, shape, view);
}

bool tensor_is_exclusive(const Value *tensor) {
    return tensor->references == 1 && (!tensor->owner || tensor->owner->references == 1);
}

onnxd_error *onnxd_tensor_seal(onnxd_budget *budget, onnxd_value *tensor) {
    if (tensor->owner)
        tensor = tensor->owner;
    if (tensor->dtype != ONNXD_STRING || tensor->text)
        return OK;
    size_t bytes = 0;
    for (size_t i = 0; i < tensor->count; i++)
        if (__builtin_add_overflow(bytes, tensor->strings[i].size, &bytes))
            return too_large("the strings are too long together");
    TRY(onnxd_alloc(budget, bytes, (void **)&tensor->text));
    char *cursor = tensor->text;
    for (size_t i = 0; i < tensor->count; i++) {
        String *string = &tensor->strings[i];
        if (string->size)
            memcpy(cursor, string->data, string->size);
        string->data = cursor;
        cursor += string->size;
    }
    return OK;
}

int64_t tensor_int(const Value *tensor, size_t index) {
    if (tensor->dtype == ONNXD_INT64)
        return tensor->i64[index];
    int64_t result = 0;
    onnxd_convert(tensor->dtype, tensor->u8 + index * dtype_size(tensor->dtype), ONNXD_INT64, &result, 1);
    return result;
}

double tensor_double(const Value *tensor, size_t index) {
    double result = 0;
    onnxd_convert(tensor->dtype, tensor->u8 + index * dtype_size(tensor->dtype), ONNXD_DOUBLE, &result, 1);
    return result;
}

onnxd_error *onnxd_tensor_new(onnxd_budget *budget, onnxd_dtype dtype, int rank, const int64_t *dims,
                              onnxd_value **tensor) {
    *tensor = NULL;
    Shape shape;
    TRY(shape_from(dims, rank, &shape));
    return tensor_new(budget, dtype, &shape, tensor);
}

static Status check_adoption(const void *memory, DType dtype, const Shape *shape, size_t *count) {
    TRY(check_tensor(dtype, shape, count));
    if (*count * dtype_size(dtype) > memory_size(memory))
        return invalid_input("%zu bytes cannot hold shape %s", memory_size(memory), SHAPE_TEXT(shape));
    return OK;
}

onnxd_error *onnxd_tensor_adopt(void *memory, onnxd_dtype dtype, int rank, const int64_t *dims,
                                onnxd_value **tensor) {
    *tensor = NULL;
    Shape shape;
    size_t count = 0;
    Status status = shape_from(dims, rank, &shape);
    if (status || (status = check_adoption(memory, dtype, &shape, &count))) {
        onnxd_free(memory);
        return status;
    }
    return wrap_storage(memory, dtype, &shape, count, tensor);
}

onnxd_error *onnxd_tensor_view(onnxd_value *tensor, size_t first, int rank, const int64_t *dims,
                               onnxd_value **view) {
    *view = NULL;
    Shape shape;
    TRY(shape_from(dims, rank, &shape));
    return tensor_view(tensor, first, &shape, view);
}

onnxd_dtype onnxd_tensor_dtype(const onnxd_value *tensor) {
    return tensor->dtype;
}

int onnxd_tensor_rank(const onnxd_value *tensor) {
    return tensor->shape.rank;
}

const int64_t *onnxd_tensor_dims(const onnxd_value *tensor) {
    return tensor->shape.dims;
}

size_t onnxd_tensor_count(const onnxd_value *tensor) {
    return tensor->count;
}

void *onnxd_tensor_data(const onnxd_value *tensor) {
    return tensor->data;
}
