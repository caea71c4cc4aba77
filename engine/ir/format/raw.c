/* Numbers as raw_data holds them. Types of under 8 bits form a stream of bits, lowest first. */
#include "engine/runtime/value.h"

size_t onnxd_raw_size(onnxd_dtype dtype, size_t count) {
    size_t bits = dtype_table[dtype].bits;
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

/* From the last element to the first, so that `raw` may be the tensor's own storage. */
static void unpack_bits(const uint8_t *raw, unsigned bits, unsigned sign, size_t count, uint8_t *elements) {
    unsigned mask = (1U << bits) - 1;
    for (size_t i = count; i-- > 0;) {
        size_t byte = i * bits / 8;
        unsigned shift = i * bits % 8, pair = raw[byte];
        if (shift + bits > 8)
            pair |= (unsigned)raw[byte + 1] << 8;
        elements[i] = (uint8_t)(((pair >> shift & mask) ^ sign) - sign);
    }
}

/* `raw` may be the tensor's own storage. */
void onnxd_raw_read(onnxd_value *tensor, const void *raw) {
    const onnxd_dtype_info *info = &dtype_table[tensor->dtype];
    const uint8_t *bytes = raw;
    uint8_t *elements = tensor->u8;
    size_t count = tensor->count;
    if (count == 0 || info->bits == 0)
        return;
    if (tensor->dtype == ONNXD_BOOL) {
        for (size_t i = 0; i < count; i++)
            elements[i] = bytes[i] != 0;
    } else if (info->bits < 8) {
        unsigned sign = info->is_integer && info->is_signed ? 1U << (info->bits - 1) : 0;
        unpack_bits(bytes, info->bits, sign, count, elements);
    } else if (raw != tensor->data) {
        memcpy(tensor->data, raw, tensor_bytes(tensor));
    }
}

void onnxd_raw_write(const onnxd_value *tensor, void *raw) {
    unsigned bits = dtype_table[tensor->dtype].bits, pending = 0, held = 0;
    if (tensor->count == 0 || bits == 0)
        return;
    if (bits >= 8) {
        memcpy(raw, tensor->data, tensor_bytes(tensor));
        return;
    }
    uint8_t *bytes = raw;
    for (size_t i = 0; i < tensor->count; i++) {
        pending |= (tensor->u8[i] & ((1U << bits) - 1)) << held;
        held += bits;
        if (held >= 8) {
            *bytes++ = (uint8_t)pending;
            pending >>= 8;
            held -= 8;
        }
    }
    if (held)
        *bytes = (uint8_t)pending;
}
