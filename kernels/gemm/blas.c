/* OpenBLAS starts its threads and picks its kernels before main, from variables that are too late to set by
 * then; and before 0.3.25 it falls back to SSE3 on CPUs newer than itself. Builds for several CPUs export
 * calls that redo both, which are looked up by name because no header declares them. */
#include "kernels/gemm/blas.h"

#include "kernels/isa/arithmetic.h"

#include <cblas.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CALLERS 64

static atomic_int callers;

void blas_acquire(void) {
    while (atomic_fetch_add_explicit(&callers, 1, memory_order_relaxed) >= MOST_CALLERS) {
        blas_release();
        sched_yield();
    }
}

void blas_release(void) {
    atomic_fetch_sub_explicit(&callers, 1, memory_order_relaxed);
}

const char *blas_core_name(void) {
    return openblas_get_corename();
}

static void call_by_name(const char *name) {
    void (*function)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, name);
    if (function)
        function();
}

static void choose_core(Isa isa) {
#ifdef __x86_64__
    const unsigned features = isa_features(isa);
    const char *core = features & FEATURE_AVX512 ? "SkylakeX"
                       : features & FEATURE_AVX2 ? "Haswell"
                                                 : "Prescott";
    /* On a CPU without AVX2, OpenBLAS's own choice is the best. */
    if (!isa_supported(ISA_avx2) || strcmp(blas_core_name(), core) == 0)
        return;
    setenv("OPENBLAS_CORETYPE", core, 1);
    call_by_name("gotoblas_dynamic_quit");
    call_by_name("gotoblas_dynamic_init");
#else
    (void)isa;
#endif
}

/* Small integers, so that the sums are exact. */
static bool multiplies_correctly(void) {
    enum { SIZE = 19 };
    float a[SIZE * SIZE], c[SIZE * SIZE];
    for (int i = 0; i < SIZE * SIZE; i++)
        a[i] = (float)(i % 7 - 3);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, SIZE, SIZE, SIZE, 1, a, SIZE, a, SIZE, 0, c, SIZE);
    for (int i = 0; i < SIZE * SIZE; i++) {
        float sum = 0;
        for (int k = 0; k < SIZE; k++)
            sum += a[i / SIZE * SIZE + k] * a[i % SIZE * SIZE + k];
        if (sum != c[i])
            return false;
    }
    return true;
}

const char *blas_start(Isa isa) {
    if (openblas_get_parallel() != OPENBLAS_THREAD)
        return "this is not the pthread flavour of OpenBLAS, the only one that is safe to call from several "
               "threads: install libopenblas0-pthread";
    if (openblas_get_num_threads() > 1) {
        openblas_set_num_threads(1);
        call_by_name("blas_thread_shutdown_");
    }
    choose_core(isa);
    return multiplies_correctly() ? NULL : "OpenBLAS computes a wrong product on this CPU";
}
