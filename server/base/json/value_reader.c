#include "server/base/json/value_reader.h"
#include "server/base/values.h"

void value_reader_init(ValueReader *reader, const onnxd_port *port, Scanner *json, onnxd_budget *budget,
                       int max_rank) {
    reader->port = port;
    reader->json = json;
    reader->budget = budget;
    reader->max_rank = max_rank;
    reader->rows = reader->null_rows = 0;
    reader->items = (Buffer){budget};
    tensor_reader_init(&reader->tensor, budget, port->type.dtype, max_rank);
}

static onnxd_value **items_of(const ValueReader *reader) {
    return (onnxd_value **)reader->items.data;
}

void value_reader_free(ValueReader *reader) {
    for (size_t i = 0; i < reader->items.size / sizeof(onnxd_value *); i++)
        onnxd_value_release(items_of(reader)[i]);
    buffer_free(&reader->items);
    buffer_free(&reader->tensor.elements);
}

/* Makes room for the sizes that the model fixes, if the text is long enough to hold that many elements. */
static void expect_declared_size(ValueReader *reader) {
    const onnxd_port *port = reader->port;
    size_t most = (reader->json->end - reader->json->at) / 2, count = 1;
    for (int axis = 0; axis < port->rank; axis++)
        if (port->dims[axis] > 0 && (__builtin_mul_overflow(count, port->dims[axis], &count) || count > most))
            return;
    if (count > 1)
        buffer_resize(&reader->tensor.elements, count * reader->tensor.info->size);
}

/* Supplies the last dimensions where the text cannot show them, for want of elements. */
static void complete_shape(TensorReader *tensor, const onnxd_port *port) {
    bool empty = tensor->rank > 0 && tensor->dims[tensor->rank - 1] == 0;
    if (!empty || port->rank > tensor->max_rank - tensor->is_complex)
        return;
    for (; tensor->rank < port->rank; tensor->rank++)
        tensor->dims[tensor->rank] = port->dims[tensor->rank] < 0 ? 0 : port->dims[tensor->rank];
}

static Status take_tensor(ValueReader *reader, onnxd_value **value) {
    TensorReader *tensor = &reader->tensor;
    TRY(tensor_reader_end(tensor));
    complete_shape(tensor, reader->port);
    return tensor_reader_take(tensor, reader->port->type.dtype, tensor->rank, tensor->dims, value);
}

typedef struct {
    Scanner *json;
    TensorReader keys, *values;
} MapReader;

static Status read_map_entry(void *user, String key) {
    MapReader *map = user;
    if (map->keys.dtype == ONNXD_STRING) {
        buffer_append(&map->keys.elements, &key, sizeof key);
        TRY(buffer_check(&map->keys.elements));
    } else {
        Scanner number = *map->json;
        number.at = key.data;
        TRY(tensor_reader_element(&map->keys, &number));
        if (number.at != key.data + key.size)
            return invalid_input("the key \"%.*s\" is not a whole number", STRING_ARGS(key));
    }
    return tensor_reader_element(map->values, map->json);
}

static Status read_map(ValueReader *reader, onnxd_value **value) {
    onnxd_type type = reader->port->type;
    if (reader->tensor.is_complex)
        return invalid_input("maps of complex numbers have no JSON form");
    MapReader map = {reader->json, .values = &reader->tensor};
    onnxd_value *keys = NULL, *values = NULL;
    tensor_reader_init(&map.keys, reader->budget, type.key, 1);
    Status error = json_each_member(reader->json, read_map_entry, &map);
    int64_t count = (int64_t)tensor_reader_count(&map.keys);
    if (!error)
        error = tensor_reader_take(&map.keys, type.key, 1, &count, &keys);
    if (!error)
        error = tensor_reader_take(map.values, type.dtype, 1, &count, &values);
    if (!error)
        error = onnxd_map_new(reader->budget, keys, values, value);
    onnxd_value_release(keys);
    onnxd_value_release(values);
    buffer_free(&map.keys.elements);
    return error;
}

/* A whole tensor or map. */
static Status read_item(ValueReader *reader, onnxd_value **value) {
    if (reader->port->type.key)
        return read_map(reader, value);
    expect_declared_size(reader);
    TRY(tensor_reader_read(&reader->tensor, reader->json, 0));
    return take_tensor(reader, value);
}

static Status append_item(void *user) {
    ValueReader *reader = user;
    onnxd_value **item = (onnxd_value **)buffer_reserve(&reader->items, sizeof *item);
    if (!item)
        return buffer_check(&reader->items);
    *item = NULL;
    reader->items.size += sizeof *item;
    buffer_free(&reader->tensor.elements);
    tensor_reader_init(&reader->tensor, reader->budget, reader->port->type.dtype, reader->max_rank);
    return read_item(reader, item);
}

static Status take_sequence(const ValueReader *reader, onnxd_value **value) {
    return onnxd_sequence_new(reader->budget, items_of(reader), reader->items.size / sizeof *value, value);
}

/* Unless every row is null. */
static bool null_row_is_nan(const onnxd_port *port) {
    return port_is_tensor(port) && onnxd_dtype_describe(port->type.dtype)->is_float;
}

Status value_reader_row(ValueReader *reader) {
    const onnxd_port *port = reader->port;
    reader->rows++;
    if (port->type.optional && json_peek(reader->json) == 'n') {
        reader->null_rows++;
        if (!null_row_is_nan(port))
            return json_skip(reader->json);
    }
    if (!port_is_tensor(port))
        return append_item(reader);
    if (reader->rows == 1)
        expect_declared_size(reader);
    return tensor_reader_read(&reader->tensor, reader->json, 1);
}

Status value_reader_join(ValueReader *reader, onnxd_value **value) {
    if (reader->null_rows == reader->rows)
        return NULL;
    if (reader->null_rows && !null_row_is_nan(reader->port))
        return invalid_input("it is null in %zu of %zu rows: send it in all of them or in none",
                             reader->null_rows, reader->rows);
    if (reader->port->type.sequence)
        return take_sequence(reader, value);
    if (!reader->port->type.key) {
        reader->tensor.dims[0] = (int64_t)reader->rows;
        return take_tensor(reader, value);
    }
    if (reader->rows != 1)
        return invalid_input("the model takes one map a request, got %zu", reader->rows);
    *value = onnxd_value_retain(items_of(reader)[0]);
    return NULL;
}

Status value_reader_whole(ValueReader *reader, onnxd_value **value) {
    if (reader->port->type.optional && json_take_word(reader->json, "null"))
        return NULL;
    if (!reader->port->type.sequence)
        return read_item(reader, value);
    return json_each_item(reader->json, append_item, reader) ?: take_sequence(reader, value);
}
