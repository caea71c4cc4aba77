/* Members may come in any order. What cannot be understood yet is skipped, and read later through a copy of
 * the scanner. */
#include "engine/json/number.h"
#include "server/base/json/tensor_reader.h"
#include "server/protocols/oip/metadata.h"
#include "server/protocols/oip/rest.h"

enum { ABSENT = -1 };

static Status read_count(Scanner *json, const char *what, int64_t *count) {
    Integer number;
    bool quoted = json_peek(json) == '"';
    const char *end = integer_read(json->at + quoted, &number);
    if (!end || (quoted && *end != '"') || number.status != INTEGER_EXACT ||
        (number.negative && number.magnitude) || number.magnitude > INT64_MAX)
        return json_expected(json, what);
    json->at = end + quoted;
    *count = (int64_t)number.magnitude;
    return NULL;
}

typedef struct {
    Job *job;
    Scanner json;
    String raw; /* what the inputs so far have left of the bytes after the JSON */
    String id;
    bool has_inputs, binary_outputs;
    Scanner outputs; /* at that member, if `at` is set */
} InferBody;

typedef struct {
    InferBody *body;
    String name, datatype; /* `data` is NULL until they are read */
    int64_t dims[ONNXD_MAX_RANK + 1];
    size_t rank;
    bool has_shape, is_read;
    int64_t raw_size;
    Scanner data; /* at that member, if `at` is set */
} Input;

static Status read_dim(void *user) {
    Input *input = user;
    if (input->rank > ONNXD_MAX_RANK) /* enough to be refused */
        return json_skip(&input->body->json);
    return read_count(&input->body->json, "a size of 0 or more", &input->dims[input->rank++]);
}

static Status read_input_parameter(void *user, String key) {
    Input *input = user;
    if (string_is(key, "binary_data_size"))
        return read_count(&input->body->json, "a number of bytes", &input->raw_size);
    return oip_check_parameter(key) ?: json_skip(&input->body->json);
}

static Status read_json_data(Job *job, Scanner *json, const OipInput *declared) {
    TensorReader reader;
    tensor_reader_init(&reader, job->budget, declared->dtype, job->limits->max_rank);
    Status error = tensor_reader_read(&reader, json, 0);
    if (!error && tensor_reader_count(&reader) != declared->count)
        error = invalid_input("the shape %s has %zu elements, but the data has %zu",
                              shape_text(declared->rank, declared->dims).text, declared->count,
                              tensor_reader_count(&reader));
    if (!error)
        error = tensor_reader_take(&reader, declared->dtype, declared->rank, declared->dims,
                                   &tensors_of(job)->inputs.items[declared->index]);
    buffer_free(&reader.elements);
    return error;
}

static Status read_raw_data(InferBody *body, size_t size, const OipInput *declared) {
    if (size > body->raw.size)
        return invalid_input(
            "binary_data_size is %zu, but only %zu bytes are left after the JSON, whose length is "
            "given by Inference-Header-Content-Length",
            size, body->raw.size);
    String raw = {body->raw.data, size};
    body->raw = (String){raw.data + size, body->raw.size - size};
    return oip_raw_read(body->job->budget, declared, raw,
                        &tensors_of(body->job)->inputs.items[declared->index]);
}

/* From `json`, or without it from the raw bytes. */
static Status read_tensor(Input *input, Scanner *json) {
    Job *job = input->body->job;
    OipInput declared;
    input->is_read = true;
    TRY(oip_declare_input(job, input->name, input->datatype, input->dims, input->rank, &declared));
    Status error =
        json ? read_json_data(job, json, &declared) : read_raw_data(input->body, input->raw_size, &declared);
    return onnxd_error_wrap(error, "input '%.*s'", STRING_ARGS(input->name));
}

static const char *missing_member(const Input *input) {
    return !input->name.data       ? "name"
           : !input->datatype.data ? "datatype"
           : !input->has_shape     ? "shape"
                                   : NULL;
}

static Status repeated(String key) {
    return invalid_input("\"%.*s\" appears twice in one object", STRING_ARGS(key));
}

static Status read_input_member(void *user, String key) {
    Input *input = user;
    Scanner *json = &input->body->json;
    if (string_is(key, "name"))
        return input->name.data ? repeated(key) : json_string(json, &input->name);
    if (string_is(key, "datatype"))
        return input->datatype.data ? repeated(key) : json_string(json, &input->datatype);
    if (string_is(key, "parameters"))
        return json_each_field(json, read_input_parameter, input);
    if (string_is(key, "shape")) {
        if (input->has_shape)
            return repeated(key);
        input->has_shape = true;
        return json_each_item(json, read_dim, input);
    }
    if (!string_is(key, "data"))
        return json_skip(json);
    if (input->data.at)
        return repeated(key);
    input->data = *json;
    return missing_member(input) ? json_skip(json) : read_tensor(input, json);
}

static Status read_input(void *user) {
    InferBody *body = user;
    Input input = {body, .raw_size = ABSENT};
    json_peek(&body->json);
    size_t offset = json_offset(&body->json);
    TRY(json_each_field(&body->json, read_input_member, &input));
    if (missing_member(&input))
        return invalid_input("the input at byte %zu has no \"%s\"", offset, missing_member(&input));
    if (!input.data.at == (input.raw_size == ABSENT))
        return invalid_input("input '%.*s' needs either \"data\" or the parameter binary_data_size",
                             STRING_ARGS(input.name));
    return input.is_read ? NULL : read_tensor(&input, input.data.at ? &input.data : NULL);
}

typedef struct {
    Scanner *json;
    String name;
    int64_t classes;
    bool binary;
} Output;

static Status read_output_parameter(void *user, String key) {
    Output *output = user;
    if (string_is(key, "binary_data"))
        return json_bool(output->json, &output->binary);
    if (string_is(key, "classification"))
        return read_count(output->json, "a number of classes", &output->classes);
    return oip_check_parameter(key) ?: json_skip(output->json);
}

static Status read_output_member(void *user, String key) {
    Output *output = user;
    if (string_is(key, "name"))
        return json_string(output->json, &output->name);
    if (string_is(key, "parameters"))
        return json_each_field(output->json, read_output_parameter, output);
    return json_skip(output->json);
}

static Status read_output(void *user) {
    InferBody *body = user;
    Output output = {&body->outputs, .binary = body->binary_outputs};
    TRY(json_each_field(output.json, read_output_member, &output));
    if (!output.name.data)
        return invalid_input("an output has no \"name\"");
    return oip_request_output(body->job, output.name, output.classes, output.binary);
}

static Status read_parameter(void *user, String key) {
    InferBody *body = user;
    return string_is(key, "binary_data_output") ? json_bool(&body->json, &body->binary_outputs)
                                                : json_skip(&body->json);
}

static Status read_member(void *user, String key) {
    InferBody *body = user;
    if (string_is(key, "id"))
        return json_string(&body->json, &body->id);
    if (string_is(key, "parameters"))
        return json_each_field(&body->json, read_parameter, body);
    if (string_is(key, "inputs")) {
        body->has_inputs = true;
        if (json_peek(&body->json) != '[')
            return json_expected(&body->json, "an array of {\"name\", \"shape\", \"datatype\", \"data\"}");
        return json_each_item(&body->json, read_input, body);
    }
    if (string_is(key, "outputs"))
        body->outputs = body->json;
    return json_skip(&body->json);
}

static Status decode_parts(Job *job, Buffer *json, String raw) {
    InferBody body = {job, job_scanner(job, json), raw};
    TRY(json_document(&body.json, read_member, &body));
    if (!body.has_inputs)
        return tensors_input_error(
            job, "the body needs \"inputs\": [{\"name\", \"shape\", \"datatype\", \"data\"}]");
    if (body.raw.size)
        return invalid_input("%zu bytes after the JSON belong to no input's binary_data_size", body.raw.size);
    TRY(oip_begin(job, body.id));
    if (body.outputs.at)
        TRY(json_each_item(&body.outputs, read_output, &body));
    return oip_end_outputs(job, body.binary_outputs);
}

/* The batch is one row, and the size of the body settles one more free size. */
static Status lone_shape(const Job *job, const OipPort *port, size_t count, int64_t *dims) {
    int free_axis = ABSENT;
    for (int axis = 0; axis < port->rank; axis++) {
        dims[axis] = axis == 0 && oip_has_batch_axis(job->signature) && port->rank > 1 ? 1 : port->dims[axis];
        if (dims[axis] < 0 && free_axis != ABSENT)
            return tensors_input_error(job, "a body without JSON cannot settle two free sizes");
        if (dims[axis] < 0)
            free_axis = axis;
        else
            count /= larger(dims[axis], 1);
    }
    if (free_axis != ABSENT)
        dims[free_axis] = (int64_t)count;
    return NULL;
}

static Status decode_lone_tensor(Job *job) {
    OipPort port;
    if (job->signature->input_count != 1 || !oip_input_port(job->signature->inputs, &port))
        return tensors_input_error(job, "a body without JSON needs a model whose only input is a tensor");
    onnxd_dtype dtype = job->signature->inputs->type.dtype;
    String raw = {job->body.data, job->body.size};
    int64_t dims[ONNXD_MAX_RANK];
    OipInput declared;
    TRY(lone_shape(job, &port, dtype == ONNXD_STRING ? 1 : raw.size / dtype_size(dtype), dims));
    TRY(oip_declare_input(job, string_of(port.name), string_of(port.datatype->name), dims, port.rank,
                          &declared));
    TRY(oip_begin(job, string_of("")));
    TRY(oip_end_outputs(job, true));
    onnxd_value **tensor = tensors_of(job)->inputs.items;
    if (dtype != ONNXD_STRING)
        return onnxd_error_wrap(oip_raw_read(job->budget, &declared, raw, tensor), "input '%s'", port.name);
    if (declared.count != 1)
        return tensors_input_error(job, "a body without JSON is one BYTES element");
    TRY(onnxd_tensor_new(job->budget, dtype, declared.rank, declared.dims, tensor));
    *(String *)onnxd_tensor_data(*tensor) = raw;
    return onnxd_tensor_seal(job->budget, *tensor);
}

Status oip_rest_decode(Job *job, int64_t json_size) {
    Buffer *body = &job->body;
    TRY(tensors_begin(job));
    if (json_size == OIP_ONLY_JSON || (size_t)json_size == body->size)
        return decode_parts(job, body, string_of(""));
    if (json_size == 0)
        return decode_lone_tensor(job);
    if ((size_t)json_size > body->size)
        return invalid_input("Inference-Header-Content-Length is %" PRId64
                             ", but the body has only %zu bytes",
                             json_size, body->size);
    Buffer json = {job->budget}; /* the scanner needs zeros where the raw bytes lie */
    buffer_resize(&json, json_size + BUFFER_PADDING);
    buffer_append(&json, body->data, json_size);
    String raw = {body->data + json_size, body->size - json_size};
    Status error = buffer_terminate(&json) ?: decode_parts(job, &json, raw);
    buffer_free(&json);
    return error;
}

/* Steps into an object and on to the value of a member, and leaves the text as it is. */
static bool seek_member(Scanner *json, const char *quoted_key) {
    bool more = json_take(json, '{');
    while (more && !json_take_word(json, quoted_key))
        more = json_passes(json) && json_take(json, ':') && json_passes(json) && json_take(json, ',');
    return more && json_take(json, ':');
}

bool oip_rest_recognizes(Job *job) {
    static const char mark[] = "\"datatype\"";
    Scanner json = job_scanner(job, &job->body);
    return memmem(job->body.data, job->body.size, mark, strlen(mark)) && seek_member(&json, "\"inputs\"") &&
           json_take(&json, '[') && seek_member(&json, mark);
}
