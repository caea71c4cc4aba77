/* GridSample and AffineGrid. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/real.h"
#include "engine/ops/vision/sampling.h"

#include <math.h>

#define CUBIC_A (-0.75)
/* Farther than any image reaches, yet exact as an integer. */
#define FAR 0x1p52

typedef enum { PAD_ZEROS, PAD_BORDER, PAD_REFLECTION } GridPadding;

typedef struct {
    Filter filter;
    GridPadding padding;
    bool align_corners;
} GridParams;

static Status grid_sample_prepare(Node *node, Compiler *compiler) {
    const GridSampleAttrs *attrs = node->attrs;
    GridParams *params;
    int padding;
    TRY(OP_PARAMS(node, compiler, params));
    TRY(filter_read(attrs->mode, &params->filter));
    TRY(OP_CHOICE("padding_mode", attrs->padding_mode, &padding, "zeros", "border", "reflection"));
    params->padding = padding;
    params->align_corners = attrs->align_corners;
    return filter_check_type(params->filter, node->inputs[0]->type.dtype);
}

static Status grid_sample_shape(OpCall *call) {
    const Shape *x = &call->in[0]->shape, *grid = &call->in[1]->shape;
    if (x->rank < 3 || grid->rank != x->rank || grid->dims[0] != x->dims[0] ||
        grid->dims[x->rank - 1] != x->rank - 2)
        return invalid_input("an input [N, C, r axes] needs a grid [N, r axes, r], not %s", SHAPE_TEXT(grid));
    Shape y = *x;
    memcpy(y.dims + 2, grid->dims + 1, (x->rank - 2) * sizeof(int64_t));
    return op_set_shape(call, 0, &y);
}

/* Folds a coordinate back and forth between the borders of an axis. */
static double reflect(double x, int64_t size, bool align_corners) {
    const double low = align_corners ? 0 : -0.5, range = align_corners ? size - 1 : size;
    if (x >= low && x <= low + range)
        return x;
    if (range == 0)
        return 0;
    const double phase = fmod(fabs(x - low), 2 * range);
    return low + (phase <= range ? phase : 2 * range - phase);
}

static void add_pixel(const GridParams *params, int64_t size, int64_t position, double weight,
                      AxisTaps *taps) {
    if (position < 0 || position >= size) {
        if (params->padding == PAD_ZEROS || size == 0)
            return;
        if (params->padding == PAD_REFLECTION)
            position = (int64_t)reflect(position, size, params->align_corners);
        position = CLAMP(position, 0, size - 1);
    }
    axis_taps_add(taps, position, weight);
}

/* A float grid is mapped in float, as exporters' frameworks do, because that decides ties between pixels. */
static double pixel_coordinate(const Value *grid, size_t at, int64_t size, bool align_corners) {
    if (grid->dtype == ONNXD_FLOAT)
        return align_corners ? (grid->f32[at] + 1) / 2 * (size - 1) : ((grid->f32[at] + 1) * size - 1) / 2;
    return align_corners ? (grid->f64[at] + 1) / 2 * (size - 1) : ((grid->f64[at] + 1) * size - 1) / 2;
}

/* NaN counts as far before the image. */
static void find_taps(const GridParams *params, double coordinate, int64_t size, AxisTaps *taps) {
    const double x = CLAMP(coordinate, -FAR, FAR);
    taps->count = 0;
    if (params->filter == FILTER_NEAREST) {
        add_pixel(params, size, (int64_t)rint(x), 1, taps);
        return;
    }
    const int64_t base = (int64_t)floor(x), radius = filter_radius(params->filter);
    for (int64_t position = base + 1 - radius; position <= base + radius; position++)
        add_pixel(params, size, position, filter_weight(params->filter, x - position, CUBIC_A), taps);
}

typedef struct {
    const OpCall *call;
    Value *x, *y;          /* of one type */
    size_t points, blocks; /* in one image */
} Sampler;

static void find_samples(const Sampler *sampler, size_t first, size_t count, Samples *samples) {
    const GridParams *params = sampler->call->params;
    const int rank = sampler->x->shape.rank - 2;
    const int64_t *sizes = sampler->x->shape.dims + 2;
    AxisTaps axes[MAX_RANK];
    samples->count = 0;
    for (size_t point = first; point < first + count; point++) {
        for (int i = 0; i < rank; i++) {
            const size_t at = point * rank + (rank - 1 - i);
            find_taps(params, pixel_coordinate(sampler->call->in[1], at, sizes[i], params->align_corners),
                      sizes[i], &axes[i]);
        }
        samples_add(samples, rank, sizes, axes, 1);
    }
}

static void copy_nearest(const Samples *samples, size_t size, const char *plane, char *y) {
    for (size_t i = 0, tap = 0; i < samples->count; i++)
        if (tap < samples->ends[i])
            memcpy(y + i * size, plane + samples->taps[tap++].offset * size, size);
        else
            memset(y + i * size, 0, size);
}

static void sample_tile(void *argument, Tile tile) {
    const Sampler *sampler = argument;
    const bool nearest = ((const GridParams *)sampler->call->params)->filter == FILTER_NEAREST;
    const Shape *shape = &sampler->x->shape;
    const DType dtype = sampler->x->dtype, real = sampling_dtype(dtype);
    const size_t channels = shape->dims[1], pixels = shape_product(shape, 2, shape->rank),
                 parts = sampling_parts(dtype);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t image = item / sampler->blocks, first = item % sampler->blocks * SAMPLES_MAX;
        find_samples(sampler, image * sampler->points + first, MIN(SAMPLES_MAX, sampler->points - first),
                     tile.scratch);
        for (size_t plane = image * channels; plane < (image + 1) * channels; plane++) {
            const void *x = element_at(dtype, sampler->x->data, plane * pixels);
            void *y = element_at(dtype, sampler->y->data, plane * sampler->points + first);
            if (nearest)
                copy_nearest(tile.scratch, dtype_size(dtype), x, y);
            else
                for (size_t part = 0; part < parts; part++)
                    samples_read(tile.scratch, real, element_at(real, x, part), parts,
                                 element_at(real, y, part));
        }
    }
}

static Status grid_sample_run(OpCall *call) {
    const Filter filter = ((const GridParams *)call->params)->filter;
    const Shape *x = &call->in[0]->shape, *y = &call->out[0]->shape;
    const size_t points = shape_product(y, 2, y->rank);
    Sampler sampler = {call, call->in[0], call->out[0], points, CEIL_DIV(points, SAMPLES_MAX)};
    if (filter != FILTER_NEAREST)
        TRY(sampling_widen(call, call->in[0], &sampler.x));
    if (sampler.x != call->in[0])
        TRY(op_temporary(call, ONNXD_DOUBLE, y, &sampler.y));
    const size_t scratch = samples_size(filter, x->rank - 2, x->dims + 2);
    TRY(op_parallel_scratch(call, x->dims[0] * sampler.blocks,
                            2.0 * scratch / sizeof(Tap) * (10 + x->dims[1]), scratch, sample_tile, &sampler));
    if (sampler.y != call->out[0])
        sampling_narrow(sampler.y, trunc, call->out[0]);
    return OK;
}

/* ---- AffineGrid ---- */

static Status affine_grid_shape(OpCall *call) {
    const Value *sizes = call->in[1];
    if (sizes->count != 4 && sizes->count != 5)
        return invalid_input("size has %zu values, but needs 4 or 5", sizes->count);
    const int rank = (int)sizes->count - 2;
    const Shape *theta = SHAPE(sizes->i64[0], rank, rank + 1);
    if (!shape_equal(&call->in[0]->shape, theta))
        return invalid_input("theta has shape %s, but size calls for %s", SHAPE_TEXT(&call->in[0]->shape),
                             SHAPE_TEXT(theta));
    Shape y = {rank + 2, {sizes->i64[0]}};
    memcpy(y.dims + 1, sizes->i64 + 2, rank * sizeof(int64_t));
    y.dims[rank + 1] = rank;
    return op_set_shape(call, 0, &y);
}

static double normalized_coordinate(int64_t position, int64_t size, bool align_corners) {
    if (align_corners)
        return size == 1 ? -1 : 2.0 * position / (size - 1) - 1;
    return (2.0 * position + 1) / size - 1;
}

static void affine_grid_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const bool align_corners = ((const AffineGridAttrs *)call->attrs)->align_corners;
    Value *y = call->out[0];
    Shape points = y->shape;
    points.rank--;
    const int rank = points.rank - 1;
    int64_t index[MAX_RANK];
    shape_unravel(&points, tile.begin, index);
    for (size_t point = tile.begin; point < tile.end; point++, shape_next(&points, index)) {
        double base[4] = {1, 1, 1, 1}; /* x, y, perhaps z, then 1 */
        for (int i = 0; i < rank; i++)
            base[i] = normalized_coordinate(index[rank - i], points.dims[rank - i], align_corners);
        for (int row = 0; row < rank; row++) {
            double sum = 0;
            for (int i = 0; i <= rank; i++)
                sum += real_element(call->in[0], (index[0] * rank + row) * (rank + 1) + i) * base[i];
            real_set(y->dtype, y->data, point * rank + row, sum);
        }
    }
}

static Status affine_grid_run(OpCall *call) {
    const Shape *y = &call->out[0]->shape;
    return op_parallel(call, shape_product(y, 0, y->rank - 1), 50, affine_grid_tile, call);
}

static Status grid_sample_20(Raising *raising) {
    String mode;
    TRY(attribute_read_text(raising, "mode", "bilinear", &mode));
    return string_is(mode, "nearest")
               ? OK
               : attribute_put_text(raising, "mode", string_is(mode, "bicubic") ? "cubic" : "linear");
}

static const OpImpl rows[] = {
    {OP_GridSample, .flags = OP_HALF_VIA_F32, .prepare = grid_sample_prepare, .shape = grid_sample_shape,
     .run = grid_sample_run,
     .rules = RULES(infer_new_samples, .more_data = INPUT_BIT(1),
                    .versions = VERSION_CHANGES({20, grid_sample_20}))},
    {OP_AffineGrid, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(1), .shape = affine_grid_shape,
     .run = affine_grid_run},
};
OP_FAMILY(grid, rows);
