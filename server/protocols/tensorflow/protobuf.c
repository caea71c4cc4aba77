/* PredictRequest and PredictResponse (server/predict.proto). The envelope is walked in place, so that a
 * tensor's bytes are copied only once, into the tensor; the engine reads and writes the TensorProtos. */
#include "engine/ir/format/wire.h"
#include "server/protocols/tensorflow/predict.h"

enum { REQUEST_INPUTS = 2, REQUEST_OUTPUT_FILTER = 3, RESPONSE_OUTPUTS = 1, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Takes the next field. Its number is given as 0 unless it is length-delimited, as all of ours are. */
static Status next_field(Span *message, Field *field) {
    TRY(onnxd_error_wrap(wire_next(message, field), "the body is not a PredictRequest"));
    if (field->type != WIRE_BYTES)
        field->number = 0;
    return OK;
}

static String bytes_of(const Job *job, Span span) {
    return (String){job->body.data + span.at, span_size(span)};
}

static Status read_tensor(Job *job, size_t index, String message) {
    const onnxd_port *port = &job->signature->inputs[index];
    onnxd_decoded decoded;
    if (!port_is_tensor(port))
        return invalid_input("a TensorProto cannot hold a %s; send it in JSON",
                             onnxd_type_text(port->type).text);
    TRY(onnxd_value_decode(job->budget, (onnxd_type){port->type.dtype}, message.data, message.size,
                           &decoded));
    onnxd_value_release(
        tensors_of(job)->inputs.items[index]); /* in a protobuf map, the last entry of a key counts */
    tensors_of(job)->inputs.items[index] = decoded.value;
    predict_notes(job)->raw &= decoded.raw;
    return NULL;
}

static Status read_input(Job *job, Span entry) {
    String name = {job->body.data, 0}, message = name;
    for (Field field; span_size(entry);) {
        TRY(next_field(&entry, &field));
        if (field.number == ENTRY_KEY)
            name = bytes_of(job, field.payload);
        else if (field.number == ENTRY_VALUE)
            message = bytes_of(job, field.payload);
    }
    size_t index;
    TRY(tensors_find_input(job, name, &index));
    return onnxd_error_wrap(read_tensor(job, index, message), "input '%.*s'", STRING_ARGS(name));
}

Status protobuf_decode(Job *job) {
    predict_notes(job)->dialect = DIALECT_PROTOBUF;
    Source source = source_of_memory(job->body.data, job->body.size);
    for (Span request = source_span(&source); span_size(request);) {
        Field field;
        TRY(next_field(&request, &field));
        if (field.number == REQUEST_INPUTS)
            TRY(read_input(job, field.payload));
        else if (field.number == REQUEST_OUTPUT_FILTER)
            TRY(onnxd_error_wrap(tensors_want_output(job, bytes_of(job, field.payload)), "output_filter"));
    }
    return NULL;
}

/* One entry of a map<string, TensorProto>. */
static void write_entry(Writer *writer, int number, const char *name, const onnxd_value *tensor, bool raw) {
    onnxd_encoding encoding = {{onnxd_tensor_dtype(tensor)}, NULL, raw};
    size_t tensor_size = onnxd_value_encode(tensor, &encoding, NULL);
    Writer heads = {0};
    write_bytes(&heads, ENTRY_KEY, name, strlen(name));
    write_header(&heads, ENTRY_VALUE, tensor_size);
    write_header(writer, number, heads.size + tensor_size);
    write_bytes(writer, ENTRY_KEY, name, strlen(name));
    write_header(writer, ENTRY_VALUE, tensor_size);
    if (writer->target)
        onnxd_value_encode(tensor, &encoding, writer->target + writer->size);
    writer->size += tensor_size;
}

static void write_map(Buffer *out, int number, const onnxd_port *ports, const Values *tensors, bool raw) {
    for (size_t i = 0; i < tensors->count; i++) {
        Writer measure = {0};
        if (tensors->items[i])
            write_entry(&measure, number, ports[i].name, tensors->items[i], raw);
        char *room = measure.size ? buffer_reserve(out, measure.size) : NULL;
        if (!room)
            continue;
        write_entry(&(Writer){(uint8_t *)room}, number, ports[i].name, tensors->items[i], raw);
        out->size += measure.size;
    }
}

Status protobuf_encode(Job *job) {
    write_map(&job->reply, RESPONSE_OUTPUTS, job->signature->outputs, &tensors_of(job)->outputs,
              predict_notes(job)->raw);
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
