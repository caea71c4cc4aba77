/* One load of a model file: compiled, warmed up and checked. Immutable and reference-counted. */
#ifndef SERVER_REPOSITORY_INSTANCE_H
#define SERVER_REPOSITORY_INSTANCE_H

#include "config/model_settings.h"
#include "server/repository/classes.h"
#include "server/repository/label_files.h"

#include <stdatomic.h>

/* What --precision did. */
typedef struct {
    char text[400]; /* empty if it was not asked for */
    bool is_warning;
    bool passed_test_data; /* in float, which stands for the quantized model */
} PrecisionReport;

typedef struct {
    atomic_size_t references;
    onnxd_model *model;
    bool takes_any_row_count; /* its inputs could be joined along axis 0 */
    bool keeps_rows_apart;    /* and that would change no answer */
    bool unproven;            /* it has no test data, and its warm-up failed */
    onnxd_budget *memory; /* its own, since a worker may drop the last reference after the service is gone */
    size_t charged;       /* to it, besides what was allocated from it */
    size_t bytes;         /* of the model and its task together */

    /* What the model's folder makes of it besides plain tensors, or NULL. */
    const struct Task *task;
    void *task_state;
    void (*close_task)(void *state);
    char *task_problem; /* for clients: why the task, which may be NULL, cannot be done; or NULL */

    const struct FeatureSet *features; /* the columns that it takes of a table */
    OutputClasses classes;
    const ClassNames *class_names; /* per output, or NULL */
    PrecisionReport precision;
    Arena arena;
} Instance;

typedef struct TaskOpening TaskOpening;
typedef Status TaskOpener(TaskOpening *opening);

typedef struct {
    onnxd_engine *engine;
    onnxd_budget *memory;    /* pays for the model, and for its trial runs */
    size_t request_limit;    /* bytes for the warm-up */
    int64_t timeout;         /* nanoseconds for the warm-up and for each set of test data, or 0 */
    const atomic_bool *stop; /* gives up the test data once it is set */
    const Settings *settings;
    const ModelSettings *model_settings;
    TaskOpener *open_task;
    size_t test_limit; /* bytes for a set of test data */
    bool skips_trials; /* the test data and the warm-up */
} LoadOptions;

/* A model that has compiled, for a task to look at. An error from the task fails the load. */
struct TaskOpening {
    const ModelSource *source;
    const LoadOptions *options;
    onnxd_model *model;
    WatchList *files;           /* for watch_list_add, before each file that the task reads or looks for */
    Arena *arena;               /* lasts as long as the instance */
    struct ModelFolder *folder; /* does that for the usual files (tasks/common/folder.h) */

    /* From the task. `close` is called on a state that is set, also after an error. */
    const struct Task *task;
    void *state;
    void (*close)(void *state);
    const struct FeatureSet *features;
    size_t resident_bytes; /* besides the model's and the arena's, also where the arena's budget has paid */
    Status problem;        /* why it cannot be done, where the model should load all the same */
};

/* ONNXD_NO_MEMORY means that it may fit later. `files` gains what it reads, also when it fails. */
Status instance_load(const ModelSource *source, const LoadOptions *options, WatchList *files,
                     Instance **instance);
/* Fails if the instance answers none of the made-up inputs, while `witness` answers one of the same. */
Status instance_compare(const Instance *instance, const Instance *witness, const LoadOptions *options);
/* Whether its inputs could be joined along axis 0, and that would change no answer. */
bool model_keeps_rows_apart(const onnxd_model *model);
Instance *instance_retain(Instance *instance);
/* The last release gives the memory back to the system. */
void instance_release(Instance *instance);

#endif
