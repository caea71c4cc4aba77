#include "server/repository/instance.h"
#include "server/repository/fingerprint.h"
#include "server/repository/sample.h"
#include "server/repository/self_test.h"

#include <malloc.h>

enum { WARM_UP_MS = 2000 };

Instance *instance_retain(Instance *instance) {
    atomic_fetch_add_explicit(&instance->references, 1, memory_order_relaxed);
    return instance;
}

static void return_idle_memory(void) {
    onnxd_memory_trim();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void instance_release(Instance *instance) {
    if (!instance || atomic_fetch_sub(&instance->references, 1) > 1)
        return;
    onnxd_model_release(instance->model);
    onnxd_budget_release(instance->memory);
    free(instance);
    return_idle_memory();
}

/* Changes what the instance is charged to `bytes`. */
static onnxd_error *charge(Instance *instance, size_t bytes) {
    onnxd_error *error = NULL;
    if (bytes > instance->charged)
        error = onnxd_budget_charge(instance->memory, bytes - instance->charged);
    else
        onnxd_budget_refund(instance->memory, instance->charged - bytes);
    if (!error) {
        instance->charged = bytes;
        return NULL;
    }
    onnxd_error_free(error);
    return onnxd_error_new(ONNXD_NO_MEMORY, "it needs %zu MiB, more than is free of the %zu MiB of memory",
                           bytes / MIB, onnxd_system_memory() / MIB);
}

static bool takes_any_row_count(const onnxd_signature *signature) {
    for (const onnxd_port *port = signature->inputs; port < signature->inputs + signature->input_count;
         port++)
        if (port_is_required(port) &&
            (!port_is_tensor(port) || port->rank == 0 || (port->rank > 0 && port->dims[0] >= 0)))
            return false;
    return true;
}

/* Made-up inputs may not suit the model, which says nothing against it. They get no more than a request
 * would. */
static onnxd_error *warm_up(onnxd_model *model, const LoadOptions *options) {
    int64_t time = smaller(options->timeout ?: INT64_MAX, WARM_UP_MS * NS_PER_MS);
    onnxd_run_options how = {.deadline = onnxd_now() + time};
    Values inputs = {0};
    TRY(onnxd_budget_new(options->request_limit, options->memory, &how.budget));
    onnxd_error_free(sample_that_runs(model, &how, &inputs));
    values_free(&inputs);
    onnxd_budget_release(how.budget);
    return NULL;
}

static onnxd_error *try_out(onnxd_model *model, const Source *source, const LoadOptions *options) {
    SelfTest test = {model, NULL, options->timeout, options->tolerance, options->stop};
    TRY(onnxd_budget_new(onnxd_system_memory() / 4, options->memory, &test.budget));
    size_t sets = 0;
    onnxd_error *error = source->owns_folder ? self_test(&test, source_folder(source).text, &sets) : NULL;
    onnxd_budget_release(test.budget);
    return error || sets ? error : warm_up(model, options);
}

static onnxd_error *load(const Source *source, const LoadOptions *options, Instance *instance) {
    TRY(charge(instance, source_size(source)));
    TRY(onnxd_model_load(options->engine, source->path, &instance->model));
    TRY(charge(instance, onnxd_model_memory(instance->model)));
    instance->takes_any_row_count = takes_any_row_count(onnxd_model_signature(instance->model));
    instance->keeps_rows_apart =
        instance->takes_any_row_count && !onnxd_model_batching_obstacle(instance->model);
    return try_out(instance->model, source, options);
}

onnxd_error *instance_load(const Source *source, const LoadOptions *options, Instance **instance) {
    Instance *self = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->references = 1;
    onnxd_error *error =
        onnxd_budget_new(SIZE_MAX, options->memory, &self->memory) ?: load(source, options, self);
    if (error) {
        instance_release(self);
        return error;
    }
    return_idle_memory();
    *instance = self;
    return NULL;
}
