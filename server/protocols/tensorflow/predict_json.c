/* Reads the three JSON bodies of :predict in one pass. Which one it is shows on the way. */
#include "config/spelling.h"
#include "server/base/json/value_reader.h"
#include "server/protocols/tensorflow/predict.h"

/* Each is compared with every input that was not sent. */
enum { MOST_UNKNOWN_MEMBERS = 4096 };

typedef struct {
    Job *job;
    Scanner json;
    bool has_data;           /* "instances" or "inputs" has been seen */
    Buffer unknown;          /* of String: the members of "inputs" that name no input */
    const onnxd_port *stray; /* an optional input that is named at the top level, or NULL */
    ValueReader *readers;    /* by input, while named rows are read */
    size_t rows, next_input;
} PredictBody;

static const onnxd_port *input_port(const PredictBody *body, size_t index) {
    return &body->job->signature->inputs[index];
}

static void start_reader(PredictBody *body, size_t index, ValueReader *reader) {
    const Job *job = body->job;
    value_reader_init(reader, input_port(body, index), &body->json, job->budget, job->limits->max_rank);
}

static Status about_input(const onnxd_port *port, Status error) {
    return error ? onnxd_error_wrap(error, "input '%s'", port->name) : NULL;
}

/* The input that a value without a name goes to, or the number of inputs if there is no such one. */
static size_t sole_input(const PredictBody *body) {
    size_t count = tensors_of(body->job)->inputs.count, sole = count;
    for (size_t i = 0; i < count; i++) {
        if (!port_is_required(input_port(body, i)) && count > 1)
            continue;
        if (sole < count)
            return count;
        sole = i;
    }
    return sole;
}

/* A map holds elements, so an array or object in it means that it is not one; but for {"b64": ...} under a
 * key that names no input. */
static bool at_named_map(const PredictBody *body) {
    Scanner ahead = body->json;
    String key;
    if (!json_seek_first_value(&ahead, &key))
        return false;
    size_t count = tensors_of(body->job)->inputs.count;
    if (json_at_b64_object(&ahead))
        return port_find(body->job->signature->inputs, count, key) < count;
    return json_peek(&ahead) == '{' || json_peek(&ahead) == '[';
}

/* Whether an object of inputs by name comes next, and not an object that is itself a value. */
static bool at_named_inputs(PredictBody *body) {
    if (json_peek(&body->json) != '{')
        return false;
    size_t sole = sole_input(body);
    if (sole == tensors_of(body->job)->inputs.count)
        return true;
    const onnxd_port *port = input_port(body, sole);
    if (!port->type.key)
        return !json_at_b64_object(&body->json) || strcmp(port->name, "b64") == 0;
    return at_named_map(body);
}

static Status need_names(const PredictBody *body, const char *example) {
    return tensors_input_error(body->job, "each value needs the name of its input, as in %s", example);
}

/* ---- Rows ---- */

static Status read_row_member(void *user, String name) {
    PredictBody *body = user;
    size_t index = body->next_input; /* rows mostly list their members in the model's order */
    if (index >= tensors_of(body->job)->inputs.count || !string_is(name, input_port(body, index)->name))
        TRY(tensors_find_input(body->job, name, &index));
    body->next_input = index + 1;
    ValueReader *reader = &body->readers[index];
    if (reader->rows > body->rows)
        return invalid_input("input '%s' appears twice", reader->port->name);
    if (reader->rows < body->rows)
        return invalid_input("input '%s' is missing from the instances before this one", reader->port->name);
    return about_input(reader->port, value_reader_row(reader));
}

static Status read_row_members(PredictBody *body) {
    body->next_input = 0;
    TRY(json_each_member(&body->json, read_row_member, body));
    for (const ValueReader *reader = body->readers;
         reader < body->readers + tensors_of(body->job)->inputs.count; reader++)
        if (reader->rows == body->rows && (reader->rows || port_is_required(reader->port)))
            return tensors_input_error(body->job, "missing input '%s'", reader->port->name);
    return NULL;
}

static Status read_named_row(void *user) {
    PredictBody *body = user;
    Status error = read_row_members(body);
    if (error)
        return onnxd_error_wrap(error, "instances[%zu]", body->rows);
    body->rows++;
    return NULL;
}

static Status read_named_rows(PredictBody *body) {
    Values *inputs = &tensors_of(body->job)->inputs;
    void *readers;
    TRY(onnxd_alloc(body->job->budget, (inputs->count + 1) * sizeof *body->readers, &readers));
    body->readers = readers;
    for (size_t i = 0; i < inputs->count; i++)
        start_reader(body, i, &body->readers[i]);
    Status error = json_each_item(&body->json, read_named_row, body);
    for (size_t i = 0; i < inputs->count; i++) {
        if (!error && body->readers[i].rows)
            error = about_input(input_port(body, i), value_reader_join(&body->readers[i], &inputs->items[i]));
        value_reader_free(&body->readers[i]);
    }
    onnxd_free(readers);
    return error;
}

static Status read_unnamed_row(void *reader) {
    return value_reader_row(reader);
}

static Status read_unnamed_rows(PredictBody *body) {
    size_t index = sole_input(body);
    if (index == tensors_of(body->job)->inputs.count)
        return need_names(body, "{\"instances\": [{\"a\": 1, \"b\": 2}]}");
    ValueReader reader;
    start_reader(body, index, &reader);
    Status error = json_each_item(&body->json, read_unnamed_row, &reader);
    if (!error)
        error = value_reader_join(&reader, &tensors_of(body->job)->inputs.items[index]);
    value_reader_free(&reader);
    return about_input(input_port(body, index), error);
}

static Status read_instances(PredictBody *body) {
    predict_notes(body->job)->dialect = DIALECT_ROWS;
    PredictBody ahead = *body;
    if (!json_take(&ahead.json, '['))
        return json_expected(&body->json, "an array of instances");
    if (json_peek(&ahead.json) == ']')
        return invalid_input("\"instances\" is empty");
    return at_named_inputs(&ahead) ? read_named_rows(body) : read_unnamed_rows(body);
}

/* ---- Columns, as plain values or as TensorProtos ---- */

static Status read_column(PredictBody *body, size_t index) {
    Job *job = body->job;
    const onnxd_port *port = input_port(body, index);
    bool is_proto = port_is_tensor(port) && json_peek(&body->json) == '{' && !json_at_b64_object(&body->json);
    Dialect dialect = is_proto ? DIALECT_PROTO_JSON : DIALECT_COLUMNS;
    if (predict_notes(job)->dialect && predict_notes(job)->dialect != dialect)
        return invalid_input(
            "send every input as a plain array or every input as a TensorProto, not a mixture");
    predict_notes(job)->dialect = dialect;
    if (tensors_of(job)->inputs.items[index])
        return invalid_input("it appears twice");
    if (is_proto)
        return tensor_proto_json_read(job, &body->json, port->type.dtype,
                                      &tensors_of(job)->inputs.items[index]);
    ValueReader reader;
    start_reader(body, index, &reader);
    Status error = value_reader_whole(&reader, &tensors_of(job)->inputs.items[index]);
    value_reader_free(&reader);
    return error;
}

static Status read_named_column(void *user, String name) {
    PredictBody *body = user;
    size_t index = port_find(body->job->signature->inputs, tensors_of(body->job)->inputs.count, name);
    if (index < tensors_of(body->job)->inputs.count)
        return about_input(input_port(body, index), read_column(body, index));
    if (body->unknown.size <= MOST_UNKNOWN_MEMBERS * sizeof name)
        buffer_append(&body->unknown, &name, sizeof name);
    return buffer_check(&body->unknown) ?: json_skip(&body->json);
}

/* TensorFlow Serving ignores other members, but one may be an input, misspelt, whose default would then be
 * used without a word. */
static Status check_unknown_members(const PredictBody *body) {
    const Job *job = body->job;
    const String *names = (const String *)body->unknown.data;
    size_t count = body->unknown.size / sizeof *names;
    if (!count)
        return NULL;
    if (predict_notes(job)->dialect == DIALECT_PROTO_JSON)
        return tensors_input_error(job, "unknown input '%.*s'", STRING_ARGS(names[0]));
    TRY(onnxd_error_wrap(tensors_check_complete(job), "unknown input '%.*s'", STRING_ARGS(names[0])));
    for (size_t index = 0; index < tensors_of(job)->inputs.count; index++) {
        if (tensors_of(job)->inputs.items[index])
            continue;
        if (count > MOST_UNKNOWN_MEMBERS)
            return tensors_input_error(job, "more than %d members name no input", MOST_UNKNOWN_MEMBERS);
        const char *unsent = input_port(body, index)->name;
        for (size_t i = 0; i < count; i++)
            if (resembles(names[i].data, names[i].size, unsent))
                return tensors_input_error(job, "unknown input '%.*s'; did you mean '%.100s'?",
                                           STRING_ARGS(names[i]), unsent);
    }
    return NULL;
}

static Status read_named_columns(PredictBody *body) {
    Job *job = body->job;
    body->unknown.budget = job->budget;
    Status error = json_each_member(&body->json, read_named_column, body) ?: check_unknown_members(body);
    buffer_free(&body->unknown);
    TRY(error);
    if (!predict_notes(job)->dialect)
        predict_notes(job)->dialect = DIALECT_COLUMNS;
    return NULL;
}

static Status read_inputs(PredictBody *body) {
    if (at_named_inputs(body))
        return read_named_columns(body);
    PredictBody ahead = *body;
    if (json_take(&ahead.json, '[') && at_named_inputs(&ahead))
        return tensors_input_error(body->job,
                                   "\"inputs\" is a list of objects: send one object of arrays by input "
                                   "name, or send records as \"instances\"");
    size_t index = sole_input(body);
    if (index == tensors_of(body->job)->inputs.count)
        return need_names(body, "{\"inputs\": {\"a\": [1], \"b\": [2]}}");
    return about_input(input_port(body, index), read_column(body, index));
}

/* ---- The top level ---- */

static Status read_output_name(void *user) {
    PredictBody *body = user;
    String name;
    TRY(json_string(&body->json, &name));
    return tensors_want_output(body->job, name);
}

static Status read_output_filter(PredictBody *body) {
    if (json_peek(&body->json) == '"')
        return read_output_name(body);
    return json_each_item(&body->json, read_output_name, body);
}

static Status read_signature_name(PredictBody *body) {
    String name;
    TRY(json_string(&body->json, &name));
    if (name.size && !string_is(name, "serving_default"))
        return invalid_input("'%.*s' does not exist; a model has only serving_default", STRING_ARGS(name));
    return NULL;
}

static Status read_member(void *user, String key) {
    PredictBody *body = user;
    bool rows = string_is(key, "instances");
    if (rows || string_is(key, "inputs")) {
        if (body->has_data)
            return invalid_input("give one of \"instances\" and \"inputs\", once");
        body->has_data = true;
        return rows ? read_instances(body) : read_inputs(body);
    }
    if (string_is(key, "output_filter") || string_is(key, "outputFilter"))
        return onnxd_error_wrap(read_output_filter(body), "output_filter");
    if (string_is(key, "signature_name"))
        return onnxd_error_wrap(read_signature_name(body), "signature_name");
    size_t index = port_find(body->job->signature->inputs, tensors_of(body->job)->inputs.count, key);
    if (index < tensors_of(body->job)->inputs.count && !port_is_required(input_port(body, index)))
        body->stray = input_port(body, index);
    return json_skip(&body->json);
}

Status predict_json_decode(Job *job) {
    PredictBody body = {job, job_scanner(job, &job->body)};
    if (json_peek(&body.json) != '{')
        return json_expected(&body.json, "a JSON object such as {\"instances\": [...]}");
    TRY(json_document(&body.json, read_member, &body));
    if (body.stray && !tensors_of(job)->inputs.items[body.stray - job->signature->inputs])
        return invalid_input("input '%s' belongs inside \"inputs\" or each instance", body.stray->name);
    return body.has_data ? NULL
                         : tensors_input_error(job, "the body has neither \"instances\" nor \"inputs\"");
}
