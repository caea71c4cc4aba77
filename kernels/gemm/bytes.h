/* WEIGHTS_BYTES: products of 8-bit matrices. The 32-bit sums are exact, and so equal, on every instruction
 * set.
 *
 * The left side is unsigned and the right side signed. An operand of the other kind has its top bit flipped,
 * which moves it and its zero point by 128 and leaves their difference alone. The pieces of a row, if it is
 * in pieces, have a multiple of four bytes. */
#ifndef KERNELS_GEMM_BYTES_H
#define KERNELS_GEMM_BYTES_H

#include "kernels/gemm/gemm.h"
#include "kernels/quant/quantize.h"

/* Element (row, column) is at row * row_step + column * column_step. */
typedef struct {
    const void *data;
    size_t row_step, column_step;
} Strided;

/* How many bytes the packed form of `b` takes. With no `b.data`, the most that any can. */
size_t gemm_bytes_size(size_t k, size_t n, Strided b, bool is_unsigned);
void gemm_pack_bytes(const PackedMatrix *packed, Strided b, bool is_unsigned);
int32_t gemm_sum_bytes(const uint8_t *row, size_t count);

typedef enum { RESULT_FLOAT, RESULT_INT32, RESULT_UINT8, RESULT_INT8 } IntegerResult;

/* sum  = (a - a_zero)(b - b_zero) + addend        RESULT_INT32
 * real = epilogue(sum * a_scale)                  RESULT_FLOAT
 * saturate(round(real) + c_zero)                  RESULT_UINT8, RESULT_INT8: only a clip, and no float
 * residual */
typedef struct IntegerTerms {
    int32_t a_zero;
    const int32_t *a_zeros; /* [m], added to `a_zero`; or NULL */
    const int32_t *b_zeros; /* [n], or NULL for zeros */
    const int32_t *a_sums;  /* [m]: of the rows' bytes, read only with `b_zeros` */
    Strided addend;         /* int32, with a column step of 0 or 1; or no data */
    const float *a_scales;  /* [m], or NULL */
    int32_t c_zero;
    IntegerResult result;
    /* For RESULT_UINT8, or NULL: the result is the `a` of `sum`, and these bytes are its `b`. They are laid
     * out like c, and may be c itself. */
    const uint8_t *residual;
    const ByteBinary *sum;
} IntegerTerms;

/* Whether the active instruction set gives the sums of a plain loop, on values that would saturate 16 bits.
 * Hypervisors and emulators have been known to report instructions that they get wrong. */
bool gemm_self_check(void);

#endif
