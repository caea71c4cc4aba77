/* Values straight to JSON text, in the forms that value_reader.h reads. */
#ifndef SERVER_BASE_JSON_VALUE_WRITER_H
#define SERVER_BASE_JSON_VALUE_WRITER_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

typedef enum {
    JSON_STRINGS_AS_B64_OBJECTS = 1, /* not only those that are not UTF-8 */
    JSON_PROTOBUF = 2,               /* base64 strings; quotes around 64-bit integers, NaN and Infinity */
} JsonStyle;

void json_write_value(Buffer *out, const onnxd_value *value, unsigned style);
/* One index of a tensor's first axis, or one item of a sequence. */
void json_write_row(Buffer *out, const onnxd_value *value, size_t row, unsigned style);
/* A flat array of elements that are not complex. */
void json_write_array(Buffer *out, onnxd_dtype dtype, const void *data, size_t count, unsigned style);

/* How many elements there are in the value, which may be NULL: a measure of the work of writing it. */
size_t value_element_count(const onnxd_value *value);

#endif
