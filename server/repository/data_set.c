#include "server/repository/data_set.h"
#include "server/base/files.h"

typedef struct {
    const onnxd_port *ports;
    size_t count;
    const char *role; /* "input" or "output" */
} Side;

static size_t port_at_position(Side side, size_t position) {
    for (size_t i = 0; i < side.count; i++)
        if (!side.ports[i].has_default && position-- == 0)
            return i;
    return side.count;
}

static bool same_message(onnxd_type a, onnxd_type b) {
    return a.sequence == b.sequence && a.optional == b.optional && !a.key == !b.key;
}

/* The message's type depends on the port and the port on the message's name, so this tries the type of
 * each port in turn. It leaves `decoded` empty when the file names no port. */
static void decode_by_name(Side side, const Buffer *file, onnxd_decoded *decoded, size_t *port) {
    for (size_t i = 0; i < side.count; i++) {
        if (i && same_message(side.ports[i].type, side.ports[i - 1].type))
            continue;
        *decoded = (onnxd_decoded){0};
        Status error = onnxd_value_decode(NULL, side.ports[i].type, file->data, file->size, decoded);
        *port = error ? side.count : port_find(side.ports, side.count, decoded->name);
        if (*port < side.count && same_message(side.ports[*port].type, side.ports[i].type))
            return;
        if (!error)
            onnxd_value_release(decoded->value);
        onnxd_error_free(error);
    }
    *decoded = (onnxd_decoded){0};
}

static Status place_file(Side side, const Buffer *file, size_t position, Values *values) {
    onnxd_decoded decoded;
    size_t port = side.count;
    decode_by_name(side, file, &decoded, &port);
    if (!decoded.value) {
        port = port_at_position(side, position);
        if (port == side.count)
            return invalid_input("the model has no %s of its name or position", side.role);
        TRY(onnxd_value_decode(NULL, side.ports[port].type, file->data, file->size, &decoded));
    }
    /* A graph may list one output twice. */
    while (values->items[port] && port + 1 < side.count) {
        size_t next = port + 1;
        next += port_find(side.ports + next, side.count - next, string_of(side.ports[port].name));
        if (next == side.count)
            break;
        port = next;
    }
    if (values->items[port]) {
        onnxd_value_release(decoded.value);
        return invalid_input("an earlier file already gave %s '%s'", side.role, side.ports[port].name);
    }
    values->items[port] = decoded.value;
    return NULL;
}

static Status read_side(const char *folder, Side side, Values *values) {
    TRY(values_new(side.count, values));
    if (!is_folder(folder))
        return onnxd_error_new(ONNXD_IO, "%s is not a folder", folder);
    for (size_t position = 0; position <= side.count; position++) {
        Path path = path_format("%s/%s_%zu.pb", folder, side.role, position);
        if (!is_file(path.text))
            continue;
        Buffer file = {0};
        Status error = file_read(path.text, &file);
        if (!error)
            error = onnxd_error_wrap(place_file(side, &file, position, values), "%s", path.text);
        buffer_free(&file);
        TRY(error);
    }
    return NULL;
}

Status data_set_read_inputs(const char *folder, const onnxd_signature *signature, Values *values) {
    return read_side(folder, (Side){signature->inputs, signature->input_count, "input"}, values);
}

Status data_set_read_outputs(const char *folder, const onnxd_signature *signature, Values *values) {
    return read_side(folder, (Side){signature->outputs, signature->output_count, "output"}, values);
}

Status data_set_write_outputs(const char *folder, const onnxd_signature *signature, const Values *values) {
    TRY(folder_make(folder));
    for (size_t i = 0; i < values->count; i++) {
        onnxd_encoding encoding = {signature->outputs[i].type, signature->outputs[i].name, true};
        Buffer file = {0};
        char *room = buffer_reserve(&file, onnxd_value_encode(values->items[i], &encoding, NULL));
        if (room)
            file.size = onnxd_value_encode(values->items[i], &encoding, room);
        Status error = buffer_check(&file);
        if (!error)
            error = file_write(path_format("%s/output_%zu.pb", folder, i).text, &file);
        buffer_free(&file);
        TRY(error);
    }
    return NULL;
}
