/* Loading, swapping in and evicting, on the watcher's thread. */
#include "server/base/log.h"
#include "server/repository/catalog.h"
#include "server/repository/fingerprint.h"

static void publish(Repository *repository, Version *version, VersionState state, Instance *instance,
                    const char *problem) {
    char *copy = problem ? strdup(problem) : NULL;
    pthread_mutex_lock(&repository->lock);
    Instance *replaced = version->instance == instance ? NULL : version->instance;
    free(version->problem);
    version->problem = copy;
    version->state = state;
    version->instance = instance;
    pthread_mutex_unlock(&repository->lock);
    instance_release(replaced);
}

void loader_unload(Repository *repository, Version *version, VersionState state, const char *problem) {
    if (version->instance)
        log_message(LOG_INFO, "unloaded '%s' version %" PRId64, version->model->name, version->number);
    publish(repository, version, state, NULL, problem);
}

/* Sums the memory of the others, and finds the least recently used that could be loaded again. */
static Version *find_evictable(Repository *repository, const Version *spared, size_t *resident) {
    Version *oldest = NULL;
    *resident = 0;
    pthread_mutex_lock(&repository->lock);
    for (size_t i = 0; i < repository->model_count; i++) {
        for (Version *version = repository->models[i]->versions; version; version = version->next) {
            if (!version->instance || version == spared)
                continue;
            *resident += onnxd_model_memory(version->instance->model);
            if (!version->problem && !version->scans_missing &&
                (!oldest || version->last_used < oldest->last_used))
                oldest = version;
        }
    }
    pthread_mutex_unlock(&repository->lock);
    return oldest;
}

static void make_room(Repository *repository, const Version *incoming, size_t bytes) {
    while (repository->settings->lazy_load) {
        size_t resident;
        Version *oldest = find_evictable(repository, incoming, &resident);
        if (!oldest || resident + bytes <= repository->resident_limit)
            return;
        loader_unload(repository, oldest, VERSION_STANDBY, NULL);
    }
}

static void record_failure(Repository *repository, Version *version, const onnxd_error *error) {
    const char *problem = onnxd_error_message(error);
    if (!version->problem || strcmp(version->problem, problem) != 0)
        log_message(LOG_ERROR, "cannot load '%s' version %" PRId64 "%s: %s", version->model->name,
                    version->number, version->instance ? ", so the previous file keeps serving" : "",
                    problem);
    version->metrics.failed_loads++;
    publish(repository, version, version->instance ? VERSION_SERVING : VERSION_FAILED, version->instance,
            problem);
}

static void record_success(Repository *repository, Version *version, Instance *instance, int64_t start) {
    size_t bytes = onnxd_model_memory(instance->model);
    const char *obstacle = onnxd_model_batching_obstacle(instance->model);
    make_room(repository, version, bytes);
    version->metrics.loads++;
    publish(repository, version, VERSION_SERVING, instance, NULL);
    log_message(LOG_INFO, "loaded '%s' version %" PRId64 " from %s: %.1f MiB in %" PRId64 " ms",
                version->model->name, version->number, version->source.path, (double)bytes / MIB,
                (onnxd_now() - start) / NS_PER_MS);
    if (obstacle)
        log_message(LOG_DEBUG, "'%s' is not batched by default: %s", version->model->name, obstacle);
}

bool loader_load(Repository *repository, Version *version) {
    const Model *model = version->model;
    LoadOptions options = {repository->engine,
                           repository->memory,
                           repository->request_limit,
                           repository->settings->timeout_ms * NS_PER_MS,
                           (model->has_next_settings ? model->next_settings : model->settings).test_tolerance,
                           &repository->stopping};
    int64_t start = onnxd_now();
    uint64_t fingerprint = source_fingerprint(&version->source);
    Instance *instance = NULL;
    make_room(repository, version, source_size(&version->source));
    onnxd_error *error = instance_load(&version->source, &options, &instance);
    /* What was read while it was being written is dropped, unless someone is waiting for any answer. */
    bool stands = fingerprint == source_fingerprint(&version->source) || !repository->ready ||
                  version->state == VERSION_STANDBY;
    if (stands && error)
        record_failure(repository, version, error);
    else if (stands)
        record_success(repository, version, instance, start);
    else
        instance_release(instance);
    version->tried = !stands || (error && onnxd_error_code(error) == ONNXD_NO_MEMORY) ? 0 : fingerprint;
    onnxd_error_free(error);
    return stands;
}
