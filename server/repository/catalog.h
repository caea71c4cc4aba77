/* The inside of the repository, shared by its files: repository.c answers other threads, selection.c finds
 * the version for a name, watcher.c is the thread that follows the disk, catalog.c takes in what a scan
 * found, and loader.c loads and unloads. */
#ifndef SERVER_REPOSITORY_CATALOG_H
#define SERVER_REPOSITORY_CATALOG_H

#include "server/repository/repository.h"
#include "server/repository/scan.h"

/* The settings of a model that has left the disk, kept in case its folder is being copied anew. */
typedef struct Departed {
    char *name;
    ModelSettings settings;
    int64_t time;
    struct Departed *next; /* the one that left before it */
} Departed;

TAILQ_HEAD(Waiters, Waiter);

struct Repository {
    const Settings *settings;
    onnxd_engine *engine;
    onnxd_budget *memory;
    size_t request_limit;
    size_t system_memory; /* finding it out takes longer than loading a small model */
    TaskOpener *open_task;
    Batching batching;
    size_t resident_limit; /* of lazily loaded models */

    pthread_mutex_t lock;
    pthread_cond_t wake;
    Model **models; /* in order of name */
    size_t model_count;
    struct Waiters waiters; /* oldest first */
    uint64_t use_clock;
    bool rescan_wanted;
    atomic_bool started, stopping;
    atomic_size_t shadowed_models;
    atomic_bool is_loading_on_demand; /* so a version that has just failed may have a lower one in a moment */
    atomic_bool unreadable;           /* the latest scan failed */

    pthread_t watcher;
    bool watching;
    Departed *departed;
    bool scan_is_stale; /* it went by a file name that the settings have since dropped */
    TextList notices;   /* those of the last scan, which have been logged */
};

/* Where the model of that name is, or would be. */
size_t catalog_position(const Repository *repository, const char *name, bool *found);
/* Scans the disk and records what is there. If that fails, nothing changes. A `patient` scan allows for
 * settings that are being written anew. */
Status catalog_scan(Repository *repository, bool patient);
/* Forgets the models that left before that time. */
void catalog_forget_departed(Repository *repository, int64_t time);
void catalog_remove_version(Repository *repository, Version *version);
void catalog_remove_model(Repository *repository, size_t position);

/* The latest good settings, which may not be in force yet. */
static inline const ModelSettings *model_latest_settings(const Model *model) {
    return model->has_next_settings ? &model->next_settings : &model->settings;
}

/* Of the files that the version is known to depend on. Never 0. */
uint64_t version_fingerprint(const Version *version);

/* Loads the version's file, and swaps it in if it is good. Returns false if the file changed meanwhile. */
bool loader_load(Repository *repository, Version *version);
/* Puts the version on standby, if its file is a whole model as far as a glance can tell. */
void loader_stand_by(Repository *repository, Version *version);
/* Enters a state that has no instance. `problem` may be NULL. */
void loader_unload(Repository *repository, Version *version, VersionState state, const char *problem);

/* selection.c, under the lock or on the watcher's thread. Each may return NULL. */
Version *model_default_version(const Model *model);
/* As model_select, but it splits the traffic. A share whose version does not serve goes to the default. */
Version *model_route(Model *model, const ModelSpec *spec, Failure *failure);
Version *model_shadow_of(const Model *model, const Version *answering);
/* The version that a request which named none would have been given, had it been known that its own fails. */
Version *model_substitute(const Model *model, const Version *failed);
void model_list_faults(const Model *model, Buffer *faults);

/* Under the lock: fills in the target's instance and batching, or says why there is none. */
bool target_complete(Repository *repository, Target *target, Failure *failure);
void *watcher_main(void *user); /* `user` is the repository */

#endif
