/* TensorFlow Serving's methods, and its metadata and status. */
#include "server/protocols/tensorflow/grpc.h"

#define METADATA_FIELD "signature_def"

enum { STATE_LOADING = 20, STATE_AVAILABLE = 30, STATE_END = 50 };

static bool prepare_metadata(Job *job) {
    const Tensorflow__Serving__MetadataRequest *request = job->message;
    for (size_t i = 0; i < request->n_metadata_field; i++)
        if (strcmp(request->metadata_field[i], METADATA_FIELD) != 0)
            return fail(&job->failure, STATUS_BAD_REQUEST,
                        "no metadata_field is named '%.100s'; the only one is " METADATA_FIELD,
                        request->metadata_field[i]);
    return tensorflow_name_model(job, request->model_spec);
}

static Tensorflow__Serving__NamedPort **describe_ports(Job *job, const onnxd_port *ports, size_t count) {
    Tensorflow__Serving__NamedPort **entries =
        message_list(job, &tensorflow__serving__named_port__descriptor, count);
    Tensorflow__Serving__Port **values = message_list(job, &tensorflow__serving__port__descriptor, count);
    for (size_t i = 0; values && i < count; i++) {
        const onnxd_port *port = &ports[i];
        bool is_tensor = port_is_tensor(port);
        entries[i]->key = values[i]->name = message_text(job, port->name);
        entries[i]->value = values[i];
        values[i]->dtype = tensorflow_type(port->type)->number;
        values[i]->tensor_shape =
            tensorflow_shape(job, is_tensor ? port->rank : -1, port->dims, port->dim_names);
    }
    return entries;
}

static void pack_signatures(Job *job, const onnxd_signature *ports, ProtobufCBinaryData *packed) {
    Tensorflow__Serving__SignatureDefMap map = TENSORFLOW__SERVING__SIGNATURE_DEF_MAP__INIT;
    Tensorflow__Serving__NamedSignature entry = TENSORFLOW__SERVING__NAMED_SIGNATURE__INIT,
                                        *entries[] = {&entry};
    Tensorflow__Serving__Signature signature = TENSORFLOW__SERVING__SIGNATURE__INIT;
    signature.n_inputs = ports->input_count;
    signature.inputs = describe_ports(job, ports->inputs, ports->input_count);
    signature.n_outputs = ports->output_count;
    signature.outputs = describe_ports(job, ports->outputs, ports->output_count);
    signature.method_name = "tensorflow/serving/predict";
    entry.key = DEFAULT_SIGNATURE;
    entry.value = &signature;
    map.n_signature_def = COUNT_OF(entries);
    map.signature_def = entries;
    if (!job->reply.error &&
        (packed->data = message_room(job, protobuf_c_message_get_packed_size(&map.base))))
        packed->len = protobuf_c_message_pack(&map.base, packed->data);
}

static void answer_metadata(Job *job) {
    Tensorflow__Serving__MetadataResponse response = TENSORFLOW__SERVING__METADATA_RESPONSE__INIT;
    Tensorflow__Serving__NamedAny entry = TENSORFLOW__SERVING__NAMED_ANY__INIT, *entries[] = {&entry};
    Tensorflow__Serving__Any any = TENSORFLOW__SERVING__ANY__INIT;
    any.type_url = "type.googleapis.com/tensorflow.serving.SignatureDefMap";
    pack_signatures(job, job->signature, &any.value);
    entry.key = METADATA_FIELD;
    entry.value = &any;
    response.model_spec = tensorflow_served_spec(job);
    response.n_metadata = COUNT_OF(entries);
    response.metadata = entries;
    reply_message(job, &response.base);
}

static bool prepare_status(Job *job) {
    return tensorflow_name_model(job, ((const Tensorflow__Serving__StatusRequest *)job->message)->model_spec);
}

static void write_version(Job *job, const Version *version) {
    Tensorflow__Serving__StatusResponse response = TENSORFLOW__SERVING__STATUS_RESPONSE__INIT;
    Tensorflow__Serving__VersionStatus entry = TENSORFLOW__SERVING__VERSION_STATUS__INIT,
                                       *entries[] = {&entry};
    Tensorflow__Serving__Problem problem = TENSORFLOW__SERVING__PROBLEM__INIT;
    problem.error_code = version->problem ? GRPC_INVALID_ARGUMENT : GRPC_OK;
    problem.error_message = message_text(job, version->problem ?: "");
    entry.version = version->number;
    entry.state = version_is_usable(version)          ? STATE_AVAILABLE
                  : version->state == VERSION_PENDING ? STATE_LOADING
                                                      : STATE_END;
    entry.status = &problem;
    response.n_model_version_status = COUNT_OF(entries);
    response.model_version_status = entries;
    reply_message(job, &response.base);
}

static void write_versions(const Model *model, void *user) {
    Job *job = user;
    const Version *chosen = model_select_for_status(model, &job->spec, &job->failure);
    bool wants_all = !spec_picks_version(&job->spec);
    for (const Version *version = model->versions; version; version = version->next)
        if (wants_all || version == chosen)
            write_version(job, version);
}

static void answer_status(Job *job) {
    if (!repository_visit(job->service->repository, job->model, write_versions, job))
        fail_unknown_model(&job->failure, job->model);
}

#define PREDICTION(name, request) \
    GRPC_METHOD("tensorflow.serving.PredictionService/" name, tensorflow__serving__##request)

static const Route routes[] = {
    {PREDICTION("Predict", predict_request), ACCESS_CLIENT, NEEDS_MODEL, &tensorflow_grpc_protocol,
     tensorflow_prepare},
    {PREDICTION("GetModelMetadata", metadata_request), ACCESS_CLIENT, NEEDS_MODEL, &grpc_question,
     prepare_metadata, answer_metadata},
    {GRPC_METHOD("tensorflow.serving.ModelService/GetModelStatus", tensorflow__serving__status_request),
     ACCESS_CLIENT, NEEDS_NOTHING, &grpc_question, prepare_status, answer_status},
    {0},
};

const RouteGroup tensorflow_grpc_routes = {routes};
