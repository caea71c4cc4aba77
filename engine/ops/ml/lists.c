#include "engine/ops/ml/lists.h"

#include <math.h>

DType list_dtype(ListAttrs attrs) {
    if (attrs.tensor)
        return attrs.tensor->dtype;
    if (attrs.strings.count)
        return ONNXD_STRING;
    if (attrs.ints.count)
        return ONNXD_INT64;
    return attrs.floats.count ? ONNXD_FLOAT : ONNXD_UNDEFINED;
}

Status list_tensor(Compiler *compiler, ListAttrs attrs, Value **list) {
    const int given = !!attrs.ints.count + !!attrs.floats.count + !!attrs.strings.count + !!attrs.tensor;
    if (given != 1)
        return invalid_model("exactly one of the attributes %s must have values, but %d do", attrs.name,
                             given);
    const void *items = attrs.tensor          ? attrs.tensor->data
                        : attrs.strings.count ? (const void *)attrs.strings.items
                        : attrs.ints.count    ? (const void *)attrs.ints.items
                                              : (const void *)attrs.floats.items;
    const size_t count =
        attrs.tensor ? attrs.tensor->count : attrs.strings.count + attrs.ints.count + attrs.floats.count;
    TRY(tensor_from(compiler->budget, list_dtype(attrs), SHAPE(count), items, list));
    return value_keep(compiler->arena, *list);
}

/* The bytes that stand for an element; a number's are put in `storage`. */
static String key_of(const Value *tensor, size_t index, int64_t *storage) {
    if (tensor->dtype == ONNXD_STRING)
        return tensor->strings[index];
    if (dtype_table[tensor->dtype].is_float) {
        const double value = tensor_double(tensor, index);
        const double canonical = isnan(value) ? NAN : value == 0 ? 0 : value;
        memcpy(storage, &canonical, sizeof canonical);
    } else {
        *storage = tensor->dtype == ONNXD_INT64 ? tensor->i64[index] : tensor_int(tensor, index);
    }
    return (String){(const char *)storage, sizeof *storage};
}

Status lookup_build(Compiler *compiler, const Value *list, DType input, Lookup *lookup) {
    const onnxd_dtype_info *have = &dtype_table[list->dtype], *want = &dtype_table[input];
    if (list->dtype != input && !(have->is_float && want->is_float) &&
        !(have->is_integer && want->is_integer))
        return invalid_model("the keys are of type %s, but the input is of type %s", have->name, want->name);
    int64_t *numbers;
    TRY(ARENA_NEW(compiler->arena, numbers, list->count));
    lookup->positions = (const char *)numbers;
    for (size_t i = 0; i < list->count; i++)
        TRY(table_put(&lookup->table, compiler->arena, key_of(list, i, &numbers[i]), lookup->positions + i));
    return OK;
}

size_t lookup_find(const Lookup *lookup, const Value *tensor, size_t index) {
    int64_t storage;
    const char *item = table_get(&lookup->table, key_of(tensor, index, &storage));
    return item ? (size_t)(item - lookup->positions) : NOT_FOUND;
}
