#include "engine/ops/real.h"

#include "kernels/vector/vector.h"

/* Runs the statement for each i below `count`, with T the element type. */
#define REAL_LOOP(dtype, count, statement)       \
    do {                                         \
        if ((dtype) == ONNXD_FLOAT) {            \
            typedef float T;                     \
            for (size_t i = 0; i < (count); i++) \
                statement;                       \
        } else {                                 \
            typedef double T;                    \
            for (size_t i = 0; i < (count); i++) \
                statement;                       \
        }                                        \
    } while (0)
#define AT(array, index) (((T *)(array))[index])

void real_fill(DType dtype, double value, void *y, size_t count) {
    REAL_LOOP(dtype, count, AT(y, i) = (T)value);
}

void real_affine(DType dtype, const void *x, double scale, double shift, void *y, size_t count) {
    if (dtype == ONNXD_FLOAT)
        vector_kernels()->affine(x, (float)scale, (float)shift, y, count);
    else
        for (size_t i = 0; i < count; i++)
            ((double *)y)[i] = scale * ((const double *)x)[i] + shift;
}

void real_accumulate(DType dtype, const void *x, size_t x_step, double scale, void *y, size_t count) {
    if (dtype == ONNXD_FLOAT && x_step == 1)
        vector_kernels()->accumulate(x, (float)scale, y, count);
    else
        REAL_LOOP(dtype, count, AT(y, i) += (T)scale * AT(x, i * x_step));
}

void real_multiply_add(DType dtype, const void *a, const void *b, const void *c, void *y, size_t count) {
    if (c)
        REAL_LOOP(dtype, count, AT(y, i) = AT(a, i) * AT(b, i) + AT(c, i));
    else
        REAL_LOOP(dtype, count, AT(y, i) = AT(a, i) * AT(b, i));
}
