/* com.microsoft's MurmurHash3: Austin Appleby's 32-bit hash of a string's bytes, or of a number's. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/op.h"

static uint32_t rotate_left(uint32_t x, int bits) {
    return x << bits | x >> (32 - bits);
}

/* Takes up to four bytes, little-endian. */
static uint32_t scramble(const char *bytes, size_t count) {
    uint32_t word = 0;
    for (size_t i = 0; i < count; i++)
        word |= (uint32_t)(uint8_t)bytes[i] << 8 * i;
    return rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
}

static uint32_t murmur3(String key, uint32_t seed) {
    uint32_t hash = seed;
    size_t at = 0;
    for (; at + 4 <= key.size; at += 4)
        hash = rotate_left(hash ^ scramble(key.data + at, 4), 13) * 5 + 0xe6546b64;
    if (at < key.size)
        hash ^= scramble(key.data + at, key.size - at);
    hash ^= (uint32_t)key.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static Status murmur_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const MsMurmurHash3Attrs *attrs = node->attrs;
    return op_set_dtype(node, 0, attrs->positive == 1 ? ONNXD_UINT32 : ONNXD_INT32);
}

static void murmur_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Value *x = call->in[0];
    const uint32_t seed = (uint32_t)((const MsMurmurHash3Attrs *)call->attrs)->seed;
    const size_t size = dtype_size(x->dtype);
    for (size_t i = tile.begin; i < tile.end; i++) {
        const String key =
            x->dtype == ONNXD_STRING ? x->strings[i] : (String){(const char *)x->data + i * size, size};
        call->out[0]->i32[i] = (int32_t)murmur3(key, seed);
    }
}

static Status murmur_run(OpCall *call) {
    return op_parallel(call, call->in[0]->count, 30, murmur_tile, call);
}

static const OpImpl rows[] = {
    {OP_MsMurmurHash3, .flags = OP_VARIABLE_TIME, .types = murmur_types, .shape = op_same_shape,
     .run = murmur_run, .rules = ELEMENTWISE_RULES},
};
OP_FAMILY(text_murmur, rows);
