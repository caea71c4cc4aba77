/* Start-up: the instruction set, the GEMM route, OpenBLAS and the pool. */
#include "engine/exec/engine.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/system.h"
#include "kernels/gemm/blas.h"
#include "kernels/gemm/bytes.h"

#include <pthread.h>
#include <stdio.h>

#define PASSES_NS 60000000000
#define MOST_THREADS 1024
#define MOST_IDLE_BYTES ((size_t)1 << 30)

/* The instruction set is the whole process's, so engines that exist together must agree on it. */
static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t engine_count;

static bool is_auto(const char *option) {
    return !option || strcmp(option, "auto") == 0;
}

static Status find_isa(const char *name, Isa *isa) {
    char names[128] = "auto";
    for (*isa = ISA_generic; *isa < ISA_COUNT; ++*isa) {
        if (strcmp(name, isa_name(*isa)) == 0)
            return isa_supported(*isa) ? OK : unsupported("this CPU has no %s", name);
        snprintf(names + strlen(names), sizeof names - strlen(names), ", %s", isa_name(*isa));
    }
    return invalid_input("isa is '%s' and must be one of: %s", name, names);
}

/* Of the sets from `best` down to `least`, activates the first that works. */
static Status activate_working_isa(Isa best, Isa least) {
    for (int isa = (int)best; isa >= (int)least; isa--) {
        isa_active = (Isa)isa;
        if (isa_supported(isa_active) && gemm_self_check())
            return OK;
    }
    isa_active = ISA_generic;
    return unsupported("this CPU reports %s but computes wrong sums with it", isa_name(least));
}

/* Under the process's lock. */
static Status activate_isa(const char *name) {
    Isa best = ISA_COUNT - 1;
    if (!is_auto(name))
        TRY(find_isa(name, &best));
    if (engine_count)
        return is_auto(name) || best == isa_active
                   ? OK
                   : invalid_input("another engine in this process uses isa %s", isa_name(isa_active));
    TRY(activate_working_isa(best, is_auto(name) ? ISA_generic : best));
    const char *problem = blas_start(isa_active);
    return problem ? unsupported("%s", problem) : OK;
}

static Status configure(onnxd_engine *engine, const onnxd_engine_options *options) {
    if (!is_auto(options->gemm) && strcmp(options->gemm, "openblas") != 0)
        return invalid_input("gemm is '%s' and must be auto or openblas", options->gemm);
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return invalid_input("threads is %d and must be from 0 to %d", options->threads, MOST_THREADS);
    engine->optimize = !options->no_optimize;
    engine->threads = options->threads;
    snprintf(engine->threads_reason.text, sizeof engine->threads_reason.text, "as configured");
    if (!engine->threads)
        engine->threads = system_threads(cgroup_limits(""), &engine->threads_reason);
    engine->system_memory = onnxd_system_memory();
    engine->passes_ns = PASSES_NS;
    memory_set_idle_limit(MIN(engine->system_memory / 16, MOST_IDLE_BYTES));
    return OK;
}

onnxd_error *onnxd_engine_new(const onnxd_engine_options *options, onnxd_engine **result) {
    *result = NULL;
    onnxd_engine configured = {0};
    options = options ? options : &(onnxd_engine_options){0};
    TRY(configure(&configured, options));
    onnxd_engine *engine;
    TRY(MEMORY_NEW(NULL, engine, 1));
    *engine = configured;
    pthread_mutex_lock(&process_lock);
    Status status = activate_isa(options->isa);
    engine->route = is_auto(options->gemm) && isa_active != ISA_generic ? GEMM_PACKED : GEMM_OPENBLAS;
    engine_count++;
    pthread_mutex_unlock(&process_lock);
    if (status || (status = pool_new(engine->threads, &engine->pool))) {
        onnxd_engine_free(engine);
        return status;
    }
    *result = engine;
    return OK;
}

void onnxd_engine_free(onnxd_engine *engine) {
    if (!engine)
        return;
    pool_free(engine->pool);
    onnxd_free(engine);
    pthread_mutex_lock(&process_lock);
    if (--engine_count == 0)
        onnxd_memory_trim();
    pthread_mutex_unlock(&process_lock);
}

onnxd_engine_info onnxd_engine_describe(const onnxd_engine *engine) {
    return (onnxd_engine_info){engine->threads, engine->threads_reason.text, isa_name(isa_active),
                               engine->route == GEMM_PACKED ? "packed" : "openblas", blas_core_name()};
}

onnxd_error *onnxd_lane_new(onnxd_engine *engine, onnxd_lane **lane) {
    return pool_new_lane(engine->pool, lane);
}
