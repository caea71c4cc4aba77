/* MatMulNBits. With constant weights the passes make it a Dense; this is for the rest. */
#include "engine/ops/quant/matmul_nbits.h"

#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"

#define ACCURACY_OF_8_BITS 4
#define COLUMNS_AT_ONCE 64

typedef struct {
    const PackedMatrix *packed; /* in place of the weights' inputs, or NULL */
} NBits;

static Status nbits_prepare(Node *node, Compiler *compiler) {
    const MsMatMulNBitsAttrs *attrs = node->attrs;
    if (attrs->weight_prepacked)
        return unsupported("weight_prepacked %lld is a layout for GPUs", (long long)attrs->weight_prepacked);
    if (attrs->bits != 2 && attrs->bits != 4 && attrs->bits != 8)
        return unsupported("bits is %lld, not 2, 4 or 8", (long long)attrs->bits);
    if (attrs->block_size < 16 || attrs->block_size > 1 << 24 ||
        (attrs->block_size & (attrs->block_size - 1)))
        return invalid_model("block_size %lld is not a power of 2 from 16 to 2^24",
                             (long long)attrs->block_size);
    if (attrs->K < 0 || attrs->N < 0 || attrs->K > 1 << 30 || attrs->N > 1 << 30)
        return invalid_model("K %lld or N %lld is outside [0, 2^30]", (long long)attrs->K,
                             (long long)attrs->N);
    NBits *params;
    return OP_PARAMS(node, compiler, params);
}

static Status check_weights(const MsMatMulNBitsAttrs *attrs, Value *const *in) {
    const size_t n = attrs->N, blocks = CEIL_DIV(attrs->K, attrs->block_size);
    const Value *zeros = in[NBITS_ZEROS], *groups = in[NBITS_GROUPS];
    const bool packed = zeros && zeros->dtype == ONNXD_UINT8;
    TRY(expect_count(in[NBITS_B], "B", n * (blocks * attrs->block_size * attrs->bits / 8)));
    TRY(expect_count(in[NBITS_SCALES], "scales", n * blocks));
    TRY(expect_count(zeros, "zero_points", n * (packed ? CEIL_DIV(blocks * attrs->bits, 8) : blocks)));
    return groups && groups->count != blocks * attrs->block_size ? expect_count(groups, "g_idx", attrs->K)
                                                                 : OK;
}

static BlockSource source_of(const MsMatMulNBitsAttrs *attrs, GemmRoute route) {
    return (BlockSource){attrs->K, attrs->N, attrs->bits, attrs->block_size, route};
}

/* Whether g_idx gives some row of the weights another block's scale. */
static bool is_shuffled(const MsMatMulNBitsAttrs *attrs, const Value *groups) {
    for (int64_t row = 0; groups && row < attrs->K; row++)
        if (groups->i32[row] != row / attrs->block_size)
            return true;
    return false;
}

bool nbits_has_packed_form(const Node *node, const Compiler *compiler, BlockSource *source) {
    Value *in[NBITS_BIAS] = {0};
    for (size_t i = NBITS_B; i < NBITS_BIAS; i++)
        if (!(in[i] = node_constant(node, i)) && node_input(node, i))
            return false;
    Status mismatch = check_weights(node->attrs, in);
    const bool fits = !mismatch;
    onnxd_error_free(mismatch);
    *source = source_of(node->attrs, compiler->route);
    return fits && in[NBITS_B]->count && !is_shuffled(node->attrs, in[NBITS_GROUPS]);
}

bool nbits_may_round(const Node *node) {
    return ((const MsMatMulNBitsAttrs *)node->attrs)->accuracy_level == ACCURACY_OF_8_BITS;
}

static Status nbits_pack(Node *node, Compiler *compiler) {
    BlockSource source;
    if (!nbits_has_packed_form(node, compiler, &source))
        return OK;
    TRY(store_blocks(compiler->weights, node_constant(node, NBITS_B), node_constant(node, NBITS_SCALES),
                     node_constant(node, NBITS_ZEROS), source, &((NBits *)node->params)->packed));
    for (size_t i = NBITS_B; i < MIN(node->input_count, NBITS_BIAS); i++)
        TRY(node_set_input(node, i, NULL));
    return OK;
}

static Status nbits_shape(OpCall *call) {
    const MsMatMulNBitsAttrs *attrs = call->attrs;
    Shape y = call->in[NBITS_A]->shape;
    if (y.rank == 0 || y.dims[y.rank - 1] != attrs->K)
        return invalid_input("A is %s, but K is %lld", SHAPE_TEXT(&y), (long long)attrs->K);
    TRY(expect_count(call->in[NBITS_BIAS], "bias", attrs->N));
    if (call->in[NBITS_B] && call->in[NBITS_B]->count) /* empty weights stand for zeros */
        TRY(check_weights(attrs, call->in));
    call->flops = 2.0 * (double)call->in[NBITS_A]->count * (double)attrs->N;
    y.dims[y.rank - 1] = attrs->N;
    return op_set_shape(call, 0, &y);
}

/* ---- With g_idx, weights are made floats one by one ---- */

typedef struct {
    PackedGemm product;
    LowBitMatrix b;
    const int32_t *groups;
    GemmRoute route;
} Shuffled;

static void shuffled_tile(void *argument, Tile tile) {
    const Shuffled *shuffled = argument;
    const LowBitMatrix *b = &shuffled->b;
    PackedGemm part = shuffled->product;
    const size_t k = part.a_stride, n = part.c_stride;
    float *columns = tile.scratch;
    for (size_t first = tile.begin * COLUMNS_AT_ONCE; first < tile.end * COLUMNS_AT_ONCE;
         first += COLUMNS_AT_ONCE) {
        const PackedMatrix panel = {shuffled->route, k, MIN(n - first, COLUMNS_AT_ONCE),
                                    columns + COLUMNS_AT_ONCE * k};
        for (size_t i = 0; i < panel.n * k; i++) {
            const size_t column = first + i / k, row = i % k, block = (size_t)shuffled->groups[row];
            const unsigned field =
                low_bit_field(b->weights, column * b->blocks * b->block_size + row, b->bits);
            columns[i] =
                ((float)field - low_bit_zero(b, column, block)) * b->scales[column * b->blocks + block];
        }
        gemm_pack(&panel, (Matrix){columns, k, true});
        part.b = &panel;
        part.c = (float *)shuffled->product.c + first;
        part.epilogue = epilogue_from(shuffled->product.epilogue, first, 0);
        gemm_packed(&part);
    }
}

static Status multiply_shuffled(OpCall *call, Shuffled shuffled) {
    const size_t k = shuffled.product.a_stride;
    for (size_t row = 0; row < k; row++)
        if ((size_t)shuffled.groups[row] >= shuffled.b.blocks)
            return invalid_input("g_idx %d is outside [0, %zu)", shuffled.groups[row], shuffled.b.blocks);
    TRY(product_check_size(shuffled.product.m));
    const size_t floats = COLUMNS_AT_ONCE * k + gemm_packed_count(call->route, k, COLUMNS_AT_ONCE);
    const double cycles =
        ((double)shuffled.product.m * PRODUCT_CYCLES_PER_TERM + 20) * COLUMNS_AT_ONCE * (double)k;
    return op_parallel_scratch(call, CEIL_DIV(shuffled.product.c_stride, COLUMNS_AT_ONCE), cycles,
                               floats * sizeof(float), shuffled_tile, &shuffled);
}

static Status nbits_run(OpCall *call) {
    const BlockSource source = source_of(call->attrs, call->route);
    Value *const *in = call->in, *y = call->out[0];
    const float *bias = in[NBITS_BIAS] ? in[NBITS_BIAS]->f32 : NULL;
    PackedGemm product = {y->count / source.n,
                          in[NBITS_A]->f32,
                          source.k,
                          ((const NBits *)call->params)->packed,
                          y->f32,
                          source.n,
                          {bias}};
    if (in[NBITS_B] && in[NBITS_B]->count == 0) {
        for (size_t i = 0; i < y->count; i++)
            y->f32[i] = bias ? bias[i % source.n] : 0;
        return OK;
    }
    PackedMatrix packed = {call->route, source.k, source.n, NULL, WEIGHTS_BLOCKS};
    if (in[NBITS_B]) {
        const LowBitMatrix b = low_bit_matrix(&source, in[NBITS_B], in[NBITS_SCALES], in[NBITS_ZEROS]);
        if (is_shuffled(call->attrs, in[NBITS_GROUPS]))
            return multiply_shuffled(call, (Shuffled){product, b, in[NBITS_GROUPS]->i32, call->route});
        packed.blocks = gemm_block_layout(&b, source.n);
        TRY(op_scratch(call, gemm_packed_size(&packed), 1, (void *)&packed.data));
        gemm_pack_blocks(&packed, &b);
        product.b = &packed;
    }
    return nbits_may_round(call->node) ? product_run_rounded(call, &product)
                                       : product_run_packed(call, &product);
}

static uint32_t nbits_row_inputs(const Node *node) {
    (void)node;
    return INPUT_BIT(NBITS_A);
}

static const OpImpl rows[] = {
    {OP_MsMatMulNBits, .flags = OP_HALF_VIA_F32, .prepare = nbits_prepare, .pack = nbits_pack,
     .shape = nbits_shape, .run = nbits_run,
     .rules = RULES(infer_projection, .row_inputs = nbits_row_inputs)},
};
OP_FAMILY(matmul_nbits, rows);
