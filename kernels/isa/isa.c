#include "kernels/isa/isa.h"

Isa isa_active = ISA_generic;

#define DESCRIBE(unused, name, vectors, features) {#name, features},
static const struct {
    const char *name;
    unsigned features;
} sets[] = {EACH_ISA(DESCRIBE, 0)};

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

#define FLUSH_DENORMALS 0x8040UL /* MXCSR: flush to zero, denormals are zero */

static bool reports_avx_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
}

static unsigned cpu_features(void) {
#define HAS(feature) __builtin_cpu_supports(feature)
    return (HAS("avx2") && HAS("fma") && HAS("bmi2") ? FEATURE_AVX2 : 0) |
           (reports_avx_vnni() ? FEATURE_AVX_VNNI : 0) |
           (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") ? FEATURE_AVX512 : 0) |
           (HAS("avx512vnni") ? FEATURE_AVX512_VNNI : 0);
}

FloatMode float_mode_get(void) {
    return _mm_getcsr();
}

void float_mode_set(FloatMode mode) {
    _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

#define FLUSH_DENORMALS (1UL << 24) /* FPCR.FZ */

static unsigned cpu_features(void) {
    return FEATURE_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FEATURE_NEON_DOT : 0);
}

FloatMode float_mode_get(void) {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void float_mode_set(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#else

#define FLUSH_DENORMALS 0UL

static unsigned cpu_features(void) {
    return 0;
}

FloatMode float_mode_get(void) {
    return 0;
}

void float_mode_set(FloatMode mode) {
    (void)mode;
}

#endif

const char *isa_name(Isa isa) {
    return sets[isa].name;
}

unsigned isa_features(Isa isa) {
    return sets[isa].features;
}

bool isa_supported(Isa isa) {
    return !(isa_features(isa) & ~cpu_features());
}

FloatMode float_mode_with_flush(FloatMode mode, bool flush_denormals) {
    return flush_denormals ? mode | FLUSH_DENORMALS : mode & ~FLUSH_DENORMALS;
}
