/* Values from protobuf. The expected type drives the descent, so nesting needs no limit of its own. */
#include "engine/ir/format/tensor.h"

static Status decode_value(onnxd_budget *budget, Type type, Span message, onnxd_decoded *decoded);

static String memory_text(Span span) {
    return span_size(span) ? (String){(const char *)span.source->window + span.at, span_size(span)}
                           : string_of("");
}

static Status decode_tensor(onnxd_budget *budget, Span message, onnxd_decoded *decoded) {
    TensorHeader header;
    TRY(tensor_header_read(message, &header));
    if (header.is_external)
        return invalid_input("the tensor refers to external data; send the elements themselves");
    decoded->name = memory_text(header.name);
    decoded->raw = header.has_raw;
    return tensor_read(budget, &header, &decoded->value);
}

/* The items of a SequenceProto or OptionalProto. Those of another kind are an error, not an empty list. */
static Status measure_items(Span message, Type item, List *items) {
    for (ItemKind kind = ITEM_TENSOR; kind <= ITEM_OPTIONAL; kind++) {
        List list;
        TRY(list_measure(message, CONTAINER_ELEM_TYPE + kind, WIRE_BYTES, &list));
        if (kind == item_kind(item))
            *items = list;
        else if (list.count)
            return invalid_input("the message holds another kind of value than %s", TYPE_TEXT(item));
    }
    return OK;
}

static Status decode_next_item(onnxd_budget *budget, Type item, List *items, Value **value) {
    Span message;
    onnxd_decoded decoded = {0};
    TRY(list_next_bytes(items, &message));
    Status status = decode_value(budget, item, message, &decoded);
    *value = decoded.value;
    return status;
}

static Status decode_sequence(onnxd_budget *budget, Type item, Span message, Value **sequence) {
    List items = {0};
    TRY(measure_items(message, item, &items));
    TRY(sequence_new(budget, items.count, sequence));
    for (size_t i = 0; i < items.count; i++)
        TRY(onnxd_error_wrap(decode_next_item(budget, item, &items, &(*sequence)->items[i]), "item %zu", i));
    return OK;
}

static Status decode_optional(onnxd_budget *budget, Type item, Span message, Value **value) {
    List items = {0};
    TRY(measure_items(message, item, &items));
    if (items.count > 1)
        return invalid_input("an optional holds %zu values", items.count);
    return items.count ? decode_next_item(budget, item, &items, value) : onnxd_none_new(value);
}

static Status decode_keys(onnxd_budget *budget, DType expected, Span message, Value **keys) {
    Field key_type;
    TRY(wire_find(message, MAP_KEY_TYPE, WIRE_VARINT, &key_type));
    int dtype = key_type.value ? (int)key_type.value : (int)expected;
    if (dtype != ONNXD_STRING && dtype != ONNXD_INT64)
        return invalid_input("a map's key_type must be STRING or INT64, not %d", dtype);
    List list;
    TRY(list_measure(message, dtype == ONNXD_STRING ? MAP_STRING_KEYS : MAP_KEYS,
                     typed_field((DType)dtype).element, &list));
    return tensor_read_list(budget, (DType)dtype, SHAPE((int64_t)list.count), &list, keys);
}

/* A MapProto has a tensor for each value, where we have one for all. */
static Status join_values(onnxd_budget *budget, DType expected, const Value *scalars, Value **values) {
    DType dtype = scalars->count ? scalars->items[0]->dtype : expected;
    TRY(tensor_new(budget, dtype, SHAPE((int64_t)scalars->count), values));
    for (size_t i = 0; i < scalars->count; i++) {
        const Value *scalar = scalars->items[i];
        if (scalar->dtype != dtype || scalar->count != 1)
            return invalid_input("value %zu of the map is a %s tensor of shape %s, not a single %s", i,
                                 dtype_name(scalar->dtype), SHAPE_TEXT(&scalar->shape), dtype_name(dtype));
        memcpy((*values)->u8 + i * dtype_size(dtype), scalar->data, dtype_size(dtype));
    }
    return value_seal(budget, *values);
}

static Status decode_map(onnxd_budget *budget, Type type, Span message, Value **map) {
    Field field;
    TRY(wire_find(message, MAP_VALUES, WIRE_BYTES, &field));
    Value *keys = NULL, *scalars = NULL, *values = NULL;
    Status status = decode_keys(budget, type.key, message, &keys);
    if (!status)
        status = decode_sequence(budget, tensor_type(type.dtype), field.payload, &scalars);
    if (!status && keys->count != scalars->count)
        status = invalid_input("the map has %zu keys and %zu values", keys->count, scalars->count);
    if (!status)
        status = join_values(budget, type.dtype, scalars, &values);
    if (!status)
        status = onnxd_map_new(budget, keys, values, map);
    value_release(keys);
    value_release(scalars);
    value_release(values);
    return status;
}

/* A failure may leave a part of the value in `decoded`. */
static Status decode_value(onnxd_budget *budget, Type type, Span message, onnxd_decoded *decoded) {
    if (type_is_tensor(type))
        return decode_tensor(budget, message, decoded);
    Field name;
    TRY(wire_find(message, CONTAINER_NAME, WIRE_BYTES, &name));
    decoded->name = memory_text(name.payload);
    if (type.optional)
        return decode_optional(budget, item_type(type), message, &decoded->value);
    if (type.sequence)
        return decode_sequence(budget, item_type(type), message, &decoded->value);
    return decode_map(budget, type, message, &decoded->value);
}

onnxd_error *onnxd_value_decode(onnxd_budget *budget, onnxd_type type, const void *message, size_t size,
                                onnxd_decoded *decoded) {
    Source source = source_of_memory(size ? message : "", size);
    *decoded = (onnxd_decoded){0};
    Status status = decode_value(budget, type, source_span(&source), decoded);
    if (status) {
        value_release(decoded->value);
        *decoded = (onnxd_decoded){0};
    }
    return status;
}
