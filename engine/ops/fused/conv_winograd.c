/* 3x3 convolutions by Winograd's minimal filtering: 4 times fewer multiplications with tiles of 4x4
 * outputs, 2.25 times with 2x2, for weights that are 4 or 1.8 times as large. Inputs are transformed tile
 * by tile, each point of a tile is one matrix product over the channels, and the results are transformed
 * back. The error is about 1e-5 of the largest output, and a NaN reaches its whole tile. */
#include "engine/ops/fused/conv.h"

#define FEWEST_CHANNELS 16
/* With more weights than this, reading the 4x4 form from memory takes longer than it saves. */
#define MOST_CHANNEL_PAIRS_4X4 (256 * 256)
#define FEWEST_POSITIONS 16
#define FEWEST_POSITIONS_4X4 100
/* Of transformed inputs and outputs together: what one thread keeps in its own cache, and all in theirs. */
#define PRIVATE_FLOATS ((size_t)112 << 10)
#define SHARED_FLOATS ((size_t)1 << 20)
#define FEWEST_TILES_PRIVATE 18

bool winograd_suits(const ConvParams *params) {
    const Shape *shape = &params->weight_shape;
    return params->groups == 1 && shape->rank == 4 && shape->dims[2] == 3 && shape->dims[3] == 3 &&
           ints_all_equal(params->spec.strides, 1) && ints_all_equal(params->spec.dilations, 1) &&
           MIN(params->inputs, params->outputs) >= FEWEST_CHANNELS &&
           (!params->known_positions || params->known_positions >= FEWEST_POSITIONS);
}

static size_t point_count(const ConvParams *params) {
    return (params->winograd_side + 2) * (params->winograd_side + 2);
}

static size_t choose_side(const ConvParams *params) {
    const size_t pairs = params->inputs * params->outputs, positions = params->known_positions;
    if (!positions)
        return pairs <= MOST_CHANNEL_PAIRS_4X4 ? 4 : 2;
    return positions >= FEWEST_POSITIONS_4X4 ? 4 : 2;
}

typedef struct {
    size_t side, inputs, outputs;
} WinogradSource;

/* Each tap is packed as a matrix of its own, a panel at a time; the transform then works element by element.
 */
static Status transform_filters(WeightPacking *packing) {
    const WinogradSource *source = packing->description;
    const size_t k = source->inputs, n = source->outputs, step = gemm_column_step(), taps = 9;
    const size_t count = gemm_packed_count(GEMM_PACKED, k, n),
                 points = (source->side + 2) * (source->side + 2);
    /* An odd number of cache lines apart, or all the points' writes would fall into one cache set. */
    const size_t point_stride = ROUND_UP(count, 32) + 16, tap_stride = ROUND_UP(k * step, 32) + 16;
    const float *weights;
    float *data, *reordered;
    PackedMatrix **packed = packing->item;
    TRY(packing_floats(packing, 0, &weights));
    TRY(ARENA_NEW(packing->arena, *packed, points));
    TRY(PACKING_KEEP(packing, data, points * point_stride));
    for (size_t point = 0; point < points; point++)
        (*packed)[point] = (PackedMatrix){GEMM_PACKED, k, n, data + point * point_stride};
    TRY(PACKING_SCRATCH(packing, reordered, 2 * taps * tap_stride));
    float *panels = reordered + taps * tap_stride;
    for (size_t first = 0; first < n; first += step) {
        const size_t columns = MIN(step, n - first);
        for (size_t i = 0; i < columns; i++)
            gemm_transpose(sizeof(float), weights + (first + i) * taps * k, reordered + i * taps * k, k,
                           taps);
        for (size_t tap = 0; tap < taps; tap++)
            gemm_pack(&(PackedMatrix){GEMM_PACKED, k, columns, panels + tap * tap_stride},
                      (Matrix){reordered + tap * k, taps * k, true});
        winograd_kernels()->transform_filters(source->side, panels, tap_stride, data + first * k,
                                              point_stride, gemm_packed_count(GEMM_PACKED, k, columns));
    }
    return OK;
}

static Status winograd_pack(ConvParams *params, Compiler *compiler, Value *weights) {
    static const WeightLayout layout = {sizeof(WinogradSource), sizeof params->packed, transform_filters};
    params->winograd_side = choose_side(params);
    const WinogradSource source = {params->winograd_side, params->inputs, params->outputs};
    return store_request(compiler->weights, (WeightRequest){&layout, {weights}, &source},
                         (void *)&params->packed);
}

/* Some tiles on their way through the three stages. */
typedef struct {
    const ConvParams *params;
    const ConvImages *images;
    size_t first_tile, tile_count;
    WinogradPoints inputs, outputs;
} WinogradBlock;

WinogradPoints winograd_lay_out_points(float *data, size_t tiles, size_t channels) {
    const size_t tile_stride = ROUND_UP(channels, 16);
    return (WinogradPoints){data, tile_stride, ROUND_UP(tiles * tile_stride, 32) + 16};
}

static size_t block_floats(const ConvParams *params, size_t tiles) {
    return point_count(params) * (winograd_lay_out_points(NULL, tiles, params->inputs).point_stride +
                                  winograd_lay_out_points(NULL, tiles, params->outputs).point_stride);
}

static WinogradBlock block_at(const WinogradBlock *all, size_t first_tile, size_t most_tiles, float *memory) {
    const ConvParams *params = all->params;
    WinogradBlock block = {params, all->images, first_tile, MIN(most_tiles, all->tile_count - first_tile)};
    block.inputs = winograd_lay_out_points(memory, block.tile_count, params->inputs);
    block.outputs = winograd_lay_out_points(memory + point_count(params) * block.inputs.point_stride,
                                            block.tile_count, params->outputs);
    return block;
}

static WinogradPoints points_of_tile(WinogradPoints points, size_t tile) {
    points.data += tile * points.tile_stride;
    return points;
}

static void transform_inputs(void *argument, Tile tiles) {
    const WinogradBlock *block = argument;
    for (size_t i = tiles.begin; i < tiles.end; i++)
        winograd_kernels()->transform_input(block->params->winograd_side, block->images,
                                            block->first_tile + i, points_of_tile(block->inputs, i));
}

static void multiply_points(void *argument, Tile points) {
    const WinogradBlock *block = argument;
    const WinogradPoints in = block->inputs, out = block->outputs;
    for (size_t i = points.begin; i < points.end; i++)
        gemm_packed(&(PackedGemm){block->tile_count, in.data + i * in.point_stride, in.tile_stride,
                                  &block->params->packed[i], out.data + i * out.point_stride,
                                  out.tile_stride});
}

static void transform_outputs(void *argument, Tile tiles) {
    const WinogradBlock *block = argument;
    for (size_t i = tiles.begin; i < tiles.end; i++)
        winograd_kernels()->transform_output(block->params->winograd_side, block->images,
                                             block->first_tile + i, points_of_tile(block->outputs, i));
}

typedef struct {
    const WinogradBlock *all;
    size_t block_tiles;
} PrivateJob;

static void run_private_blocks(void *argument, Tile tile) {
    const PrivateJob *job = argument;
    for (size_t i = tile.begin; i < tile.end; i++) {
        WinogradBlock block = block_at(job->all, i * job->block_tiles, job->block_tiles, tile.scratch);
        transform_inputs(&block, (Tile){0, block.tile_count});
        multiply_points(&block, (Tile){0, point_count(block.params)});
        transform_outputs(&block, (Tile){0, block.tile_count});
    }
}

/* For many channels, where a block must be large to repay reading the weights: all workers share each stage.
 */
static Status run_shared_blocks(OpCall *call, const WinogradBlock *all, size_t block_tiles) {
    const ConvParams *params = all->params;
    const double points = (double)point_count(params),
                 pairs = (double)params->inputs * (double)params->outputs;
    float *memory;
    TRY(OP_SCRATCH(call, memory, block_floats(params, block_tiles)));
    for (size_t first = 0; first < all->tile_count; first += block_tiles) {
        WinogradBlock block = block_at(all, first, block_tiles, memory);
        TRY(op_parallel(call, block.tile_count, points * (double)params->inputs / 3, transform_inputs,
                        &block));
        TRY(op_parallel(call, point_count(params), (double)block.tile_count * pairs * PRODUCT_CYCLES_PER_TERM,
                        multiply_points, &block));
        TRY(op_parallel(call, block.tile_count, points * (double)params->outputs / 3, transform_outputs,
                        &block));
    }
    return OK;
}

size_t winograd_block_size(size_t tiles, size_t most, size_t threads) {
    const size_t blocks = ROUND_UP(CEIL_DIV(tiles, most), threads);
    return CEIL_DIV(tiles, blocks);
}

static Status winograd_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const ConvParams *params = call->params;
    const ConvPlan *plan = call->state;
    const size_t side = params->winograd_side, threads = op_threads(call);
    const ConvImages images = {
        call->in[WEIGHTED_X]->f32, y, params->inputs, params->outputs, plan->height, plan->width, *epilogue};
    const WinogradBlock all = {params, &images, 0,
                               plan->batch * CEIL_DIV(plan->height.output, side) *
                                   CEIL_DIV(plan->width.output, side)};
    const size_t tile_floats = point_count(params) * (params->inputs + params->outputs),
                 fitting = PRIVATE_FLOATS / tile_floats;
    if (fitting < FEWEST_TILES_PRIVATE || all.tile_count < threads * FEWEST_TILES_PRIVATE)
        return run_shared_blocks(
            call, &all, winograd_block_size(all.tile_count, MAX(SHARED_FLOATS / tile_floats, (size_t)48), 1));
    PrivateJob job = {&all, winograd_block_size(all.tile_count, fitting, threads)};
    const size_t blocks = CEIL_DIV(all.tile_count, job.block_tiles);
    return op_parallel_scratch(call, blocks, call->flops / 64 / (double)blocks,
                               block_floats(params, job.block_tiles) * sizeof(float), run_private_blocks,
                               &job);
}

const ConvMethod conv_by_winograd = {winograd_pack, winograd_compute};
