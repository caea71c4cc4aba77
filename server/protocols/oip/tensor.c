#include "server/protocols/oip/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lengths are copied as they lie in memory");

typedef uint32_t ElementLength;

const OipDatatype *oip_datatype(onnxd_dtype dtype) {
    static const OipDatatype datatypes[ONNXD_DTYPE_COUNT] = {
        [ONNXD_BOOL] = {"BOOL", "TYPE_BOOL", 1},       [ONNXD_UINT8] = {"UINT8", "TYPE_UINT8", 2},
        [ONNXD_UINT16] = {"UINT16", "TYPE_UINT16", 3}, [ONNXD_UINT32] = {"UINT32", "TYPE_UINT32", 4},
        [ONNXD_UINT64] = {"UINT64", "TYPE_UINT64", 5}, [ONNXD_INT8] = {"INT8", "TYPE_INT8", 6},
        [ONNXD_INT16] = {"INT16", "TYPE_INT16", 7},    [ONNXD_INT32] = {"INT32", "TYPE_INT32", 8},
        [ONNXD_INT64] = {"INT64", "TYPE_INT64", 9},    [ONNXD_FLOAT16] = {"FP16", "TYPE_FP16", 10},
        [ONNXD_FLOAT] = {"FP32", "TYPE_FP32", 11},     [ONNXD_DOUBLE] = {"FP64", "TYPE_FP64", 12},
        [ONNXD_STRING] = {"BYTES", "TYPE_STRING", 13}, [ONNXD_BFLOAT16] = {"BF16", "TYPE_BF16", 14}};
    return datatypes[dtype].name ? &datatypes[dtype] : NULL;
}

/* The strings point into `raw`. */
static Status split_strings(String raw, String *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ElementLength length;
        if (raw.size < sizeof length)
            return invalid_input("the data ends after %zu of its %zu BYTES elements", i, count);
        memcpy(&length, raw.data, sizeof length);
        if (length > raw.size - sizeof length)
            return invalid_input("BYTES element %zu claims %" PRIu32 " bytes, but only %zu are left", i,
                                 length, raw.size - sizeof length);
        strings[i] = (String){raw.data + sizeof length, length};
        raw.data += sizeof length + length;
        raw.size -= sizeof length + length;
    }
    return raw.size ? invalid_input("%zu bytes follow the last of its %zu BYTES elements", raw.size, count)
                    : NULL;
}

Status oip_raw_read(onnxd_budget *budget, const OipInput *input, String raw, onnxd_value **tensor) {
    bool is_text = input->dtype == ONNXD_STRING;
    size_t needed = input->count * (is_text ? sizeof(ElementLength) : dtype_size(input->dtype));
    if (is_text ? raw.size < needed : raw.size != needed)
        return invalid_input("%s of shape %s takes %s%zu bytes, not %zu", oip_datatype(input->dtype)->name,
                             shape_text(input->rank, input->dims).text, is_text ? "at least " : "", needed,
                             raw.size);
    TRY(onnxd_tensor_new(budget, input->dtype, input->rank, input->dims, tensor));
    if (is_text) {
        TRY(split_strings(raw, onnxd_tensor_data(*tensor), input->count));
        return onnxd_tensor_seal(budget, *tensor);
    }
    if (input->count)
        onnxd_raw_read(*tensor, raw.data);
    return NULL;
}

size_t oip_raw_size(const onnxd_value *tensor) {
    size_t count = onnxd_tensor_count(tensor), size = count * sizeof(ElementLength);
    if (onnxd_tensor_dtype(tensor) != ONNXD_STRING)
        return count * dtype_size(onnxd_tensor_dtype(tensor));
    const String *strings = onnxd_tensor_data(tensor);
    for (size_t i = 0; i < count; i++)
        size += strings[i].size;
    return size;
}

void oip_raw_write(Buffer *out, const onnxd_value *tensor) {
    if (onnxd_tensor_dtype(tensor) != ONNXD_STRING) {
        buffer_append(out, onnxd_tensor_data(tensor), oip_raw_size(tensor));
        return;
    }
    const String *strings = onnxd_tensor_data(tensor);
    for (size_t i = 0; i < onnxd_tensor_count(tensor) && !out->error; i++) {
        ElementLength length = (ElementLength)strings[i].size;
        buffer_append(out, &length, sizeof length);
        buffer_append(out, strings[i].data, strings[i].size);
        if (length != strings[i].size && !out->error)
            out->error = onnxd_error_new(ONNXD_TOO_LARGE, "a BYTES element cannot hold 4 GiB");
    }
}
