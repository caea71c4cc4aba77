/* The lists that ai.onnx.ml keeps in attributes, as tensors, and finding an element in one. */
#ifndef ENGINE_OPS_ML_LISTS_H
#define ENGINE_OPS_ML_LISTS_H

#include "engine/ops/op.h"
#include "engine/runtime/table.h"

/* The attributes that could each hold one list. An empty one counts as not given. */
typedef struct {
    const char *name; /* for errors: "keys_*" */
    Ints ints;
    Floats floats;
    Strings strings;
    Value *tensor;
} ListAttrs;

/* The element type of the list that is given, or ONNXD_UNDEFINED. */
DType list_dtype(ListAttrs attrs);
/* A vector that the model keeps. Exactly one of the attributes must be given. */
Status list_tensor(Compiler *compiler, ListAttrs attrs, Value **list);

static inline void element_copy(Value *target, size_t to, const Value *source, size_t from) {
    const size_t size = dtype_size(target->dtype);
    memcpy(target->u8 + to * size, source->u8 + from * size, size);
}

/* From an element to its last position in a list. Strings match strings, integers of any width match each
 * other, and so do floats; every NaN matches every other. */
typedef struct {
    Table table;
    const char *positions; /* the table's items point into this, one byte for each position */
} Lookup;

#define NOT_FOUND SIZE_MAX

/* `list` must live as long as the model. `input` is the type of what will be looked up. */
Status lookup_build(Compiler *compiler, const Value *list, DType input, Lookup *lookup);
size_t lookup_find(const Lookup *lookup, const Value *tensor, size_t index);

#endif
