/* Our own float kernel. The right-hand side is cut into panels of `panel_width` columns, each stored row
 * after row; the last is only as wide as it must be, in whole vectors, padded with zeros. */
#ifndef KERNELS_GEMM_PACKED_H
#define KERNELS_GEMM_PACKED_H

#include "kernels/gemm/gemm.h"

typedef struct {
    size_t lanes, panel_width, tile_rows;
    void (*multiply)(const PackedGemm *product, GemmBlock block);
} PackedKernels;

ISA_TABLE(PackedKernels, packed_kernels)

#endif
