/* PredictRequest and PredictResponse (server/predict.proto). The envelope is walked in place, so that a
 * tensor's bytes are copied only once, into the tensor; the engine reads and writes the TensorProtos. */
#include "server/codec/predict.h"

enum { VARINT = 0, FIXED64 = 1, LENGTH_DELIMITED = 2, FIXED32 = 5, LONGEST_VARINT = 10 };
enum { REQUEST_INPUTS = 2, REQUEST_OUTPUT_FILTER = 3, RESPONSE_OUTPUTS = 1, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

typedef struct {
    const char *at, *end;
} Wire;

static bool read_varint(Wire *wire, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 7 * LONGEST_VARINT && wire->at < wire->end; shift += 7) {
        uint8_t byte = *wire->at++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Steps over a field. Its number is given as 0 unless it is length-delimited, as all of ours are. */
static bool read_field(Wire *wire, uint64_t *number, String *contents) {
    uint64_t tag, size = 0, ignored;
    if (!read_varint(wire, &tag) || tag >> 3 == 0)
        return false;
    int type = (int)(tag & 7);
    if (type == FIXED64 || type == FIXED32)
        size = type == FIXED64 ? 8 : 4;
    else if ((type != VARINT && type != LENGTH_DELIMITED) ||
             !read_varint(wire, type == VARINT ? &ignored : &size))
        return false;
    if (size > (uint64_t)(wire->end - wire->at))
        return false;
    *number = type == LENGTH_DELIMITED ? tag >> 3 : 0;
    *contents = (String){wire->at, size};
    wire->at += size;
    return true;
}

static Status malformed(const Call *call, const char *field) {
    return invalid_input(
        "the body is not a PredictRequest: the protobuf field at byte %td is malformed or cut short",
        field - call->body.data);
}

static Status read_tensor(Call *call, size_t index, String message) {
    const onnxd_port *port = &call->signature->inputs[index];
    onnxd_decoded decoded;
    if (!port_is_tensor(port))
        return invalid_input("a TensorProto cannot hold a %s; send it in JSON",
                             onnxd_type_text(port->type).text);
    TRY(onnxd_value_decode(call->budget, (onnxd_type){port->type.dtype}, message.data, message.size,
                           &decoded));
    onnxd_value_release(call->inputs.items[index]); /* in a protobuf map, the last entry of a key counts */
    call->inputs.items[index] = decoded.value;
    call->raw &= decoded.raw;
    return NULL;
}

static Status read_input(Call *call, String entry) {
    String name = {entry.data, 0}, message = {entry.data, 0}, contents;
    for (Wire wire = {entry.data, entry.data + entry.size}; wire.at < wire.end;) {
        const char *field = wire.at;
        uint64_t number;
        if (!read_field(&wire, &number, &contents))
            return malformed(call, field);
        if (number == ENTRY_KEY)
            name = contents;
        else if (number == ENTRY_VALUE)
            message = contents;
    }
    size_t index;
    TRY(call_find_input(call, name, &index));
    return onnxd_error_wrap(read_tensor(call, index, message), "input '%.*s'", STRING_ARGS(name));
}

Status protobuf_decode(Call *call) {
    call->dialect = DIALECT_PROTOBUF;
    for (Wire wire = {call->body.data, call->body.data + call->body.size}; wire.at < wire.end;) {
        const char *field = wire.at;
        uint64_t number;
        String contents;
        if (!read_field(&wire, &number, &contents))
            return malformed(call, field);
        if (number == REQUEST_INPUTS)
            TRY(read_input(call, contents));
        else if (number == REQUEST_OUTPUT_FILTER)
            TRY(onnxd_error_wrap(call_want_output(call, contents), "output_filter"));
    }
    return NULL;
}

static size_t field_size(size_t contents) {
    size_t size = contents + 2;
    while (contents >>= 7)
        size++;
    return size;
}

static char *write_field_head(char *at, int number, size_t size) {
    *at++ = (char)(number << 3 | LENGTH_DELIMITED);
    for (; size >= 0x80; size >>= 7)
        *at++ = (char)(size | 0x80);
    *at++ = (char)size;
    return at;
}

/* One entry of a map<string, TensorProto>. With a NULL target it only measures. */
static size_t write_entry(char *target, int number, const char *name, const onnxd_value *tensor, bool raw) {
    onnxd_encoding encoding = {{onnxd_tensor_dtype(tensor)}, NULL, raw};
    size_t name_size = strlen(name), tensor_size = onnxd_value_encode(tensor, &encoding, NULL);
    size_t entry_size = field_size(name_size) + field_size(tensor_size);
    if (target) {
        target = write_field_head(target, number, entry_size);
        target = mempcpy(write_field_head(target, ENTRY_KEY, name_size), name, name_size);
        onnxd_value_encode(tensor, &encoding, write_field_head(target, ENTRY_VALUE, tensor_size));
    }
    return field_size(entry_size);
}

static void write_map(Buffer *out, int number, const onnxd_port *ports, const Values *tensors, bool raw) {
    size_t size = 0;
    for (size_t i = 0; i < tensors->count; i++)
        size += tensors->items[i] ? write_entry(NULL, number, ports[i].name, tensors->items[i], raw) : 0;
    if (!buffer_reserve(out, size))
        return;
    for (size_t i = 0; i < tensors->count; i++)
        if (tensors->items[i])
            out->size += write_entry(out->data + out->size, number, ports[i].name, tensors->items[i], raw);
}

Status protobuf_encode(Call *call) {
    write_map(&call->reply, RESPONSE_OUTPUTS, call->signature->outputs, &call->outputs, call->raw);
    return NULL;
}

Status protobuf_write_request(Buffer *out, const onnxd_signature *signature, const Values *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i] && onnxd_value_kind(inputs->items[i]) != ONNXD_TENSOR)
            return invalid_input("input '%s' is not a tensor, so only JSON can carry it",
                                 signature->inputs[i].name);
    write_map(out, REQUEST_INPUTS, signature->inputs, inputs, true);
    return buffer_check(out);
}
