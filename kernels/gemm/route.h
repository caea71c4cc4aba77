/* Which back end computes floating-point matrix products. */
#ifndef KERNELS_GEMM_ROUTE_H
#define KERNELS_GEMM_ROUTE_H

typedef enum {
    GEMM_OPENBLAS, /* every product goes to cblas_* */
    GEMM_PACKED,   /* float products with a packed right-hand side take our own kernel; the rest cblas_* */
} GemmRoute;

#endif
