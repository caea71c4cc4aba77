/* The OpenBLAS route: the general product, and products with packed weights. */
#include "kernels/gemm/blas.h"
#include "kernels/gemm/format.h"
#include "kernels/isa/sanitizer.h"

#include <cblas.h>
#include <stdalign.h>
#include <string.h>

/* Weights that are not plain floats become so a slab at a time. */
#define SLAB_DEPTH ((size_t)256)
#define SLAB_COLUMNS ((size_t)128)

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

/* The block of c becomes, or gains, the product of part of its rows with `b`, from row `first` of the
 * weights. */
static void multiply_part(const PackedGemm *product, GemmBlock block, size_t first, size_t depth, Matrix b) {
    const bool adds = first > 0 || product->epilogue.residual == product->c;
    gemm(&(Gemm){block.rows,
                 block.columns,
                 depth,
                 {(const float *)product->a + block.row * product->a_stride + first, product->a_stride},
                 b,
                 (float *)product->c + block.row * product->c_stride + block.column,
                 product->c_stride,
                 1,
                 adds});
}

/* Rows of the weights from `first` on, for the columns of `block`, times the epilogue's scale. */
static void fill_slab(const PackedGemm *product, GemmBlock block, size_t first, size_t depth, float *slab) {
    const PackedMatrix *b = product->b;
    alignas(64) float panel[SLAB_DEPTH * GEMM_WIDEST_PANEL];
    for (size_t done = 0; done < block.columns; done += gemm_column_step()) {
        const size_t column = block.column + done, columns = MIN(gemm_column_step(), block.columns - done);
        const size_t stride = gemm_is_plain(b) ? b->n : panel_width(b, column);
        const float *source = gemm_is_plain(b) ? (const float *)b->data + first * stride + column : panel;
        if (!gemm_is_plain(b))
            float_tiles()->by_format[b->format].expand(b, panel_at(b, column, first), stride, depth, panel);
        vector_kernels()->copy_rows(source, stride, slab + done, SLAB_COLUMNS, depth, columns);
    }
    const float *scale = product->epilogue.scale;
    for (size_t row = 0; scale && row < depth; row++)
        for (size_t j = 0; j < block.columns; j++)
            slab[row * SLAB_COLUMNS + j] *= scale[block.column + j];
}

static void multiply_by_slabs(const PackedGemm *product, GemmBlock block) {
    alignas(64) float slab[SLAB_DEPTH * SLAB_COLUMNS];
    for (size_t done = 0; done < block.columns; done += SLAB_COLUMNS) {
        const GemmBlock part = {block.row, block.rows, block.column + done,
                                MIN(SLAB_COLUMNS, block.columns - done)};
        size_t first = 0;
        do {
            const size_t depth = MIN(SLAB_DEPTH, product->b->k - first);
            fill_slab(product, part, first, depth, slab);
            multiply_part(product, part, first, depth, (Matrix){slab, SLAB_COLUMNS});
            first += depth;
        } while (first < product->b->k);
    }
}

void multiply_with_blas(const PackedGemm *product, GemmBlock block) {
    const Epilogue *epilogue = &product->epilogue;
    const PackedMatrix *b = product->b;
    const bool in_place = epilogue->residual == product->c;
    /* A residual that is already in c must not be scaled with the product. */
    const bool at_once = gemm_is_plain(b) && !(epilogue->scale && in_place);
    if (at_once)
        multiply_part(product, block, 0, b->k, (Matrix){(const float *)b->data + block.column, b->n});
    else
        multiply_by_slabs(product, block);
    const VectorKernels *vectors = vector_kernels();
    for (size_t row = block.row; row < block.row + block.rows; row++) {
        const size_t at = row * product->c_stride + block.column;
        float *c = (float *)product->c + at;
        for (size_t j = 0; at_once && epilogue->scale && j < block.columns; j++)
            c[j] *= epilogue->scale[block.column + j];
        if (epilogue->bias)
            vectors->accumulate(epilogue->bias + block.column, 1, c, block.columns);
        if (epilogue->residual && !in_place)
            vectors->accumulate(epilogue->residual + at, 1, c, block.columns);
        if (epilogue->activation.kind != ACTIVATION_NONE)
            vectors->activate(epilogue->activation, c, c, block.columns);
    }
}
