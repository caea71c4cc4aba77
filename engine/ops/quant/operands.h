/* Fitting 8-bit tensors to kernels/gemm/bytes.h, whose left side is unsigned and right side signed.
 */
#ifndef ENGINE_OPS_QUANT_OPERANDS_H
#define ENGINE_OPS_QUANT_OPERANDS_H

#include "engine/ops/linalg/product.h"

/* A zero point that is left out is 0. */
static inline int32_t zero_point(const Value *zero, size_t index) {
    return !zero ? 0 : zero->dtype == ONNXD_INT8 ? zero->i8[index] : zero->u8[index];
}

/* What to add to the zero point of an operand of type `dtype`. */
static inline int32_t left_shift(DType dtype) {
    return dtype == ONNXD_INT8 ? 128 : 0;
}

static inline int32_t right_shift(DType dtype) {
    return dtype == ONNXD_UINT8 ? -128 : 0;
}

static inline void copy_as_unsigned(const Value *tensor, uint8_t *restrict target) {
    const uint8_t *source = tensor->u8, flip = (uint8_t)left_shift(tensor->dtype);
    for (size_t i = 0, count = tensor->count; i < count; i++)
        target[i] = source[i] ^ flip;
}

static inline IntegerResult integer_result(DType dtype) {
    return dtype == ONNXD_INT32   ? RESULT_INT32
           : dtype == ONNXD_FLOAT ? RESULT_FLOAT
           : dtype == ONNXD_INT8  ? RESULT_INT8
                                  : RESULT_UINT8;
}

/* The range of `q` as the activation of a product whose result is bytes. */
static inline Activation clip_in_steps(ByteQuantization q) {
    return (Activation){ACTIVATION_CLIP, (float)(q.low - q.zero), (float)(q.high - q.zero)};
}

/* Refuses an input, if it is there, that has neither one element nor `count`. */
static inline Status check_parameter(const Value *parameter, const char *name, size_t count) {
    if (!parameter || parameter->count == 1 || parameter->count == count)
        return OK;
    return count == 1
               ? invalid_input("%s is %s, but must have one element", name, SHAPE_TEXT(&parameter->shape))
               : invalid_input("%s is %s, but must have 1 or %zu elements", name,
                               SHAPE_TEXT(&parameter->shape), count);
}

#endif
