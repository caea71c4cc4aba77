/* Convolutions over one axis by Winograd's method, with 7 multiplications where 4 outputs of 4 taps take 16.
 *
 * A longer filter is cut into parts of 4 taps. Part p meets the inputs of the tile p places on, so a tile is
 * transformed once, and each point's product sums over the parts too. With a dilation, that many tiles
 * interleave. Tiles are numbered through the batch, and each signal has some at its end that are only read.
 */
#include "engine/ops/fused/conv.h"

#define FEWEST_CHANNELS 24
/* The transformed weights are up to 2.8 times as large, which only many positions repay. Where the graph does
 * not say, wide layers are taken to have few. */
#define MOST_CHANNEL_PAIRS (256 * 256)
#define FEWEST_POSITIONS 64
#define MOST_DILATION 32
#define MOST_TAPS 256
/* Of a block's transformed inputs and outputs together. */
#define BLOCK_FLOATS ((size_t)64 << 10)
#define FEWEST_BLOCK_TILES ((size_t)48)

bool signal_winograd_suits(const ConvParams *params) {
    const Ints dilations = params->spec.dilations;
    const bool is_long = params->known_positions ? params->known_positions >= FEWEST_POSITIONS
                                                 : params->inputs * params->outputs <= MOST_CHANNEL_PAIRS;
    return params->groups == 1 && params->weight_shape.rank == 3 && params->taps >= 3 &&
           params->taps <= MOST_TAPS && ints_all_equal(params->spec.strides, 1) &&
           (!dilations.count || dilations.items[0] <= MOST_DILATION) &&
           MIN(params->inputs, params->outputs) >= FEWEST_CHANNELS && is_long;
}

typedef struct {
    size_t inputs, outputs, taps;
} SignalFilters;

/* Each place in a part is packed as a matrix of its own; the transform then works element by element. */
static Status transform_parts(WeightPacking *packing) {
    const SignalFilters *source = packing->description;
    const size_t inputs = source->inputs, k = CEIL_DIV(source->taps, SIGNAL_TILE) * inputs,
                 n = source->outputs;
    const size_t count = gemm_packed_count(GEMM_PACKED, k, n), stride = ROUND_UP(count, 32) + 16;
    const float *weights;
    float *data, *places, *matrix;
    PackedMatrix **packed = packing->item;
    TRY(packing_floats(packing, 0, &weights));
    TRY(ARENA_NEW(packing->arena, *packed, SIGNAL_POINTS));
    TRY(PACKING_KEEP(packing, data, SIGNAL_POINTS * stride));
    TRY(PACKING_SCRATCH(packing, places, SIGNAL_TILE * stride));
    TRY(PACKING_SCRATCH(packing, matrix, n * k));
    for (size_t place = 0; place < SIGNAL_TILE; place++) {
        float *next = matrix;
        for (size_t output = 0; output < n; output++)
            for (size_t tap = place; tap < ROUND_UP(source->taps, SIGNAL_TILE); tap += SIGNAL_TILE)
                for (size_t input = 0; input < inputs; input++)
                    *next++ =
                        tap < source->taps ? weights[(output * inputs + input) * source->taps + tap] : 0;
        gemm_pack(&(PackedMatrix){GEMM_PACKED, k, n, places + place * stride}, (Matrix){matrix, k, true});
    }
    signal_kernels()->transform_filters(places, data, stride, count);
    for (size_t point = 0; point < SIGNAL_POINTS; point++)
        (*packed)[point] = (PackedMatrix){GEMM_PACKED, k, n, data + point * stride};
    return OK;
}

static Status signal_pack(ConvParams *params, Compiler *compiler, Value *weights) {
    static const WeightLayout layout = {sizeof(SignalFilters), sizeof params->packed, transform_parts};
    const SignalFilters source = {params->inputs, params->outputs, params->taps};
    return store_request(compiler->weights, (WeightRequest){&layout, {weights}, &source},
                         (void *)&params->packed);
}

typedef struct {
    const PackedMatrix *weights;
    ConvImages signals;
    size_t parts, extra_tiles; /* how many tiles after its own a tile's filters reach */
    size_t signal_tiles, tiles, block_tiles;
    WinogradPoints inputs, outputs; /* without their data */
} SignalWork;

typedef void SignalTransform(const ConvImages *signals, size_t signal, int64_t first, WinogradPoints points);

static void transform_tiles(const SignalWork *work, SignalTransform *transform, size_t first, size_t count,
                            WinogradPoints points) {
    const size_t dilation = work->signals.width.dilation;
    size_t signal = first / work->signal_tiles, tile = first % work->signal_tiles, phase = tile % dilation;
    for (size_t i = 0; i < count; i++, points.data += points.tile_stride) {
        transform(&work->signals, signal, (int64_t)((tile - phase) * SIGNAL_TILE + phase), points);
        phase = phase + 1 == dilation ? 0 : phase + 1;
        tile = tile + 1 == work->signal_tiles ? 0 : tile + 1;
        signal += tile == 0;
    }
}

static void run_signal_blocks(void *argument, Tile tile) {
    const SignalWork *work = argument;
    WinogradPoints in = work->inputs, out = work->outputs;
    in.data = tile.scratch;
    out.data = in.data + SIGNAL_POINTS * in.point_stride;
    const void **pieces = (const void **)(out.data + SIGNAL_POINTS * out.point_stride);
    const size_t part_stride = work->signals.width.dilation * in.tile_stride;
    for (size_t block = tile.begin; block < tile.end; block++) {
        const size_t first = block * work->block_tiles, count = MIN(work->block_tiles, work->tiles - first);
        transform_tiles(work, signal_kernels()->transform_input, first, count + work->extra_tiles, in);
        for (size_t point = 0; point < SIGNAL_POINTS; point++) {
            for (size_t part = 0; part < work->parts; part++)
                for (size_t i = 0; i < count; i++)
                    pieces[i * work->parts + part] =
                        in.data + point * in.point_stride + part * part_stride + i * in.tile_stride;
            gemm_packed(&(PackedGemm){count, NULL, 0, &work->weights[point],
                                      out.data + point * out.point_stride, out.tile_stride,
                                      .a_pieces = pieces, .pieces = work->parts});
        }
        transform_tiles(work, signal_kernels()->transform_output, first, count, out);
    }
}

static Status signal_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const ConvParams *params = call->params;
    const ConvPlan *plan = call->state;
    const size_t dilation = plan->width.dilation, parts = CEIL_DIV(params->taps, SIGNAL_TILE);
    SignalWork work = {
        params->packed,
        {call->in[WEIGHTED_X]->f32, y, params->inputs, params->outputs, plan->height, plan->width, *epilogue},
        parts,
        (parts - 1) * dilation};
    work.signal_tiles = CEIL_DIV(plan->width.output, SIGNAL_TILE * dilation) * dilation + work.extra_tiles;
    work.tiles = plan->batch * work.signal_tiles - work.extra_tiles;
    const size_t fitting = BLOCK_FLOATS / SIGNAL_POINTS / (params->inputs + params->outputs);
    work.block_tiles = winograd_block_size(
        work.tiles, MAX(fitting, MAX(FEWEST_BLOCK_TILES, 2 * work.extra_tiles)), op_threads(call));
    work.inputs = winograd_lay_out_points(NULL, work.block_tiles + work.extra_tiles, params->inputs);
    work.outputs = winograd_lay_out_points(NULL, work.block_tiles, params->outputs);
    const size_t blocks = CEIL_DIV(work.tiles, work.block_tiles),
                 floats = SIGNAL_POINTS * (work.inputs.point_stride + work.outputs.point_stride);
    return op_parallel_scratch(call, blocks, call->flops / 64 / (double)blocks,
                               floats * sizeof(float) + work.block_tiles * parts * sizeof(void *),
                               run_signal_blocks, &work);
}

const ConvMethod conv_by_signal_winograd = {signal_pack, signal_compute};
