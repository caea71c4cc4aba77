/* Arithmetic on arrays of float or double, so that an operator is written once for both.
 * `dtype` is one of the two. A target may be the same as a source. */
#ifndef ENGINE_OPS_REAL_H
#define ENGINE_OPS_REAL_H

#include "engine/runtime/value.h"

/* These two serve any element type. */
static inline void *element_at(DType dtype, const void *elements, size_t index) {
    return (char *)elements + index * dtype_size(dtype);
}

static inline void store_double(const Value *tensor, size_t index, double value) {
    onnxd_convert(ONNXD_DOUBLE, &value, tensor->dtype, element_at(tensor->dtype, tensor->data, index), 1);
}

static inline double real_get(DType dtype, const void *x, size_t index) {
    return dtype == ONNXD_FLOAT ? ((const float *)x)[index] : ((const double *)x)[index];
}

static inline void real_set(DType dtype, void *y, size_t index, double value) {
    if (dtype == ONNXD_FLOAT)
        ((float *)y)[index] = (float)value;
    else
        ((double *)y)[index] = value;
}

static inline double real_element(const Value *tensor, size_t index) {
    return real_get(tensor->dtype, tensor->data, index);
}

void real_fill(DType dtype, double value, void *y, size_t count);
/* y = scale x + shift */
void real_affine(DType dtype, const void *x, double scale, double shift, void *y, size_t count);
/* y[i] += scale x[i * x_step] */
void real_accumulate(DType dtype, const void *x, size_t x_step, double scale, void *y, size_t count);
/* y = a b + c, where `c` may be NULL */
void real_multiply_add(DType dtype, const void *a, const void *b, const void *c, void *y, size_t count);

#endif
