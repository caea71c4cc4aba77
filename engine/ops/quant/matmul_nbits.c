/* MatMulNBits. The weights stay as they are in the file: a few rows are multiplied by them directly, and more
 * by one panel of floats at a time. The arithmetic is float, which meets every accuracy_level. */
#include "engine/ops/linalg/product.h"
#include "kernels/quant/low_bit.h"

#define DIRECT_ROWS 6
#define PANEL_COLUMNS 64

enum { IN_A, IN_B, IN_SCALES, IN_ZEROS, IN_GROUPS, IN_BIAS };

static Status nbits_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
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
    return OK;
}

static Status check_count(const Value *input, const char *name, size_t count) {
    if (input && input->count != count)
        return invalid_input("%s is %s, but must have %zu elements", name, SHAPE_TEXT(&input->shape), count);
    return OK;
}

static Status nbits_shape(OpCall *call) {
    const MsMatMulNBitsAttrs *attrs = call->attrs;
    const size_t n = attrs->N, blocks = CEIL_DIV(attrs->K, attrs->block_size);
    Shape y = call->in[IN_A]->shape;
    if (y.rank == 0 || y.dims[y.rank - 1] != attrs->K)
        return invalid_input("A is %s, but K is %lld", SHAPE_TEXT(&y), (long long)attrs->K);
    TRY(check_count(call->in[IN_BIAS], "bias", n));
    if (call->in[IN_B]->count) { /* empty weights stand for zeros */
        const Value *zeros = call->in[IN_ZEROS], *groups = call->in[IN_GROUPS];
        const bool packed = zeros && zeros->dtype == ONNXD_UINT8;
        TRY(check_count(call->in[IN_B], "B", n * (blocks * attrs->block_size * attrs->bits / 8)));
        TRY(check_count(call->in[IN_SCALES], "scales", n * blocks));
        TRY(check_count(zeros, "zero_points", n * (packed ? CEIL_DIV(blocks * attrs->bits, 8) : blocks)));
        if (groups && groups->count != blocks * attrs->block_size)
            TRY(check_count(groups, "g_idx", attrs->K));
    }
    call->flops = 2.0 * (double)call->in[IN_A]->count * (double)n;
    y.dims[y.rank - 1] = attrs->N;
    return op_set_shape(call, 0, &y);
}

typedef struct {
    const OpCall *call;
    LowBitMatrix b;
    size_t m, n, depth; /* the depth is padded to whole blocks */
    float *a;           /* arranged */
    const float *bias;
    float *y;
} Job;

static void arrange_tile(void *argument, Tile tile) {
    const Job *job = argument;
    for (size_t row = tile.begin; row < tile.end; row++)
        low_bit_kernels()->arrange(&job->b, job->call->in[IN_A]->f32 + row * job->b.depth,
                                   job->a + row * job->depth);
}

static void direct_tile(void *argument, Tile tile) {
    const Job *job = argument;
    for (size_t column = tile.begin; column < tile.end; column++)
        for (size_t row = 0; row < job->m; row++)
            job->y[row * job->n + column] =
                low_bit_kernels()->dot(&job->b, column, job->a + row * job->depth) +
                (job->bias ? job->bias[column] : 0);
}

static void panel_tile(void *argument, Tile tile) {
    const Job *job = argument;
    float *columns = tile.scratch;
    for (size_t first = tile.begin * PANEL_COLUMNS; first < tile.end * PANEL_COLUMNS;
         first += PANEL_COLUMNS) {
        const PackedMatrix panel = {job->call->route, job->depth, MIN(job->n - first, PANEL_COLUMNS),
                                    columns + PANEL_COLUMNS * job->depth};
        for (size_t j = 0; j < panel.n; j++)
            low_bit_kernels()->expand(&job->b, first + j, columns + j * job->depth);
        gemm_pack(&panel, (Matrix){columns, job->depth, true});
        gemm_packed(&(PackedGemm){job->m, job->a, job->depth, &panel, job->y + first, job->n,
                                  .epilogue.bias = job->bias ? job->bias + first : NULL});
    }
}

static Status read_matrix(const OpCall *call, LowBitMatrix *b) {
    const MsMatMulNBitsAttrs *attrs = call->attrs;
    const Value *zeros = call->in[IN_ZEROS], *groups = call->in[IN_GROUPS];
    *b = (LowBitMatrix){.weights = call->in[IN_B]->u8,
                        .scales = call->in[IN_SCALES]->f32,
                        .zeros = zeros && zeros->dtype == ONNXD_FLOAT ? zeros->f32 : NULL,
                        .packed_zeros = zeros && zeros->dtype == ONNXD_UINT8 ? zeros->u8 : NULL,
                        .depth = attrs->K,
                        .blocks = CEIL_DIV(attrs->K, attrs->block_size),
                        .block_size = attrs->block_size,
                        .bits = (int)attrs->bits};
    for (size_t row = 0; groups && row < b->depth; row++) {
        if ((size_t)groups->i32[row] >= b->blocks)
            return invalid_input("g_idx %d is outside [0, %zu)", groups->i32[row], b->blocks);
        if ((size_t)groups->i32[row] != row / b->block_size)
            b->groups = groups->i32;
    }
    return OK;
}

static Status nbits_run(OpCall *call) {
    const Value *y = call->out[0], *bias = call->in[IN_BIAS];
    Job job = {call, .n = ((const MsMatMulNBitsAttrs *)call->attrs)->N, .bias = bias ? bias->f32 : NULL,
               .y = y->f32};
    job.m = y->count / job.n;
    if (call->in[IN_B]->count == 0) {
        for (size_t i = 0; i < y->count; i++)
            job.y[i] = bias ? job.bias[i % job.n] : 0;
        return OK;
    }
    TRY(product_check_size(job.m));
    TRY(read_matrix(call, &job.b));
    job.depth = job.b.blocks * job.b.block_size;
    TRY(OP_SCRATCH(call, job.a, job.m * job.depth));
    TRY(op_parallel(call, job.m, (double)job.depth, arrange_tile, &job));
    if (job.m <= DIRECT_ROWS)
        return op_parallel(call, job.n, 0.2 * (double)(job.m * job.depth), direct_tile, &job);
    const size_t floats =
        PANEL_COLUMNS * job.depth + gemm_packed_count(call->route, job.depth, PANEL_COLUMNS);
    const double cycles = (job.m + 16.0) * PANEL_COLUMNS * job.depth * PRODUCT_CYCLES_PER_TERM;
    return op_parallel_scratch(call, CEIL_DIV(job.n, PANEL_COLUMNS), cycles, floats * sizeof(float),
                               panel_tile, &job);
}

static const OpImpl rows[] = {
    {OP_MsMatMulNBits, .flags = OP_HALF_VIA_F32, .prepare = nbits_prepare, .shape = nbits_shape,
     .run = nbits_run},
};
OP_FAMILY(matmul_nbits, rows);
