/* Matrix products tiled over the pool. Inside a tile, call kernels/gemm/gemm.h directly. */
#ifndef ENGINE_OPS_LINALG_PRODUCT_H
#define ENGINE_OPS_LINALG_PRODUCT_H

#include "engine/ops/op.h"
#include "kernels/gemm/gemm.h"

/* Roughly what one multiply-add costs in a product, for op_parallel. */
#define PRODUCT_CYCLES_PER_TERM (1.0 / 16)

/* Refuses a size that the kernels cannot take. */
Status product_check_size(size_t size);

/* A result [m, n] cut into blocks, numbered row of blocks by row of blocks. */
typedef struct {
    size_t m, n, block_rows, block_columns, column_blocks, count;
    double cycles; /* of one block */
} ProductGrid;

/* Enough blocks to keep the idle workers busy, each short enough for deadlines and of at most `most_rows`. */
ProductGrid product_grid(const OpCall *call, GemmRoute route, size_t m, size_t n, size_t k, size_t most_rows);
GemmBlock product_block(const ProductGrid *grid, size_t index);

Status product_run(OpCall *call, const Gemm *product);
Status product_run_packed(OpCall *call, const PackedGemm *product);

/* Packs a right-hand side [k, n] for the life of the model, or of the call. */
Status product_pack(Compiler *compiler, Matrix b, size_t k, size_t n, PackedMatrix *packed);
Status product_pack_scratch(OpCall *call, Matrix b, size_t k, size_t n, PackedMatrix *packed);

#endif
