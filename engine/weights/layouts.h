/* The layouts that products read, one for each format of kernels/gemm. Each fills its result in store_pack.
 */
#ifndef ENGINE_WEIGHTS_LAYOUTS_H
#define ENGINE_WEIGHTS_LAYOUTS_H

#include "engine/weights/store.h"
#include "kernels/gemm/blocks.h"
#include "kernels/gemm/bytes.h"

/* Right-hand sides in a tensor: `groups` matrices of [taps * inputs, outputs], from element `first` on. */
typedef struct {
    size_t first, groups, outputs, inputs, taps;
    /* Not 0 if the tensor is [groups, outputs, inputs, taps], as filters are. Else it is [inputs, outputs].
     */
    size_t by_output;
    size_t route; /* a GemmRoute */
} MatrixSource;

/* Floats and halves keep their width. Bytes of either sign become WEIGHTS_BYTES; as filters with more than
 * one tap, their inputs are padded to a multiple of four. `*packed` gets one matrix for each group. */
Status store_matrices(WeightStore *store, Value *tensor, MatrixSource source, const PackedMatrix **packed);

/* MatMulNBits's attributes. */
typedef struct {
    size_t k, n, bits, block_size;
    size_t route; /* a GemmRoute */
} BlockSource;

/* The scales are float. The zero points are NULL, float, or bytes that are packed like the weights. */
LowBitMatrix low_bit_matrix(const BlockSource *source, const Value *weights, const Value *scales,
                            const Value *zeros);
Status store_blocks(WeightStore *store, Value *weights, Value *scales, Value *zeros, BlockSource source,
                    const PackedMatrix **packed);

#endif
