/* The engine and its compiled models, as the rest of the library sees them. */
#ifndef ENGINE_EXEC_ENGINE_H
#define ENGINE_EXEC_ENGINE_H

#include "engine/op/running.h"
#include "engine/runtime/pool.h"
#include "engine/weights/store.h"

struct onnxd_engine {
    Pool *pool;
    int threads;
    onnxd_text threads_reason;
    GemmRoute route;
    bool optimize;
    size_t system_memory;
    int64_t passes_ns; /* for optimizing one model */
};

struct onnxd_model {
    atomic_size_t references;
    onnxd_engine *engine;
    onnxd_lane *lane;
    Arena arena;
    onnxd_signature signature;
    Graph *graph; /* with every default as a constant */
    /* Only where inputs have defaults: the graph that takes all inputs, and each input's default or NULL. */
    Graph *overridable;
    StoredDefault **defaults;
    const char *batching_obstacle;
    Table metadata; /* of texts */
    size_t memory;
};

#endif
