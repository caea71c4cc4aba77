/* ONNX's TensorProto in protobuf's JSON form. */
#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/base/json/tensor_reader.h"
#include "server/base/json/value_writer.h"
#include "server/protocols/tensorflow/predict.h"

typedef struct {
    const char *camel, *snake;
} FieldNames;

enum { FLOATS, DOUBLES, INT32S, INT64S, UINT64S, STRINGS };
static const FieldNames typed_fields[] = {{"floatData", "float_data"},   {"doubleData", "double_data"},
                                          {"int32Data", "int32_data"},   {"int64Data", "int64_data"},
                                          {"uint64Data", "uint64_data"}, {"stringData", "string_data"}};

/* How the typed fields hold an element type. */
typedef struct {
    const FieldNames *field;
    onnxd_dtype entry; /* the type to read and write the field's entries as */
    bool packed;       /* the entries are the bytes of raw_data */
} Storage;

static Storage storage_of(onnxd_dtype dtype) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(dtype);
    switch (dtype) {
    case ONNXD_FLOAT:
    case ONNXD_COMPLEX64: return (Storage){&typed_fields[FLOATS], ONNXD_FLOAT};
    case ONNXD_DOUBLE:
    case ONNXD_COMPLEX128: return (Storage){&typed_fields[DOUBLES], ONNXD_DOUBLE};
    case ONNXD_INT64: return (Storage){&typed_fields[INT64S], dtype};
    case ONNXD_UINT32:
    case ONNXD_UINT64: return (Storage){&typed_fields[UINT64S], dtype};
    case ONNXD_STRING: return (Storage){&typed_fields[STRINGS], dtype};
    case ONNXD_BOOL: return (Storage){&typed_fields[INT32S], dtype};
    default: break;
    }
    if (info->is_integer && info->bits >= 8)
        return (Storage){&typed_fields[INT32S], dtype};
    return (Storage){&typed_fields[INT32S], info->size == 2 ? ONNXD_UINT16 : ONNXD_UINT8, info->bits <= 4};
}

static size_t entry_count(Storage storage, onnxd_dtype dtype, size_t count) {
    return storage.packed ? onnxd_raw_size(dtype, count)
                          : count * (dtype_size(dtype) / dtype_size(storage.entry));
}

/* ---- Reading ---- */

typedef struct {
    Scanner *json;
    onnxd_dtype dtype;
    Storage storage;
    TensorReader dims, entries;
    String raw;
} Proto;

static bool is_field(String key, FieldNames field) {
    return string_is(key, field.camel) || string_is(key, field.snake);
}

static Status read_list(TensorReader *list, Scanner *json) {
    if (list->rank >= 0)
        return invalid_input("it appears twice");
    if (json_peek(json) != '[')
        return json_expected(json, "an array");
    return tensor_reader_read(list, json, 0);
}

static Status read_data_type(Proto *proto) {
    const char *wanted = onnxd_dtype_describe(proto->dtype)->name;
    json_peek(proto->json);
    String sent = {proto->json->at};
    TRY(json_skip(proto->json));
    sent.size = proto->json->at - sent.data;
    if (*sent.data == '"')
        sent = (String){sent.data + 1, sent.size - 2};
    Integer number;
    bool is_whole =
        integer_read(sent.data, &number) == sent.data + sent.size && number.status == INTEGER_EXACT;
    if (is_whole && !number.negative && number.magnitude > 0 && number.magnitude < ONNXD_DTYPE_COUNT)
        sent = string_of(onnxd_dtype_describe((int)number.magnitude)->name);
    if (sent.size != strlen(wanted) || strncasecmp(sent.data, wanted, sent.size) != 0)
        return invalid_input("expected %s (%d), got %.*s", wanted, proto->dtype, STRING_ARGS(sent));
    return NULL;
}

/* Writers may print the fields of other types as empty lists. */
static Status read_other_data(Proto *proto) {
    if (json_take(proto->json, '[') && json_take(proto->json, ']'))
        return NULL;
    return invalid_input("the model takes %s, which goes in %s", onnxd_dtype_describe(proto->dtype)->name,
                         proto->storage.field->camel);
}

static Status read_field(Proto *proto, String key) {
    Scanner *json = proto->json;
    if (string_is(key, "dims"))
        return read_list(&proto->dims, json);
    if (is_field(key, (FieldNames){"dataType", "data_type"}))
        return read_data_type(proto);
    if (is_field(key, (FieldNames){"rawData", "raw_data"}))
        return json_base64(json, &proto->raw);
    if (is_field(key, (FieldNames){"dataLocation", "data_location"}))
        return json_take_word(json, "\"DEFAULT\"") || json_take(json, '0')
                   ? NULL
                   : invalid_input("a request cannot refer to external data");
    for (const FieldNames *field = typed_fields; field < typed_fields + COUNT_OF(typed_fields); field++)
        if (is_field(key, *field))
            return field == proto->storage.field ? read_list(&proto->entries, json) : read_other_data(proto);
    return json_skip(json);
}

static Status read_member(void *proto, String key) {
    Status error = read_field(proto, key);
    return error ? onnxd_error_wrap(error, "%.*s", STRING_ARGS(key)) : NULL;
}

static Status count_elements(int rank, const int64_t *dims, size_t *count) {
    *count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return invalid_input("dims has the negative size %" PRId64, dims[axis]);
        if (__builtin_mul_overflow(*count, dims[axis], count) || *count > SIZE_MAX / 256)
            return invalid_input("dims %s is impossibly large", shape_text(rank, dims).text);
    }
    return NULL;
}

static Status check_bit_patterns(const Proto *proto) {
    int bits = onnxd_dtype_describe(proto->dtype)->bits;
    const Buffer *entries = &proto->entries.elements;
    for (size_t i = 0; proto->storage.entry == ONNXD_UINT8 && bits < 8 && i < entries->size; i++)
        if ((uint8_t)entries->data[i] >> bits)
            return invalid_input("int32Data has %d, which takes more than %d bits", (uint8_t)entries->data[i],
                                 bits);
    return NULL;
}

static Status build_tensor(Proto *proto, Job *job, onnxd_value **tensor) {
    const int64_t *dims = (const int64_t *)proto->dims.elements.data;
    size_t rank = tensor_reader_count(&proto->dims), count, entries = tensor_reader_count(&proto->entries);
    TRY(tensors_check_rank(job, rank));
    TRY(count_elements((int)rank, dims, &count));
    bool raw = proto->raw.size > 0;
    if (raw && (entries || proto->dtype == ONNXD_STRING))
        return invalid_input("rawData cannot hold strings, nor come together with %s",
                             proto->storage.field->camel);
    size_t needed =
        raw ? onnxd_raw_size(proto->dtype, count) : entry_count(proto->storage, proto->dtype, count);
    if (needed != (raw ? proto->raw.size : entries))
        return invalid_input("a TensorProto with dims %s needs %zu %s in %s, got %zu",
                             shape_text((int)rank, dims).text, needed, raw ? "bytes" : "values",
                             raw ? "rawData" : proto->storage.field->camel, raw ? proto->raw.size : entries);
    predict_notes(job)->raw &= raw || proto->raw.data;
    if (!raw && !proto->storage.packed) {
        TRY(check_bit_patterns(proto));
        return tensor_reader_take(&proto->entries, proto->dtype, (int)rank, dims, tensor);
    }
    TRY(onnxd_tensor_new(job->budget, proto->dtype, (int)rank, dims, tensor));
    if (count)
        onnxd_raw_read(*tensor, raw ? proto->raw.data : proto->entries.elements.data);
    return NULL;
}

Status tensor_proto_json_read(Job *job, Scanner *json, onnxd_dtype dtype, onnxd_value **tensor) {
    Proto proto = {json, dtype, storage_of(dtype)};
    tensor_reader_init(&proto.dims, job->budget, ONNXD_INT64, 1);
    tensor_reader_init(&proto.entries, job->budget, proto.storage.entry, ONNXD_MAX_RANK);
    proto.entries.strings_are_base64 = true;
    Status error = json_each_field(json, read_member, &proto);
    if (!error)
        error = build_tensor(&proto, job, tensor);
    buffer_free(&proto.dims.elements);
    buffer_free(&proto.entries.elements);
    return error;
}

/* ---- Writing ---- */

static Status write_data(Buffer *out, const onnxd_value *tensor, bool raw) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    Storage storage = storage_of(dtype);
    size_t count = onnxd_tensor_count(tensor);
    const void *data = onnxd_tensor_data(tensor);
    bool is_narrow = dtype != ONNXD_BOOL && onnxd_dtype_describe(dtype)->bits < 8;
    void *packed = NULL;
    if (storage.packed || (raw && is_narrow)) {
        TRY(onnxd_alloc(out->budget, onnxd_raw_size(dtype, count) + 1, &packed));
        onnxd_raw_write(tensor, packed);
        data = packed;
    }
    if (raw) {
        buffer_text(out, ",\"rawData\":");
        json_write_base64(out, (String){data, onnxd_raw_size(dtype, count)});
        buffer_text(out, ",\"dataLocation\":\"DEFAULT\"");
    } else if (count) {
        buffer_format(out, ",\"%s\":", storage.field->camel);
        json_write_array(out, dtype == ONNXD_BOOL ? ONNXD_UINT8 : storage.entry, data,
                         entry_count(storage, dtype, count), JSON_PROTOBUF);
    }
    onnxd_free(packed);
    return NULL;
}

static Status write_tensor(Buffer *out, const onnxd_value *tensor, bool raw) {
    buffer_char(out, '{');
    if (onnxd_tensor_rank(tensor)) {
        buffer_text(out, "\"dims\":");
        json_write_array(out, ONNXD_INT64, onnxd_tensor_dims(tensor), onnxd_tensor_rank(tensor),
                         JSON_PROTOBUF);
        buffer_char(out, ',');
    }
    buffer_format(out, "\"dataType\":%d", onnxd_tensor_dtype(tensor));
    TRY(write_data(out, tensor, raw && onnxd_tensor_dtype(tensor) != ONNXD_STRING));
    buffer_char(out, '}');
    return NULL;
}

Status proto_json_encode(Job *job) {
    Buffer *out = &job->reply;
    buffer_text(out, "{\"outputs\":{");
    for (size_t i = 0, written = 0; i < tensors_of(job)->outputs.count; i++) {
        if (!tensors_of(job)->outputs.items[i])
            continue;
        buffer_append(out, ",", written++ > 0);
        json_write_string(out, string_of(job->signature->outputs[i].name));
        buffer_char(out, ':');
        TRY(write_tensor(out, tensors_of(job)->outputs.items[i], predict_notes(job)->raw));
    }
    buffer_text(out, "}}\n");
    return NULL;
}
