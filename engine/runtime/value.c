/* The lifetime of all values, and those that hold others: sequences and maps. */
#include "engine/runtime/value.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/row_maps.h"

static size_t item_count(const Value *value) {
    return value->kind == ONNXD_SEQUENCE ? value->count : value->kind == ONNXD_MAP ? 2 : 0;
}

static Status container_new(onnxd_budget *budget, onnxd_kind kind, size_t items, Value **container) {
    *container = NULL;
    if (items > (size_t)SHAPE_MAX_ELEMENTS)
        return too_large("a sequence of %zu items is too long", items);
    TRY(memory_new(budget, 1, sizeof(Value) + items * sizeof(Value *), (void *)container));
    **container = (Value){1, kind, .count = items, .items = (Value **)(*container + 1)};
    return OK;
}

Status sequence_new(onnxd_budget *budget, size_t count, Value **sequence) {
    return container_new(budget, ONNXD_SEQUENCE, count, sequence);
}

size_t sequence_capacity(const Value *sequence) {
    return (memory_size(sequence) - sizeof(Value)) / sizeof(Value *);
}

onnxd_error *onnxd_sequence_new(onnxd_budget *budget, onnxd_value *const *items, size_t count,
                                onnxd_value **sequence) {
    TRY(sequence_new(budget, count, sequence));
    for (size_t i = 0; i < count; i++)
        (*sequence)->items[i] = value_retain(items[i]);
    return OK;
}

onnxd_error *onnxd_map_new(onnxd_budget *budget, onnxd_value *keys, onnxd_value *values, onnxd_value **map) {
    *map = NULL;
    if (keys->kind != ONNXD_TENSOR || values->kind != ONNXD_TENSOR || keys->count != values->count)
        return invalid_input("a map needs one value for each key, and has %zu for %zu", values->count,
                             keys->count);
    TRY(container_new(budget, ONNXD_MAP, 2, map));
    (*map)->items[0] = value_retain(keys);
    (*map)->items[1] = value_retain(values);
    return OK;
}

onnxd_error *onnxd_none_new(onnxd_value **none) {
    return container_new(NULL, ONNXD_NONE, 0, none);
}

size_t onnxd_sequence_length(const onnxd_value *sequence) {
    return sequence->count;
}

onnxd_value *onnxd_sequence_item(const onnxd_value *sequence, size_t index) {
    return sequence->items[index];
}

onnxd_value *onnxd_map_keys(const onnxd_value *map) {
    return map->items[0];
}

onnxd_value *onnxd_map_values(const onnxd_value *map) {
    return map->items[1];
}

onnxd_kind onnxd_value_kind(const onnxd_value *value) {
    return value->kind;
}

Status value_seal(onnxd_budget *budget, Value *value) {
    if (value->kind == ONNXD_TENSOR)
        return onnxd_tensor_seal(budget, value);
    for (size_t i = 0; i < item_count(value); i++)
        TRY(value_seal(budget, value->items[i]));
    return OK;
}

static Value *counted(Value *value) {
    const bool is_part =
        value->owner && atomic_load_explicit(&value->references, memory_order_relaxed) == COUNTED_BY_OWNER;
    return is_part ? value->owner : value;
}

onnxd_value *onnxd_value_retain(onnxd_value *value) {
    if (value)
        atomic_fetch_add_explicit(&counted(value)->references, 1, memory_order_relaxed);
    return value;
}

void onnxd_value_release(onnxd_value *value) {
    if (!value)
        return;
    value = counted(value);
    if (atomic_fetch_sub(&value->references, 1) != 1)
        return;
    for (size_t i = 0; i < item_count(value); i++)
        value_release(value->items[i]);
    value_release(value->owner);
    onnxd_free(value->storage);
    onnxd_free(value->text);
    onnxd_free(value);
}

static void release_kept(void *value) {
    value_release(value);
}

Status value_keep(Arena *arena, Value *value) {
    return arena_defer(arena, release_kept, value);
}
