#include "server/protocols/oip/metadata.h"

const char *const oip_extensions[OIP_EXTENSION_COUNT] = {
    "binary_tensor_data", "classification", "model_configuration", "model_repository", "statistics"};

static const int64_t free_sizes[] = {-1, -1};

bool oip_input_port(const onnxd_port *port, OipPort *shown) {
    bool declared = port->rank >= 0;
    *shown = (OipPort){port->name, oip_datatype(port->type.dtype), declared ? port->rank : 1,
                       declared ? port->dims : free_sizes, !port_is_required(port)};
    return shown->datatype && port_is_tensor(port);
}

/* Maps go out as tensors_flatten_outputs makes them. */
bool oip_output_port(const onnxd_port *port, OipPort *shown) {
    if (!port->type.key)
        return oip_input_port(port, shown);
    *shown = (OipPort){port->name, oip_datatype(port->type.dtype), 1 + port->type.sequence, free_sizes};
    return shown->datatype;
}

static bool begins_free(const OipPort *port) {
    return port->rank > 0 && port->dims[0] < 0;
}

bool oip_has_batch_axis(const onnxd_signature *signature) {
    OipPort shown;
    for (size_t i = 0; i < signature->input_count; i++)
        if (oip_input_port(&signature->inputs[i], &shown) &&
            (!begins_free(&shown) || signature->inputs[i].rank < 0))
            return false;
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &shown) && !begins_free(&shown))
            return false;
    return signature->input_count > 0;
}

int64_t oip_max_batch_size(const Service *service, const Target *target) {
    if (!oip_has_batch_axis(onnxd_model_signature(target->instance->model)))
        return 0;
    return target->batch_rows ?: service->settings->max_batch;
}

static void add_usable_versions(const Model *model, void *user) {
    Buffer *numbers = user;
    for (const Version *version = model->versions; version; version = version->next)
        if (version_is_usable(version))
            buffer_append(numbers, &version->number, sizeof version->number);
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

void oip_list_versions(Service *service, const ModelSpec *spec, const Target *target, Buffer *numbers) {
    if (!spec_picks_version(spec))
        repository_visit(service->repository, spec->name, add_usable_versions, numbers);
    else
        buffer_append(numbers, &target->version->number, sizeof target->version->number);
    if (numbers->size)
        qsort(numbers->data, numbers->size / sizeof(int64_t), sizeof(int64_t), compare_numbers);
}

typedef struct {
    const ModelSpec *spec;
    Failure *failure;
    bool ready;
} Readiness;

static void note_readiness(const Model *model, void *user) {
    Readiness *readiness = user;
    const Version *version = model_select_for_status(model, readiness->spec, readiness->failure);
    readiness->ready = version && version_is_usable(version);
}

bool oip_model_is_ready(Service *service, const ModelSpec *spec, Failure *failure) {
    Readiness readiness = {spec, failure};
    if (!repository_visit(service->repository, spec->name, note_readiness, &readiness))
        return fail_unknown_model(failure, spec->name);
    return readiness.ready && service->phase == SERVICE_RUNNING;
}
