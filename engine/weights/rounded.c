#include "engine/weights/rounded.h"

#include "kernels/gemm/bytes_rounding.h"

/* How many columns are held as floats at once. */
#define STRIP ((size_t)64)

/* Fills `strip` with [k, count], from column `first` on. `spare` is as large. */
static void read_strip(const WeightPacking *packing, size_t first, size_t count, float *strip, float *spare) {
    const MatrixSource *source = packing->description;
    const Value *tensor = packing->sources[0];
    const size_t k = source->inputs, size = dtype_size(tensor->dtype);
    if (source->by_output) {
        onnxd_convert(tensor->dtype, tensor->u8 + first * k * size, ONNXD_FLOAT, spare, count * k);
        gemm_transpose(sizeof(float), spare, strip, count, k);
        return;
    }
    for (size_t row = 0; row < k; row++)
        onnxd_convert(tensor->dtype, tensor->u8 + (row * source->outputs + first) * size, ONNXD_FLOAT,
                      strip + row * count, count);
}

static Status pack_rounded(WeightPacking *packing) {
    const MatrixSource *source = packing->description;
    const size_t k = source->inputs, n = source->outputs;
    float *strips, *scales;
    int8_t *bytes;
    uint8_t *memory;
    TRY(PACKING_SCRATCH(packing, strips, 2 * k * STRIP));
    TRY(PACKING_SCRATCH(packing, bytes, k * n));
    TRY(PACKING_KEEP(packing, scales, n));
    for (size_t first = 0; first < n; first += STRIP) {
        const size_t count = MIN(STRIP, n - first);
        read_strip(packing, first, count, strips, strips + k * STRIP);
        rounding_kernels()->columns(strips, k, count, bytes + first, n, scales + first);
    }
    const Strided b = {bytes, n, 1};
    TRY(PACKING_KEEP(packing, memory, gemm_bytes_size(k, n, b, false)));
    RoundedMatrix *rounded = packing->item;
    *rounded = (RoundedMatrix){{(GemmRoute)source->route, k, n, memory, WEIGHTS_BYTES}, scales};
    gemm_pack_bytes(&rounded->packed, b, false);
    return OK;
}

Status store_rounded(WeightStore *store, Value *tensor, MatrixSource source, RoundedMatrix *rounded) {
    static const WeightLayout layout = {sizeof source, sizeof *rounded, pack_rounded};
    return store_request(store, (WeightRequest){&layout, {tensor}, &source}, rounded);
}
