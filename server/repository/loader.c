/* Loading, swapping in and evicting, on the watcher's thread. */
#include "engine/ir/format/read.h"
#include "server/base/log.h"
#include "server/repository/catalog.h"
#include "server/repository/unfinished.h"

static void publish(Repository *repository, Version *version, VersionState state, Instance *instance,
                    const char *problem) {
    char *copy = problem ? source_hide_folder(&version->source, problem) : NULL;
    pthread_mutex_lock(&repository->lock);
    Instance *replaced = version->instance == instance ? NULL : version->instance;
    free(version->problem);
    version->problem = copy;
    version->state = state;
    version->instance = instance;
    version->task = instance ? instance->task : version->task;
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
            *resident += version->instance->bytes;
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

static bool is_news(const Version *version, const char *problem) {
    char *shown = source_hide_folder(&version->source, problem);
    bool differs = !shown || !version->problem || strcmp(version->problem, shown) != 0;
    free(shown);
    return differs;
}

/* Takes the error. A file that is still being written has not failed, and is looked at again soon. */
static void record_failure(Repository *repository, Version *version, Status error) {
    const char *problem = onnxd_error_message(error);
    bool waits = version->files.unfinished;
    if (is_news(version, problem))
        log_message(waits ? LOG_INFO : LOG_ERROR, "%s '%s' version %" PRId64 "%s: %s",
                    waits ? "waiting for" : "cannot load", version->model->name, version->number,
                    version->instance ? ", so the previous file keeps serving" : "", problem);
    version->metrics.failed_loads += !waits;
    if (waits || (onnxd_error_code(error) == ONNXD_NO_MEMORY && !version->files.lacked_memory))
        version->tried = 0;
    publish(repository, version,
            version->instance ? VERSION_SERVING
            : waits           ? VERSION_PENDING
                              : VERSION_FAILED,
            version->instance, problem);
    onnxd_error_free(error);
}

static void record_success(Repository *repository, Version *version, Instance *instance, int64_t start) {
    const char *obstacle = onnxd_model_batching_obstacle(instance->model);
    make_room(repository, version, instance->bytes);
    version->metrics.loads++;
    publish(repository, version, VERSION_SERVING, instance, NULL);
    log_message(LOG_INFO, "loaded '%s' version %" PRId64 " from %s: %.1f MiB in %" PRId64 " ms",
                version->model->name, version->number, version->source.path, (double)instance->bytes / MIB,
                (onnxd_now() - start) / NS_PER_MS);
    if (*instance->precision.text)
        log_message(instance->precision.is_warning ? LOG_WARNING : LOG_INFO, "'%s': %s", version->model->name,
                    instance->precision.text);
    if (instance->task_problem)
        log_message(LOG_INFO, "'%s' takes only tensors: %s", version->model->name, instance->task_problem);
    if (obstacle)
        log_message(LOG_DEBUG, "'%s' is not batched by default: %s", version->model->name, obstacle);
}

static uint64_t fingerprint_before_reading(const Version *version) {
    return source_fingerprint(&version->source) + model_latest_settings(version->model)->own_hash;
}

uint64_t version_fingerprint(const Version *version) {
    return (fingerprint_before_reading(version) + watch_list_survey(&version->files)) | 1;
}

static int64_t quiet_time(const Version *version) {
    return version_fingerprint(version) == version->seen ? onnxd_now() - version->seen_since : 0;
}

/* Spares reading the model again and again, only to come to the same unfinished file. */
static bool still_waits(const Version *version) {
    const WatchList *files = &version->files;
    if (!files->unfinished || !version->problem || strcmp(files->paths.items[0], version->source.path) != 0 ||
        watch_list_survey(files) != files->fingerprint)
        return false;
    Status error = file_check_finished(files->paths.items[files->paths.count - 1], quiet_time(version));
    bool waits = error;
    onnxd_error_free(error);
    return waits;
}

/* A version that is not in memory is loaded for the occasion, so that a restart or a lazy load reaches the
 * same verdict as a swap. */
static Instance *load_witness(Version *version, const LoadOptions *options) {
    if (version->instance)
        return instance_retain(version->instance);
    if (version->scans_missing || version->state == VERSION_FAILED || version->unproven == version->seen ||
        !model_settings_allow(model_latest_settings(version->model), version->number, 0))
        return NULL;
    Instance *witness = NULL;
    WatchList files = {0};
    onnxd_error_free(instance_load(&version->source, options, &files, &witness));
    watch_list_free(&files);
    if (witness && witness->unproven)
        version->unproven = version->seen;
    return witness;
}

/* Holds an instance that failed its warm-up against the nearest one that it would take over from. */
static Status check_succession(Version *version, const Instance *instance, const LoadOptions *options) {
    for (Version *other = version->instance ? version : version->next; other && !*options->stop;
         other = other->next) {
        Instance *witness = load_witness(other, options);
        bool can_tell = witness && !witness->unproven;
        Status error = can_tell ? instance_compare(instance, witness, options) : NULL;
        instance_release(witness);
        if (can_tell)
            return error;
    }
    return NULL;
}

/* Begins a new list of the version's files. Returns its fingerprint without them. */
static uint64_t begin_reading(Version *version) {
    if (!version->files.unfinished)
        version->seen_since = onnxd_now();
    int64_t quiet = quiet_time(version);
    watch_list_free(&version->files);
    version->files.quiet_ns = quiet;
    version->refused_at = 0;
    return fingerprint_before_reading(version);
}

/* Returns whether the files are still as they were read. */
static bool end_reading(Version *version, uint64_t start) {
    version->seen = version_fingerprint(version);
    bool stands = version->seen == ((start + version->files.fingerprint) | 1);
    version->tried = stands ? version->seen : 0;
    if (!stands)
        version->seen_since = onnxd_now();
    return stands;
}

void loader_stand_by(Repository *repository, Version *version) {
    if (still_waits(version))
        return;
    uint64_t fingerprint = begin_reading(version);
    Status error =
        watch_list_add(&version->files, version->source.path) ?: graph_check_outline(version->source.path);
    end_reading(version, fingerprint);
    if (error)
        record_failure(repository, version, error);
    else
        loader_unload(repository, version, VERSION_STANDBY, NULL);
}

bool loader_load(Repository *repository, Version *version) {
    if (still_waits(version))
        return true;
    LoadOptions options = {repository->engine,
                           repository->memory,
                           repository->request_limit,
                           repository->settings->timeout_ms * NS_PER_MS,
                           &repository->stopping,
                           repository->settings,
                           model_latest_settings(version->model),
                           repository->open_task,
                           repository->system_memory / 4};
    int64_t start = onnxd_now();
    uint64_t fingerprint = begin_reading(version);
    Instance *instance = NULL;
    make_room(repository, version, source_size(&version->source));
    size_t used = onnxd_budget_used(repository->memory);
    Status error = instance_load(&version->source, &options, &version->files, &instance);
    if (version->files.lacked_memory) {
        version->refused_at = onnxd_now();
        version->used_at_refusal = larger(used, onnxd_budget_used(repository->memory));
    }
    /* A damaged tokenizer must not take the texts out of service, any more than damaged weights would. */
    if (!error && instance->task_problem && version->instance && version->instance->task_state &&
        !version->instance->task_problem)
        error = invalid_model("%s", instance->task_problem);
    if (!error && instance->unproven)
        error = check_succession(version, instance, &options);
    bool stands = end_reading(version, fingerprint);
    if (stands && !error) {
        record_success(repository, version, instance, start);
        return true;
    }
    instance_release(instance);
    if (stands)
        record_failure(repository, version, error);
    else
        onnxd_error_free(error);
    return stands;
}
