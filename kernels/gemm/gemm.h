/* The GEMM router: every floating-point matrix product of the engine ends in one of these calls.
 * Matrices are row-major, strides are in elements, any size may be 0, and all work is on the calling thread.
 * Sizes and strides are at most GEMM_MAX_SIZE, which callers check. */
#ifndef KERNELS_GEMM_GEMM_H
#define KERNELS_GEMM_GEMM_H

#include "kernels/gemm/route.h"
#include "kernels/vector/vector.h"

#include <stdint.h>

#define GEMM_MAX_SIZE ((size_t)INT32_MAX)

typedef struct {
    const void *data;
    size_t stride;   /* between rows as stored */
    bool transposed; /* stored as the transpose of the operand */
} Matrix;

/* c[m, n] = alpha a[m, k] b[k, n] + beta c. With beta 0, c is not read. */
typedef struct {
    size_t m, n, k;
    Matrix a, b;
    void *c;
    size_t c_stride;
    double alpha, beta;
    bool is_double;
} Gemm;

/* The general product, through OpenBLAS. */
void gemm(const Gemm *g);

/* A float right-hand side [k, n], laid out once for many products on one route. */
typedef struct {
    GemmRoute route;
    size_t k, n;
    float *data;
} PackedMatrix;

/* How many floats `data` must hold, aligned to 64 bytes. */
size_t gemm_packed_count(GemmRoute route, size_t k, size_t n);
/* Fills packed->data from `b`. The caller has set all four fields. */
void gemm_pack(const PackedMatrix *packed, Matrix b);

/* What happens to a product before it is stored: c = activation(product + bias + residual). */
typedef struct {
    const float *bias;     /* [n], or NULL */
    const float *residual; /* laid out like c, and may be c itself; or NULL */
    Activation activation;
} Epilogue;

/* c[m, n] = epilogue(a[m, k] b) */
typedef struct {
    size_t m;
    const float *a;
    size_t a_stride;
    const PackedMatrix *b;
    float *c;
    size_t c_stride;
    Epilogue epilogue;
    /* In place of `a`, on the packed route only: each row as `pieces` pointers to equal parts of it. This is
     * how a convolution reads its windows without copying them. */
    const float *const *a_pieces;
    size_t pieces;
} PackedGemm;

/* A part of c. Its first column is a multiple of gemm_column_step(). */
typedef struct {
    size_t row, rows, column, columns;
} GemmBlock;

size_t gemm_column_step(void);
/* Blocks are fastest with a multiple of this many rows. */
size_t gemm_row_step(void);
void gemm_packed_block(const PackedGemm *product, GemmBlock block);

static inline void gemm_packed(const PackedGemm *product) {
    gemm_packed_block(product, (GemmBlock){0, product->m, 0, product->b->n});
}

#endif
