#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/repository/catalog.h"

Version *version_new(int64_t number) {
    Version *version = calloc(1, sizeof *version);
    if (!version)
        return NULL;
    version->references = 1;
    version->number = number;
    pthread_mutex_init(&version->queue.lock, NULL);
    return version;
}

Version *version_retain(Version *version) {
    atomic_fetch_add_explicit(&version->references, 1, memory_order_relaxed);
    return version;
}

void version_release(Version *version) {
    if (!version || atomic_fetch_sub(&version->references, 1) > 1)
        return;
    pthread_mutex_destroy(&version->queue.lock);
    instance_release(version->instance);
    free(version->problem);
    source_free(&version->source);
    watch_list_free(&version->files);
    free(version);
}

void target_release(Target *target) {
    instance_release(target->instance);
    version_release(target->version);
    version_release(target->passed_over);
    version_release(target->shadow);
    *target = (Target){0};
}

Status repository_new(const Settings *settings, onnxd_engine *engine, onnxd_budget *memory,
                      size_t request_limit, TaskOpener *open_task, Repository **repository) {
    TRY(scan_check_settings(settings));
    Repository *self = *repository = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->settings = settings;
    self->engine = engine;
    self->open_task = open_task;
    self->memory = memory;
    self->request_limit = request_limit;
    self->batching = batching_named(settings->batching);
    self->system_memory = onnxd_system_memory();
    self->resident_limit =
        settings->model_memory_mb ? settings->model_memory_mb * MIB : self->system_memory / 3;
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->wake);
    TAILQ_INIT(&self->waiters);
    TRY(catalog_scan(self, false));
    if (!self->model_count)
        log_message(LOG_WARNING, "no models yet: add DIR/<name>/<version>/model.onnx or DIR/<name>.onnx");
    return NULL;
}

Status repository_start(Repository *repository) {
    repository->watching = pthread_create(&repository->watcher, NULL, watcher_main, repository) == 0;
    return repository->watching ? NULL : onnxd_error_new(ONNXD_NO_MEMORY, "cannot start a thread");
}

void repository_free(Repository *repository) {
    if (!repository)
        return;
    repository->stopping = true;
    repository_rescan(repository);
    if (repository->watching)
        pthread_join(repository->watcher, NULL);
    while (repository->model_count)
        catalog_remove_model(repository, repository->model_count - 1);
    catalog_forget_departed(repository, INT64_MAX);
    free(repository->models);
    text_list_free(&repository->notices);
    pthread_mutex_destroy(&repository->lock);
    pthread_cond_destroy(&repository->wake);
    free(repository);
}

bool repository_has_started(Repository *repository) {
    return repository->started;
}

bool repository_can_answer(Repository *repository) {
    bool found = false;
    pthread_mutex_lock(&repository->lock);
    for (size_t i = 0; i < repository->model_count && !found; i++) {
        const Model *model = repository->models[i];
        bool only_default = rollout_is_stated(&model->settings.rollout);
        for (const Version *version = model->versions; version; version = version->next)
            found |= (version->instance || (version_is_usable(version) && !repository->unreadable)) &&
                     (!only_default || version == model_default_version(model));
    }
    pthread_mutex_unlock(&repository->lock);
    return found;
}

bool repository_has_shadows(const Repository *repository) {
    return repository->shadowed_models;
}

static int64_t batch_rows(const Repository *repository, const Version *version) {
    const ModelSettings *settings = &version->model->settings;
    Batching batching = settings->batching ?: repository->batching;
    bool merges = batching == BATCHING_ON ? version->instance->takes_any_row_count
                                          : batching == BATCHING_AUTO && version->instance->keeps_rows_apart;
    return !merges ? 0 : settings->max_batch ?: repository->settings->max_batch;
}

bool target_complete(Repository *repository, Target *target, Failure *failure) {
    Version *version = target->version;
    if (version->model && version->model->unloaded && version->state == VERSION_EXCLUDED)
        return fail(failure, STATUS_NOT_FOUND, "model '%s' has been unloaded%s", version->model->name,
                    repository->settings->takeover.loads_only_named ? ", or was never loaded" : "");
    if (!version->model || version->state == VERSION_EXCLUDED)
        return fail(failure, STATUS_NOT_FOUND, "version %" PRId64 " is not served: %s", version->number,
                    version->model ? "the model's version policy leaves it out" : "it has been removed");
    if (version->state == VERSION_PENDING)
        return fail(failure, STATUS_UNAVAILABLE, "model '%s' version %" PRId64 " is loading%s%s",
                    version->model->name, version->number, version->problem ? ": " : "",
                    version->problem ?: "");
    if (version->state == VERSION_FAILED)
        return fail(failure, STATUS_UNAVAILABLE, "model '%s' version %" PRId64 " failed to load: %s",
                    version->model->name, version->number, version->problem ?: "out of memory");
    version->last_used = ++repository->use_clock;
    if (version->instance) {
        target->instance = instance_retain(version->instance);
        target->batch_rows = batch_rows(repository, version);
        target->never_merges = (version->model->settings.batching ?: repository->batching) == BATCHING_OFF;
    }
    return true;
}

bool repository_resolve(Repository *repository, const ModelSpec *spec, Target *target, Failure *failure) {
    bool found;
    pthread_mutex_lock(&repository->lock);
    size_t position = catalog_position(repository, spec->name, &found);
    Model *model = found ? repository->models[position] : NULL;
    Version *version = model ? model_route(model, spec, failure) : NULL;
    *target = (Target){0};
    if (version) {
        Version *shadow = spec->predicts ? model_shadow_of(model, version) : NULL;
        target->version = version_retain(version);
        target->shadow = shadow ? version_retain(shadow) : NULL;
        target->takes_any_version = !spec_picks_version(spec);
    }
    bool may_fall_back = version && version->state == VERSION_FAILED && target->takes_any_version &&
                         !model->settings.rollout.has_default && repository->is_loading_on_demand;
    bool usable = may_fall_back || (version && target_complete(repository, target, failure));
    pthread_mutex_unlock(&repository->lock);
    return found ? usable : fail_unknown_model(failure, spec->name);
}

bool fail_unknown_model(Failure *failure, const char *name) {
    return fail(failure, STATUS_NOT_FOUND, "no model is named '%s'; GET /v1/models lists them", name);
}

void repository_await(Repository *repository, Waiter *waiter) {
    pthread_mutex_lock(&repository->lock);
    TAILQ_INSERT_TAIL(&repository->waiters, waiter, siblings);
    repository->rescan_wanted |= !waiter->target;
    pthread_cond_signal(&repository->wake);
    pthread_mutex_unlock(&repository->lock);
}

bool repository_withdraw(Repository *repository, const Waiter *waiter) {
    pthread_mutex_lock(&repository->lock);
    Waiter *listed = TAILQ_FIRST(&repository->waiters);
    while (listed && listed != waiter)
        listed = TAILQ_NEXT(listed, siblings);
    bool withdraws = listed && listed->target;
    if (withdraws)
        TAILQ_REMOVE(&repository->waiters, listed, siblings);
    pthread_mutex_unlock(&repository->lock);
    return withdraws;
}

void repository_rescan(Repository *repository) {
    pthread_mutex_lock(&repository->lock);
    repository->rescan_wanted = true;
    pthread_cond_signal(&repository->wake);
    pthread_mutex_unlock(&repository->lock);
}

bool repository_set_unloaded(Repository *repository, const char *name, bool unloaded) {
    bool found;
    pthread_mutex_lock(&repository->lock);
    size_t position = catalog_position(repository, name, &found);
    if (found)
        repository->models[position]->unloaded = unloaded;
    pthread_mutex_unlock(&repository->lock);
    return found;
}

size_t repository_visit(Repository *repository, const char *name,
                        void (*visit)(const Model *model, void *user), void *user) {
    bool found = false;
    pthread_mutex_lock(&repository->lock);
    size_t first = name ? catalog_position(repository, name, &found) : 0;
    size_t count = name ? found : repository->model_count;
    for (size_t i = first; i < first + count; i++)
        visit(repository->models[i], user);
    pthread_mutex_unlock(&repository->lock);
    return count;
}
