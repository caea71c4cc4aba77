/* The Open Inference Protocol's methods over gRPC, and its replies that hold no tensors. A list is written
 * one entry at a time, each as a whole reply (see reply_message). */
#include "server/protocols/oip/control.h"
#include "server/protocols/oip/grpc.h"
#include "server/protocols/oip/metadata.h"
#include "server/protocols/oip/statistics.h"

static bool name_model(Job *job) {
    const Inference__ModelName *request = job->message;
    return inference_name_model(job, request->name, request->version);
}

static void answer_live(Job *job) {
    Inference__Live response = INFERENCE__LIVE__INIT;
    response.live = true;
    reply_message(job, &response.base);
}

static void write_ready(Job *job, bool ready) {
    Inference__Ready response = INFERENCE__READY__INIT;
    response.ready = ready;
    reply_message(job, &response.base);
}

static void answer_ready(Job *job) {
    write_ready(job, service_is_ready(job->service));
}

/* As in Triton, a model that does not exist is just not ready. */
static void answer_model_ready(Job *job) {
    Failure unknown = {0};
    write_ready(job, oip_model_is_ready(job->service, &job->spec, &unknown));
    onnxd_error_free(unknown.error);
}

static void answer_server(Job *job) {
    Inference__ServerMetadata response = INFERENCE__SERVER_METADATA__INIT;
    response.name = OIP_SERVER_NAME;
    response.version = ONNXD_VERSION;
    response.n_extensions = OIP_EXTENSION_COUNT;
    response.extensions = (char **)oip_extensions;
    reply_message(job, &response.base);
}

static void describe_port(Job *job, const OipPort *port, Inference__Port *entry) {
    entry->name = message_text(job, port->name);
    entry->datatype = (char *)port->datatype->name;
    entry->n_shape = port->rank;
    entry->shape = (int64_t *)port->dims;
}

static void list_versions(Job *job, Inference__ModelMetadata *response) {
    Buffer numbers = {0};
    oip_list_versions(job->service, &job->spec, &job->target, &numbers);
    succeeds(&job->failure, buffer_check(&numbers));
    response->n_versions = numbers.size / sizeof(int64_t);
    response->versions = message_room(job, response->n_versions * sizeof(char *));
    for (size_t i = 0; response->versions && i < response->n_versions; i++)
        response->versions[i] = message_number(job, ((const int64_t *)numbers.data)[i]);
    buffer_free(&numbers);
}

static void answer_metadata(Job *job) {
    const onnxd_signature *signature = job->signature;
    Inference__ModelMetadata response = INFERENCE__MODEL_METADATA__INIT;
    response.name = job->model;
    response.platform = OIP_PLATFORM;
    response.inputs = message_list(job, &inference__port__descriptor, signature->input_count);
    response.outputs = message_list(job, &inference__port__descriptor, signature->output_count);
    list_versions(job, &response);
    if (job->reply.error)
        return;
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &port))
            describe_port(job, &port, response.inputs[response.n_inputs++]);
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            describe_port(job, &port, response.outputs[response.n_outputs++]);
    reply_message(job, &response.base);
}

static void configure_ports(Job *job, const onnxd_signature *signature, Inference__Config *config) {
    bool batched = config->max_batch_size > 0;
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &port))
            *config->input[config->n_input++] =
                (Inference__ConfigInput){PROTOBUF_C_MESSAGE_INIT(&inference__config_input__descriptor),
                                         .name = message_text(job, port.name),
                                         .data_type = port.datatype->config_number,
                                         .n_dims = port.rank - batched,
                                         .dims = (int64_t *)port.dims + batched,
                                         .optional = port.optional};
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            *config->output[config->n_output++] = (Inference__ConfigOutput){
                PROTOBUF_C_MESSAGE_INIT(&inference__config_output__descriptor),
                .name = message_text(job, port.name), .data_type = port.datatype->config_number,
                .n_dims = port.rank - batched, .dims = (int64_t *)port.dims + batched};
}

static void answer_config(Job *job) {
    const onnxd_signature *signature = job->signature;
    const Target *target = &job->target;
    Inference__ConfigResponse response = INFERENCE__CONFIG_RESPONSE__INIT;
    Inference__Config config = INFERENCE__CONFIG__INIT;
    Inference__Empty defaults = INFERENCE__EMPTY__INIT;
    config.name = job->model;
    config.platform = OIP_PLATFORM;
    config.backend = OIP_BACKEND;
    config.max_batch_size = (int32_t)smaller(oip_max_batch_size(job->service, target), INT32_MAX);
    config.dynamic_batching = config.max_batch_size && target->batch_rows ? &defaults : NULL;
    config.input = message_list(job, &inference__config_input__descriptor, signature->input_count);
    config.output = message_list(job, &inference__config_output__descriptor, signature->output_count);
    if (job->reply.error)
        return;
    configure_ports(job, signature, &config);
    response.config = &config;
    reply_message(job, &response.base);
}

static void write_statistics(const OipStatistics *statistics, void *user) {
    Job *job = user;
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
                                   .name = message_text(job, statistics->name),
                                   .version = message_number(job, statistics->version),
                                   .last_inference = statistics->last_inference,
                                   .inference_count = statistics->inference_count,
                                   .execution_count = statistics->execution_count,
                                   .inference_stats = &durations};
    Inference__Statistics *entries[] = {&entry};
    Inference__StatisticsResponse response = INFERENCE__STATISTICS_RESPONSE__INIT;
    response.n_model_stats = 1;
    response.model_stats = entries;
    reply_message(job, &response.base);
}

static void answer_statistics(Job *job) {
    ModelSpec spec = *job->model ? job->spec : (ModelSpec){NULL, ANY_VERSION};
    oip_statistics(job->service, &spec, write_statistics, job, &job->failure);
}

static void write_index_entry(const OipIndexEntry *found, void *user) {
    Job *job = user;
    Inference__IndexEntry entry = INFERENCE__INDEX_ENTRY__INIT, *entries[] = {&entry};
    Inference__IndexResponse response = INFERENCE__INDEX_RESPONSE__INIT;
    entry.name = message_text(job, found->name);
    entry.version = message_number(job, found->version);
    entry.state = (char *)found->state;
    entry.reason = message_text(job, found->reason);
    response.n_models = 1;
    response.models = entries;
    reply_message(job, &response.base);
}

static void answer_index(Job *job) {
    const Inference__IndexRequest *request = job->message;
    oip_index(job->service, request->ready, write_index_entry, job);
}

static bool prepare_control(Job *job, OipAction action) {
    const Inference__ControlRequest *request = job->message;
    Failure *failure = &job->failure;
    job_name_model(job, string_of(request->model_name), ANY_VERSION, NULL);
    for (size_t i = 0; i < request->n_parameters; i++)
        if (!succeeds(failure, oip_control_check_parameter(string_of(request->parameters[i]->key))))
            return false;
    return oip_control_begin(job->service, action, job->model, failure);
}

static bool prepare_load(Job *job) {
    return prepare_control(job, OIP_LOAD);
}

static bool prepare_unload(Job *job) {
    return prepare_control(job, OIP_UNLOAD);
}

static void answer_load(Job *job) {
    oip_control_end(job->service, OIP_LOAD, job->model, &job->failure);
}

static void answer_unload(Job *job) {
    oip_control_end(job->service, OIP_UNLOAD, job->model, &job->failure);
}

#define METHOD(name, request) GRPC_METHOD("inference.GRPCInferenceService/" name, inference__##request)
#define QUESTION NEEDS_NOTHING, &grpc_question

static const Route routes[] = {
    {METHOD("ModelInfer", request), ACCESS_CLIENT, NEEDS_MODEL, &inference_protocol, inference_prepare},
    {METHOD("ModelStreamInfer", request), ACCESS_CLIENT, NEEDS_MODEL, &inference_stream_protocol,
     inference_prepare, .takes_many = true},
    {METHOD("ServerLive", empty), ACCESS_OPEN, QUESTION, .answer = answer_live},
    {METHOD("ServerReady", empty), ACCESS_OPEN, QUESTION, .answer = answer_ready},
    {METHOD("ServerMetadata", empty), ACCESS_CLIENT, QUESTION, .answer = answer_server},
    {METHOD("ModelReady", model_name), ACCESS_CLIENT, QUESTION, name_model, answer_model_ready},
    {METHOD("ModelMetadata", model_name), ACCESS_CLIENT, NEEDS_MODEL, &grpc_question, name_model,
     answer_metadata},
    {METHOD("ModelConfig", model_name), ACCESS_CLIENT, NEEDS_MODEL, &grpc_question, name_model,
     answer_config},
    {METHOD("ModelStatistics", model_name), ACCESS_CLIENT, QUESTION, name_model, answer_statistics},
    {METHOD("RepositoryIndex", index_request), ACCESS_CLIENT, QUESTION, .answer = answer_index},
    {METHOD("RepositoryModelLoad", control_request), ACCESS_ADMIN, NEEDS_LOADING, &grpc_question,
     prepare_load, answer_load},
    {METHOD("RepositoryModelUnload", control_request), ACCESS_ADMIN, NEEDS_RESCAN, &grpc_question,
     prepare_unload, answer_unload},
    {0},
};

const RouteGroup oip_grpc_routes = {routes};
