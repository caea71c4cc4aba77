/* The Open Inference Protocol's table of methods, and its replies that hold no tensors. A list is written
 * one entry at a time, each as a whole reply (see message_append). */
#include "server/grpc/inference.h"
#include "server/oip/control.h"
#include "server/oip/metadata.h"
#include "server/oip/statistics.h"

static bool name_model(Rpc *rpc) {
    const Inference__ModelName *request = rpc->message;
    return inference_name_model(rpc, request->name, request->version);
}

static const onnxd_signature *signature_of(const Rpc *rpc) {
    return onnxd_model_signature(rpc->request.target.instance->model);
}

static void answer_live(Rpc *rpc) {
    Inference__Live response = INFERENCE__LIVE__INIT;
    response.live = true;
    rpc_reply(rpc, &response.base);
}

static void write_ready(Rpc *rpc, bool ready) {
    Inference__Ready response = INFERENCE__READY__INIT;
    response.ready = ready;
    rpc_reply(rpc, &response.base);
}

static void answer_ready(Rpc *rpc) {
    write_ready(rpc, service_is_ready(rpc->request.service));
}

/* As in Triton, a model that does not exist is just not ready. */
static void answer_model_ready(Rpc *rpc) {
    Failure unknown = {0};
    write_ready(rpc, oip_model_is_ready(rpc->request.service, &rpc->spec, &unknown));
    onnxd_error_free(unknown.error);
}

static void answer_server(Rpc *rpc) {
    Inference__ServerMetadata response = INFERENCE__SERVER_METADATA__INIT;
    response.name = OIP_SERVER_NAME;
    response.version = ONNXD_VERSION;
    response.n_extensions = OIP_EXTENSION_COUNT;
    response.extensions = (char **)oip_extensions;
    rpc_reply(rpc, &response.base);
}

static void describe_port(Workspace *space, const OipPort *port, Inference__Port *entry) {
    entry->name = workspace_text(space, port->name);
    entry->datatype = (char *)port->datatype->name;
    entry->n_shape = port->rank;
    entry->shape = (int64_t *)port->dims;
}

static void list_versions(Rpc *rpc, Inference__ModelMetadata *response) {
    Buffer numbers = {0};
    oip_list_versions(rpc->request.service, &rpc->spec, &rpc->request.target, &numbers);
    succeeds(&rpc->request.failure, buffer_check(&numbers));
    response->n_versions = numbers.size / sizeof(int64_t);
    response->versions = workspace_take(&rpc->space, response->n_versions * sizeof(char *));
    for (size_t i = 0; response->versions && i < response->n_versions; i++)
        response->versions[i] = workspace_number(&rpc->space, ((const int64_t *)numbers.data)[i]);
    buffer_free(&numbers);
}

static void answer_metadata(Rpc *rpc) {
    const onnxd_signature *signature = signature_of(rpc);
    Workspace *space = &rpc->space;
    Inference__ModelMetadata response = INFERENCE__MODEL_METADATA__INIT;
    response.name = rpc->model;
    response.platform = OIP_PLATFORM;
    response.inputs = workspace_messages(space, &inference__port__descriptor, signature->input_count);
    response.outputs = workspace_messages(space, &inference__port__descriptor, signature->output_count);
    list_versions(rpc, &response);
    if (space->error)
        return;
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &port))
            describe_port(space, &port, response.inputs[response.n_inputs++]);
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            describe_port(space, &port, response.outputs[response.n_outputs++]);
    rpc_reply(rpc, &response.base);
}

static void configure_ports(Workspace *space, const onnxd_signature *signature, Inference__Config *config) {
    bool batched = config->max_batch_size > 0;
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &port))
            *config->input[config->n_input++] =
                (Inference__ConfigInput){PROTOBUF_C_MESSAGE_INIT(&inference__config_input__descriptor),
                                         .name = workspace_text(space, port.name),
                                         .data_type = port.datatype->config_number,
                                         .n_dims = port.rank - batched,
                                         .dims = (int64_t *)port.dims + batched,
                                         .optional = port.optional};
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            *config->output[config->n_output++] = (Inference__ConfigOutput){
                PROTOBUF_C_MESSAGE_INIT(&inference__config_output__descriptor),
                .name = workspace_text(space, port.name), .data_type = port.datatype->config_number,
                .n_dims = port.rank - batched, .dims = (int64_t *)port.dims + batched};
}

static void answer_config(Rpc *rpc) {
    const onnxd_signature *signature = signature_of(rpc);
    const Target *target = &rpc->request.target;
    Inference__ConfigResponse response = INFERENCE__CONFIG_RESPONSE__INIT;
    Inference__Config config = INFERENCE__CONFIG__INIT;
    Inference__Empty defaults = INFERENCE__EMPTY__INIT;
    config.name = rpc->model;
    config.platform = OIP_PLATFORM;
    config.backend = OIP_BACKEND;
    config.max_batch_size = (int32_t)smaller(oip_max_batch_size(rpc->request.service, target), INT32_MAX);
    config.dynamic_batching = config.max_batch_size && target->batch_rows ? &defaults : NULL;
    config.input =
        workspace_messages(&rpc->space, &inference__config_input__descriptor, signature->input_count);
    config.output =
        workspace_messages(&rpc->space, &inference__config_output__descriptor, signature->output_count);
    if (rpc->space.error)
        return;
    configure_ports(&rpc->space, signature, &config);
    response.config = &config;
    rpc_reply(rpc, &response.base);
}

static void write_statistics(const OipStatistics *statistics, void *user) {
    Rpc *rpc = user;
    Inference__Duration each[OIP_DURATION_COUNT];
    for (size_t i = 0; i < OIP_DURATION_COUNT; i++)
        each[i] = (Inference__Duration){PROTOBUF_C_MESSAGE_INIT(&inference__duration__descriptor),
                                        statistics->durations[i].count, statistics->durations[i].ns};
    Inference__Durations durations = {PROTOBUF_C_MESSAGE_INIT(&inference__durations__descriptor),
                                      .success = &each[OIP_SUCCESS],
                                      .fail = &each[OIP_FAIL],
                                      .queue = &each[OIP_QUEUE],
                                      .compute_input = &each[OIP_COMPUTE_INPUT],
                                      .compute_infer = &each[OIP_COMPUTE_INFER],
                                      .compute_output = &each[OIP_COMPUTE_OUTPUT],
                                      .cache_hit = &each[OIP_CACHE_HIT],
                                      .cache_miss = &each[OIP_CACHE_MISS]};
    Inference__Statistics entry = {PROTOBUF_C_MESSAGE_INIT(&inference__statistics__descriptor),
                                   .name = workspace_text(&rpc->space, statistics->name),
                                   .version = workspace_number(&rpc->space, statistics->version),
                                   .last_inference = statistics->last_inference,
                                   .inference_count = statistics->inference_count,
                                   .execution_count = statistics->execution_count,
                                   .inference_stats = &durations};
    Inference__Statistics *entries[] = {&entry};
    Inference__StatisticsResponse response = INFERENCE__STATISTICS_RESPONSE__INIT;
    response.n_model_stats = 1;
    response.model_stats = entries;
    rpc_reply(rpc, &response.base);
}

static void answer_statistics(Rpc *rpc) {
    ModelSpec spec = *rpc->model ? rpc->spec : (ModelSpec){NULL, ANY_VERSION};
    oip_statistics(rpc->request.service, &spec, write_statistics, rpc, &rpc->request.failure);
}

static void write_index_entry(const OipIndexEntry *found, void *user) {
    Rpc *rpc = user;
    Inference__IndexEntry entry = INFERENCE__INDEX_ENTRY__INIT, *entries[] = {&entry};
    Inference__IndexResponse response = INFERENCE__INDEX_RESPONSE__INIT;
    entry.name = workspace_text(&rpc->space, found->name);
    entry.version = workspace_number(&rpc->space, found->version);
    entry.state = (char *)found->state;
    entry.reason = workspace_text(&rpc->space, found->reason);
    response.n_models = 1;
    response.models = entries;
    rpc_reply(rpc, &response.base);
}

static void answer_index(Rpc *rpc) {
    const Inference__IndexRequest *request = rpc->message;
    oip_index(rpc->request.service, request->ready, write_index_entry, rpc);
}

static bool prepare_control(Rpc *rpc, OipAction action) {
    const Inference__ControlRequest *request = rpc->message;
    Failure *failure = &rpc->request.failure;
    rpc_name_model(rpc, request->model_name);
    for (size_t i = 0; i < request->n_parameters; i++)
        if (!succeeds(failure, oip_control_check_parameter(string_of(request->parameters[i]->key))))
            return false;
    return oip_control_begin(rpc->request.service, action, rpc->model, failure);
}

static bool prepare_load(Rpc *rpc) {
    return prepare_control(rpc, OIP_LOAD);
}

static bool prepare_unload(Rpc *rpc) {
    return prepare_control(rpc, OIP_UNLOAD);
}

static void answer_load(Rpc *rpc) {
    oip_control_end(rpc->request.service, OIP_LOAD, rpc->model, &rpc->request.failure);
}

static void answer_unload(Rpc *rpc) {
    oip_control_end(rpc->request.service, OIP_UNLOAD, rpc->model, &rpc->request.failure);
}

#define TAKES(type) &inference__##type##__descriptor

static const Method methods[] = {
    {"ModelInfer", TAKES(request), ACCESS_CLIENT, inference_prepare, AWAITS_MODEL, .codec = &inference_codec},
    {"ModelStreamInfer", TAKES(request), ACCESS_CLIENT, inference_prepare, AWAITS_MODEL,
     .codec = &inference_codec, .answer_failure = inference_answer_failure},
    {"ServerLive", TAKES(empty), ACCESS_OPEN, .answer = answer_live},
    {"ServerReady", TAKES(empty), ACCESS_OPEN, .answer = answer_ready},
    {"ServerMetadata", TAKES(empty), ACCESS_CLIENT, .answer = answer_server},
    {"ModelReady", TAKES(model_name), ACCESS_CLIENT, name_model, .answer = answer_model_ready},
    {"ModelMetadata", TAKES(model_name), ACCESS_CLIENT, name_model, AWAITS_MODEL, answer_metadata},
    {"ModelConfig", TAKES(model_name), ACCESS_CLIENT, name_model, AWAITS_MODEL, answer_config},
    {"ModelStatistics", TAKES(model_name), ACCESS_CLIENT, name_model, .answer = answer_statistics},
    {"RepositoryIndex", TAKES(index_request), ACCESS_CLIENT, .answer = answer_index},
    {"RepositoryModelLoad", TAKES(control_request), ACCESS_ADMIN, prepare_load, AWAITS_RESCAN, answer_load},
    {"RepositoryModelUnload", TAKES(control_request), ACCESS_ADMIN, prepare_unload, AWAITS_RESCAN,
     answer_unload},
    {0},
};
const GrpcService inference_service = {"inference.GRPCInferenceService", methods};
