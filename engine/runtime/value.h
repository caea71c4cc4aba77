/* Values: dense row-major tensors, sequences, maps and none.
 *
 * A value is immutable once filled, except that the holder of the only reference may overwrite it.
 * A string tensor is filled with pointers to any bytes that are alive, then sealed, which copies them;
 * so code that moves elements needs only their size. */
#ifndef ENGINE_RUNTIME_VALUE_H
#define ENGINE_RUNTIME_VALUE_H

#include "engine/runtime/arena.h"
#include "engine/runtime/shape.h"

#include <stdatomic.h>

typedef onnxd_dtype DType;
typedef onnxd_type Type;
typedef onnxd_value Value;

struct onnxd_value {
    atomic_size_t references;
    onnxd_kind kind;
    DType dtype;
    size_t count; /* a tensor's elements, or a sequence's items */
    union {
        void *data; /* aligned only to the element's size in a view */
        float *f32;
        double *f64;
        int64_t *i64;
        int32_t *i32;
        int8_t *i8;
        uint8_t *u8;
        String *strings;
        Value **items; /* a sequence's items, or a map's keys and values */
    };
    Value *owner;  /* of a view: the non-view whose storage it shares, or its block (row_maps.c) */
    void *storage; /* `data`, when that is an allocation of its own */
    char *text;    /* the bytes of a sealed string tensor */
    Shape shape;
};

extern const onnxd_dtype_info dtype_table[ONNXD_DTYPE_COUNT];

static inline size_t dtype_size(DType dtype) {
    return dtype_table[dtype].size;
}

static inline const char *dtype_name(DType dtype) {
    return dtype_table[dtype].name;
}

static inline Type tensor_type(DType dtype) {
    return (Type){.dtype = dtype};
}

static inline bool type_is_tensor(Type type) {
    return !type.sequence && !type.optional && type.key == ONNXD_UNDEFINED;
}

static inline bool type_equal(Type a, Type b) {
    return a.dtype == b.dtype && a.key == b.key && a.sequence == b.sequence && a.optional == b.optional;
}

#define TYPE_TEXT(type) (onnxd_type_text(type).text)

#define value_retain onnxd_value_retain
#define value_release onnxd_value_release

/* Numbers start undefined and strings empty. */
Status tensor_new(onnxd_budget *budget, DType dtype, const Shape *shape, Value **tensor);
/* A sealed tensor holding a copy of `elements`. */
Status tensor_from(onnxd_budget *budget, DType dtype, const Shape *shape, const void *elements,
                   Value **tensor);
/* `shape` over the elements of `tensor` from number `first` on. Refuses to pass the end. */
Status tensor_view(Value *tensor, size_t first, const Shape *shape, Value **view);
/* As tensor_view, for a run. It pays for the view, since the tensor may be a constant that no limit covers.
 */
Status view_new(onnxd_budget *budget, Value *tensor, size_t first, const Shape *shape, Value **view);
/* `count` items that start NULL. The caller stores a reference of its own in each. */
Status sequence_new(onnxd_budget *budget, size_t count, Value **sequence);
/* How many items the sequence was made with. The holder of the only reference may set `count` up to it. */
size_t sequence_capacity(const Value *sequence);
/* Seals every string tensor in `value` that is not sealed yet. */
Status value_seal(onnxd_budget *budget, Value *value);
/* Whether the caller's reference is the only way to reach the elements. */
bool tensor_is_exclusive(const Value *tensor);
/* Hands the caller's reference to `arena`, also when it fails. */
Status value_keep(Arena *arena, Value *value);

static inline size_t tensor_bytes(const Value *tensor) {
    return tensor->count * dtype_size(tensor->dtype);
}

/* One element of any number type, converted as by Cast. For parameters, not for inner loops. */
int64_t tensor_int(const Value *tensor, size_t index);
double tensor_double(const Value *tensor, size_t index);

#endif
