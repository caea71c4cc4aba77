/* The field numbers of the messages that hold values, which are read and written without protobuf-c so
 * that their elements are copied only once. */
#ifndef ENGINE_IR_FORMAT_MESSAGES_H
#define ENGINE_IR_FORMAT_MESSAGES_H

#include "engine/ir/format/wire.h"
#include "engine/runtime/value.h"

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_STRING_DATA = 6,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};

enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8, ATTRIBUTE_STRINGS = 9 };
enum { MAP_NAME = 1, MAP_KEY_TYPE = 2, MAP_KEYS = 3, MAP_STRING_KEYS = 4, MAP_VALUES = 5 };

/* SequenceProto and OptionalProto are numbered alike. Items of kind k are in field CONTAINER_ELEM_TYPE + k.
 */
enum { CONTAINER_NAME = 1, CONTAINER_ELEM_TYPE = 2 };
typedef enum { ITEM_TENSOR = 1, ITEM_SPARSE_TENSOR, ITEM_SEQUENCE, ITEM_MAP, ITEM_OPTIONAL } ItemKind;

static inline ItemKind item_kind(Type type) {
    if (type.optional)
        return ITEM_OPTIONAL;
    if (type.sequence)
        return ITEM_SEQUENCE;
    return type.key != ONNXD_UNDEFINED ? ITEM_MAP : ITEM_TENSOR;
}

/* What an optional or a sequence holds. */
static inline Type item_type(Type container) {
    return (Type){container.dtype, container.key, container.optional && container.sequence, false};
}

/* Where a tensor's elements are when they are not in raw_data. */
typedef struct {
    uint32_t number;
    WireType element;
    const char *name;
} TypedField;

static inline TypedField typed_field(DType dtype) {
    switch (dtype) {
    case ONNXD_FLOAT:
    case ONNXD_COMPLEX64: return (TypedField){TENSOR_FLOAT_DATA, WIRE_FIXED32, "float_data"};
    case ONNXD_DOUBLE:
    case ONNXD_COMPLEX128: return (TypedField){TENSOR_DOUBLE_DATA, WIRE_FIXED64, "double_data"};
    case ONNXD_INT64: return (TypedField){TENSOR_INT64_DATA, WIRE_VARINT, "int64_data"};
    case ONNXD_UINT32:
    case ONNXD_UINT64: return (TypedField){TENSOR_UINT64_DATA, WIRE_VARINT, "uint64_data"};
    case ONNXD_STRING: return (TypedField){TENSOR_STRING_DATA, WIRE_BYTES, "string_data"};
    default: return (TypedField){TENSOR_INT32_DATA, WIRE_VARINT, "int32_data"};
    }
}

/* An entry of int32_data is a byte of raw_data for the 2- and 4-bit types, and one element for the rest. */
static inline size_t elements_per_entry(DType dtype) {
    size_t bits = dtype_table[dtype].bits;
    return bits == 2 || bits == 4 ? 8 / bits : 1;
}

#endif
