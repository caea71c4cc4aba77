#include "engine/ir/format/tensor.h"

#include <inttypes.h>

enum { LOCATION_EXTERNAL = 1 };

static Status read_dims(Span message, TensorHeader *header) {
    List dims;
    TRY(list_measure(message, TENSOR_DIMS, WIRE_VARINT, &dims));
    if (dims.count > MAX_RANK)
        return invalid_input("the tensor has rank %zu, but the limit is %d", dims.count, MAX_RANK);
    header->shape.rank = (int)dims.count;
    TRY(list_read_numbers(&dims, header->shape.dims));
    return shape_check(&header->shape, &header->count);
}

static Status note_field(const Field *field, TensorHeader *header, int32_t *data_type) {
    switch (field->number) {
    case TENSOR_DATA_TYPE: *data_type = (int32_t)field->value; return wire_expect(field, WIRE_VARINT);
    case TENSOR_SEGMENT: return unsupported("tensors in segments are not supported");
    case TENSOR_NAME: header->name = field->payload; return wire_expect(field, WIRE_BYTES);
    case TENSOR_RAW_DATA:
        header->raw = field->payload;
        header->has_raw = true;
        return wire_expect(field, WIRE_BYTES);
    case TENSOR_DATA_LOCATION:
        header->is_external = field->value == LOCATION_EXTERNAL;
        return wire_expect(field, WIRE_VARINT);
    default: return OK;
    }
}

Status tensor_header_read(Span message, TensorHeader *header) {
    *header = (TensorHeader){.message = message, .name = {message.source, message.at, message.at}};
    int32_t data_type = 0;
    for (Span rest = message; span_size(rest);) {
        Field field;
        TRY(wire_next(&rest, &field));
        TRY(note_field(&field, header, &data_type));
    }
    if (data_type == 0)
        return invalid_input("the tensor has no data_type");
    if (!onnxd_dtype_describe(data_type))
        return invalid_input("data_type %d is not an element type that this version knows", data_type);
    header->dtype = (DType)data_type;
    TRY(read_dims(message, header));
    /* Some writers set every field, so an empty raw_data does not hide the typed one. */
    if (header->has_raw && span_size(header->raw) == 0 && (header->count || header->dtype == ONNXD_STRING))
        header->has_raw = false;
    return OK;
}

/* Bit patterns, which are what entries hold for small floats and packed types, may come with either sign. */
static bool entry_fits(DType dtype, int64_t entry) {
    const onnxd_dtype_info *info = &dtype_table[dtype];
    if (info->size == 8)
        return true;
    if (info->bits == 6)
        return entry >= 0 && entry < 64;
    int64_t range = (int64_t)1 << (8 * info->size);
    bool is_pattern = !info->is_integer || info->bits < 8;
    int64_t lowest = is_pattern || info->is_signed ? -range / 2 : 0;
    return entry >= lowest && entry < (is_pattern || !info->is_signed ? range : range / 2);
}

/* For the types that are narrower than their varints. */
static Status read_narrow_entries(List *list, Value *tensor) {
    size_t size = dtype_size(tensor->dtype);
    for (size_t i = 0; i < list->count; i++) {
        uint64_t varint;
        TRY(list_next_varint(list, &varint));
        int64_t entry = list->number == TENSOR_INT32_DATA ? (int32_t)varint : (int64_t)varint;
        if (tensor->dtype == ONNXD_BOOL)
            entry = entry != 0;
        if (!entry_fits(tensor->dtype, entry))
            return invalid_input("entry %zu of %s is %" PRId64 ", which is out of range for %s", i,
                                 typed_field(tensor->dtype).name, entry, dtype_name(tensor->dtype));
        if (size == 1)
            tensor->u8[i] = (uint8_t)entry;
        else if (size == 2)
            ((uint16_t *)tensor->data)[i] = (uint16_t)entry;
        else
            tensor->i32[i] = (int32_t)entry;
    }
    if (elements_per_entry(tensor->dtype) > 1)
        onnxd_raw_read(tensor, tensor->data);
    return OK;
}

static Status fill_from_list(onnxd_budget *budget, List *list, Value *tensor) {
    if (tensor->dtype == ONNXD_STRING) {
        void *text;
        TRY(onnxd_alloc(budget, list->bytes, &text));
        tensor->text = text;
        return list_read_strings(list, tensor->strings, tensor->text);
    }
    if (list->element == WIRE_VARINT && dtype_size(tensor->dtype) < 8)
        return read_narrow_entries(list, tensor);
    return list_read_numbers(list, tensor->data);
}

static Status keep_if_filled(Status status, Value **tensor) {
    if (status) {
        value_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

Status tensor_read_list(onnxd_budget *budget, DType dtype, const Shape *shape, List *list, Value **tensor) {
    size_t count, per_entry = elements_per_entry(dtype);
    TRY(shape_check(shape, &count));
    bool is_complex = dtype == ONNXD_COMPLEX64 || dtype == ONNXD_COMPLEX128;
    size_t entries = is_complex ? 2 * count : (count + per_entry - 1) / per_entry;
    if (list->count != entries)
        return invalid_input("a %s tensor of shape %s needs %zu entries in %s%s, but has %zu",
                             dtype_name(dtype), SHAPE_TEXT(shape), entries, typed_field(dtype).name,
                             list->count || dtype == ONNXD_STRING ? "" : " or its bytes in raw_data",
                             list->count);
    TRY(tensor_new(budget, dtype, shape, tensor));
    return keep_if_filled(fill_from_list(budget, list, *tensor), tensor);
}

static Status read_raw(onnxd_budget *budget, const TensorHeader *header, Value **tensor) {
    if (header->dtype == ONNXD_STRING)
        return invalid_input("strings belong in string_data, not in raw_data or an external file");
    size_t size = onnxd_raw_size(header->dtype, header->count);
    if (span_size(header->raw) != size)
        return invalid_input("a %s tensor of shape %s needs %zu bytes of raw_data, but has %zu",
                             dtype_name(header->dtype), SHAPE_TEXT(&header->shape), size,
                             span_size(header->raw));
    TRY(tensor_new(budget, header->dtype, &header->shape, tensor));
    TRY(keep_if_filled(span_copy(header->raw, (*tensor)->data), tensor));
    onnxd_raw_read(*tensor, (*tensor)->data);
    return OK;
}

Status tensor_read(onnxd_budget *budget, const TensorHeader *header, Value **tensor) {
    if (header->has_raw)
        return read_raw(budget, header, tensor);
    TypedField field = typed_field(header->dtype);
    List list;
    TRY(list_measure(header->message, field.number, field.element, &list));
    return tensor_read_list(budget, header->dtype, &header->shape, &list, tensor);
}
