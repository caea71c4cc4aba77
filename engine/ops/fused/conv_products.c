/* Convolution as matrix products, of floats or of bytes: a row for each output position, a column for each
 * filter. A row is described by pointers into the input. Our kernels read through them; for OpenBLAS each
 * block of rows is first copied out (im2col). */
#include "engine/ops/data/copy.h"
#include "engine/ops/fused/conv.h"

/* Below this many channels, one pointer for each tap costs more than padding the input once. */
#define FEWEST_CHANNELS_BY_TAP 16
#define FEWEST_BYTES_BY_TAP 256
#define MOST_BLOCK_POINTERS 8192
#define MOST_BLOCK_FLOATS ((size_t)256 << 10)

Status conv_store_filters(ConvParams *params, Compiler *compiler, Value *weights) {
    const MatrixSource source = {0,    params->groups, params->outputs, params->inputs, params->taps,
                                 true, compiler->route};
    return store_matrices(compiler->weights, weights, source, &params->packed);
}

typedef struct {
    const ConvParams *params;
    PackedGemm whole; /* of all groups, with the images for `a` */
    ConvAxis height, width;
    size_t size, c_size;                       /* of an element of the input and of the output */
    size_t group_bytes;                        /* of one position's channels in one group */
    size_t pieces_across, pieces, piece_bytes; /* of a row: a piece is one tap, or all those side by side */
    const void *padding;                       /* a piece of it */
    ProductGrid grid;
    size_t pointer_bytes; /* where copied rows, or their sums, begin in a tile's scratch */
} Windows;

/* One piece of each of `count` neighbouring windows, from `column` on. `line` is NULL if it is padding. */
static void point_along_line(const Windows *windows, const char *line, int64_t column, size_t count,
                             const void **pointers) {
    const size_t pixel = windows->params->groups * windows->group_bytes, pieces = windows->pieces;
    const uint64_t width = line ? windows->width.input : 0;
    const int64_t stride = windows->width.stride;
    const char *padding = windows->padding;
    for (size_t i = 0; i < count; i++, column += stride)
        pointers[i * pieces] = (uint64_t)column < width ? line + column * pixel : padding;
}

static void point_at_windows(const Windows *windows, size_t group, GemmBlock block, const void **pointers) {
    const ConvAxis *height = &windows->height, *width = &windows->width;
    const size_t line_bytes = width->input * windows->params->groups * windows->group_bytes;
    const char *x = (const char *)windows->whole.a + group * windows->group_bytes;
    int64_t column = (int64_t)block.row % width->output,
            row = (int64_t)block.row / width->output % height->output,
            image = (int64_t)block.row / width->output / height->output;
    for (size_t done = 0, count; done < block.rows; done += count, column = 0) {
        count = MIN(block.rows - done, (size_t)(width->output - column));
        const void **piece = pointers + done * windows->pieces;
        for (int64_t down = 0; down < height->kernel; down++) {
            const int64_t in_row = conv_position(height, row, down);
            const char *line =
                conv_inside(height, in_row) ? x + (image * height->input + in_row) * line_bytes : NULL;
            for (size_t tap = 0; tap < windows->pieces_across; tap++)
                point_along_line(windows, line, conv_position(width, column, (int64_t)tap), count, piece++);
        }
        row = row + 1 == height->output ? 0 : row + 1;
        image += row == 0;
    }
}

static IntegerTerms group_terms(const Windows *windows, const PackedGemm *product, size_t channel,
                                size_t corner, int32_t *sums) {
    IntegerTerms terms = *windows->whole.integers;
    if (terms.residual)
        terms.residual += corner;
    if (terms.addend.data)
        terms.addend.data = (const int32_t *)terms.addend.data + channel;
    if (!terms.b_zeros)
        return terms;
    terms.b_zeros += channel;
    terms.a_sums = memset(sums, 0, product->m * sizeof *sums);
    for (size_t i = 0; i < product->m * product->pieces; i++)
        sums[i / product->pieces] += gemm_sum_bytes(product->a_pieces[i], windows->piece_bytes);
    return terms;
}

static void multiply_block(const Windows *windows, size_t group, GemmBlock block, void *scratch) {
    const PackedMatrix *packed = &windows->params->packed[group];
    const size_t channel = group * packed->n, corner = block.row * windows->whole.c_stride + channel;
    char *after_pointers = (char *)scratch + windows->pointer_bytes;
    PackedGemm product = windows->whole;
    product.m = block.rows;
    product.a_stride = packed->k;
    product.b = packed;
    product.c = (char *)product.c + corner * windows->c_size;
    product.epilogue = epilogue_from(product.epilogue, channel, corner);
    product.a_pieces = scratch;
    product.pieces = windows->pieces;
    point_at_windows(windows, group, block, scratch);
    IntegerTerms terms;
    if (product.integers) {
        terms = group_terms(windows, &product, channel, corner, (int32_t *)after_pointers);
        product.integers = &terms;
    } else if (packed->route == GEMM_OPENBLAS) {
        for (size_t i = 0; i < block.rows * windows->pieces; i++)
            memcpy(after_pointers + i * windows->piece_bytes, product.a_pieces[i], windows->piece_bytes);
        product.a = after_pointers;
        product.a_pieces = NULL;
    }
    if (windows->params->method == &conv_by_dots)
        few_filter_kernels()->multiply(&product);
    else
        gemm_packed_block(&product, (GemmBlock){0, block.rows, block.column, block.columns});
}

static void products_tile(void *argument, Tile tile) {
    const Windows *windows = argument;
    const size_t groups = windows->params->groups;
    for (size_t item = tile.begin; item < tile.end; item++)
        multiply_block(windows, item % groups, product_block(&windows->grid, item / groups), tile.scratch);
}

/* How far the windows reach, counted from the start of the padding. */
static int64_t padded_extent(const ConvAxis *axis) {
    return MAX((axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1,
               axis->pad + axis->input);
}

static int padding_byte(const Windows *windows) {
    return windows->whole.integers ? windows->whole.integers->a_zero : 0;
}

static Status pad_sides(OpCall *call, size_t batch, Windows *windows) {
    ConvAxis *width = &windows->width;
    const int64_t pixel = (int64_t)windows->group_bytes, rows = (int64_t)batch * windows->height.input;
    const int64_t extent = padded_extent(width), after = extent - width->pad - width->input;
    Value *padded;
    TRY(op_temporary(call, ONNXD_UINT8, SHAPE(rows, extent, pixel), &padded));
    for (int64_t row = 0; row < rows; row++) {
        memset(padded->u8 + row * extent * pixel, padding_byte(windows), width->pad * pixel);
        memset(padded->u8 + ((row + 1) * extent - after) * pixel, padding_byte(windows), after * pixel);
    }
    TRY(copy_rows(call, 1, rows, width->input * pixel, windows->whole.a, width->input * pixel,
                  padded->u8 + width->pad * pixel, extent * pixel));
    windows->whole.a = padded->u8;
    width->input = extent;
    width->pad = 0;
    return OK;
}

static Status choose_pieces(OpCall *call, size_t batch, Windows *windows) {
    const ConvAxis *width = &windows->width;
    const bool adjoining = windows->params->groups == 1 && width->dilation == 1;
    const size_t fewest =
        windows->whole.integers ? FEWEST_BYTES_BY_TAP : FEWEST_CHANNELS_BY_TAP * sizeof(float);
    if (adjoining && windows->group_bytes < fewest && padded_extent(width) > width->input)
        TRY(pad_sides(call, batch, windows));
    windows->pieces_across = adjoining && padded_extent(width) == width->input ? 1 : width->kernel;
    windows->pieces = windows->pieces_across * windows->height.kernel;
    windows->piece_bytes = windows->whole.b->k * windows->size / windows->pieces;
    uint8_t *padding;
    TRY(OP_SCRATCH(call, padding, windows->piece_bytes));
    windows->padding = memset(padding, padding_byte(windows), windows->piece_bytes);
    return OK;
}

static bool is_pointwise(const ConvAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

Status conv_run_products(OpCall *call, const ConvParams *params, const ConvPlan *plan, PackedGemm product) {
    const PackedMatrix *packed = product.b = params->packed;
    const IntegerTerms *integers = product.integers;
    product.m = plan->batch * plan->height.output * plan->width.output;
    product.a_stride = packed->k;
    product.c_stride = params->weighted.channels;
    if (params->groups == 1 && is_pointwise(&plan->height) && is_pointwise(&plan->width) &&
        !(integers && integers->b_zeros) && params->method != &conv_by_dots)
        return product_run_packed(call, &product);

    Windows windows = {params,
                       product,
                       plan->height,
                       plan->width,
                       integers ? 1 : sizeof(float),
                       integers && integers->result >= RESULT_UINT8 ? 1 : sizeof(float)};
    windows.group_bytes = packed->k / params->taps * windows.size;
    TRY(choose_pieces(call, plan->batch, &windows));
    const bool copies = !integers && packed->route == GEMM_OPENBLAS;
    const size_t most_rows =
        MIN(MOST_BLOCK_POINTERS / windows.pieces, copies ? MOST_BLOCK_FLOATS / packed->k : SIZE_MAX);
    windows.grid = product_grid(call, &product, MAX(most_rows, 2 * gemm_row_step()));
    const size_t rows = windows.grid.block_rows;
    windows.pointer_bytes = ROUND_UP(rows * windows.pieces * sizeof(void *), 64);
    return op_parallel_scratch(call, windows.grid.count * params->groups, windows.grid.cycles,
                               windows.pointer_bytes + rows * (copies ? packed->k : 1) * sizeof(float),
                               products_tile, &windows);
}

static Status products_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    return conv_run_products(call, call->params, call->state,
                             (PackedGemm){.a = call->in[WEIGHTED_X]->f32, .c = y, .epilogue = *epilogue});
}

const ConvMethod conv_by_products = {conv_store_filters, products_compute};

/* ---- Few filters ---- */

/* A filter costs a window this many vector steps besides its own, for the sum across the lanes. */
#define STEPS_TO_SUM 8

bool conv_has_few_filters(const ConvParams *params) {
    const size_t lanes = conv_kernels()->lanes,
                 across = params->weight_shape.dims[params->weight_shape.rank - 1];
    const size_t piece = params->inputs * (ints_all_equal(params->spec.dilations, 1) ? across : 1),
                 depth = params->inputs * params->taps;
    return params->groups == 1 && params->outputs <= lanes / 2 &&
           params->outputs * (depth / piece * CEIL_DIV(piece, lanes) + STEPS_TO_SUM) <= depth * 2 / 3;
}

/* The description is the numbers of taps and of filters. */
static Status lay_out_by_filter(WeightPacking *packing) {
    const size_t *sizes = packing->description, taps = sizes[0], n = sizes[1],
                 k = packing->sources[0]->count / n;
    const float *weights;
    float *filters;
    PackedMatrix **packed = packing->item;
    TRY(packing_floats(packing, 0, &weights));
    TRY(ARENA_NEW(packing->arena, *packed, 1));
    TRY(PACKING_KEEP(packing, filters, n * k));
    for (size_t i = 0; i < n; i++)
        gemm_transpose(sizeof(float), weights + i * k, filters + i * k, k / taps, taps);
    **packed = (PackedMatrix){GEMM_PACKED, k, n, filters};
    return OK;
}

static Status dots_pack(ConvParams *params, Compiler *compiler, Value *weights) {
    static const WeightLayout layout = {sizeof(size_t[2]), sizeof params->packed, lay_out_by_filter};
    const size_t sizes[] = {params->taps, params->outputs};
    return store_request(compiler->weights, (WeightRequest){&layout, {weights}, sizes},
                         (void *)&params->packed);
}

const ConvMethod conv_by_dots = {dots_pack, products_compute};
