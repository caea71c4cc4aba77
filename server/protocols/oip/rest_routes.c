/* The Open Inference Protocol's replies that hold no tensors. */
#include "server/base/words.h"
#include "server/protocols/common/answers.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/oip/control.h"
#include "server/protocols/oip/metadata.h"
#include "server/protocols/oip/rest.h"
#include "server/protocols/oip/statistics.h"

EMBED(oip_openapi, "server/protocols/oip/openapi.json");

/* cJSON's own numbers are doubles, which it may print with an exponent. */
static void add_integer(cJSON *object, const char *key, int64_t number) {
    cJSON_AddRawToObject(object, key, digits_of(number).text);
}

static void add_sizes(cJSON *object, const char *key, const int64_t *dims, int rank) {
    cJSON *sizes = cJSON_AddArrayToObject(object, key);
    for (int axis = 0; axis < rank; axis++)
        reply_append(sizes, cJSON_CreateRaw(digits_of(dims[axis]).text));
}

static void answer_live(Job *job) {
    buffer_text(&job->reply, "{\"live\":true}\n");
}

static void answer_ready(Job *job) {
    answer_readiness(job, service_is_ready(job->service));
}

static void answer_oip_server(Job *job) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", OIP_SERVER_NAME);
    cJSON_AddStringToObject(root, "version", ONNXD_VERSION);
    cJSON *extensions = cJSON_AddArrayToObject(root, "extensions");
    for (size_t i = 0; i < OIP_EXTENSION_COUNT; i++)
        reply_append(extensions, cJSON_CreateString(oip_extensions[i]));
    reply_json(job, root);
}

static void answer_oip_ready(Job *job) {
    bool ready = oip_model_is_ready(job->service, &job->spec, &job->failure);
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", job->spec.name);
    cJSON_AddBoolToObject(root, "ready", ready);
    if (!ready)
        cJSON_AddStringToObject(root, "error", "the model is not ready; POST /v2/repository/index says why");
    job->sink.status = ready ? STATUS_OK : STATUS_UNAVAILABLE;
    reply_json(job, root);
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

static void add_versions(Job *job, cJSON *list) {
    Buffer numbers = {0};
    oip_list_versions(job->service, &job->spec, &job->target, &numbers);
    succeeds(&job->failure, buffer_check(&numbers));
    for (size_t i = 0; i < numbers.size / sizeof(int64_t); i++)
        reply_append(list, cJSON_CreateString(digits_of(((const int64_t *)numbers.data)[i]).text));
    buffer_free(&numbers);
}

static void answer_oip_metadata(Job *job) {
    const onnxd_signature *signature = job->signature;
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", job->spec.name);
    add_versions(job, cJSON_AddArrayToObject(root, "versions"));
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
    reply_json(job, root);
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

static void answer_oip_config(Job *job) {
    const Target *target = &job->target;
    int64_t max_batch_size = oip_max_batch_size(job->service, target);
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "name", job->spec.name);
    cJSON_AddStringToObject(root, "platform", OIP_PLATFORM);
    cJSON_AddStringToObject(root, "backend", OIP_BACKEND);
    add_integer(root, "max_batch_size", max_batch_size);
    add_config_ports(root, job->signature, max_batch_size > 0);
    if (max_batch_size && target->batch_rows)
        add_integer(cJSON_AddObjectToObject(root, "dynamic_batching"), "max_queue_delay_microseconds", 0);
    reply_json(job, root);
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

static void answer_oip_statistics(Job *job) {
    cJSON *root = cJSON_CreateObject();
    oip_statistics(job->service, &job->spec, add_statistics, cJSON_AddArrayToObject(root, "model_stats"),
                   &job->failure);
    reply_json(job, root);
}

static void add_index_entry(const OipIndexEntry *entry, void *list) {
    cJSON *object = reply_append(list, cJSON_CreateObject());
    cJSON_AddStringToObject(object, "name", entry->name);
    cJSON_AddStringToObject(object, "version", digits_of(entry->version).text);
    cJSON_AddStringToObject(object, "state", entry->state);
    if (*entry->reason)
        cJSON_AddStringToObject(object, "reason", entry->reason);
}

static void answer_oip_index(Job *job) {
    bool only_ready = false;
    cJSON *list = cJSON_CreateArray();
    if (succeeds(&job->failure,
                 oip_rest_read_index(&job->body, job->service->limits.max_nesting, &only_ready)))
        oip_index(job->service, only_ready, add_index_entry, list);
    reply_json(job, list);
}

static bool prepare_control(Job *job, OipAction action) {
    if (spec_picks_version(&job->spec))
        return fail(&job->failure, STATUS_BAD_REQUEST,
                    "a model is loaded and unloaded whole: name no version");
    return succeeds(&job->failure, oip_rest_check_control(&job->body, job->service->limits.max_nesting)) &&
           oip_control_begin(job->service, action, job->spec.name, &job->failure);
}

static void answer_control(Job *job, OipAction action) {
    oip_control_end(job->service, action, job->spec.name, &job->failure);
    reply_json(job, cJSON_CreateObject());
}

static bool prepare_oip_load(Job *job) {
    return prepare_control(job, OIP_LOAD);
}

static bool prepare_oip_unload(Job *job) {
    return prepare_control(job, OIP_UNLOAD);
}

static void answer_oip_load(Job *job) {
    answer_control(job, OIP_LOAD);
}

static void answer_oip_unload(Job *job) {
    answer_control(job, OIP_UNLOAD);
}

static const Route routes[] = {
    {"POST", "v2/models", "/infer", ACCESS_CLIENT, NEEDS_MODEL, &infer_protocol},
    {"GET", "v2/health/live", NULL, ACCESS_OPEN, .answer = answer_live},
    {"GET", "v2/health/ready", NULL, ACCESS_OPEN, .answer = answer_ready},
    {"GET", "v2", NULL, ACCESS_CLIENT, .answer = answer_oip_server},
    {"GET", "v2/models", NULL, ACCESS_CLIENT, .answer = answer_model_list},
    {"GET", "v2/models/stats", NULL, ACCESS_CLIENT, .answer = answer_oip_statistics},
    {"GET", "v2/models", "/stats", ACCESS_CLIENT, .answer = answer_oip_statistics},
    {"GET", "v2/models", "/ready", ACCESS_CLIENT, .answer = answer_oip_ready},
    {"GET", "v2/models", "/config", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_oip_config},
    {"GET", "v2/models", "", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_oip_metadata},
    {"POST", "v2/repository/index", NULL, ACCESS_CLIENT, .answer = answer_oip_index, .reads_body = true},
    {"POST", "v2/repository/models", "/load", ACCESS_ADMIN, NEEDS_LOADING, .choose = prepare_oip_load,
     .answer = answer_oip_load, .reads_body = true},
    {"POST", "v2/repository/models", "/unload", ACCESS_ADMIN, NEEDS_RESCAN, .choose = prepare_oip_unload,
     .answer = answer_oip_unload, .reads_body = true},
    {0},
};

const RouteGroup oip_routes = {routes, oip_openapi};
