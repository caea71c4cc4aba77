/* The router, and the OpenBLAS route. On that route a "packed" matrix is plain [k, n], the form that
 * OpenBLAS's small-matrix kernels take without copying. */
#include "kernels/gemm/gemm.h"

#include "kernels/gemm/blas.h"
#include "kernels/gemm/packed.h"
#include "kernels/isa/arithmetic.h"
#include "kernels/isa/sanitizer.h"

#include <cblas.h>
#include <string.h>

/* OpenBLAS wants a stride of at least the stored row's length even when there is one row or none. */
static int leading(Matrix matrix, size_t rows, size_t columns) {
    return (int)MAX(matrix.stride, MAX(matrix.transposed ? rows : columns, (size_t)1));
}

static enum CBLAS_TRANSPOSE transposition(bool transposed) {
    return transposed ? CblasTrans : CblasNoTrans;
}

/* OpenBLAS's GEMM would copy all of b for the one row. */
static void multiply_row(const Gemm *g) {
    const int rows = (int)(g->b.transposed ? g->n : g->k), columns = (int)(g->b.transposed ? g->k : g->n);
    if (g->beta == 0)
        memset(g->c, 0, g->n * sizeof(float));
    cblas_sgemv(CblasRowMajor, transposition(!g->b.transposed), rows, columns, (float)g->alpha, g->b.data,
                leading(g->b, g->k, g->n), g->a.data, g->a.transposed ? leading(g->a, 1, g->k) : 1,
                g->beta == 0 ? 1 : (float)g->beta, g->c, 1);
}

static void scale_only(const Gemm *g) {
    for (size_t row = 0; row < g->m; row++) {
        for (size_t at = row * g->c_stride; at < row * g->c_stride + g->n; at++) {
            if (g->is_double)
                ((double *)g->c)[at] = g->beta == 0 ? 0 : g->beta * ((double *)g->c)[at];
            else
                ((float *)g->c)[at] = g->beta == 0 ? 0 : (float)g->beta * ((float *)g->c)[at];
        }
    }
}

/* AddressSanitizer does not see into OpenBLAS, so it is shown both ends of each matrix. */
static void touch_ends(Matrix matrix, size_t rows, size_t columns, size_t size) {
    const size_t lines = matrix.transposed ? columns : rows, length = matrix.transposed ? rows : columns;
    const volatile char *bytes = matrix.data;
    (void)bytes[0];
    (void)bytes[((lines - 1) * leading(matrix, rows, columns) + length) * size - 1];
}

void gemm(const Gemm *g) {
    if (!g->m || !g->n || !g->k) {
        scale_only(g);
        return;
    }
    const int m = (int)g->m, n = (int)g->n, k = (int)g->k, ldc = (int)MAX(g->c_stride, g->n);
    const int lda = leading(g->a, g->m, g->k), ldb = leading(g->b, g->k, g->n);
    const enum CBLAS_TRANSPOSE ta = transposition(g->a.transposed), tb = transposition(g->b.transposed);
    if (ADDRESS_SANITIZER) {
        const size_t size = g->is_double ? sizeof(double) : sizeof(float);
        touch_ends(g->a, g->m, g->k, size);
        touch_ends(g->b, g->k, g->n, size);
        touch_ends((Matrix){g->c, g->c_stride}, g->m, g->n, size);
    }
    blas_acquire();
    if (g->is_double)
        cblas_dgemm(CblasRowMajor, ta, tb, m, n, k, g->alpha, g->a.data, lda, g->b.data, ldb, g->beta, g->c,
                    ldc);
    else if (m == 1)
        multiply_row(g);
    else
        cblas_sgemm(CblasRowMajor, ta, tb, m, n, k, (float)g->alpha, g->a.data, lda, g->b.data, ldb,
                    (float)g->beta, g->c, ldc);
    blas_release();
}

size_t gemm_column_step(void) {
    return packed_kernels()->panel_width;
}

size_t gemm_row_step(void) {
    return packed_kernels()->tile_rows;
}

size_t gemm_packed_count(GemmRoute route, size_t k, size_t n) {
    return k * (route == GEMM_PACKED ? ROUND_UP(n, packed_kernels()->lanes) : n);
}

/* Copies columns [column, column + columns) of b into rows of `width`, padded with zeros. */
static void copy_columns(Matrix b, size_t k, size_t column, size_t columns, float *target, size_t width) {
    const float *source = b.data;
    if (b.transposed)
        vector_kernels()->transpose(source + column * b.stride, b.stride, target, width, columns, k);
    else
        vector_kernels()->copy_rows(source + column, b.stride, target, width, k, columns);
    for (size_t row = 0; row < k && columns < width; row++)
        memset(target + row * width + columns, 0, (width - columns) * sizeof(float));
}

void gemm_pack(const PackedMatrix *packed, Matrix b) {
    const size_t k = packed->k, n = packed->n;
    if (packed->route == GEMM_OPENBLAS) {
        copy_columns(b, k, 0, n, packed->data, n);
        return;
    }
    const PackedKernels *kernels = packed_kernels();
    for (size_t column = 0; column < n; column += kernels->panel_width) {
        const size_t columns = MIN(kernels->panel_width, n - column);
        copy_columns(b, k, column, columns, packed->data + column * k, ROUND_UP(columns, kernels->lanes));
    }
}

static void multiply_with_blas(const PackedGemm *product, GemmBlock block) {
    const Epilogue *epilogue = &product->epilogue;
    const VectorKernels *vectors = vector_kernels();
    const size_t corner = block.row * product->c_stride + block.column;
    const bool in_place = epilogue->residual == product->c;
    gemm(&(Gemm){block.rows,
                 block.columns,
                 product->b->k,
                 {product->a + block.row * product->a_stride, product->a_stride},
                 {product->b->data + block.column, product->b->n},
                 product->c + corner,
                 product->c_stride,
                 1,
                 in_place});
    for (size_t row = 0; row < block.rows; row++) {
        const size_t at = corner + row * product->c_stride;
        if (epilogue->bias)
            vectors->accumulate(epilogue->bias + block.column, 1, product->c + at, block.columns);
        if (epilogue->residual && !in_place)
            vectors->accumulate(epilogue->residual + at, 1, product->c + at, block.columns);
        if (epilogue->activation.kind != ACTIVATION_NONE)
            vectors->activate(epilogue->activation, product->c + at, product->c + at, block.columns);
    }
}

void gemm_packed_block(const PackedGemm *product, GemmBlock block) {
    if (!block.rows || !block.columns)
        return;
    if (product->b->route == GEMM_PACKED)
        packed_kernels()->multiply(product, block);
    else
        multiply_with_blas(product, block);
}
