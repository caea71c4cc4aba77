/* Values to protobuf. A nested message is written twice: to measure it, and then for real. */
#include "engine/ir/format/messages.h"

typedef void ValueEncoder(Writer *writer, const Value *value, const onnxd_encoding *encoding);

static ValueEncoder encode_value;

static void write_nested(Writer *writer, uint32_t number, ValueEncoder *encode, const Value *value,
                         const onnxd_encoding *encoding) {
    Writer counter = {0};
    encode(&counter, value, encoding);
    write_header(writer, number, counter.size);
    if (writer->target)
        encode(writer, value, encoding);
    else
        writer->size += counter.size;
}

static void write_name(Writer *writer, uint32_t number, const char *name) {
    if (name)
        write_bytes(writer, number, name, strlen(name));
}

/* The varint that holds element number `first`, and those that are packed with it. */
static uint64_t entry_at(const Value *tensor, size_t first) {
    const onnxd_dtype_info *info = &dtype_table[tensor->dtype];
    size_t per_entry = elements_per_entry(tensor->dtype);
    uint64_t entry = 0;
    if (per_entry > 1) {
        for (size_t i = 0; i < per_entry && first + i < tensor->count; i++)
            entry |= (uint64_t)(tensor->u8[first + i] & ((1U << info->bits) - 1)) << (i * info->bits);
        return entry;
    }
    bool is_signed = info->is_integer && info->is_signed;
    switch (info->size) {
    case 1: return is_signed ? (uint64_t)tensor->i8[first] : tensor->u8[first];
    case 2: return is_signed ? (uint64_t)((int16_t *)tensor->data)[first] : ((uint16_t *)tensor->data)[first];
    case 4: return is_signed ? (uint64_t)tensor->i32[first] : (uint32_t)tensor->i32[first];
    default: return (uint64_t)tensor->i64[first];
    }
}

static void encode_varints(Writer *writer, const Value *tensor, const onnxd_encoding *encoding) {
    (void)encoding;
    size_t step = elements_per_entry(tensor->dtype);
    for (size_t i = 0; i < tensor->count; i += step)
        write_varint(writer, entry_at(tensor, i));
}

static void write_typed(Writer *writer, uint32_t number, const Value *tensor) {
    if (tensor->count == 0)
        return;
    if (tensor->dtype == ONNXD_STRING) {
        for (size_t i = 0; i < tensor->count; i++)
            write_bytes(writer, number, tensor->strings[i].data, tensor->strings[i].size);
    } else if (typed_field(tensor->dtype).element == WIRE_VARINT) {
        write_nested(writer, number, encode_varints, tensor, NULL);
    } else {
        write_bytes(writer, number, tensor->data, tensor_bytes(tensor));
    }
}

static void encode_tensor(Writer *writer, const Value *tensor, const onnxd_encoding *encoding) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        write_integer(writer, TENSOR_DIMS, (uint64_t)tensor->shape.dims[axis]);
    write_integer(writer, TENSOR_DATA_TYPE, tensor->dtype);
    write_name(writer, TENSOR_NAME, encoding->name);
    if (!encoding->raw || tensor->dtype == ONNXD_STRING) {
        write_typed(writer, typed_field(tensor->dtype).number, tensor);
        return;
    }
    size_t size = onnxd_raw_size(tensor->dtype, tensor->count);
    write_header(writer, TENSOR_RAW_DATA, size);
    if (writer->target)
        onnxd_raw_write(tensor, writer->target + writer->size);
    writer->size += size;
}

/* A map's values: a SequenceProto with a scalar tensor for each. */
static void encode_scalars(Writer *writer, const Value *values, const onnxd_encoding *encoding) {
    onnxd_encoding unnamed = {.raw = encoding->raw};
    Value scalar = {.kind = ONNXD_TENSOR, .dtype = values->dtype, .count = 1};
    write_integer(writer, CONTAINER_ELEM_TYPE, ITEM_TENSOR);
    for (size_t i = 0; i < values->count; i++) {
        scalar.data = values->u8 + i * dtype_size(values->dtype);
        write_nested(writer, CONTAINER_ELEM_TYPE + ITEM_TENSOR, encode_tensor, &scalar, &unnamed);
    }
}

static void encode_map(Writer *writer, const Value *map, const onnxd_encoding *encoding) {
    const Value *keys = onnxd_map_keys(map);
    write_name(writer, MAP_NAME, encoding->name);
    write_integer(writer, MAP_KEY_TYPE, keys->dtype);
    write_typed(writer, keys->dtype == ONNXD_STRING ? MAP_STRING_KEYS : MAP_KEYS, keys);
    write_nested(writer, MAP_VALUES, encode_scalars, onnxd_map_values(map), encoding);
}

static void encode_container(Writer *writer, const Value *value, const onnxd_encoding *encoding) {
    onnxd_encoding item = {.type = item_type(encoding->type), .raw = encoding->raw};
    ItemKind kind = item_kind(item.type);
    write_name(writer, CONTAINER_NAME, encoding->name);
    /* ONNX's own reader knows an empty optional by its undefined elem_type. */
    if (value->kind == ONNXD_NONE)
        return;
    write_integer(writer, CONTAINER_ELEM_TYPE, kind);
    if (encoding->type.optional)
        write_nested(writer, CONTAINER_ELEM_TYPE + kind, encode_value, value, &item);
    else
        for (size_t i = 0; i < value->count; i++)
            write_nested(writer, CONTAINER_ELEM_TYPE + kind, encode_value, value->items[i], &item);
}

static void encode_value(Writer *writer, const Value *value, const onnxd_encoding *encoding) {
    if (encoding->type.optional || value->kind == ONNXD_SEQUENCE || value->kind == ONNXD_NONE)
        encode_container(writer, value, encoding);
    else if (value->kind == ONNXD_MAP)
        encode_map(writer, value, encoding);
    else
        encode_tensor(writer, value, encoding);
}

size_t onnxd_value_encode(const onnxd_value *value, const onnxd_encoding *encoding, void *target) {
    Writer writer = {.target = target};
    encode_value(&writer, value, encoding);
    return writer.size;
}
