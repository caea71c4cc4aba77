/* The Open Inference Protocol's replies that hold no tensors. */
#include "server/base/words.h"
#include "server/http/oip.h"
#include "server/oip/control.h"
#include "server/oip/metadata.h"
#include "server/oip/rest.h"
#include "server/oip/statistics.h"

/* cJSON's own numbers are doubles, which it may print with an exponent. */
static void add_integer(cJSON *object, const char *key, int64_t number) {
    cJSON_AddRawToObject(object, key, digits_of(number).text);
}

static void add_sizes(cJSON *object, const char *key, const int64_t *dims, int rank) {
    cJSON *sizes = cJSON_AddArrayToObject(object, key);
    for (int axis = 0; axis < rank; axis++)
        reply_append(sizes, cJSON_CreateRaw(digits_of(dims[axis]).text));
}

StatusCode answer_oip_server(Exchange *exchange) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", OIP_SERVER_NAME);
    cJSON_AddStringToObject(root, "version", ONNXD_VERSION);
    cJSON *extensions = cJSON_AddArrayToObject(root, "extensions");
    for (size_t i = 0; i < OIP_EXTENSION_COUNT; i++)
        reply_append(extensions, cJSON_CreateString(oip_extensions[i]));
    return reply_json(exchange, STATUS_OK, root);
}

StatusCode answer_oip_ready(Exchange *exchange) {
    bool ready = oip_model_is_ready(exchange->service, &exchange->spec, &exchange->request.failure);
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", exchange->spec.name);
    cJSON_AddBoolToObject(root, "ready", ready);
    if (!ready)
        cJSON_AddStringToObject(root, "error", "the model is not ready; POST /v2/repository/index says why");
    return reply_json(exchange, ready ? STATUS_OK : STATUS_UNAVAILABLE, root);
}

static cJSON *add_port(cJSON *list, const OipPort *port) {
    cJSON *entry = reply_append(list, cJSON_CreateObject());
    cJSON_AddStringToObject(entry, "name", port->name);
    return entry;
}

static void add_metadata_port(cJSON *list, const OipPort *port) {
    cJSON *entry = add_port(list, port);
    cJSON_AddStringToObject(entry, "datatype", port->datatype->name);
    add_sizes(entry, "shape", port->dims, port->rank);
}

static void add_versions(Exchange *exchange, cJSON *list) {
    Buffer numbers = {0};
    oip_list_versions(exchange->service, &exchange->spec, &exchange->request.target, &numbers);
    succeeds(&exchange->request.failure, buffer_check(&numbers));
    for (size_t i = 0; i < numbers.size / sizeof(int64_t); i++)
        reply_append(list, cJSON_CreateString(digits_of(((const int64_t *)numbers.data)[i]).text));
    buffer_free(&numbers);
}

StatusCode answer_oip_metadata(Exchange *exchange) {
    const onnxd_signature *signature = onnxd_model_signature(exchange->request.target.instance->model);
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", exchange->spec.name);
    add_versions(exchange, cJSON_AddArrayToObject(root, "versions"));
    cJSON_AddStringToObject(root, "platform", OIP_PLATFORM);
    cJSON *inputs = cJSON_AddArrayToObject(root, "inputs"),
          *outputs = cJSON_AddArrayToObject(root, "outputs");
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &port))
            add_metadata_port(inputs, &port);
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            add_metadata_port(outputs, &port);
    return reply_json(exchange, STATUS_OK, root);
}

static cJSON *add_config_port(cJSON *list, const OipPort *port, bool batched) {
    cJSON *entry = add_port(list, port);
    cJSON_AddStringToObject(entry, "data_type", port->datatype->config_name);
    add_sizes(entry, "dims", port->dims + batched, port->rank - batched);
    cJSON_AddFalseToObject(entry, "is_shape_tensor");
    return entry;
}

static void add_config_ports(cJSON *root, const onnxd_signature *signature, bool batched) {
    cJSON *inputs = cJSON_AddArrayToObject(root, "input"), *outputs = cJSON_AddArrayToObject(root, "output");
    OipPort port;
    for (size_t i = 0; i < signature->input_count; i++) {
        if (oip_input_port(&signature->inputs[i], &port)) {
            cJSON *entry = add_config_port(inputs, &port, batched);
            cJSON_AddStringToObject(entry, "format", "FORMAT_NONE");
            cJSON_AddFalseToObject(entry, "allow_ragged_batch");
            cJSON_AddBoolToObject(entry, "optional", port.optional);
        }
    }
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &port))
            cJSON_AddStringToObject(add_config_port(outputs, &port, batched), "label_filename", "");
}

StatusCode answer_oip_config(Exchange *exchange) {
    const Target *target = &exchange->request.target;
    int64_t max_batch_size = oip_max_batch_size(exchange->service, target);
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", exchange->spec.name);
    cJSON_AddStringToObject(root, "platform", OIP_PLATFORM);
    cJSON_AddStringToObject(root, "backend", OIP_BACKEND);
    add_integer(root, "max_batch_size", max_batch_size);
    add_config_ports(root, onnxd_model_signature(target->instance->model), max_batch_size > 0);
    if (max_batch_size && target->batch_rows)
        add_integer(cJSON_AddObjectToObject(root, "dynamic_batching"), "max_queue_delay_microseconds", 0);
    return reply_json(exchange, STATUS_OK, root);
}

static void add_statistics(const OipStatistics *statistics, void *list) {
    static const char *const keys[OIP_DURATION_COUNT] = {"success",       "fail",          "queue",
                                                         "compute_input", "compute_infer", "compute_output",
                                                         "cache_hit",     "cache_miss"};
    cJSON *entry = reply_append(list, cJSON_CreateObject());
    cJSON_AddStringToObject(entry, "name", statistics->name);
    cJSON_AddStringToObject(entry, "version", digits_of(statistics->version).text);
    add_integer(entry, "last_inference", (int64_t)statistics->last_inference);
    add_integer(entry, "inference_count", (int64_t)statistics->inference_count);
    add_integer(entry, "execution_count", (int64_t)statistics->execution_count);
    cJSON *durations = cJSON_AddObjectToObject(entry, "inference_stats");
    for (size_t i = 0; i < OIP_DURATION_COUNT; i++) {
        cJSON *duration = cJSON_AddObjectToObject(durations, keys[i]);
        add_integer(duration, "count", (int64_t)statistics->durations[i].count);
        add_integer(duration, "ns", (int64_t)statistics->durations[i].ns);
    }
    cJSON_AddArrayToObject(entry, "batch_stats");
    cJSON_AddArrayToObject(entry, "memory_usage");
}

StatusCode answer_oip_statistics(Exchange *exchange) {
    cJSON *root = cJSON_CreateObject();
    oip_statistics(exchange->service, &exchange->spec, add_statistics,
                   cJSON_AddArrayToObject(root, "model_stats"), &exchange->request.failure);
    return reply_json(exchange, STATUS_OK, root);
}

static void add_index_entry(const OipIndexEntry *entry, void *list) {
    cJSON *object = reply_append(list, cJSON_CreateObject());
    cJSON_AddStringToObject(object, "name", entry->name);
    cJSON_AddStringToObject(object, "version", digits_of(entry->version).text);
    cJSON_AddStringToObject(object, "state", entry->state);
    if (*entry->reason)
        cJSON_AddStringToObject(object, "reason", entry->reason);
}

StatusCode answer_oip_index(Exchange *exchange) {
    Request *request = &exchange->request;
    bool only_ready = false;
    cJSON *list = cJSON_CreateArray();
    if (succeeds(&request->failure, oip_rest_read_index(&request->call.body,
                                                        exchange->service->limits.max_nesting, &only_ready)))
        oip_index(exchange->service, only_ready, add_index_entry, list);
    return reply_json(exchange, STATUS_OK, list);
}

static bool prepare_control(Exchange *exchange, OipAction action) {
    Request *request = &exchange->request;
    if (spec_picks_version(&exchange->spec))
        return fail(&request->failure, STATUS_BAD_REQUEST,
                    "a model is loaded and unloaded whole: name no version");
    return succeeds(&request->failure,
                    oip_rest_check_control(&request->call.body, exchange->service->limits.max_nesting)) &&
           oip_control_begin(exchange->service, action, exchange->spec.name, &request->failure);
}

static StatusCode answer_control(Exchange *exchange, OipAction action) {
    oip_control_end(exchange->service, action, exchange->spec.name, &exchange->request.failure);
    return reply_json(exchange, STATUS_OK, cJSON_CreateObject());
}

bool prepare_oip_load(Exchange *exchange) {
    return prepare_control(exchange, OIP_LOAD);
}

bool prepare_oip_unload(Exchange *exchange) {
    return prepare_control(exchange, OIP_UNLOAD);
}

StatusCode answer_oip_load(Exchange *exchange) {
    return answer_control(exchange, OIP_LOAD);
}

StatusCode answer_oip_unload(Exchange *exchange) {
    return answer_control(exchange, OIP_UNLOAD);
}
