/* Vectorized float loops over contiguous elements. A target may be the same as a source. NaN propagates. */
#ifndef KERNELS_VECTOR_VECTOR_H
#define KERNELS_VECTOR_VECTOR_H

#include "kernels/isa/isa.h"

#include <stddef.h>

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_CLIP,         /* min(max(x, alpha), beta); Relu is 0 and infinity */
    ACTIVATION_LEAKY_RELU,   /* x < 0 ? alpha x : x */
    ACTIVATION_HARD_SIGMOID, /* clip(alpha x + beta, 0, 1) */
    ACTIVATION_HARD_SWISH,   /* x times the above */
    ACTIVATION_SIGMOID,
    ACTIVATION_SWISH, /* x sigmoid(alpha x) */
    ACTIVATION_TANH,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_ERF,
    ACTIVATION_EXP,
    ACTIVATION_COUNT
} ActivationKind;

typedef struct {
    ActivationKind kind;
    float alpha, beta;
} Activation;

typedef struct {
    const float *scale, *bias; /* one for each element; either may be NULL */
    float epsilon;
    bool uncentred; /* RMS normalization: the mean is taken as 0 */
} NormParams;

typedef struct {
    float mean, inverse_deviation;
} NormStats;

typedef struct {
    void (*activate)(Activation activation, const float *x, float *y, size_t count);
    void (*activate_rows)(Activation activation, float *x, size_t stride, size_t rows, size_t columns);
    /* As the formula does, it gives NaN when a term is NaN or +infinity or all are -infinity. */
    void (*softmax)(const float *x, float *y, size_t count);
    void (*log_softmax)(const float *x, float *y, size_t count);
    /* Normalizes one row, in two centred passes. */
    NormStats (*normalize)(const NormParams *params, const float *x, float *y, size_t count);
    /* y = scale x + shift */
    void (*affine)(const float *x, float scale, float shift, float *y, size_t count);
    /* y += scale x */
    void (*accumulate)(const float *x, float scale, float *y, size_t count);
    float (*sum)(const float *x, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);
    /* A vector times a matrix of `rows` by `columns`: y = matrix x, and y = x matrix. */
    void (*dot_rows)(const float *x, const float *matrix, size_t stride, size_t rows, size_t columns,
                     float *y);
    void (*combine_rows)(const float *x, const float *matrix, size_t stride, size_t rows, size_t columns,
                         float *y);
    /* target[column * target_stride + row] = source[row * source_stride + column], bit for bit, so it serves
     * any 4-byte type. The two do not overlap. */
    void (*transpose)(const float *source, size_t source_stride, float *target, size_t target_stride,
                      size_t rows, size_t columns);
    void (*copy_rows)(const float *source, size_t source_stride, float *target, size_t target_stride,
                      size_t rows, size_t columns);
} VectorKernels;

ISA_TABLE(VectorKernels, vector_kernels)

#endif
