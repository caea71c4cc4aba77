/* ModelInfer and ModelStreamInfer. Outputs always go raw, which is all that tritonclient can read. */
#include "server/base/words.h"
#include "server/protocols/oip/grpc.h"
#include "server/protocols/oip/infer.h"

bool inference_name_model(Job *job, const char *name, const char *version) {
    int64_t number = digits_read(string_of(version));
    job_name_model(job, string_of(name), ANY_VERSION, NULL);
    if (*version && number < 0)
        return fail(&job->failure, STATUS_NOT_FOUND,
                    "no version is named '%.100s'; send a number, or nothing for the highest", version);
    if (*version)
        job->spec.version = number;
    return true;
}

bool inference_prepare(Job *job) {
    const Inference__Request *request = job->message;
    return inference_name_model(job, request->model_name, request->model_version);
}

static Status check_parameters(Inference__Parameter **parameters, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(oip_check_parameter(string_of(parameters[i]->key)));
    return NULL;
}

/* NULL for the types that can only go raw. */
static const char *contents_field(onnxd_dtype dtype) {
    static const char *const fields[ONNXD_DTYPE_COUNT] = {
        [ONNXD_BOOL] = "bool_contents",     [ONNXD_INT8] = "int_contents",
        [ONNXD_INT16] = "int_contents",     [ONNXD_INT32] = "int_contents",
        [ONNXD_INT64] = "int64_contents",   [ONNXD_UINT8] = "uint_contents",
        [ONNXD_UINT16] = "uint_contents",   [ONNXD_UINT32] = "uint_contents",
        [ONNXD_UINT64] = "uint64_contents", [ONNXD_FLOAT] = "fp32_contents",
        [ONNXD_DOUBLE] = "fp64_contents",   [ONNXD_STRING] = "bytes_contents"};
    return fields[dtype];
}

static Status read_contents(onnxd_budget *budget, const OipInput *input, Inference__Contents *contents,
                            onnxd_value **tensor) {
    Inference__Contents none = INFERENCE__CONTENTS__INIT;
    const char *field = contents_field(input->dtype);
    if (!field)
        return invalid_input("%s can be sent only in raw_input_contents", oip_datatype(input->dtype)->name);
    TypedList list = typed_list_of(contents ? &contents->base : &none.base, field);
    if (*list.count != input->count)
        return invalid_input("the shape %s takes %zu elements, but %s has %zu",
                             shape_text(input->rank, input->dims).text, input->count, field, *list.count);
    TRY(onnxd_tensor_new(budget, input->dtype, input->rank, input->dims, tensor));
    TRY(typed_list_read(list, input->count, *tensor));
    return onnxd_tensor_seal(budget, *tensor);
}

/* `raw` is NULL where the request has no raw contents. */
static Status read_input(Job *job, const Inference__Tensor *sent, const ProtobufCBinaryData *raw) {
    OipInput input;
    TRY(oip_declare_input(job, string_of(sent->name), string_of(sent->datatype), sent->shape, sent->n_shape,
                          &input));
    TRY(check_parameters(sent->parameters, sent->n_parameters));
    onnxd_value **tensor = &tensors_of(job)->inputs.items[input.index];
    Status error;
    if (!raw)
        error = read_contents(job->budget, &input, sent->contents, tensor);
    else if (sent->contents && protobuf_c_message_get_packed_size(&sent->contents->base))
        error = invalid_input("it has contents, which a request with raw_input_contents cannot have");
    else
        error = oip_raw_read(job->budget, &input, (String){(const char *)raw->data, raw->len}, tensor);
    return onnxd_error_wrap(error, "input '%s'", sent->name);
}

static Status read_output(Job *job, const Inference__WantedOutput *output) {
    int64_t classes = 0;
    TRY(check_parameters(output->parameters, output->n_parameters));
    for (size_t i = 0; i < output->n_parameters; i++) {
        const Inference__Value *value = output->parameters[i]->value;
        if (strcmp(output->parameters[i]->key, "classification") != 0)
            continue;
        if (!value || value->choice_case != INFERENCE__VALUE__CHOICE_INT64_PARAM)
            return invalid_input("output '%.100s': classification must be an int64_param", output->name);
        classes = value->int64_param;
    }
    return oip_request_output(job, string_of(output->name), classes, true);
}

static Status decode(Job *job) {
    const Inference__Request *request = job->message;
    size_t raw_count = request->n_raw_input_contents;
    TRY(tensors_begin(job));
    TRY(oip_begin(job, string_of(request->id)));
    TRY(check_parameters(request->parameters, request->n_parameters));
    if (raw_count && raw_count != request->n_inputs)
        return invalid_input("raw_input_contents has %zu entries for %zu inputs", raw_count,
                             request->n_inputs);
    for (size_t i = 0; i < request->n_inputs; i++)
        TRY(read_input(job, request->inputs[i], raw_count ? &request->raw_input_contents[i] : NULL));
    for (size_t i = 0; i < request->n_outputs; i++)
        TRY(read_output(job, request->outputs[i]));
    TRY(oip_end_outputs(job, true));
    return OK;
}

/* On a stream, each reply says that it is the last one to its request. */
static void write_streamed(Job *job, Inference__Response response, char *problem) {
    Inference__StreamResponse streamed = INFERENCE__STREAM_RESPONSE__INIT;
    Inference__Parameter final = INFERENCE__PARAMETER__INIT, *parameters[] = {&final};
    Inference__Value yes = INFERENCE__VALUE__INIT;
    yes.choice_case = INFERENCE__VALUE__CHOICE_BOOL_PARAM;
    yes.bool_param = true;
    final.key = "triton_final_response";
    final.value = &yes;
    response.parameters = parameters;
    response.n_parameters = COUNT_OF(parameters);
    streamed.infer_response = &response;
    streamed.error_message = problem;
    reply_message(job, &streamed.base);
}

/* The stream goes on. The job's own budget may have run out. */
static void write_streamed_failure(Job *job) {
    const Inference__Request *request = job->message;
    const OipNotes *notes = oip_notes(job);
    Inference__Response response = INFERENCE__RESPONSE__INIT;
    job->body_arena.budget = job->reply.budget;
    response.id = message_text(job, notes ? notes->id.data : request ? request->id : "");
    write_streamed(job, response, message_text(job, onnxd_error_message(job->failure.error)));
}

static ProtobufCBinaryData raw_contents(Job *job, const onnxd_value *tensor) {
    size_t size = oip_raw_size(tensor);
    if (onnxd_tensor_dtype(tensor) != ONNXD_STRING)
        return (ProtobufCBinaryData){size, onnxd_tensor_data(tensor)};
    Buffer exact = {.data = message_room(job, size + 1), .capacity = size + 1}; /* so it never grows */
    if (exact.data)
        oip_raw_write(&exact, tensor);
    if (exact.error)
        job->reply.error = buffer_check(&exact);
    return (ProtobufCBinaryData){exact.size, (uint8_t *)exact.data};
}

static Status encode(Job *job) {
    TRY(oip_prepare_outputs(job));
    const OipNotes *notes = oip_notes(job);
    size_t count = notes->output_count;
    Inference__Response response = INFERENCE__RESPONSE__INIT;
    response.model_name = job->model;
    response.model_version = message_number(job, job->target.version->number);
    response.id = (char *)notes->id.data;
    response.n_outputs = response.n_raw_output_contents = count;
    response.outputs = message_list(job, &inference__port__descriptor, count);
    response.raw_output_contents = message_room(job, count * sizeof(ProtobufCBinaryData));
    for (size_t i = 0; i < count && !job->reply.error; i++) {
        const onnxd_value *tensor = tensors_of(job)->outputs.items[notes->outputs[i].index];
        Inference__Port *port = response.outputs[i];
        port->name = (char *)job->signature->outputs[notes->outputs[i].index].name;
        port->datatype = (char *)oip_datatype(onnxd_tensor_dtype(tensor))->name;
        port->n_shape = onnxd_tensor_rank(tensor);
        port->shape = (int64_t *)onnxd_tensor_dims(tensor);
        response.raw_output_contents[i] = raw_contents(job, tensor);
    }
    if (!job->reply.error && job->route->takes_many)
        write_streamed(job, response, "");
    else if (!job->reply.error)
        reply_message(job, &response.base);
    return OK;
}

const Protocol inference_protocol = {message_parse, decode, encode};
const Protocol inference_stream_protocol = {message_parse, decode, encode, write_streamed_failure};
