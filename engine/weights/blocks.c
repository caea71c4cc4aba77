/* Packing weights of 2, 4 or 8 bits with a scale for each block. */
#include "engine/weights/layouts.h"

LowBitMatrix low_bit_matrix(const BlockSource *source, const Value *weights, const Value *scales,
                            const Value *zeros) {
    return (LowBitMatrix){.weights = weights->u8,
                          .scales = scales->f32,
                          .zeros = zeros && zeros->dtype == ONNXD_FLOAT ? zeros->f32 : NULL,
                          .packed_zeros = zeros && zeros->dtype == ONNXD_UINT8 ? zeros->u8 : NULL,
                          .blocks = CEIL_DIV(source->k, source->block_size),
                          .block_size = source->block_size,
                          .bits = (int)source->bits};
}

static Status pack_blocks(WeightPacking *packing) {
    const BlockSource *source = packing->description;
    const LowBitMatrix matrix =
        low_bit_matrix(source, packing->sources[0], packing->sources[1], packing->sources[2]);
    PackedMatrix *packed;
    uint8_t *memory;
    TRY(ARENA_NEW(packing->arena, packed, 1));
    *packed = (PackedMatrix){(GemmRoute)source->route,
                             source->k,
                             source->n,
                             NULL,
                             WEIGHTS_BLOCKS,
                             gemm_block_layout(&matrix, source->n)};
    TRY(PACKING_KEEP(packing, memory, gemm_packed_size(packed)));
    packed->data = memory;
    gemm_pack_blocks(packed, &matrix);
    *(const PackedMatrix **)packing->item = packed;
    return OK;
}

Status store_blocks(WeightStore *store, Value *weights, Value *scales, Value *zeros, BlockSource source,
                    const PackedMatrix **packed) {
    static const WeightLayout layout = {sizeof source, sizeof *packed, pack_blocks};
    return store_request(store, (WeightRequest){&layout, {weights, scales, zeros}, &source}, (void *)packed);
}
