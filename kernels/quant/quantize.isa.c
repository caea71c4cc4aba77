#include "kernels/quant/quantize.h"
#include "kernels/isa/simd.h"

static void quantize(ByteQuantization q, const float *x, uint8_t *y, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store_bytes(y + i, vec_quantize(vec_load(x + i) / q.scale, q.zero, q.low, q.high), LANES);
    if (i < count)
        vec_store_bytes(y + i,
                        vec_quantize(vec_load_first(x + i, count - i) / q.scale, q.zero, q.low, q.high),
                        count - i);
}

static void dequantize(ByteQuantization q, const uint8_t *x, float *y, size_t count) {
    const int32_t flip = q.low < 0 ? 128 : 0, zero = q.zero + flip;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, __builtin_convertvector((vec_load_bytes(x + i) ^ flip) - zero, Vec) * q.scale);
    for (; i < count; i++)
        y[i] = (float)((x[i] ^ flip) - zero) * q.scale;
}

static FloatRange range(const float *x, size_t count) {
    enum { CHAINS = 4 };
    Vec low[CHAINS] = {0}, high[CHAINS] = {0};
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLL
        for (int c = 0; c < CHAINS; c++) {
            const Vec v = vec_load(x + i + c * LANES);
            low[c] = vec_min(v, low[c]);
            high[c] = vec_max(v, high[c]);
        }
    }
    Vec least = vec_min(vec_min(low[0], low[1]), vec_min(low[2], low[3]));
    Vec most = vec_max(vec_max(high[0], high[1]), vec_max(high[2], high[3]));
    for (; i < count; i += LANES) {
        const Vec v = vec_load_first(x + i, MIN(count - i, (size_t)LANES));
        least = vec_min(v, least);
        most = vec_max(v, most);
    }
    return (FloatRange){-vec_largest(-least), vec_largest(most)};
}

const QuantizeKernels ISA_NAME(quantize_kernels) = {quantize, dequantize, range};
