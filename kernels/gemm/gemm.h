/* Matrix products: every one of the engine ends in one of these calls.
 * Matrices are row-major, strides are in elements, any size may be 0, and all work is on the calling thread.
 * Sizes and strides are at most GEMM_MAX_SIZE, which callers check. */
#ifndef KERNELS_GEMM_GEMM_H
#define KERNELS_GEMM_GEMM_H

#include "kernels/gemm/route.h"
#include "kernels/vector/vector.h"

#include <stdint.h>

#define GEMM_MAX_SIZE ((size_t)INT32_MAX)
/* gemm_column_step() is at most this. */
#define GEMM_WIDEST_PANEL 64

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

/* ---- Packed right-hand sides ---- */

typedef enum {
    WEIGHTS_FLOAT,
    WEIGHTS_HALF,
    WEIGHTS_BFLOAT,
    WEIGHTS_BLOCKS, /* 2, 4 or 8 bits with a scale for each block of k: blocks.h */
    WEIGHTS_BYTES,  /* signed, for unsigned rows and exact sums: bytes.h */
} WeightFormat;

typedef struct {
    uint8_t bits;
    uint8_t zero_size; /* of a zero point: 1 for integers, 4 for floats, 0 if all are mid-range */
    uint16_t span;     /* how many of k have one scale: a power of two from 16 to 128 */
} BlockLayout;

/* A right-hand side [k, n], laid out once for many products on one route.
 *
 * It is cut into panels of gemm_column_step() columns, each stored in the order of k. The last is only as
 * wide as it must be, in whole vectors. The exception is floats on the OpenBLAS route, which are plain [k,
 * n], the form that its small-matrix kernels take without copying. */
typedef struct {
    GemmRoute route;
    size_t k, n;
    void *data; /* aligned to 64 bytes */
    WeightFormat format;
    BlockLayout blocks;
    void *last_panel; /* a narrow one that does not follow the others, or NULL */
} PackedMatrix;

/* How many bytes `data` must hold. Bytes have a function of their own. */
size_t gemm_packed_size(const PackedMatrix *packed);
/* The same in floats, for a matrix of floats. */
size_t gemm_packed_count(GemmRoute route, size_t k, size_t n);

/* These are for the three formats that are floating-point numbers, and `b` holds such numbers. */

/* Fills packed->data from `b`. */
void gemm_pack(const PackedMatrix *packed, Matrix b);
/* The inverse, bit for bit. */
void gemm_unpack(const PackedMatrix *packed, Matrix b);
/* The columns from `first`, a multiple of gemm_column_step(), as a matrix of their own. A plain one only
 * whole. */
PackedMatrix gemm_columns(const PackedMatrix *packed, size_t first, size_t count);
/* From dense [rows, columns] to [columns, rows], for elements of 2 or 4 bytes. */
void gemm_transpose(size_t size, const void *source, void *target, size_t rows, size_t columns);

static inline bool gemm_is_plain(const PackedMatrix *packed) {
    return packed->route == GEMM_OPENBLAS && packed->format == WEIGHTS_FLOAT;
}

/* ---- Products with them ---- */

/* What happens to a product before it is stored: c = activation(product * scale + bias + residual). */
typedef struct {
    const float *bias;     /* [n], or NULL */
    const float *residual; /* laid out like c, and may be c itself; or NULL */
    Activation activation;
    const float *scale; /* [n], or NULL */
} Epilogue;

/* The same for a part of c, which begins at that column and that element. */
static inline Epilogue epilogue_from(Epilogue whole, size_t column, size_t element) {
    return (Epilogue){whole.bias ? whole.bias + column : NULL,
                      whole.residual ? whole.residual + element : NULL, whole.activation,
                      whole.scale ? whole.scale + column : NULL};
}

/* c[m, n] = epilogue(a[m, k] b). Both are floats, unless the format's header says otherwise. */
typedef struct {
    size_t m;
    const void *a;
    size_t a_stride;
    const PackedMatrix *b;
    void *c;
    size_t c_stride;
    Epilogue epilogue;
    /* In place of `a`, except on the way to OpenBLAS: each row as `pieces` pointers to equal parts of it.
     * This is how a convolution reads its windows without copying them. */
    const void *const *a_pieces;
    size_t pieces;
    const struct IntegerTerms *integers; /* for WEIGHTS_BYTES */
    bool rounded_rows;                   /* for WEIGHTS_BLOCKS: `a` is what gemm_round_row made */
    /* Each row's result has the same bits whatever other rows there are and however the product is cut into
     * blocks. It costs speed only for one or two rows, and OpenBLAS cannot promise it. */
    bool steady;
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
