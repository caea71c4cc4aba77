/* The element types, and types as text. */
#include "engine/runtime/value.h"

#include <stdio.h>

#define FLOATING(name, size, bits) \
    { name, size, bits, .is_float = true, .is_signed = true }
#define SIGNED(name, size, bits) \
    { name, size, bits, .is_integer = true, .is_signed = true }
#define UNSIGNED(name, size, bits) \
    { name, size, bits, .is_integer = true }

const onnxd_dtype_info dtype_table[ONNXD_DTYPE_COUNT] = {
    [ONNXD_UNDEFINED] = {"undefined"},
    [ONNXD_FLOAT] = FLOATING("float", 4, 32),
    [ONNXD_UINT8] = UNSIGNED("uint8", 1, 8),
    [ONNXD_INT8] = SIGNED("int8", 1, 8),
    [ONNXD_UINT16] = UNSIGNED("uint16", 2, 16),
    [ONNXD_INT16] = SIGNED("int16", 2, 16),
    [ONNXD_INT32] = SIGNED("int32", 4, 32),
    [ONNXD_INT64] = SIGNED("int64", 8, 64),
    [ONNXD_STRING] = {"string", sizeof(String), 0},
    [ONNXD_BOOL] = {"bool", 1, 8},
    [ONNXD_FLOAT16] = FLOATING("float16", 2, 16),
    [ONNXD_DOUBLE] = FLOATING("double", 8, 64),
    [ONNXD_UINT32] = UNSIGNED("uint32", 4, 32),
    [ONNXD_UINT64] = UNSIGNED("uint64", 8, 64),
    [ONNXD_COMPLEX64] = {"complex64", 8, 64},
    [ONNXD_COMPLEX128] = {"complex128", 16, 128},
    [ONNXD_BFLOAT16] = FLOATING("bfloat16", 2, 16),
    [ONNXD_FLOAT8E4M3FN] = FLOATING("float8e4m3fn", 1, 8),
    [ONNXD_FLOAT8E4M3FNUZ] = FLOATING("float8e4m3fnuz", 1, 8),
    [ONNXD_FLOAT8E5M2] = FLOATING("float8e5m2", 1, 8),
    [ONNXD_FLOAT8E5M2FNUZ] = FLOATING("float8e5m2fnuz", 1, 8),
    [ONNXD_UINT4] = UNSIGNED("uint4", 1, 4),
    [ONNXD_INT4] = SIGNED("int4", 1, 4),
    [ONNXD_FLOAT4E2M1] = FLOATING("float4e2m1", 1, 4),
    [ONNXD_FLOAT8E8M0] = {"float8e8m0", 1, 8, .is_float = true},
    [ONNXD_UINT2] = UNSIGNED("uint2", 1, 2),
    [ONNXD_INT2] = SIGNED("int2", 1, 2),
    [ONNXD_FLOAT6E2M3] = FLOATING("float6e2m3", 1, 6),
    [ONNXD_FLOAT6E3M2] = FLOATING("float6e3m2", 1, 6),
};

const onnxd_dtype_info *onnxd_dtype_describe(int dtype) {
    return dtype > ONNXD_UNDEFINED && dtype < ONNXD_DTYPE_COUNT ? &dtype_table[dtype] : NULL;
}

onnxd_text onnxd_type_text(onnxd_type type) {
    const bool map = type.key != ONNXD_UNDEFINED;
    onnxd_text result;
    snprintf(result.text, sizeof result.text, "%s%s%s%s%s%s%.*s", type.optional ? "optional(" : "",
             type.sequence ? "seq(" : "", map ? "map(" : "tensor(", map ? dtype_name(type.key) : "",
             map ? ", " : "", dtype_name(type.dtype), 1 + type.optional + type.sequence, ")))");
    return result;
}
