#include "server/base/json/tensor_reader.h"
#include "engine/json/number.h"

#include <math.h>
#include <stdio.h>

void tensor_reader_init(TensorReader *reader, onnxd_budget *budget, onnxd_dtype dtype, int max_rank) {
    reader->is_complex = dtype == ONNXD_COMPLEX64 || dtype == ONNXD_COMPLEX128;
    reader->dtype = !reader->is_complex ? dtype : dtype == ONNXD_COMPLEX64 ? ONNXD_FLOAT : ONNXD_DOUBLE;
    reader->info = onnxd_dtype_describe(reader->dtype);
    reader->strings_are_base64 = false;
    reader->rank = -1;
    reader->max_rank = max_rank + reader->is_complex;
    memset(reader->dims, -1, sizeof reader->dims);
    reader->elements = (Buffer){budget};
}

static uint64_t greatest_integer(const onnxd_dtype_info *info) {
    return UINT64_MAX >> (64 - info->bits + info->is_signed);
}

static const char *parse_integer(const onnxd_dtype_info *info, const char *text, void *element) {
    Integer number;
    const char *end = integer_read(text, &number);
    if (!end || number.status != INTEGER_EXACT)
        return NULL;
    uint64_t limit = !number.negative  ? greatest_integer(info)
                     : info->is_signed ? greatest_integer(info) + 1
                                       : 0;
    uint64_t value = number.negative ? -number.magnitude : number.magnitude;
    switch (info->size) {
    case 1: *(uint8_t *)element = (uint8_t)value; break;
    case 2: *(uint16_t *)element = (uint16_t)value; break;
    case 4: *(uint32_t *)element = (uint32_t)value; break;
    default: *(uint64_t *)element = value; break;
    }
    return number.magnitude <= limit ? end : NULL;
}

static const char *parse_bool(const char *text, uint8_t *element) {
    static const onnxd_dtype_info one_bit = {.size = 1, .bits = 1};
    *element = strncmp(text, "true", 4) == 0;
    if (*element)
        return text + 4;
    return strncmp(text, "false", 5) == 0 ? text + 5 : parse_integer(&one_bit, text, element);
}

/* float8e8m0 rounds up, and the digits of a power of two as a float may lie a little above it. */
static const char *parse_narrow_float(onnxd_dtype dtype, const char *text, void *element) {
    double value = 0;
    const char *end = double_read(text, &value);
    if (dtype == ONNXD_FLOAT8E8M0)
        value = (float)value;
    onnxd_convert(ONNXD_DOUBLE, &value, dtype, element, 1);
    return end;
}

/* Returns the end of the number or bool at `text`, or NULL if there is none that fits the type. */
static inline const char *parse_bare(const TensorReader *reader, const char *text, void *element) {
    if (reader->dtype == ONNXD_FLOAT)
        return float_read(text, element);
    switch (reader->dtype) {
    case ONNXD_DOUBLE: return double_read(text, element);
    case ONNXD_BOOL: return parse_bool(text, element);
    case ONNXD_STRING: return NULL;
    default:
        return reader->info->is_integer ? parse_integer(reader->info, text, element)
                                        : parse_narrow_float(reader->dtype, text, element);
    }
}

static Status element_error(const TensorReader *reader, Scanner *json) {
    const onnxd_dtype_info *info = reader->info;
    char range[96];
    if (reader->dtype == ONNXD_BOOL || !info->is_integer)
        return json_expected(json, reader->dtype == ONNXD_BOOL ? "true or false" : "a number");
    uint64_t greatest = greatest_integer(info);
    snprintf(range, sizeof range, "a whole number from %" PRId64 " to %" PRIu64 " (%s)",
             info->is_signed ? -(int64_t)greatest - 1 : 0, greatest, info->name);
    return json_expected(json, range);
}

static Status read_string(const TensorReader *reader, Scanner *json, String *element) {
    if (!json_at_b64_object(json))
        return reader->strings_are_base64 ? json_base64(json, element) : json_string(json, element);
    json_take(json, '{');
    json_take_word(json, "\"b64\"");
    json_take(json, ':');
    TRY(json_base64(json, element));
    json_take(json, '}');
    return NULL;
}

Status tensor_reader_element(TensorReader *reader, Scanner *json) {
    void *element = buffer_reserve(&reader->elements, reader->info->size);
    if (!element)
        return buffer_check(&reader->elements);
    reader->elements.size += reader->info->size;
    if (reader->dtype == ONNXD_STRING)
        return read_string(reader, json, element);
    bool is_float = reader->dtype != ONNXD_BOOL && !reader->info->is_integer;
    if (is_float && json_peek(json) == 'n' && json_take_word(json, "null")) { /* pandas' missing value */
        onnxd_convert(ONNXD_DOUBLE, &(double){NAN}, reader->dtype, element, 1);
        return NULL;
    }
    bool quoted = json_peek(json) == '"';
    const char *end = parse_bare(reader, json->at + quoted, element);
    if (!end || (quoted && *end != '"'))
        return element_error(reader, json);
    json->at = end + quoted;
    return NULL;
}

/* The hot loop: plain numbers, each followed by a comma, while there is room. Returns how many it read. */
static size_t read_plain_run(TensorReader *reader, Scanner *json) {
    Buffer *elements = &reader->elements;
    const size_t size = reader->info->size;
    size_t count = 0, filled = elements->size,
           end_of_run = smaller(elements->capacity, filled + BUFFER_PIECE / 4);
    const char *at = json->at;
    for (; filled + size <= end_of_run; filled += size, count++) {
        const char *end = parse_bare(reader, at, elements->data + filled);
        if (!end || *end != ',')
            break;
        at = end + 1 + (end[1] == ' ');
    }
    elements->size = filled;
    json->at = at;
    return count;
}

static Status depth_error(const TensorReader *reader, Scanner *json, int depth) {
    if (depth >= reader->rank)
        return onnxd_error_wrap(json_expected(json, "an element"), "uneven nesting");
    return onnxd_error_wrap(json_expected(json, "an array"), "uneven nesting");
}

static Status read_items(TensorReader *reader, Scanner *json, int depth, int64_t *count) {
    if (json_peek(json) != '[' && reader->rank < 0)
        reader->rank = depth;
    if (json_peek(json) == ']')
        return NULL;
    do {
        if (depth == reader->rank)
            *count += read_plain_run(reader, json);
        TRY(json_pass_checkpoint(json) ?: tensor_reader_read(reader, json, depth));
        ++*count;
    } while (json_take(json, ','));
    return NULL;
}

Status tensor_reader_read(TensorReader *reader, Scanner *json, int depth) {
    if (json_peek(json) != '[') {
        if (reader->rank < 0)
            reader->rank = depth;
        return depth == reader->rank ? tensor_reader_element(reader, json) : depth_error(reader, json, depth);
    }
    if (depth == reader->rank)
        return depth_error(reader, json, depth);
    size_t offset = json_offset(json);
    if (depth >= reader->max_rank)
        return invalid_input("more than %d dimensions at byte %zu (--max-rank)", reader->max_rank, offset);
    int64_t count = 0;
    TRY(json_enter(json, '['));
    TRY(read_items(reader, json, depth + 1, &count));
    TRY(json_leave(json, ']'));
    if (reader->dims[depth] >= 0 && reader->dims[depth] != count)
        return invalid_input("ragged rows: the array at byte %zu has %" PRId64
                             " items, where earlier ones have %" PRId64,
                             offset, count, reader->dims[depth]);
    reader->dims[depth] = count;
    return NULL;
}

Status tensor_reader_end(TensorReader *reader) {
    if (!reader->is_complex || (!reader->elements.size && reader->rank <= ONNXD_MAX_RANK))
        return NULL;
    if (reader->rank < 1 || reader->dims[reader->rank - 1] != 2)
        return invalid_input("write each complex number as [real, imaginary]");
    reader->rank--;
    return NULL;
}

size_t tensor_reader_count(const TensorReader *reader) {
    return reader->elements.size / reader->info->size;
}

Status tensor_reader_take(TensorReader *reader, onnxd_dtype dtype, int rank, const int64_t *dims,
                          onnxd_value **tensor) {
    Buffer *elements = &reader->elements;
    if (!elements->size)
        return onnxd_tensor_new(elements->budget, dtype, rank, dims, tensor);
    if (dtype == ONNXD_STRING) {
        TRY(onnxd_tensor_new(elements->budget, dtype, rank, dims, tensor));
        memcpy(onnxd_tensor_data(*tensor), elements->data, elements->size);
        return onnxd_tensor_seal(elements->budget, *tensor);
    }
    void *memory = elements->data;
    *elements = (Buffer){elements->budget};
    return onnxd_tensor_adopt(memory, dtype, rank, dims, tensor);
}
