#include "server/protocols/tensorflow/tensorflow_types.h"

static const TensorflowType types[ONNXD_DTYPE_COUNT] = {
    [ONNXD_FLOAT] = {1, "DT_FLOAT", "float_val"},
    [ONNXD_DOUBLE] = {2, "DT_DOUBLE", "double_val"},
    [ONNXD_INT32] = {3, "DT_INT32", "int_val"},
    [ONNXD_UINT8] = {4, "DT_UINT8", "int_val"},
    [ONNXD_INT16] = {5, "DT_INT16", "int_val"},
    [ONNXD_INT8] = {6, "DT_INT8", "int_val"},
    [ONNXD_STRING] = {7, "DT_STRING", "string_val"},
    [ONNXD_COMPLEX64] = {8, "DT_COMPLEX64", "scomplex_val"},
    [ONNXD_INT64] = {9, "DT_INT64", "int64_val"},
    [ONNXD_BOOL] = {10, "DT_BOOL", "bool_val"},
    [ONNXD_BFLOAT16] = {14, "DT_BFLOAT16", "half_val"},
    [ONNXD_UINT16] = {17, "DT_UINT16", "int_val"},
    [ONNXD_COMPLEX128] = {18, "DT_COMPLEX128", "dcomplex_val"},
    [ONNXD_FLOAT16] = {19, "DT_HALF", "half_val"},
    [ONNXD_UINT32] = {22, "DT_UINT32", "uint32_val"},
    [ONNXD_UINT64] = {23, "DT_UINT64", "uint64_val"},
};

const TensorflowType *tensorflow_type(onnxd_type type) {
    static const TensorflowType variant = {21, "DT_VARIANT"};
    return type.sequence || type.key || !types[type.dtype].number ? &variant : &types[type.dtype];
}

const char *tensorflow_type_name(int number) {
    for (size_t i = 0; number && i < COUNT_OF(types); i++)
        if (types[i].number == number)
            return types[i].name;
    return "another type";
}
