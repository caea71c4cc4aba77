/* Matrix products tiled over the pool. Inside a tile, call kernels/gemm/gemm.h directly. */
#ifndef ENGINE_OPS_LINALG_PRODUCT_H
#define ENGINE_OPS_LINALG_PRODUCT_H

#include "engine/ops/op.h"
#include "engine/weights/layouts.h"

/* Roughly what one multiply-add costs in a product, for op_parallel. */
#define PRODUCT_CYCLES_PER_TERM (1.0 / 16)
#define INTEGER_CYCLES_PER_TERM (1.0 / 48)

/* Refuses a size that the kernels cannot take. */
Status product_check_size(size_t size);

/* A result [m, n] cut into blocks, numbered row of blocks by row of blocks. */
typedef struct {
    size_t m, n, block_rows, block_columns, column_blocks, count;
    double cycles; /* of one block */
} ProductGrid;

/* Enough blocks to keep the idle workers busy, each short enough for deadlines and of at most `most_rows`. */
ProductGrid product_grid(const OpCall *call, const PackedGemm *product, size_t most_rows);
GemmBlock product_block(const ProductGrid *grid, size_t index);

Status product_run(OpCall *call, const Gemm *product);
Status product_run_packed(OpCall *call, const PackedGemm *product);
/* For rows of floats that may be rounded to 8 bits, which they are if the weights' format is faster so. */
Status product_run_rounded(OpCall *call, const PackedGemm *product);

/* Packs floats [k, n] that are an operator's own, for the life of the model, or of the call. A constant of
 * the graph goes through the store of weights instead. */
Status product_pack(Compiler *compiler, Matrix b, size_t k, size_t n, PackedMatrix *packed);
Status product_pack_scratch(OpCall *call, Matrix b, size_t k, size_t n, PackedMatrix *packed);

#endif
