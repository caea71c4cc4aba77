/* The one driver of products with packed weights: bands of rows, then runs of k, then panels, then tiles.
 *
 * A tile's sums stay in registers for a whole run, and it reads the left side in place. A band and one run of
 * a panel stay in the L2 cache together. Weights are used once per run of a model, so they come from memory:
 * while the tiles of one panel compute, each prefetches its share of the next.
 *
 * Where k is cut depends on the weights alone, never on the rows, which is what `steady` rests on. */
#include "kernels/gemm/format.h"

#include <stdalign.h>

#define CACHE_LINE ((size_t)64)
#define BAND_BYTES(lanes) ((size_t)((lanes) == 16 ? 384 : 288) << 10)
/* With more rows, unpacking a panel once is cheaper than unpacking it in every tile. */
#define MOST_ROWS_ON_NIBBLES 18

/* A part of k: whole pieces, or a part of the only one. */
typedef struct {
    size_t first_piece, pieces, offset, depth;
    size_t first, length; /* the same, counted along k */
} Run;

typedef struct {
    const PackedGemm *product;
    const TileMethod *method;
    size_t row_bytes, c_size; /* from one row of a to the next; of an element of c */
    void *expanded;
} Driver;

static const TileMethod *choose_method(const PackedGemm *product, size_t rows) {
    const PackedMatrix *b = product->b;
    if (b->format == WEIGHTS_BYTES)
        return byte_tiles();
    if (b->format == WEIGHTS_HALF && rows <= float_tiles()->few_rows_by_halves.rows)
        return &float_tiles()->few_rows_by_halves;
    if (!product->rounded_rows)
        return &float_tiles()->by_format[b->format];
    const BlockTiles *tiles = block_tiles();
    return b->blocks.bits == 8                                   ? &tiles->bytes
           : b->blocks.bits == 4 && rows <= MOST_ROWS_ON_NIBBLES ? &tiles->nibbles
                                                                 : &tiles->expanded;
}

/* The bytes of the first `depth` elements of a row. */
static size_t left_size(const PackedGemm *product, size_t depth) {
    if (!product->rounded_rows)
        return product->b->format == WEIGHTS_BYTES ? depth : depth * sizeof(float);
    PackedMatrix start = *product->b;
    start.k = depth;
    return gemm_rounded_row_size(&start);
}

static Run run_at(const Driver *driver, size_t first) {
    const PackedMatrix *b = driver->product->b;
    const size_t k = b->k, longest = driver->method->longest_run,
                 pieces = driver->product->a_pieces ? driver->product->pieces : 1;
    if (!longest || k <= longest)
        return (Run){0, pieces, 0, pieces == 1 ? k : k / pieces, 0, k};
    const size_t depth = k / pieces, piece = first / depth, offset = first % depth;
    if (depth > longest) {
        const size_t unit = b->format == WEIGHTS_BLOCKS ? b->blocks.span : 1;
        const size_t length = MIN(ROUND_UP(CEIL_DIV(depth, CEIL_DIV(depth, longest)), unit), depth - offset);
        return (Run){piece, 1, offset, length, first, length};
    }
    const size_t count = MIN(CEIL_DIV(pieces, CEIL_DIV(pieces, longest / depth)), pieces - piece);
    return (Run){piece, count, 0, depth, first, count * depth};
}

/* What all the tiles of one panel and one run have in common. */
static GemmTile describe_tiles(const Driver *driver, GemmBlock block, const Run *run) {
    const PackedGemm *product = driver->product;
    const Epilogue *epilogue = &product->epilogue;
    const bool first = run->first == 0, last = run->first + run->length == product->b->k;
    return (GemmTile){
        .product = product,
        .a_step = product->a_pieces ? product->pieces : 1,
        .a_offset = run->offset ? left_size(product, run->offset) : 0,
        .pieces = run->pieces,
        .depth = run->depth,
        .b = panel_at(product->b, block.column, run->first),
        .column = block.column,
        .columns = block.columns,
        .c_stride = product->c_stride,
        .scale = epilogue->scale ? epilogue->scale + block.column : NULL,
        .bias = first && epilogue->bias ? epilogue->bias + block.column : NULL,
        .clips = last && epilogue->activation.kind == ACTIVATION_CLIP,
        .low = epilogue->activation.alpha,
        .high = epilogue->activation.beta,
    };
}

/* How a band's rows are cut and what each tile prefetches. Its divisions would show if each panel made them.
 */
typedef struct {
    size_t tiles, short_rows, tall_tiles;
    size_t steps, step, row_step;
} Tiling;

static Tiling cut_into_tiles(const Driver *driver, GemmBlock block, const Run *run) {
    const PackedGemm *product = driver->product;
    const TileMethod *method = driver->method;
    const size_t tiles = CEIL_DIV(block.rows, method->rows);
    const size_t steps = MAX(run->length / method->step, (size_t)1);
    const size_t step = MIN(
        CEIL_DIV(float_tiles()->panel * column_size(product->b, run->length), tiles * steps), 2 * CACHE_LINE);
    /* Where the weights need only one stream, the other fetches the next tile's rows. */
    const bool fetches_rows =
        step <= CACHE_LINE && !product->a_pieces && product->a_stride <= 2 * run->length;
    const size_t row_step = fetches_rows ? CEIL_DIV(method->rows * driver->row_bytes, steps) : 0;
    /* Tiles of nearly equal height: a last one of one or two rows would be bound by latency. */
    const size_t short_rows = block.rows / tiles, tall_tiles = block.rows % tiles;
    return (Tiling){tiles, short_rows, tall_tiles, steps, step, row_step};
}

/* All the rows of `block` against one panel, over one run. `next` is the weights that come after. */
static void multiply_panel(const Driver *driver, GemmBlock block, const Run *run, const Tiling *tiling,
                           const char *next) {
    const PackedGemm *product = driver->product;
    const TileMethod *method = driver->method;
    const size_t width = panel_width(product->b, block.column), step = tiling->step,
                 row_step = tiling->row_step;
    TileKernel *const *kernels =
        method->kernels + ((width >> __builtin_ctzl(float_tiles()->lanes)) - 1) * method->rows;
    const float *addend = run->first == 0 ? product->epilogue.residual : product->c;
    const bool activates =
        run->first + run->length == product->b->k && product->epilogue.activation.kind > ACTIVATION_CLIP;
    GemmTile tile = describe_tiles(driver, block, run);
    if (method->expand) {
        method->expand(product->b, tile.b, width, run->length, driver->expanded);
        tile.b = driver->expanded;
    }
    alignas(64) char prepared[PREPARED_BYTES];
    if (method->prepare) {
        method->prepare(&tile, prepared);
        tile.prepared = prepared;
    }
    const void *dense_rows[MOST_TILE_ROWS];
    tile.row = block.row;
    for (size_t i = 0; i < tiling->tiles; i++, next += step * tiling->steps) {
        const size_t rows = tiling->short_rows + (i < tiling->tall_tiles),
                     at = tile.row * product->c_stride + block.column;
        tile.a = product->a_pieces ? product->a_pieces + tile.row * product->pieces + run->first_piece
                                   : dense_rows;
        for (size_t r = 0; r < rows && !product->a_pieces; r++)
            dense_rows[r] = (const char *)product->a + (tile.row + r) * driver->row_bytes;
        tile.ahead[0] = (Prefetch){next, step};
        tile.ahead[1] = row_step
                            ? (Prefetch){(const char *)dense_rows[rows - 1] + driver->row_bytes, row_step}
                            : (Prefetch){next + CACHE_LINE, step};
        tile.c = (char *)product->c + at * driver->c_size;
        tile.addend = addend ? addend + at : NULL;
        kernels[rows - 1](&tile);
        if (activates)
            vector_kernels()->activate_rows(product->epilogue.activation, tile.c, tile.c_stride, rows,
                                            tile.columns);
        tile.row += rows;
    }
}

static void multiply_band(const Driver *driver, GemmBlock band) {
    const PackedMatrix *b = driver->product->b;
    const size_t end = band.column + band.columns, panel = float_tiles()->panel;
    size_t first = 0;
    do {
        const Run run = run_at(driver, first);
        const Tiling tiling = cut_into_tiles(driver, band, &run);
        first += run.length;
        for (size_t column = band.column; column < end; column += panel) {
            const char *next = column + panel < end ? panel_at(b, column + panel, run.first)
                               : first < b->k       ? panel_at(b, band.column, first)
                                                    : panel_at(b, column, b->k);
            multiply_panel(driver, (GemmBlock){band.row, band.rows, column, MIN(panel, end - column)}, &run,
                           &tiling, next);
        }
    } while (first < b->k);
}

static void multiply_bands(const Driver *driver, GemmBlock block) {
    const size_t run_bytes = MAX(left_size(driver->product, run_at(driver, 0).length), (size_t)256);
    const size_t most_rows = MAX(BAND_BYTES(float_tiles()->lanes) / run_bytes, (size_t)MOST_TILE_ROWS);
    const size_t bands = MAX((block.rows + most_rows / 2) / most_rows, (size_t)1);
    const size_t step = bands == 1 ? block.rows : ROUND_UP(CEIL_DIV(block.rows, bands), driver->method->rows);
    for (size_t row = 0; row < block.rows; row += step)
        multiply_band(driver,
                      (GemmBlock){block.row + row, MIN(step, block.rows - row), block.column, block.columns});
}

/* Apart, so that other products do not pay for the large frame. */
__attribute__((noinline)) static void multiply_expanded(Driver driver, GemmBlock block) {
    alignas(64) char expanded[EXPANDED_BYTES];
    driver.expanded = expanded;
    multiply_bands(&driver, block);
}

void gemm_packed_block(const PackedGemm *product, GemmBlock block) {
    const bool on_floats = product->b->format != WEIGHTS_BYTES && !product->rounded_rows;
    if (!block.rows || !block.columns)
        return;
    if (on_floats && product->b->route == GEMM_OPENBLAS) {
        multiply_with_blas(product, block);
        return;
    }
    const bool makes_bytes = product->integers && product->integers->result >= RESULT_UINT8;
    const Driver driver = {product, choose_method(product, block.rows),
                           product->a_stride * (on_floats ? sizeof(float) : 1),
                           makes_bytes ? 1 : sizeof(float)};
    if (driver.method->expand)
        multiply_expanded(driver, block);
    else
        multiply_bands(&driver, block);
}
