/* What the headers of AVX2 and AVX-512 share. */
#ifndef KERNELS_ISA_X86_H
#define KERNELS_ISA_X86_H

#ifdef SIMD_PORTABLE
/* The tests supply the intrinsics in plain C, on a CPU that lacks the instructions. */
#define IN_PLACE(instruction, sum, a, b, portable) sum = portable
#define IN_REGISTER(v) (void)(v)
#else
#include <immintrin.h>

/* Updates `sum` with an instruction that accumulates. Given the intrinsic, `portable`, the compiler copies
 * sums between registers, and spills them when few are free. */
#define IN_PLACE(instruction, sum, a, b, portable) \
    __asm__(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#endif

INLINE Vec vec_in_register(Vec v) {
    IN_REGISTER(v);
    return v;
}

INLINE VecI ints_accumulate(VecI sum, VecI term) {
    IN_PLACE("vpaddd", sum, sum, term, sum + term);
    return sum;
}

INLINE VecI ints_in_register(VecI v) {
    IN_REGISTER(v);
    return v;
}

#endif
