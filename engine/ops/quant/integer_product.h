/* The one operator that every 8-bit matrix product becomes. A and B broadcast as in MatMul.
 *
 * The output's type says how far it goes: int32 is the sum, plus an int32 BIAS; float is that times the
 * scales, plus a float BIAS, activated; 8 bits is the float result quantized with Y_SCALE and Y_ZERO, and its
 * only activation is a clip_in_steps. */
#ifndef ENGINE_OPS_QUANT_INTEGER_PRODUCT_H
#define ENGINE_OPS_QUANT_INTEGER_PRODUCT_H

#include "engine/ops/linalg/product.h"

/* Its inputs. All but A and B may be left out. Scales are float. */
enum {
    INTEGER_A,
    INTEGER_B,
    INTEGER_A_ZERO,
    INTEGER_B_ZERO,
    INTEGER_A_SCALE,
    INTEGER_B_SCALE,
    INTEGER_BIAS,
    INTEGER_Y_SCALE,
    INTEGER_Y_ZERO,
    INTEGER_INPUT_COUNT
};

typedef struct {
    float alpha; /* one more scale */
    Activation activation;
    bool only_matrices, transposed_b; /* the second only with the first */
    bool a_scale_by_column;           /* a vector A_SCALE runs along the result's columns, not its rows */
    DType b_dtype;
    const PackedMatrix *packed; /* in place of B, once that is dropped */
} IntegerProduct;

extern const OpImpl integer_product_op;

#endif
