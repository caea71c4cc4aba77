/* The models being served, kept in step with the disk by a thread of its own.
 *
 * Only that thread changes models and versions, and it holds the repository's lock to do so. Others see
 * them under the lock (repository_visit) or through a Target, whose references keep the version and its
 * loaded model alive after they have been replaced. */
#ifndef SERVER_REPOSITORY_REPOSITORY_H
#define SERVER_REPOSITORY_REPOSITORY_H

#include "config/model_settings.h"
#include "server/base/metrics.h"
#include "server/repository/instance.h"
#include "server/repository/queue.h"

#include <sys/queue.h>

typedef enum {
    VERSION_PENDING, /* found, and not yet tried */
    VERSION_SERVING,
    VERSION_STANDBY, /* loads on its next request */
    VERSION_FAILED,
    VERSION_EXCLUDED, /* by the model's version policy, or because the model is unloaded */
} VersionState;

typedef struct Version {
    atomic_size_t references;
    int64_t number;
    Queue queue;
    Metrics metrics;

    /* Under the repository's lock. */
    struct Version *next; /* the next lower one */
    struct Model *model;  /* NULL once it is gone from the disk */
    VersionState state;
    Instance *instance; /* while it is serving */
    char *problem;      /* for clients: why the latest load failed or waits; an earlier one may be serving */
    uint64_t last_used;
    atomic_bool held_back;   /* it came with a roll-out that is not in force yet, so it is no default */
    const struct Task *task; /* of the latest instance, also after that has left memory; or NULL */

    /* The watcher's own. */
    ModelSource source;
    WatchList files;      /* of the latest load */
    uint64_t seen, tried; /* fingerprints: of the latest scan, and of the latest load or 0 */
    uint64_t unproven;    /* and of the files when they last failed their own warm-up */
    int64_t seen_since;
    int64_t refused_at;     /* 0, or when it last did not fit */
    size_t used_at_refusal; /* the memory that was then taken by all else */
    bool settled;           /* the last two scans agree */
    bool eligible;          /* on the disk, and allowed by the policy */
    int scans_missing;
} Version;

typedef struct Model {
    char *name;
    Version *versions; /* highest first */
    ModelSettings settings;
    char *settings_problem;
    char *faults;         /* which of its labels and roll-out keys point at nothing that serves; or NULL */
    uint64_t draws;       /* for the shares */
    atomic_bool unloaded; /* by request; any thread may set it */

    /* The watcher's own. */
    ModelSettings next_settings; /* take effect once the versions that they name have loaded */
    bool has_next_settings, settings_known, settings_refused;
    uint64_t settings_fingerprint;
    int64_t omission_since; /* 0, or since when the files lack something that the settings have */
} Model;

enum { ANY_VERSION = -1, LONGEST_ROUTING_KEY = 1024 /* more is ignored */ };

typedef struct {
    const char *name;
    int64_t version;
    const char *label; /* or NULL */
    /* For the shares of traffic: requests with one key get one version, and of the others only predictions
     * are split. */
    const char *routing_key;
    bool predicts;
} ModelSpec;

static inline bool spec_picks_version(const ModelSpec *spec) {
    return spec->version != ANY_VERSION || spec->label;
}

/* What a request is served by. */
typedef struct {
    Version *version;
    Instance *instance;     /* NULL for a version on standby, until repository_await has loaded it */
    int64_t batch_rows;     /* most rows in a merged batch; 0 if requests stay apart */
    bool never_merges;      /* because the settings say so, and not for want of a proof */
    bool takes_any_version; /* so repository_await may turn to another, if this does not load */
    Version *passed_over;   /* then the first, in whose queue the request has its place */
    Version *shadow;        /* or NULL: another that should run a prediction too */
} Target;

typedef struct Waiter {
    Target *target;                       /* to load; or NULL, to wait for a scan of the disk */
    Failure *failure;                     /* set if the target does not load */
    void (*ready)(struct Waiter *waiter); /* called once, on the watcher's thread */
    const char *invited;                  /* or NULL: a model to let into service after that scan */
    bool is_due;                          /* it came before the watcher's present round */
    TAILQ_ENTRY(Waiter) siblings;
} Waiter;

typedef struct Repository Repository;

/* Finds the models, and loads none yet. They are charged to `memory`, and `request_limit` bounds a warm-up.
 */
Status repository_new(const Settings *settings, onnxd_engine *engine, onnxd_budget *memory,
                      size_t request_limit, TaskOpener *open_task, Repository **repository);
Status repository_start(Repository *repository);
/* When nobody waits any more. */
void repository_free(Repository *repository);

/* Whether every model found at the start has been tried. */
bool repository_has_started(Repository *repository);
/* Whether any model takes requests. */
bool repository_can_answer(Repository *repository);
bool repository_has_shadows(const Repository *repository);
/* Release the target afterwards, also when it fails: it then names the version if there is one. */
bool repository_resolve(Repository *repository, const ModelSpec *spec, Target *target, Failure *failure);
bool fail_unknown_model(Failure *failure, const char *name);
void target_release(Target *target);
void repository_await(Repository *repository, Waiter *waiter);
/* True if it was waiting for a load. Then it gets no call. */
bool repository_withdraw(Repository *repository, const Waiter *waiter);
/* Looks at the disk soon, and tries again what had failed. */
void repository_rescan(Repository *repository);
/* Keeps a model out of service, or lets it back in, from the next scan on. False if it is unknown. */
bool repository_set_unloaded(Repository *repository, const char *name, bool unloaded);
/* Shows one model, or all in order of name, under the lock. Returns how many it showed. `visit` must pass no
 * checkpoint. */
size_t repository_visit(Repository *repository, const char *name,
                        void (*visit)(const Model *model, void *user), void *user);

/* Within a visit: the version that a spec names, or else the default. */
Version *model_select(const Model *model, const ModelSpec *spec, Failure *failure);
/* The same, but a model that lacks its default gives NULL without a failure. */
Version *model_select_for_status(const Model *model, const ModelSpec *spec, Failure *failure);
/* Within a visit: its part, from 0 to 1, of the predictions that name no version. */
double version_share(const Version *version);

static inline bool version_is_usable(const Version *version) {
    return version->state == VERSION_SERVING || version->state == VERSION_STANDBY;
}

/* Whether any of its versions is. */
bool model_is_usable(const Model *model);
/* NULL without memory. */
Version *version_new(int64_t number);
Version *version_retain(Version *version);
void version_release(Version *version);

#endif
