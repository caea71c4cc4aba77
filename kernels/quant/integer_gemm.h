/* Products of 8-bit matrices. The 32-bit sums are exact, and so equal, on every instruction set.
 *
 * The left side is unsigned and the right side signed, as VNNI wants them. An operand of the other kind has
 * its top bit flipped, which moves it and its zero point by 128 and leaves their difference alone. */
#ifndef KERNELS_QUANT_INTEGER_GEMM_H
#define KERNELS_QUANT_INTEGER_GEMM_H

#include "kernels/gemm/gemm.h"
#include "kernels/isa/arithmetic.h"

#define INTEGER_MAX_PANEL 64

/* Element (row, column) is at row * row_step + column * column_step. */
typedef struct {
    const void *data;
    size_t row_step, column_step;
} Strided;

/* A right-hand side [k, n] in panels of columns, each with four consecutive k side by side. */
typedef struct {
    size_t k, n;
    int32_t *quads; /* integer_quad_count(k, n) of them */
    int32_t *sums;  /* of each column; integer_padded_columns(n) of them */
} PackedIntegers;

typedef enum { RESULT_INT32, RESULT_FLOAT, RESULT_UINT8, RESULT_INT8 } IntegerResult;

/* sum  = (a - a_zero)(b - b_zero) + addend             RESULT_INT32
 * real = sum * a_scale * b_scale
 * activation(real + bias)                              RESULT_FLOAT
 * saturate(round(real) + c_zero)                       RESULT_UINT8, RESULT_INT8 */
typedef struct {
    const uint8_t *a; /* dense, [m, k] */
    const PackedIntegers *b;
    const int32_t *a_zero, *a_sums; /* [m]; the sums of the rows are read only with b_zero */
    const int32_t *b_zero;          /* [n], or NULL for zeros */
    Strided addend;                 /* int32, with a column step of 0 or 1; or no data */
    const float *a_scale, *b_scale; /* [m] and [n]; either may be NULL */
    const float *bias;              /* [n], or NULL */
    Activation activation;
    int32_t c_zero;
    IntegerResult result;
    void *c;
    size_t c_stride;
} IntegerGemm;

typedef struct {
    size_t panel; /* columns; a block of `multiply` starts at a multiple of it */
    /* Fills the memory of `packed` from bytes. */
    void (*pack)(const PackedIntegers *packed, Strided b, bool is_unsigned);
    int32_t (*sum)(const uint8_t *row, size_t count);
    void (*multiply)(const IntegerGemm *product, GemmBlock block);
} IntegerKernels;

ISA_TABLE(IntegerKernels, integer_kernels)

static inline size_t integer_padded_columns(size_t n) {
    return ROUND_UP(n, integer_kernels()->panel);
}

static inline size_t integer_quad_count(size_t k, size_t n) {
    return CEIL_DIV(k, 4) * integer_padded_columns(n);
}

/* Whether the VNNI kernel gives the sums of a plain loop, on values that would saturate 16 bits.
 * Only for a CPU that reports VNNI. It neither reads nor changes isa_active. */
bool vnni_self_check(void);

#ifdef __x86_64__
/* What integer_kernels_avx512.multiply calls under ISA_AVX512VNNI. */
void integer_multiply_vnni(const IntegerGemm *product, GemmBlock block);
#endif

#endif
