/* One load of a model file: compiled, warmed up and checked. Immutable and reference-counted. */
#ifndef SERVER_REPOSITORY_INSTANCE_H
#define SERVER_REPOSITORY_INSTANCE_H

#include "server/repository/fingerprint.h"

#include <stdatomic.h>

typedef struct {
    atomic_size_t references;
    onnxd_model *model;
    bool takes_any_row_count; /* its inputs could be joined along axis 0 */
    bool keeps_rows_apart;    /* and that would change no answer */
    bool unproven;            /* it has no test data, and its warm-up failed */
    onnxd_budget *memory; /* its own, since a worker may drop the last reference after the service is gone */
    size_t charged;
} Instance;

typedef struct {
    onnxd_engine *engine;
    onnxd_budget *memory;    /* pays for the model, and for its trial runs */
    size_t request_limit;    /* bytes for the warm-up */
    int64_t timeout;         /* nanoseconds for the warm-up and for each set of test data, or 0 */
    double tolerance;        /* 0 for the default */
    const atomic_bool *stop; /* gives up the test data once it is set */
} LoadOptions;

/* ONNXD_NO_MEMORY means that it may fit later. `files` gains what it reads, also when it fails. */
Status instance_load(const Source *source, const LoadOptions *options, WatchList *files, Instance **instance);
/* Fails if the instance answers none of the made-up inputs, while `witness` answers one of the same. */
Status instance_compare(const Instance *instance, const Instance *witness, const LoadOptions *options);
Instance *instance_retain(Instance *instance);
/* The last release gives the memory back to the system. */
void instance_release(Instance *instance);

#endif
