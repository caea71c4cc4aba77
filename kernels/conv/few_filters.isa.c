/* Convolution with so few filters that the vectors run along each window instead of across the filters. */
#include "kernels/conv/conv.h"
#include "kernels/isa/simd.h"

#define WINDOWS 8

INLINE void add_products(Vec sums[WINDOWS], int rows, const float *const *windows, const float *filter,
                         size_t at, size_t lanes) {
    const Vec weights = vec_load_some(filter + at, lanes);
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r] = vec_fma(vec_load_some(windows[r] + at, lanes), weights, sums[r]);
}

INLINE void multiply_rows(const PackedGemm *product, size_t first, int rows, size_t column) {
    const size_t pieces = product->pieces, length = product->b->k / pieces, n = product->b->n;
    const float *filter = (const float *)product->b->data + column * product->b->k;
    Vec sums[WINDOWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r] = (Vec){0};
    for (size_t piece = 0; piece < pieces; piece++, filter += length) {
        const float *windows[WINDOWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            windows[r] = product->a_pieces[(first + r) * pieces + piece];
        size_t at = 0;
        for (; at + LANES <= length; at += LANES)
            add_products(sums, rows, windows, filter, at, LANES);
        if (at < length)
            add_products(sums, rows, windows, filter, at, length - at);
    }
    const Epilogue epilogue = epilogue_from(product->epilogue, column, first * n + column);
    const float scale = epilogue.scale ? *epilogue.scale : 1, bias = epilogue.bias ? *epilogue.bias : 0;
    float *c = (float *)product->c + first * n + column;
    UNROLL
    for (int r = 0; r < rows; r++)
        c[r * n] = vec_sum(sums[r]) * scale + bias + (epilogue.residual ? epilogue.residual[r * n] : 0);
}

static void multiply(const PackedGemm *product) {
    size_t row = 0;
    for (; row + WINDOWS <= product->m; row += WINDOWS)
        for (size_t column = 0; column < product->b->n; column++)
            multiply_rows(product, row, WINDOWS, column);
    for (; row < product->m; row++)
        for (size_t column = 0; column < product->b->n; column++)
            multiply_rows(product, row, 1, column);
    ISA_NAME(vector_kernels)
        .activate(product->epilogue.activation, product->c, product->c, product->m * product->b->n);
}

const FewFilterKernels ISA_NAME(few_filter_kernels) = {multiply};
