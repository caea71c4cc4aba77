/* Convolution as matrix products: a row for each output position, a column for each filter.
 * A row is described by pointers into the input. Our kernel reads through them; for OpenBLAS each block
 * of rows is first copied out (im2col). */
#include "engine/ops/data/copy.h"
#include "engine/ops/fused/conv.h"

/* Below this many channels, one pointer for each tap costs more than padding the input once. */
#define FEWEST_CHANNELS_BY_TAP 16
#define MOST_BLOCK_POINTERS 8192
#define MOST_BLOCK_FLOATS ((size_t)256 << 10)

static void pack_group(const ConvParams *params, const float *filters, const PackedMatrix *packed,
                       float *reordered) {
    const size_t step = packed->route == GEMM_PACKED ? gemm_column_step() : packed->n;
    for (size_t first = 0; first < packed->n; first += step) {
        const PackedMatrix panel = {packed->route, packed->k, MIN(step, packed->n - first),
                                    packed->data + first * packed->k};
        const float *source = filters + first * packed->k;
        if (params->taps > 1)
            conv_reorder_filters(params, source, panel.n, reordered);
        gemm_pack(&panel, (Matrix){params->taps > 1 ? reordered : source, packed->k, true});
    }
}

static Status products_pack(ConvParams *params, Compiler *compiler, const float *weights) {
    const size_t k = params->inputs * params->taps, n = params->outputs;
    const size_t count = ROUND_UP(gemm_packed_count(compiler->route, k, n), 16);
    float *data, *reordered;
    TRY(ARENA_NEW(compiler->arena, params->packed, params->groups));
    TRY(OP_WEIGHTS(compiler, data, params->groups * count));
    const size_t at_once = compiler->route == GEMM_PACKED ? MIN(gemm_column_step(), n) : n;
    TRY(onnxd_alloc(compiler->budget, at_once * k * sizeof(float), (void **)&reordered));
    for (size_t group = 0; group < params->groups; group++) {
        params->packed[group] = (PackedMatrix){compiler->route, k, n, data + group * count};
        pack_group(params, weights + group * n * k, &params->packed[group], reordered);
    }
    onnxd_free(reordered);
    return OK;
}

typedef struct {
    const ConvParams *params;
    ConvImages images;
    size_t pieces_across, pieces, piece_length; /* of a row: a piece is one tap, or all those side by side */
    const float *zeros;
    ProductGrid grid;
    size_t pointer_bytes; /* where the copied rows begin in a tile's scratch */
} Job;

static void point_at_windows(const Job *job, size_t group, GemmBlock block, const float **pointers) {
    const ConvAxis height = job->images.height, width = job->images.width;
    const size_t channels = job->images.input_channels;
    const float *x = job->images.x + group * job->params->inputs;
    int64_t column = (int64_t)block.row % width.output,
            row = (int64_t)block.row / width.output % height.output;
    int64_t image = (int64_t)block.row / width.output / height.output;
    for (size_t i = 0; i < block.rows; i++) {
        for (int64_t down = 0; down < height.kernel; down++) {
            const int64_t in_row = conv_position(&height, row, down);
            for (size_t across = 0; across < job->pieces_across; across++) {
                const int64_t in_column = conv_position(&width, column, (int64_t)across);
                const bool inside = conv_inside(&height, in_row) && conv_inside(&width, in_column);
                *pointers++ = inside
                                  ? x + ((image * height.input + in_row) * width.input + in_column) * channels
                                  : job->zeros;
            }
        }
        if (++column == width.output) {
            column = 0;
            row = row + 1 == height.output ? 0 : row + 1;
            image += row == 0;
        }
    }
}

static void multiply_block(const Job *job, size_t group, GemmBlock block, void *scratch) {
    const PackedMatrix *packed = &job->params->packed[group];
    const Epilogue *whole = &job->images.epilogue;
    const size_t channel = group * packed->n, corner = block.row * job->images.output_channels + channel;
    const float **pointers = scratch;
    PackedGemm product = {block.rows,
                          NULL,
                          packed->k,
                          packed,
                          job->images.y + corner,
                          job->images.output_channels,
                          {whole->bias ? whole->bias + channel : NULL,
                           whole->residual ? whole->residual + corner : NULL, whole->activation},
                          pointers,
                          job->pieces};
    point_at_windows(job, group, block, pointers);
    if (packed->route == GEMM_OPENBLAS) {
        float *rows = (float *)((char *)scratch + job->pointer_bytes);
        for (size_t i = 0; i < block.rows * job->pieces; i++)
            memcpy(rows + i * job->piece_length, pointers[i], job->piece_length * sizeof(float));
        product.a = rows;
        product.a_pieces = NULL;
    }
    gemm_packed_block(&product, (GemmBlock){0, block.rows, block.column, block.columns});
}

static void products_tile(void *argument, Tile tile) {
    const Job *job = argument;
    const size_t groups = job->params->groups;
    for (size_t item = tile.begin; item < tile.end; item++)
        multiply_block(job, item % groups, product_block(&job->grid, item / groups), tile.scratch);
}

/* How far the windows reach, counted from the start of the padding. */
static int64_t padded_extent(const ConvAxis *axis) {
    return MAX((axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1,
               axis->pad + axis->input);
}

static Status pad_sides(OpCall *call, size_t batch, ConvImages *images) {
    const int64_t channels = (int64_t)images->input_channels, rows = (int64_t)batch * images->height.input;
    ConvAxis *width = &images->width;
    const int64_t extent = padded_extent(width), after = extent - width->pad - width->input;
    Value *padded;
    TRY(op_temporary(call, ONNXD_FLOAT, SHAPE(rows, extent, channels), &padded));
    for (int64_t row = 0; row < rows; row++) {
        memset(padded->f32 + row * extent * channels, 0, width->pad * channels * sizeof(float));
        memset(padded->f32 + ((row + 1) * extent - after) * channels, 0, after * channels * sizeof(float));
    }
    TRY(copy_rows(call, sizeof(float), rows, width->input * channels, images->x, width->input * channels,
                  padded->f32 + width->pad * channels, extent * channels));
    images->x = padded->f32;
    width->input = extent;
    width->pad = 0;
    return OK;
}

static bool is_pointwise(const ConvAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

static Status products_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const ConvParams *params = call->params;
    const ConvPlan *plan = call->state;
    const PackedMatrix *packed = params->packed;
    const size_t positions = plan->batch * plan->height.output * plan->width.output;
    const float *x = call->in[WEIGHTED_X]->f32;
    if (params->groups == 1 && is_pointwise(&plan->height) && is_pointwise(&plan->width))
        return product_run_packed(call,
                                  &(PackedGemm){positions, x, packed->k, packed, y, packed->n, *epilogue});

    Job job = {params,
               {x, y, params->groups * params->inputs, params->weighted.channels, plan->height, plan->width,
                *epilogue}};
    const ConvAxis *width = &job.images.width;
    const bool adjoining = params->groups == 1 && width->dilation == 1;
    if (adjoining && params->inputs < FEWEST_CHANNELS_BY_TAP && padded_extent(width) > width->input)
        TRY(pad_sides(call, plan->batch, &job.images));
    job.pieces_across = adjoining && padded_extent(width) == width->input ? 1 : width->kernel;
    job.pieces = job.pieces_across * plan->height.kernel;
    job.piece_length = packed->k / job.pieces;
    float *zeros;
    TRY(OP_SCRATCH(call, zeros, job.piece_length));
    job.zeros = memset(zeros, 0, job.piece_length * sizeof *zeros);

    const bool copies = packed->route == GEMM_OPENBLAS;
    const size_t most_rows =
        MIN(MOST_BLOCK_POINTERS / job.pieces, copies ? MOST_BLOCK_FLOATS / packed->k : SIZE_MAX);
    job.grid = product_grid(call, packed->route, positions, packed->n, packed->k,
                            MAX(most_rows, 2 * gemm_row_step()));
    job.pointer_bytes = ROUND_UP(job.grid.block_rows * job.pieces * sizeof(float *), 64);
    const size_t scratch = job.pointer_bytes + (copies ? job.grid.block_rows * packed->k * sizeof(float) : 0);
    return op_parallel_scratch(call, job.grid.count * params->groups, job.grid.cycles, scratch, products_tile,
                               &job);
}

const ConvMethod conv_by_products = {products_pack, products_compute};
