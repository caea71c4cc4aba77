#include "server/repository/instance.h"
#include "engine/ir/format/read.h"
#include "engine/runtime/memory.h"
#include "server/repository/precision.h"
#include "server/repository/sample.h"
#include "server/repository/self_test.h"

enum { WARM_UP_MS = 2000 };

Instance *instance_retain(Instance *instance) {
    atomic_fetch_add_explicit(&instance->references, 1, memory_order_relaxed);
    return instance;
}

/* It takes time in proportion to the whole heap, so thousands of small models share one. */
static void return_idle_memory(size_t freed) {
    static atomic_size_t unreturned;
    if (atomic_fetch_add(&unreturned, freed) + freed < MIB)
        return;
    unreturned = 0;
    onnxd_memory_trim();
}

void instance_release(Instance *instance) {
    if (!instance || atomic_fetch_sub(&instance->references, 1) > 1)
        return;
    if (instance->task_state)
        instance->close_task(instance->task_state);
    free(instance->task_problem);
    size_t size = instance->model ? onnxd_budget_used(instance->memory) : MIB;
    arena_free(&instance->arena);
    onnxd_model_release(instance->model);
    onnxd_budget_refund(instance->memory, instance->charged);
    onnxd_budget_release(instance->memory);
    free(instance);
    return_idle_memory(size);
}

/* Changes what the instance is charged, so that with what was allocated from its budget it makes `bytes`. */
static Status charge(Instance *instance, size_t bytes) {
    onnxd_budget_refund(instance->memory, instance->charged);
    instance->charged = 0;
    size_t more = bytes - smaller(bytes, onnxd_budget_used(instance->memory));
    Status error = onnxd_budget_charge(instance->memory, more);
    if (!error) {
        instance->charged = more;
        return OK;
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

bool model_keeps_rows_apart(const onnxd_model *model) {
    return takes_any_row_count(onnxd_model_signature(model)) && !onnxd_model_batching_obstacle(model);
}

static int64_t warm_up_time(const LoadOptions *options) {
    return (int64_t)smaller(options->timeout ?: INT64_MAX, WARM_UP_MS * NS_PER_MS);
}

/* Made-up inputs may not suit the model, which by itself says nothing against it. They get no more than a
 * request would. */
static Status warm_up(Instance *instance, const LoadOptions *options) {
    onnxd_run_options how = {.deadline = onnxd_now() + warm_up_time(options)};
    Values inputs = {0};
    TRY(onnxd_budget_new(options->request_limit, options->memory, &how.budget));
    Status refusal = sample_that_runs(instance->model, &how, &inputs);
    instance->unproven = refusal;
    onnxd_error_free(refusal);
    values_free(&inputs);
    onnxd_budget_release(how.budget);
    return NULL;
}

static Status try_out(Instance *instance, const ModelSource *source, const LoadOptions *options) {
    SelfTest test = {instance->model, NULL, options->timeout, options->model_settings->test_tolerance,
                     options->stop};
    TRY(onnxd_budget_new(options->test_limit, options->memory, &test.budget));
    size_t sets = 0;
    Status error = source->owns_folder ? self_test(&test, path_folder(source->path).text, &sets) : NULL;
    onnxd_budget_release(test.budget);
    return error || sets ? error : warm_up(instance, options);
}

/* Runs the test's model on one sample of a signature that may be another model's, matching inputs by name. */
static Status run_sample(const SelfTest *test, const onnxd_signature *sampled, size_t index) {
    const onnxd_signature *own = onnxd_model_signature(test->model);
    Values sample = {0}, inputs = {0}, outputs = {0};
    Status error = sample_at(index, sampled, test->budget, &sample) ?: values_new(own->input_count, &inputs);
    for (size_t i = 0; !error && i < sample.count; i++) {
        size_t port = port_find(own->inputs, own->input_count, string_of(sampled->inputs[i].name));
        if (port < inputs.count && !inputs.items[port]) {
            inputs.items[port] = sample.items[i];
            sample.items[i] = NULL;
        } else if (sample.items[i]) {
            error = invalid_input("it has other inputs");
        }
    }
    if (!error)
        error = self_test_run(test, &inputs, &outputs);
    values_free(&sample);
    values_free(&inputs);
    values_free(&outputs);
    return error;
}

/* Returns the first failure, unless a sample is answered. A run that is out of time ends the search. */
static Status run_any_sample(const SelfTest *test, const onnxd_signature *sampled) {
    Status first = run_sample(test, sampled, 0);
    bool timed_out = first && onnxd_error_code(first) == ONNXD_DEADLINE;
    for (size_t i = 1; first && !timed_out && i < SAMPLE_COUNT; i++) {
        Status error = run_sample(test, sampled, i);
        if (!error) {
            onnxd_error_free(first);
            return NULL;
        }
        timed_out = onnxd_error_code(error) == ONNXD_DEADLINE;
        onnxd_error_free(error);
    }
    return first;
}

/* The instance gets all the time that a request would, since slow is not broken. */
static Status compare(SelfTest *test, const Instance *instance, const LoadOptions *options) {
    const onnxd_signature *sampled = onnxd_model_signature(instance->model);
    Status error = run_any_sample(test, sampled);
    if (error) {
        onnxd_error_free(error);
        return NULL;
    }
    test->model = instance->model;
    test->timeout = options->timeout ?: test->timeout;
    error = run_any_sample(test, sampled);
    if (!error || options->timeout || onnxd_error_code(error) != ONNXD_DEADLINE)
        return error;
    onnxd_error_free(error);
    return NULL;
}

Status instance_compare(const Instance *instance, const Instance *witness, const LoadOptions *options) {
    SelfTest test = {witness->model, NULL, warm_up_time(options), 0, options->stop};
    TRY(onnxd_budget_new(options->request_limit, options->memory, &test.budget));
    Status error = compare(&test, instance, options);
    onnxd_budget_release(test.budget);
    return onnxd_error_wrap(error,
                            "it fails on warm-up inputs that its predecessor answers (if it needs real "
                            "ones, put a test_data_set_0 in its folder)");
}

static Status watch_file(void *files, const char *path) {
    return watch_list_add(files, path);
}

static Status open_task(const ModelSource *source, const LoadOptions *options, WatchList *files,
                        Instance *instance) {
    TaskOpening opening = {source, options, instance->model, files, &instance->arena};
    Status error = options->open_task(&opening);
    instance->task = opening.task;
    instance->task_state = opening.state;
    instance->close_task = opening.close;
    if (opening.problem) {
        instance->task_problem = source_hide_folder(source, onnxd_error_message(opening.problem));
        error = error ?: instance->task_problem ? OK : out_of_memory();
        onnxd_error_free(opening.problem);
    }
    instance->features = opening.features;
    instance->bytes = onnxd_model_memory(instance->model) + instance->arena.bytes + opening.resident_bytes;
    return error ?: charge(instance, instance->bytes);
}

static Status build(const ModelSource *source, const LoadOptions *options, WatchList *files,
                    Instance *instance) {
    onnxd_graph *graph;
    TRY(graph_read_observed(source->path, (FileObserver){watch_file, files}, &graph));
    Status error = classes_find(graph, &instance->arena, &instance->classes);
    if (error)
        onnxd_graph_free(graph);
    return error ?: precision_compile(source, options, graph, &instance->model, &instance->precision);
}

/* A file's size says little of what its model takes, so each allocation is charged as it is made. */
static Status build_within_budget(const ModelSource *source, const LoadOptions *options, WatchList *files,
                                  Instance *instance) {
    TRY(charge(instance, source_size(source)) ?: charge(instance, 0));
    memory_set_default_payer(instance->memory);
    Status error = build(source, options, files, instance);
    memory_set_default_payer(NULL);
    if (!error || !budget_has_refused(instance->memory))
        return error;
    onnxd_error_free(error);
    return onnxd_error_new(ONNXD_NO_MEMORY, "it needs more than is free of the %zu MiB of memory",
                           onnxd_system_memory() / MIB);
}

static Status load(const ModelSource *source, const LoadOptions *options, WatchList *files,
                   Instance *instance) {
    TRY(watch_list_add(files, source->path));
    instance->arena.budget = instance->memory;
    TRY(build_within_budget(source, options, files, instance));
    TRY(label_files_read(options->model_settings, onnxd_model_signature(instance->model), files,
                         &instance->arena, &instance->class_names));
    TRY(open_task(source, options, files, instance));
    instance->takes_any_row_count = takes_any_row_count(onnxd_model_signature(instance->model));
    instance->keeps_rows_apart = model_keeps_rows_apart(instance->model);
    return options->skips_trials || instance->precision.passed_test_data ? OK
                                                                         : try_out(instance, source, options);
}

Status instance_load(const ModelSource *source, const LoadOptions *options, WatchList *files,
                     Instance **instance) {
    Instance *self = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->references = 1;
    Status error =
        onnxd_budget_new(SIZE_MAX, options->memory, &self->memory) ?: load(source, options, files, self);
    if (error) {
        if (files && self->memory)
            files->lacked_memory = budget_has_refused(self->memory);
        instance_release(self);
        return error;
    }
    return_idle_memory(self->task ? MIB : onnxd_budget_used(self->memory));
    *instance = self;
    return NULL;
}
