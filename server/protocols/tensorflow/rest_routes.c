/* The list, status and metadata of models, in TensorFlow Serving's forms with KServe's and OpenAI's keys
 * beside them. */
#include "server/base/words.h"
#include "server/protocols/common/answers.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/tensorflow/predict.h"
#include "server/protocols/tensorflow/tensorflow_types.h"
#include "server/tasks/pipelines/pipelines.h"
#include "server/tasks/rows/features.h"

EMBED(tensorflow_openapi, "server/protocols/tensorflow/openapi.json");

static void add_number_as_text(cJSON *object, const char *key, int64_t number) {
    cJSON_AddStringToObject(object, key, digits_of(number).text);
}

static void add_version_status(cJSON *list, const Version *version) {
    static const char *const states[] = {[VERSION_PENDING] = "LOADING",
                                         [VERSION_SERVING] = "AVAILABLE",
                                         [VERSION_STANDBY] = "AVAILABLE",
                                         [VERSION_FAILED] = "END",
                                         [VERSION_EXCLUDED] = "END"};
    cJSON *entry = reply_append(list, cJSON_CreateObject());
    add_number_as_text(entry, "version", version->number);
    cJSON_AddStringToObject(entry, "state", states[version->state]);
    cJSON *status = cJSON_AddObjectToObject(entry, "status");
    cJSON_AddStringToObject(status, "error_code", version->problem ? "INVALID_ARGUMENT" : "OK");
    cJSON_AddStringToObject(status, "error_message", version->problem ?: "");
    if (version->state == VERSION_STANDBY)
        cJSON_AddFalseToObject(entry, "resident");
}

static void add_rollout(cJSON *root, const Rollout *rollout) {
    if (rollout->has_default)
        add_number_as_text(root, "default", rollout->default_version);
    cJSON *traffic = rollout->share_count ? cJSON_AddObjectToObject(root, "traffic") : NULL;
    for (size_t i = 0; i < rollout->share_count; i++)
        cJSON_AddNumberToObject(traffic, digits_of(rollout->shares[i].version).text,
                                rollout->shares[i].percent);
    if (rollout->has_shadow)
        add_number_as_text(root, "shadow", rollout->shadow_version);
}

typedef struct {
    Job *job;
    cJSON *root;
} StatusVisit;

static void add_model_status(const Model *model, void *user) {
    const StatusVisit *visit = user;
    const ModelSpec *spec = &visit->job->spec;
    const Version *chosen = model_select_for_status(model, spec, &visit->job->failure);
    if (visit->job->failure.error)
        return;
    cJSON_AddStringToObject(visit->root, "name", model->name);
    if (chosen && chosen->task)
        add_openai_model_keys(visit->root, model->name);
    cJSON_AddBoolToObject(visit->root, "ready", chosen && version_is_usable(chosen));
    cJSON *list = cJSON_AddArrayToObject(visit->root, "model_version_status");
    for (const Version *version = model->versions; version; version = version->next)
        if (version == chosen || !spec_picks_version(spec))
            add_version_status(list, version);
    cJSON *labels = model->settings.label_count ? cJSON_AddObjectToObject(visit->root, "labels") : NULL;
    for (size_t i = 0; i < model->settings.label_count; i++)
        add_number_as_text(labels, model->settings.labels[i].name, model->settings.labels[i].version);
    add_rollout(visit->root, &model->settings.rollout);
    if (model->faults)
        cJSON_AddStringToObject(visit->root, "settings_warning", model->faults);
    if (model->settings_problem)
        cJSON_AddStringToObject(visit->root, "settings_error", model->settings_problem);
}

static void answer_model_status(Job *job) {
    StatusVisit visit = {job, cJSON_CreateObject()};
    if (!repository_visit(job->service->repository, job->spec.name, add_model_status, &visit))
        fail_unknown_model(&job->failure, job->spec.name);
    reply_json(job, visit.root);
}

static void add_port(cJSON *ports, const onnxd_port *port) {
    cJSON *entry = cJSON_AddObjectToObject(ports, port->name);
    int rank = port_is_tensor(port) ? port->rank : -1;
    cJSON_AddStringToObject(entry, "dtype", tensorflow_type(port->type)->name);
    cJSON_AddStringToObject(entry, "name", port->name);
    cJSON *shape = cJSON_AddObjectToObject(entry, "tensor_shape"),
          *dims = cJSON_AddArrayToObject(shape, "dim");
    for (int axis = 0; axis < rank; axis++) {
        cJSON *dim = reply_append(dims, cJSON_CreateObject());
        add_number_as_text(dim, "size", port->dims[axis]);
        cJSON_AddStringToObject(dim, "name",
                                port->dim_names && port->dim_names[axis] ? port->dim_names[axis] : "");
    }
    cJSON_AddBoolToObject(shape, "unknown_rank", rank < 0);
    if (!tensorflow_type(port->type)->field)
        cJSON_AddStringToObject(entry, "onnx_type", onnxd_type_text(port->type).text);
    if (!port_is_required(port))
        cJSON_AddTrueToObject(entry, "optional");
}

static void add_ports(cJSON *object, const onnxd_port *ports, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_port(object, &ports[i]);
}

/* What the model takes besides tensors. A photo's column names a file, which only `onnxd score` reads. */
static void add_task_and_columns(cJSON *root, const Instance *instance) {
    const FeatureSet *features = instance->features;
    if (instance->task)
        cJSON_AddStringToObject(root, "task", instance->task->name);
    if (instance->task_problem)
        cJSON_AddStringToObject(root, "task_error", instance->task_problem);
    if (features->obstacle || !features->items || task_takes_photos(instance->task))
        return;
    cJSON *columns = cJSON_AddArrayToObject(root, "columns");
    for (size_t i = 0; i < features->required; i++)
        reply_append(columns, cJSON_CreateString(features->items[i].name.data));
}

static void answer_model_metadata(Job *job) {
    const Target *target = &job->target;
    const onnxd_signature *signature = job->signature;
    cJSON *root = cJSON_CreateObject(), *spec = cJSON_AddObjectToObject(root, "model_spec"), *entry = root;
    cJSON_AddStringToObject(spec, "name", job->spec.name);
    cJSON_AddStringToObject(spec, "signature_name", "");
    add_number_as_text(spec, "version", target->version->number);
    static const char *const nesting[] = {"metadata", "signature_def", "signature_def", "serving_default"};
    for (size_t i = 0; i < COUNT_OF(nesting); i++)
        entry = cJSON_AddObjectToObject(entry, nesting[i]);
    add_ports(cJSON_AddObjectToObject(entry, "inputs"), signature->inputs, signature->input_count);
    add_ports(cJSON_AddObjectToObject(entry, "outputs"), signature->outputs, signature->output_count);
    cJSON_AddStringToObject(entry, "method_name", "tensorflow/serving/predict");
    cJSON_AddObjectToObject(entry, "defaults");
    add_task_and_columns(root, target->instance);
    reply_json(job, root);
}

static const Route routes[] = {
    {"POST", "v1/models", ":predict", ACCESS_CLIENT, NEEDS_MODEL, &predict_protocol},
    {"GET", "v1/models", NULL, ACCESS_CLIENT, .answer = answer_model_list_with_openai_keys},
    {"GET", "v1/models", "/metadata", ACCESS_CLIENT, NEEDS_MODEL, .answer = answer_model_metadata},
    {"GET", "v1/models", "", ACCESS_CLIENT, .answer = answer_model_status,
     .advice = "to predict, end the path in :predict"},
    {0},
};

const RouteGroup tensorflow_routes = {routes, tensorflow_openapi};
