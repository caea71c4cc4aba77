/* Pack and Unpack. Along one axis, each group of codes is a number in their radix, and those numbers form a
 * stream of bits, low bits first, that is cut into words. */
#include "engine/ops/data/arguments.h"

#include <inttypes.h>

/* This many groups end on a word's boundary whatever their width, so chunks are independent. */
#define CHUNK_GROUPS 256

typedef unsigned __int128 Bits;

typedef struct {
    int64_t axis, radix, group_size;
    int code_bits; /* 0 unless the radix is a power of two */
    int group_bits, word_bits;
} CodePacking;

static Status read_packing(Node *node, Compiler *compiler, const UnpackAttrs *attrs, DType word) {
    if (attrs->has.bits ? attrs->has.radix || attrs->has.group_size
                        : !attrs->has.radix || !attrs->has.group_size)
        return invalid_model("either bits, or both radix and group_size, must be given");
    if (attrs->has.bits && (attrs->bits < 1 || attrs->bits > 8))
        return invalid_model("bits %" PRId64 " is outside [1, 8]", attrs->bits);
    const int64_t radix = attrs->has.bits ? 1 << attrs->bits : attrs->radix;
    const int64_t group_size = attrs->has.bits ? 1 : attrs->group_size;
    int64_t combinations = 1;
    bool valid = radix >= 2 && radix <= 256 && group_size >= 1;
    for (int64_t i = 0; valid && i < group_size; i++)
        valid = !__builtin_mul_overflow(combinations, radix, &combinations);
    if (!valid)
        return invalid_model("radix %" PRId64 " with group_size %" PRId64 " is out of range", radix,
                             group_size);
    CodePacking *packing;
    TRY(OP_PARAMS(node, compiler, packing));
    *packing = (CodePacking){attrs->axis,
                             radix,
                             group_size,
                             .code_bits = radix & (radix - 1) ? 0 : __builtin_ctzll(radix),
                             .group_bits = 64 - __builtin_clzll(combinations - 1),
                             .word_bits = dtype_table[word].bits};
    return OK;
}

static int64_t word_count(const CodePacking *packing, int64_t codes) {
    return CEIL_DIV(CEIL_DIV(codes, packing->group_size) * packing->group_bits, packing->word_bits);
}

/* Up to CHUNK_GROUPS groups of one row. Both tensors step by `stride`. */
typedef struct {
    int64_t first_code, first_word, codes, stride;
} Chunk;

static int64_t chunks_per_row(const CodePacking *packing, const AxisSpan *codes) {
    return CEIL_DIV(codes->length, CHUNK_GROUPS * packing->group_size);
}

static Chunk locate_chunk(const CodePacking *packing, const AxisSpan *codes, int64_t number) {
    const int64_t chunks = chunks_per_row(packing, codes), stride = codes->inner;
    const int64_t column = number % stride, block = number / stride / chunks;
    const int64_t start = number / stride % chunks * CHUNK_GROUPS * packing->group_size;
    const int64_t word = block * word_count(packing, codes->length) + word_count(packing, start);
    return (Chunk){(block * codes->length + start) * stride + column, word * stride + column,
                   MIN(CHUNK_GROUPS * packing->group_size, codes->length - start), stride};
}

static void pack_chunk(const CodePacking *packing, Chunk chunk, const Value *codes, Value *words) {
    Bits pending = 0;
    int pending_bits = 0;
    for (int64_t first = 0, word = chunk.first_word; first < chunk.codes; first += packing->group_size) {
        const int64_t end = MIN(first + packing->group_size, chunk.codes);
        uint64_t group = 0;
        for (int64_t i = end - 1; i >= first; i--)
            group = group * packing->radix + codes->u8[chunk.first_code + i * chunk.stride];
        pending |= (Bits)group << pending_bits;
        pending_bits += packing->group_bits;
        for (; pending_bits >= (end == chunk.codes ? 1 : packing->word_bits); word += chunk.stride) {
            if (packing->word_bits == 8)
                words->u8[word] = (uint8_t)pending;
            else
                words->i32[word] = (int32_t)pending;
            pending >>= packing->word_bits;
            pending_bits -= packing->word_bits;
        }
    }
}

static void unpack_chunk(const CodePacking *packing, Chunk chunk, const Value *words, Value *codes) {
    Bits pending = 0;
    int pending_bits = 0;
    for (int64_t first = 0, word = chunk.first_word; first < chunk.codes; first += packing->group_size) {
        for (; pending_bits < packing->group_bits; pending_bits += packing->word_bits, word += chunk.stride)
            pending |= (Bits)(packing->word_bits == 8 ? words->u8[word] : (uint32_t)words->i32[word])
                       << pending_bits;
        uint64_t group = (uint64_t)pending & (((uint64_t)1 << packing->group_bits) - 1);
        pending >>= packing->group_bits;
        pending_bits -= packing->group_bits;
        for (int64_t i = first; i < MIN(first + packing->group_size, chunk.codes); i++) {
            const uint64_t rest = packing->code_bits ? group >> packing->code_bits : group / packing->radix;
            codes->u8[chunk.first_code + i * chunk.stride] = (uint8_t)(group - rest * packing->radix);
            group = rest;
        }
    }
}

static void packing_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    for (size_t number = tile.begin; number < tile.end; number++) {
        const Chunk chunk = locate_chunk(call->params, call->state, (int64_t)number);
        if (node_is(call->node, OP_Pack))
            pack_chunk(call->params, chunk, call->in[0], call->out[0]);
        else
            unpack_chunk(call->params, chunk, call->in[0], call->out[0]);
    }
}

static Status packing_run(OpCall *call) {
    const AxisSpan *codes = call->state;
    const int64_t chunks = chunks_per_row(call->params, codes);
    return op_parallel(call, codes->outer * chunks * codes->inner, 150 + 10.0 * codes->length / chunks,
                       packing_tile, call);
}

/* The state is the span of the codes. */
static Status plan_packing(OpCall *call, int axis, int64_t code_count, int64_t output_length) {
    Shape shape = call->in[0]->shape;
    AxisSpan *codes;
    TRY(OP_STATE(call, codes));
    *codes = axis_span(&shape, axis);
    codes->length = code_count;
    shape.dims[axis] = output_length;
    return op_set_shape(call, 0, &shape);
}

static Status pack_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const PackAttrs *attrs = node->attrs;
    if (attrs->output_type != ONNXD_UINT8 && attrs->output_type != ONNXD_UINT32)
        return invalid_model("output_type %" PRId64 " is neither uint8 nor uint32", attrs->output_type);
    return op_set_dtype(node, 0, attrs->output_type);
}

static Status pack_prepare(Node *node, Compiler *compiler) {
    const PackAttrs *attrs = node->attrs;
    const UnpackAttrs common = {attrs->axis, attrs->bits, attrs->group_size, attrs->radix,
                                .has = {true, attrs->has.bits, attrs->has.group_size, attrs->has.radix}};
    return read_packing(node, compiler, &common, (DType)attrs->output_type);
}

static Status pack_shape(OpCall *call) {
    const CodePacking *packing = call->params;
    const Shape *shape = &call->in[0]->shape;
    int axis;
    TRY(resolve_axis(packing->axis, shape->rank, &axis));
    return plan_packing(call, axis, shape->dims[axis], word_count(packing, shape->dims[axis]));
}

static Status pack_run(OpCall *call) {
    const CodePacking *packing = call->params;
    const Value *codes = call->in[0];
    uint8_t largest = 0;
    for (size_t i = 0; i < codes->count; i++)
        largest = MAX(largest, codes->u8[i]);
    if (largest >= packing->radix)
        return invalid_input("code %d is outside [0, %" PRId64 "]", largest, packing->radix - 1);
    return packing_run(call);
}

static Status unpack_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, ONNXD_UINT8);
}

static Status unpack_prepare(Node *node, Compiler *compiler) {
    return read_packing(node, compiler, node->attrs, node->inputs[0]->type.dtype);
}

static Status unpack_shape(OpCall *call) {
    const CodePacking *packing = call->params;
    const Shape *shape = &call->in[0]->shape;
    int64_t count;
    int axis;
    TRY(resolve_axis(packing->axis, shape->rank, &axis));
    TRY(read_single_int(call->in[1], "count", &count));
    if (count < 0 || count > SHAPE_MAX_ELEMENTS || word_count(packing, count) != shape->dims[axis])
        return invalid_input("count %" PRId64 " does not match the %" PRId64 " words along axis %d", count,
                             shape->dims[axis], axis);
    return plan_packing(call, axis, count, count);
}

static const OpImpl rows[] = {
    {OP_Pack, .types = pack_types, .prepare = pack_prepare, .shape = pack_shape, .run = pack_run},
    {OP_Unpack, .shape_reads = INPUT_BIT(1), .types = unpack_types, .prepare = unpack_prepare,
     .shape = unpack_shape, .run = packing_run},
};
OP_FAMILY(pack, rows);
