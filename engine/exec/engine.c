/* Start-up: the instruction set, the GEMM route, OpenBLAS and the pool. */
#include "engine/exec/engine.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/system.h"
#include "kernels/gemm/blas.h"
#include "kernels/quant/integer_gemm.h"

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

static Status choose_isa(const char *name, Isa *isa) {
    *isa = isa_best();
    if (*isa == ISA_AVX512VNNI && !vnni_self_check())
        *isa = ISA_AVX512;
    if (is_auto(name))
        return OK;
    for (*isa = ISA_GENERIC; *isa < ISA_COUNT; ++*isa)
        if (strcmp(name, isa_name(*isa)) == 0)
            return isa_supported(*isa)
                       ? OK
                       : unsupported("this CPU has no %s; its best is %s", name, isa_name(isa_best()));
    return invalid_input("isa is '%s' and must be auto, generic, avx2, avx512 or avx512vnni", name);
}

static Status activate_isa(Isa isa) {
    if (engine_count)
        return isa == isa_active
                   ? OK
                   : invalid_input("another engine in this process uses isa %s", isa_name(isa_active));
    isa_active = isa;
    const char *problem = blas_start(isa);
    return problem ? unsupported("%s", problem) : OK;
}

static Status configure(onnxd_engine *engine, const onnxd_engine_options *options, Isa *isa) {
    TRY(choose_isa(options->isa, isa));
    if (!is_auto(options->gemm) && strcmp(options->gemm, "openblas") != 0)
        return invalid_input("gemm is '%s' and must be auto or openblas", options->gemm);
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return invalid_input("threads is %d and must be from 0 to %d", options->threads, MOST_THREADS);
    engine->route = is_auto(options->gemm) && *isa != ISA_GENERIC ? GEMM_PACKED : GEMM_OPENBLAS;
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
    Isa isa;
    TRY(configure(&configured, options ? options : &(onnxd_engine_options){0}, &isa));
    onnxd_engine *engine;
    TRY(MEMORY_NEW(NULL, engine, 1));
    *engine = configured;
    pthread_mutex_lock(&process_lock);
    Status status = activate_isa(isa);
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
