/* Setting OpenBLAS up for use from many threads. */
#ifndef KERNELS_GEMM_BLAS_H
#define KERNELS_GEMM_BLAS_H

#include "kernels/isa/isa.h"

/* Makes OpenBLAS single-threaded, has it use the kernels for `isa`, and checks one product.
 * Call it while no other thread uses OpenBLAS or the environment. Returns NULL, or what is wrong. */
const char *blas_start(Isa isa);
const char *blas_core_name(void);

/* OpenBLAS has a fixed table of work buffers, and fails beyond it. Calls go between these two. */
void blas_acquire(void);
void blas_release(void);

#endif
