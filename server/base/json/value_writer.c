#include "server/base/json/value_writer.h"
#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/base/values.h"

#include <math.h>

/* Numbers are widened to one of a few types, and room is reserved, a block at a time. */
enum { BLOCK = 64, LONGEST_NUMBER = 28 };

static void write_string(Buffer *out, String string, unsigned style) {
    if (style & JSON_PROTOBUF) {
        json_write_base64(out, string);
    } else if (!(style & JSON_STRINGS_AS_B64_OBJECTS) && is_utf8(string)) {
        json_write_string(out, string);
    } else {
        buffer_text(out, "{\"b64\":");
        json_write_base64(out, string);
        buffer_char(out, '}');
    }
}

static onnxd_dtype printed_type(onnxd_dtype dtype) {
    if (dtype == ONNXD_FLOAT || dtype == ONNXD_DOUBLE || dtype == ONNXD_UINT64 || dtype == ONNXD_BOOL)
        return dtype;
    return onnxd_dtype_describe(dtype)->is_integer ? ONNXD_INT64 : ONNXD_FLOAT;
}

static inline char *write_number(char *text, onnxd_dtype printed, const void *data, size_t index) {
    switch (printed) {
    case ONNXD_FLOAT: return float_write(text, ((const float *)data)[index]);
    case ONNXD_DOUBLE: return double_write(text, ((const double *)data)[index]);
    case ONNXD_INT64: return signed_write(text, ((const int64_t *)data)[index]);
    case ONNXD_UINT64: return unsigned_write(text, ((const uint64_t *)data)[index]);
    default: return stpcpy(text, ((const uint8_t *)data)[index] ? "true" : "false");
    }
}

static bool protobuf_quotes(onnxd_dtype dtype, const void *data, size_t index) {
    if (dtype == ONNXD_FLOAT || dtype == ONNXD_DOUBLE)
        return !isfinite(dtype == ONNXD_FLOAT ? ((const float *)data)[index] : ((const double *)data)[index]);
    return dtype == ONNXD_INT64 || dtype == ONNXD_UINT64 || dtype == ONNXD_UINT32;
}

/* Up to BLOCK numbers, each followed by a comma. */
static void write_block(Buffer *out, onnxd_dtype dtype, const void *data, size_t count, unsigned style) {
    int64_t widened[BLOCK];
    onnxd_dtype printed = printed_type(dtype);
    char *text = buffer_reserve(out, count * LONGEST_NUMBER + NUMBER_ROOM);
    if (!text)
        return;
    if (printed != dtype)
        onnxd_convert(dtype, data, printed, widened, count);
    const void *numbers = printed == dtype ? data : widened;
    for (size_t i = 0; i < count; i++) {
        bool quoted = (style & JSON_PROTOBUF) && protobuf_quotes(dtype, data, i);
        *text = '"';
        text = write_number(text + quoted, printed, numbers, i);
        *text = '"';
        text += quoted;
        *text++ = ',';
    }
    out->size = text - out->data;
}

/* Elements with commas between them. */
static void write_elements(Buffer *out, onnxd_dtype dtype, const char *data, size_t count, unsigned style) {
    size_t size = dtype_size(dtype), step = dtype == ONNXD_STRING ? 1 : BLOCK;
    for (size_t done = 0; done < count && !out->error; done += step) {
        if (dtype == ONNXD_STRING) {
            write_string(out, ((const String *)data)[done], style);
            buffer_char(out, ',');
        } else {
            write_block(out, dtype, data + done * size, smaller(BLOCK, count - done), style);
        }
    }
    if (count && !out->error)
        out->size--;
}

void json_write_array(Buffer *out, onnxd_dtype dtype, const void *data, size_t count, unsigned style) {
    buffer_char(out, '[');
    write_elements(out, dtype, data, count, style);
    buffer_char(out, ']');
}

typedef struct {
    onnxd_dtype dtype;
    const char *data;
    size_t count;
    int rank;
    const int64_t *dims;
} Slice;

static Slice slice_of(const onnxd_value *tensor) {
    return (Slice){onnxd_tensor_dtype(tensor), onnxd_tensor_data(tensor), onnxd_tensor_count(tensor),
                   onnxd_tensor_rank(tensor), onnxd_tensor_dims(tensor)};
}

static Slice row_of(Slice slice, size_t row) {
    size_t count = slice.count / slice.dims[0];
    return (Slice){slice.dtype, count ? slice.data + row * count * dtype_size(slice.dtype) : NULL, count,
                   slice.rank - 1, slice.dims + 1};
}

static void write_slice(Buffer *out, Slice slice, unsigned style) {
    bool is_complex = slice.dtype == ONNXD_COMPLEX64 || slice.dtype == ONNXD_COMPLEX128;
    if (slice.rank == 0 && is_complex) {
        json_write_array(out, slice.dtype == ONNXD_COMPLEX64 ? ONNXD_FLOAT : ONNXD_DOUBLE, slice.data, 2,
                         style);
    } else if (slice.rank == 0) {
        write_elements(out, slice.dtype, slice.data, 1, style);
    } else if (slice.rank == 1 && !is_complex) {
        json_write_array(out, slice.dtype, slice.data, slice.count, style);
    } else {
        buffer_char(out, '[');
        for (int64_t row = 0; row < slice.dims[0] && !out->error; row++) {
            buffer_append(out, ",", row > 0);
            write_slice(out, row_of(slice, row), style);
        }
        buffer_char(out, ']');
    }
}

static void write_map(Buffer *out, const onnxd_value *map, unsigned style) {
    Slice keys = slice_of(onnxd_map_keys(map)), values = slice_of(onnxd_map_values(map));
    buffer_char(out, '{');
    for (size_t i = 0; i < keys.count; i++) {
        buffer_append(out, ",", i > 0);
        if (keys.dtype == ONNXD_STRING) {
            json_write_string(out, ((const String *)keys.data)[i]);
        } else {
            buffer_char(out, '"');
            write_slice(out, row_of(keys, i), 0);
            buffer_char(out, '"');
        }
        buffer_char(out, ':');
        write_slice(out, row_of(values, i), style);
    }
    buffer_char(out, '}');
}

void json_write_value(Buffer *out, const onnxd_value *value, unsigned style) {
    switch (onnxd_value_kind(value)) {
    case ONNXD_NONE: buffer_text(out, "null"); break;
    case ONNXD_TENSOR: write_slice(out, slice_of(value), style); break;
    case ONNXD_MAP: write_map(out, value, style); break;
    case ONNXD_SEQUENCE:
        buffer_char(out, '[');
        for (size_t i = 0; i < onnxd_sequence_length(value); i++) {
            buffer_append(out, ",", i > 0);
            json_write_value(out, onnxd_sequence_item(value, i), style);
        }
        buffer_char(out, ']');
        break;
    }
}

void json_write_row(Buffer *out, const onnxd_value *value, size_t row, unsigned style) {
    switch (onnxd_value_kind(value)) {
    case ONNXD_TENSOR: write_slice(out, row_of(slice_of(value), row), style); break;
    case ONNXD_SEQUENCE: json_write_value(out, onnxd_sequence_item(value, row), style); break;
    default: json_write_value(out, value, style); break;
    }
}

/* An empty tensor still has brackets to write, and a string costs by its length. */
static size_t tensor_element_count(const onnxd_value *tensor) {
    Slice slice = slice_of(tensor);
    size_t count = 1;
    for (int axis = 0; axis < slice.rank && slice.dims[axis]; axis++)
        if (__builtin_mul_overflow(count, slice.dims[axis], &count) || count > UINT32_MAX)
            return UINT32_MAX;
    for (size_t i = 0; slice.dtype == ONNXD_STRING && i < slice.count; i++)
        count += ((const String *)slice.data)[i].size / 8;
    return count;
}

size_t value_element_count(const onnxd_value *value) {
    size_t count = 0;
    switch (value ? onnxd_value_kind(value) : ONNXD_NONE) {
    case ONNXD_NONE: break;
    case ONNXD_TENSOR: return tensor_element_count(value);
    case ONNXD_MAP: return 2 * tensor_element_count(onnxd_map_keys(value));
    case ONNXD_SEQUENCE:
        for (size_t i = 0; i < onnxd_sequence_length(value); i++)
            count += value_element_count(onnxd_sequence_item(value, i));
        break;
    }
    return count;
}
