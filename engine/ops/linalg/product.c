#include "engine/ops/linalg/product.h"

/* In multiply-adds. The largest block takes a few milliseconds; the smallest is worth another core's while.
 */
#define LARGEST_BLOCK 2e8
#define SMALLEST_BLOCK 2e5
/* A product with few rows is bound by reading its right side, as if it had this many. */
#define FEWEST_ROWS_COSTED 6
#define FEWEST_ROWS_SPLIT 48

Status product_check_size(size_t size) {
    return size <= GEMM_MAX_SIZE
               ? OK
               : too_large("a matrix dimension of %zu is above the limit of %zu", size, GEMM_MAX_SIZE);
}

/* Each block reads all of its rows and columns, so the cut goes across whichever side is larger. OpenBLAS
 * also copies what a block reads, so it gets no more blocks than there are workers. */
static ProductGrid cut_product(const OpCall *call, GemmRoute route, size_t m, size_t n, size_t k,
                               size_t most_rows) {
    const size_t threads = op_threads(call), row_step = gemm_row_step(), column_step = gemm_column_step();
    const double terms = (double)MAX(m, (size_t)FEWEST_ROWS_COSTED) * (double)n * (double)MAX(k, (size_t)1);
    const double for_workers = threads == 1 ? 1 : (double)threads * (route == GEMM_PACKED ? 6 : 1);
    const double wanted = MAX(MIN(for_workers, terms / SMALLEST_BLOCK), terms / LARGEST_BLOCK);
    if (!m || !n)
        return (ProductGrid){0};
    size_t rows = MIN(m, most_rows), columns = ROUND_UP(n, column_step);
    size_t row_blocks = CEIL_DIV(m, rows), column_blocks = 1;
    while ((double)row_blocks * (double)column_blocks < wanted) {
        const bool rows_split = rows >= 2 * (columns > column_step ? FEWEST_ROWS_SPLIT : row_step);
        if (columns > column_step && (!rows_split || (column_blocks > 1 ? 4 * columns : columns) >= rows))
            column_blocks++;
        else if (rows_split)
            row_blocks++;
        else
            break;
        rows = CEIL_DIV(m, row_blocks);
        columns = ROUND_UP(CEIL_DIV(n, column_blocks), column_step);
    }
    rows = CEIL_DIV(m, row_blocks);
    if (row_blocks > 1 && ROUND_UP(rows, row_step) <= most_rows)
        rows = ROUND_UP(rows, row_step);
    ProductGrid grid = {m, n, rows, columns, CEIL_DIV(n, columns)};
    grid.count = CEIL_DIV(m, rows) * grid.column_blocks;
    grid.cycles = terms * PRODUCT_CYCLES_PER_TERM / (double)grid.count;
    return grid;
}

ProductGrid product_grid(const OpCall *call, const PackedGemm *product, size_t most_rows) {
    const PackedMatrix *b = product->b;
    if (!product->integers && !product->rounded_rows)
        return cut_product(call, b->route, product->m, b->n, b->k, most_rows);
    const size_t as_floats = (size_t)((double)b->k * INTEGER_CYCLES_PER_TERM / PRODUCT_CYCLES_PER_TERM);
    return cut_product(call, GEMM_PACKED, product->m, b->n, as_floats, most_rows);
}

GemmBlock product_block(const ProductGrid *grid, size_t index) {
    const size_t row = index / grid->column_blocks * grid->block_rows;
    const size_t column = index % grid->column_blocks * grid->block_columns;
    return (GemmBlock){row, MIN(grid->block_rows, grid->m - row), column,
                       MIN(grid->block_columns, grid->n - column)};
}

typedef struct {
    ProductGrid grid;
    const void *product;
} CutProduct;

static const void *element_at(Matrix matrix, size_t row, size_t column, size_t size) {
    const size_t at = matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column;
    return (const char *)matrix.data + at * size;
}

static void general_tile(void *argument, Tile tile) {
    const CutProduct *cut = argument;
    const Gemm *whole = cut->product;
    const size_t size = whole->is_double ? sizeof(double) : sizeof(float);
    for (size_t i = tile.begin; i < tile.end; i++) {
        const GemmBlock block = product_block(&cut->grid, i);
        Gemm part = *whole;
        part.m = block.rows;
        part.n = block.columns;
        part.a.data = element_at(whole->a, block.row, 0, size);
        part.b.data = element_at(whole->b, 0, block.column, size);
        part.c = (char *)whole->c + (block.row * whole->c_stride + block.column) * size;
        gemm(&part);
    }
}

Status product_run(OpCall *call, const Gemm *product) {
    TRY(product_check_size(MAX(MAX(product->m, product->n), product->k)));
    TRY(product_check_size(MAX(MAX(product->a.stride, product->b.stride), product->c_stride)));
    CutProduct cut = {cut_product(call, GEMM_OPENBLAS, product->m, product->n, product->k, SIZE_MAX),
                      product};
    return op_parallel(call, cut.grid.count, cut.grid.cycles, general_tile, &cut);
}

static void packed_tile(void *argument, Tile tile) {
    const CutProduct *cut = argument;
    for (size_t i = tile.begin; i < tile.end; i++)
        gemm_packed_block(cut->product, product_block(&cut->grid, i));
}

Status product_run_packed(OpCall *call, const PackedGemm *product) {
    TRY(product_check_size(MAX(product->m, MAX(product->a_stride, product->c_stride))));
    CutProduct cut = {product_grid(call, product, SIZE_MAX), product};
    return op_parallel(call, cut.grid.count, cut.grid.cycles, packed_tile, &cut);
}

typedef struct {
    const PackedGemm *floats;
    uint8_t *rounded;
    size_t row_size;
} Rounding;

static void rounding_tile(void *argument, Tile tile) {
    const Rounding *rounding = argument;
    const PackedGemm *floats = rounding->floats;
    for (size_t row = tile.begin; row < tile.end; row++)
        gemm_round_row(floats->b, (const float *)floats->a + row * floats->a_stride,
                       rounding->rounded + row * rounding->row_size);
}

Status product_run_rounded(OpCall *call, const PackedGemm *product) {
    if (!gemm_takes_rounded_rows(product->b))
        return product_run_packed(call, product);
    Rounding rounding = {product, NULL, gemm_rounded_row_size(product->b)};
    TRY(op_scratch(call, product->m, rounding.row_size, (void *)&rounding.rounded));
    TRY(op_parallel(call, product->m, (double)product->b->k, rounding_tile, &rounding));
    PackedGemm rounded = *product;
    rounded.a = rounding.rounded;
    rounded.a_stride = rounding.row_size;
    rounded.rounded_rows = true;
    return product_run_packed(call, &rounded);
}

Status product_pack(Compiler *compiler, Matrix b, size_t k, size_t n, PackedMatrix *packed) {
    TRY(product_check_size(MAX(k, n)));
    *packed = (PackedMatrix){compiler->route, k, n};
    TRY(op_weights(compiler, gemm_packed_size(packed), 1, (void *)&packed->data));
    gemm_pack(packed, b);
    return OK;
}

Status product_pack_scratch(OpCall *call, Matrix b, size_t k, size_t n, PackedMatrix *packed) {
    TRY(product_check_size(MAX(k, n)));
    *packed = (PackedMatrix){call->route, k, n};
    TRY(op_scratch(call, gemm_packed_size(packed), 1, (void *)&packed->data));
    gemm_pack(packed, b);
    return OK;
}
