#include "kernels/quant/low_bit.h"
#include "kernels/quant/rounding.h"

static size_t block_bytes(const LowBitMatrix *m) {
    return m->block_size * (size_t)m->bits / 8;
}

/* Otherwise the weights are read one by one, in their own order. */
static bool is_vectorized(const LowBitMatrix *m) {
    return !m->groups && block_bytes(m) % LANES == 0;
}

INLINE float zero_of(const LowBitMatrix *m, size_t column, size_t block, int bits) {
    if (m->packed_zeros)
        return (float)low_bit_field(m->packed_zeros + column * CEIL_DIV(m->blocks * bits, 8), block, bits);
    return m->zeros ? m->zeros[column * m->blocks + block] : (float)(1 << (bits - 1));
}

static float weight_at(const LowBitMatrix *m, size_t column, size_t row) {
    const size_t block = m->groups ? (size_t)m->groups[row] : row / m->block_size;
    const unsigned field = low_bit_field(m->weights + column * m->blocks * block_bytes(m), row, m->bits);
    return ((float)field - zero_of(m, column, block, m->bits)) * m->scales[column * m->blocks + block];
}

static void arrange(const LowBitMatrix *m, const float *row, float *arranged) {
    const size_t fields = is_vectorized(m) ? 8 / m->bits : 1, padded = m->blocks * m->block_size;
    for (size_t first = 0; first < padded; first += fields * LANES)
        for (size_t field = 0; field < fields; field++)
            for (size_t lane = 0, i = first + field; lane < LANES; lane++, i += fields)
                *arranged++ = i < m->depth ? row[i] : 0;
}

INLINE Vec unpack(VecI bytes, int field, int bits, float zero, float scale) {
#if LANES == 16
    if (bits == 4) {
        const Vec levels = (__builtin_convertvector(vec_lane_numbers(), Vec) - zero) * scale;
        return _mm512_permutexvar_ps((__m512i)(bytes >> field * 4), levels);
    }
#endif
    return (__builtin_convertvector(bytes >> field * bits & ((1 << bits) - 1), Vec) - zero) * scale;
}

/* Stores the column in `floats`, or returns its product with them. */
INLINE float walk_column(const LowBitMatrix *matrix, size_t column, float *floats, int bits, bool store) {
    const LowBitMatrix m = *matrix;
    const size_t bytes = block_bytes(&m);
    const uint8_t *source = m.weights + column * m.blocks * bytes;
    Vec sums[4] = {0};
    for (size_t block = 0; block < m.blocks; block++) {
        const float zero = zero_of(&m, column, block, bits), scale = m.scales[column * m.blocks + block];
        for (const uint8_t *end = source + bytes; source < end; source += LANES) {
            const VecI packed = vec_load_bytes(source);
            UNROLL
            for (int field = 0, fields = 8 / bits; field < fields; field++, floats += LANES) {
                const Vec weights = unpack(packed, field, bits, zero, scale);
                if (store)
                    vec_store(floats, weights);
                else
                    sums[field] = vec_fma(weights, vec_load(floats), sums[field]);
            }
        }
    }
    return vec_sum(sums[0] + sums[1] + sums[2] + sums[3]);
}

INLINE float walk(const LowBitMatrix *m, size_t column, float *floats, bool store) {
    return m->bits == 4   ? walk_column(m, column, floats, 4, store)
           : m->bits == 8 ? walk_column(m, column, floats, 8, store)
                          : walk_column(m, column, floats, 2, store);
}

static void expand(const LowBitMatrix *m, size_t column, float *weights) {
    if (is_vectorized(m)) {
        walk(m, column, weights, true);
        return;
    }
    for (size_t row = 0; row < m->blocks * m->block_size; row++)
        weights[row] = row < m->depth ? weight_at(m, column, row) : 0;
}

static float dot(const LowBitMatrix *m, size_t column, const float *arranged) {
    if (is_vectorized(m))
        return walk(m, column, (float *)arranged, false);
    float sum = 0;
    for (size_t row = 0; row < m->depth; row++)
        sum += arranged[row] * weight_at(m, column, row);
    return sum;
}

const LowBitKernels ISA_NAME(low_bit_kernels) = {arrange, expand, dot};
