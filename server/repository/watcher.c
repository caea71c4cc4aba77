/* The thread that brings the served models in line with the disk: new versions are loaded first, and old
 * ones are retired last. */
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/repository/catalog.h"

enum { SETTLE_MS = 200, REFUSAL_KEPT_SECONDS = 60 };

typedef struct {
    Repository *repository;
    bool patient;   /* a routine scan, which acts only on what two scans in a row have seen */
    bool unsettled; /* something was left for the next scan */
} Pass;

/* Lazy loading spares a version unless it takes over from a loaded one, which only a good file may do. */
static bool can_stand_by(const Repository *repository, const Version *version) {
    for (const Version *lower = version; lower; lower = lower->next)
        if (lower->instance)
            return false;
    return repository->settings->lazy_load;
}

/* Each try takes all free memory from the requests for a moment, so it is not made at every scan. */
static bool may_fit_now(const Repository *repository, const Version *version) {
    return version->refused_at && (onnxd_budget_used(repository->memory) + MIB <= version->used_at_refusal ||
                                   onnxd_now() - version->refused_at > REFUSAL_KEPT_SECONDS * NS_PER_SECOND);
}

/* Such a version waits while its model's settings are refused, since they may be meant to hold it back. */
static bool is_untried(const Version *version) {
    return !version->tried && (version->state == VERSION_PENDING || version->state == VERSION_FAILED);
}

/* Returns false while the version's files are changing. */
static bool refresh_version(const Pass *pass, Version *version) {
    Repository *repository = pass->repository;
    const Model *model = version->model;
    if (!model->settings_known || (model->settings_refused && is_untried(version))) {
        version->tried = 0;
        loader_unload(repository, version, VERSION_FAILED, model->settings_problem);
        return true;
    }
    if (version->tried == version->seen && (pass->patient || !version->problem) &&
        !may_fit_now(repository, version))
        return true;
    if (version->state == VERSION_STANDBY || can_stand_by(repository, version)) {
        loader_stand_by(repository, version);
        return true;
    }
    return (version->settled || !pass->patient) && !repository->stopping && loader_load(repository, version);
}

static void adopt_settings(Repository *repository, Model *model) {
    if (!model->has_next_settings)
        return;
    pthread_mutex_lock(&repository->lock);
    repository->shadowed_models +=
        model->next_settings.rollout.has_shadow - model->settings.rollout.has_shadow;
    model_settings_free(&model->settings);
    model->settings = model->next_settings;
    for (Version *version = model->versions; version; version = version->next)
        version->held_back = false;
    pthread_mutex_unlock(&repository->lock);
    model->next_settings = (ModelSettings){0};
    model->has_next_settings = false;
}

/* A version that arrives together with the roll-out that holds it back must take no traffic meanwhile. */
static void prepare_rollout(Repository *repository, Model *model) {
    if (!model->has_next_settings || !rollout_is_stated(&model->next_settings.rollout))
        return;
    if (!model_is_usable(model))
        adopt_settings(repository, model);
    for (Version *version = model->versions; model->has_next_settings && version; version = version->next)
        version->held_back = version->held_back || !version_is_usable(version);
}

static void report_faults(Repository *repository, Model *model) {
    Buffer faults = {0};
    if (!model->unloaded)
        model_list_faults(model, &faults);
    buffer_char(&faults, 0);
    if (!faults.error && strcmp(faults.data, model->faults ?: "") != 0) {
        if (*faults.data)
            log_message(LOG_WARNING, "in the settings of '%s', %s", model->name, faults.data);
        pthread_mutex_lock(&repository->lock);
        free(model->faults);
        model->faults = *faults.data ? strdup(faults.data) : NULL;
        pthread_mutex_unlock(&repository->lock);
    }
    buffer_free(&faults);
}

static void retire_versions(Pass *pass, Model *model, bool keep_working) {
    for (Version *version = model->versions, *next; version; version = next) {
        next = version->next;
        if (version->eligible || (keep_working && version->instance))
            continue;
        if (pass->patient && version->scans_missing == 1) { /* it may be about to be replaced */
            pass->unsettled = true;
            continue;
        }
        version->tried = 0;
        loader_unload(pass->repository, version, VERSION_EXCLUDED, NULL);
        if (version->scans_missing)
            catalog_remove_version(pass->repository, version);
    }
}

static void update_model(Pass *pass, Model *model) {
    prepare_rollout(pass->repository, model);
    const ModelSettings *settings = model_latest_settings(model);
    int64_t eligible = 0, usable = 0;
    bool settled = true, wanted = !model->unloaded;
    for (Version *version = model->versions; version; version = version->next) {
        version->eligible =
            wanted && !version->scans_missing && model_settings_allow(settings, version->number, usable);
        if (!version->eligible)
            continue;
        settled &= refresh_version(pass, version);
        pass->unsettled |= version->files.unfinished && version->problem && model->settings_known;
        bool is_shadow = rollout_is_shadow(&settings->rollout, version->number);
        eligible += !is_shadow;
        usable += version_is_usable(version) && !is_shadow;
    }
    pass->unsettled |= !settled || model->omission_since;
    if (!settled)
        return;
    adopt_settings(pass->repository, model);
    /* Where every successor is broken, what works goes on serving. */
    retire_versions(pass, model, eligible && !usable);
    if (model->versions &&
        (model->faults || model->settings.label_count || rollout_is_stated(&model->settings.rollout)))
        report_faults(pass->repository, model);
}

/* Returns whether to look again soon. */
static bool update_models(Repository *repository, bool patient) {
    Pass pass = {repository, patient};
    for (size_t i = 0; i < repository->model_count;) {
        update_model(&pass, repository->models[i]);
        if (repository->models[i]->versions)
            i++;
        else
            catalog_remove_model(repository, i);
    }
    return pass.unsettled;
}

static bool scan_and_update(Repository *repository, bool patient) {
    Status error = catalog_scan(repository, patient);
    onnxd_error_free(error);
    return !error && update_models(repository, patient);
}

/* A load is dropped if the files change under it. */
static void load_on_demand(Pass *pass, Version *version) {
    enum { MOST_TRIES = 4 };
    Repository *repository = pass->repository;
    repository->is_loading_on_demand = true;
    for (int tries = 0; tries < MOST_TRIES && version->model && version->state == VERSION_STANDBY; tries++)
        loader_load(repository, version);
    if (version->model && !version->instance)
        update_model(pass, version->model); /* the policy may now allow a lower one */
    repository->is_loading_on_demand = false;
}

/* Under the lock. The request keeps its place in the first one's queue. */
static void turn_to(Target *target, Version *substitute) {
    if (target->passed_over)
        version_release(target->version);
    else
        target->passed_over = target->version;
    target->version = version_retain(substitute);
}

/* One load serves all that wait for its version, also those that came meanwhile. The next may evict it. */
static void serve_version(Pass *pass, Version *version) {
    Repository *repository = pass->repository;
    const Model *model = version->model;
    load_on_demand(pass, version);
    Version *substitute = model && !version->instance ? model_substitute(model, version) : NULL;
    struct Waiters served = TAILQ_HEAD_INITIALIZER(served);
    pthread_mutex_lock(&repository->lock);
    for (Waiter *waiter = TAILQ_FIRST(&repository->waiters), *next; waiter; waiter = next) {
        Target *target = waiter->target;
        next = TAILQ_NEXT(waiter, siblings);
        if (!target || target->version != version)
            continue;
        if (substitute && target->takes_any_version) {
            turn_to(target, substitute);
            continue;
        }
        if (target_complete(repository, target, waiter->failure) && !target->instance)
            fail(waiter->failure, STATUS_UNAVAILABLE, "the model's files are changing; try again");
        TAILQ_REMOVE(&repository->waiters, waiter, siblings);
        TAILQ_INSERT_TAIL(&served, waiter, siblings);
    }
    pthread_mutex_unlock(&repository->lock);
    for (Waiter *waiter = TAILQ_FIRST(&served), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, siblings);
        waiter->ready(waiter);
    }
}

/* A model that only the scan has found could not be let in when it was asked for. */
static void invite(Repository *repository, const char *name) {
    bool found;
    size_t position = catalog_position(repository, name, &found);
    if (found && atomic_exchange(&repository->models[position]->unloaded, false))
        update_model(&(Pass){repository}, repository->models[position]);
}

/* False if none is due. One that waits for a load stays listed during it, so that it can be withdrawn. */
static bool serve_oldest(Pass *pass) {
    Repository *repository = pass->repository;
    pthread_mutex_lock(&repository->lock);
    Waiter *waiter = TAILQ_FIRST(&repository->waiters);
    bool is_due = waiter && waiter->is_due;
    Version *version = is_due && waiter->target ? version_retain(waiter->target->version) : NULL;
    if (is_due && !version)
        TAILQ_REMOVE(&repository->waiters, waiter, siblings);
    pthread_mutex_unlock(&repository->lock);
    if (version) {
        serve_version(pass, version);
        version_release(version);
    } else if (is_due) {
        if (waiter->invited)
            invite(repository, waiter->invited);
        waiter->ready(waiter);
    }
    return is_due;
}

/* Sleeps until there is work, and returns whether a scan was asked for. */
static bool await_work(Repository *repository, int64_t next_scan) {
    pthread_mutex_lock(&repository->lock);
    while (TAILQ_EMPTY(&repository->waiters) && !repository->rescan_wanted &&
           (!next_scan || onnxd_now() < next_scan))
        condition_wait_until(&repository->wake, &repository->lock, next_scan);
    for (Waiter *waiter = TAILQ_FIRST(&repository->waiters); waiter; waiter = TAILQ_NEXT(waiter, siblings))
        waiter->is_due = true;
    bool rescan = repository->rescan_wanted;
    repository->rescan_wanted = false;
    pthread_mutex_unlock(&repository->lock);
    return rescan;
}

static int64_t next_scan_time(const Repository *repository, bool soon) {
    int64_t interval = repository->settings->poll_ms;
    if (soon && (!interval || interval > SETTLE_MS))
        interval = SETTLE_MS;
    return interval ? onnxd_now() + interval * NS_PER_MS : 0;
}

void *watcher_main(void *user) {
    Repository *repository = user;
    int64_t next_scan = next_scan_time(repository, update_models(repository, false));
    repository->started = true;
    while (!repository->stopping) {
        bool rescan = await_work(repository, next_scan);
        if (!repository->stopping && (rescan || (next_scan && onnxd_now() >= next_scan)))
            next_scan = next_scan_time(repository, scan_and_update(repository, !rescan));
        Pass pass = {repository, true};
        while (serve_oldest(&pass))
            continue;
        int64_t soon = next_scan_time(repository, true);
        if (pass.unsettled && (!next_scan || soon < next_scan))
            next_scan = soon;
    }
    return NULL;
}
