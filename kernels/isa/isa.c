#include "kernels/isa/isa.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

Isa isa_active = ISA_GENERIC;

const char *isa_name(Isa isa) {
    static const char *const names[ISA_COUNT] = {"generic", "avx2", "avx512", "avx512vnni"};
    return names[isa];
}

bool isa_supported(Isa isa) {
    return isa <= isa_best();
}

FloatMode float_mode_with_flush(FloatMode mode, bool flush_denormals) {
#if defined(__x86_64__)
    const FloatMode flush = 0x8040; /* MXCSR: flush to zero, denormals are zero */
#elif defined(__aarch64__)
    const FloatMode flush = 1UL << 24; /* FPCR.FZ */
#else
    const FloatMode flush = 0;
#endif
    return flush_denormals ? mode | flush : mode & ~flush;
}

#ifdef __x86_64__

Isa isa_best(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return ISA_GENERIC;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return ISA_AVX2;
    return __builtin_cpu_supports("avx512vnni") ? ISA_AVX512VNNI : ISA_AVX512;
}

FloatMode float_mode_get(void) {
    return _mm_getcsr();
}

void float_mode_set(FloatMode mode) {
    _mm_setcsr((unsigned)mode);
}

#else

Isa isa_best(void) {
    return ISA_GENERIC;
}

FloatMode float_mode_get(void) {
    FloatMode mode = 0;
#ifdef __aarch64__
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

void float_mode_set(FloatMode mode) {
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
    (void)mode;
}

#endif
