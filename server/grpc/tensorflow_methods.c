/* TensorFlow Serving's tables of methods, and its metadata and status. */
#include "server/grpc/tensorflow.h"

#define METADATA_FIELD "signature_def"

enum { STATE_LOADING = 20, STATE_AVAILABLE = 30, STATE_END = 50 };

static bool prepare_metadata(Rpc *rpc) {
    const Tensorflow__Serving__MetadataRequest *request = rpc->message;
    for (size_t i = 0; i < request->n_metadata_field; i++)
        if (strcmp(request->metadata_field[i], METADATA_FIELD) != 0)
            return fail(&rpc->request.failure, STATUS_BAD_REQUEST,
                        "no metadata_field is named '%.100s'; the only one is " METADATA_FIELD,
                        request->metadata_field[i]);
    return tensorflow_name_model(rpc, request->model_spec);
}

static Tensorflow__Serving__NamedPort **describe_ports(Workspace *space, const onnxd_port *ports,
                                                       size_t count) {
    Tensorflow__Serving__NamedPort **entries =
        workspace_messages(space, &tensorflow__serving__named_port__descriptor, count);
    Tensorflow__Serving__Port **values =
        workspace_messages(space, &tensorflow__serving__port__descriptor, count);
    for (size_t i = 0; values && i < count; i++) {
        const onnxd_port *port = &ports[i];
        bool is_tensor = port_is_tensor(port);
        entries[i]->key = values[i]->name = workspace_text(space, port->name);
        entries[i]->value = values[i];
        values[i]->dtype = tensorflow_type(port->type)->number;
        values[i]->tensor_shape =
            tensorflow_shape(space, is_tensor ? port->rank : -1, port->dims, port->dim_names);
    }
    return entries;
}

static void pack_signatures(Workspace *space, const onnxd_signature *ports, ProtobufCBinaryData *packed) {
    Tensorflow__Serving__SignatureDefMap map = TENSORFLOW__SERVING__SIGNATURE_DEF_MAP__INIT;
    Tensorflow__Serving__NamedSignature entry = TENSORFLOW__SERVING__NAMED_SIGNATURE__INIT,
                                        *entries[] = {&entry};
    Tensorflow__Serving__Signature signature = TENSORFLOW__SERVING__SIGNATURE__INIT;
    signature.n_inputs = ports->input_count;
    signature.inputs = describe_ports(space, ports->inputs, ports->input_count);
    signature.n_outputs = ports->output_count;
    signature.outputs = describe_ports(space, ports->outputs, ports->output_count);
    signature.method_name = "tensorflow/serving/predict";
    entry.key = DEFAULT_SIGNATURE;
    entry.value = &signature;
    map.n_signature_def = COUNT_OF(entries);
    map.signature_def = entries;
    if (!space->error &&
        (packed->data = workspace_take(space, protobuf_c_message_get_packed_size(&map.base))))
        packed->len = protobuf_c_message_pack(&map.base, packed->data);
}

static void answer_metadata(Rpc *rpc) {
    Tensorflow__Serving__MetadataResponse response = TENSORFLOW__SERVING__METADATA_RESPONSE__INIT;
    Tensorflow__Serving__NamedAny entry = TENSORFLOW__SERVING__NAMED_ANY__INIT, *entries[] = {&entry};
    Tensorflow__Serving__Any any = TENSORFLOW__SERVING__ANY__INIT;
    any.type_url = "type.googleapis.com/tensorflow.serving.SignatureDefMap";
    pack_signatures(&rpc->space, onnxd_model_signature(rpc->request.target.instance->model), &any.value);
    entry.key = METADATA_FIELD;
    entry.value = &any;
    response.model_spec = tensorflow_served_spec(rpc);
    response.n_metadata = COUNT_OF(entries);
    response.metadata = entries;
    rpc_reply(rpc, &response.base);
}

static bool prepare_status(Rpc *rpc) {
    return tensorflow_name_model(rpc, ((const Tensorflow__Serving__StatusRequest *)rpc->message)->model_spec);
}

static void write_version(Rpc *rpc, const Version *version) {
    Tensorflow__Serving__StatusResponse response = TENSORFLOW__SERVING__STATUS_RESPONSE__INIT;
    Tensorflow__Serving__VersionStatus entry = TENSORFLOW__SERVING__VERSION_STATUS__INIT,
                                       *entries[] = {&entry};
    Tensorflow__Serving__Problem problem = TENSORFLOW__SERVING__PROBLEM__INIT;
    problem.error_code = version->problem ? GRPC_INVALID_ARGUMENT : GRPC_OK;
    problem.error_message = workspace_text(&rpc->space, version->problem ?: "");
    entry.version = version->number;
    entry.state = version_is_usable(version)          ? STATE_AVAILABLE
                  : version->state == VERSION_PENDING ? STATE_LOADING
                                                      : STATE_END;
    entry.status = &problem;
    response.n_model_version_status = COUNT_OF(entries);
    response.model_version_status = entries;
    rpc_reply(rpc, &response.base);
}

static void write_versions(const Model *model, void *user) {
    Rpc *rpc = user;
    const Version *chosen = model_select(model, &rpc->spec, &rpc->request.failure);
    bool wants_all = !spec_picks_version(&rpc->spec);
    for (const Version *version = model->versions; chosen && version; version = version->next)
        if (wants_all || version == chosen)
            write_version(rpc, version);
}

static void answer_status(Rpc *rpc) {
    if (!repository_visit(rpc->request.service->repository, rpc->model, write_versions, rpc))
        fail_unknown_model(&rpc->request.failure, rpc->model);
}

#define TAKES(type) &tensorflow__serving__##type##__descriptor

static const Method prediction_methods[] = {
    {"Predict", TAKES(predict_request), ACCESS_CLIENT, tensorflow_prepare, AWAITS_MODEL,
     .codec = &tensorflow_codec},
    {"GetModelMetadata", TAKES(metadata_request), ACCESS_CLIENT, prepare_metadata, AWAITS_MODEL,
     answer_metadata},
    {0},
};
const GrpcService prediction_service = {"tensorflow.serving.PredictionService", prediction_methods};

static const Method model_methods[] = {
    {"GetModelStatus", TAKES(status_request), ACCESS_CLIENT, prepare_status, .answer = answer_status},
    {0},
};
const GrpcService model_service = {"tensorflow.serving.ModelService", model_methods};
