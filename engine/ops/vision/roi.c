/* Pooling over regions of interest: RoiAlign and MaxRoiPool. Boxes are x1, y1, x2, y2. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/real.h"
#include "engine/ops/vision/sampling.h"

#include <inttypes.h>
#include <math.h>

enum { X, ROIS, BATCH_INDICES };
enum { DOWN, ACROSS };

/* Channels in one item of the parallel loop. */
#define CHANNEL_BLOCK 32
#define MAX_SAMPLING_RATIO 256
/* Of a coordinate, in pixels of the input. It bounds the samples that a box can ask for. */
#define MAX_COORDINATE 0x1p20

typedef struct {
    int64_t bins[2], sampling_ratio;
    double spatial_scale;
    size_t box_column; /* MaxRoiPool's rows begin with the batch index */
    bool is_max, half_pixel;
} RoiParams;

static Status check_bins(const RoiParams *params) {
    if (params->bins[DOWN] < 1 || params->bins[ACROSS] < 1)
        return invalid_model("the output size is %" PRId64 " by %" PRId64 ", but must be positive",
                             params->bins[DOWN], params->bins[ACROSS]);
    return OK;
}

static Status roi_shape(OpCall *call) {
    const RoiParams *params = call->params;
    const Shape *x = &call->in[X]->shape, *rois = &call->in[ROIS]->shape;
    if (x->rank != 4 || rois->rank != 2 || (size_t)rois->dims[1] != params->box_column + 4)
        return invalid_input("the input needs rank 4, and rois the shape [count, %zu]",
                             params->box_column + 4);
    if (call->in[BATCH_INDICES] && call->in[BATCH_INDICES]->count != (size_t)rois->dims[0])
        return invalid_input("there are %" PRId64 " rois but %zu batch indices", rois->dims[0],
                             call->in[BATCH_INDICES]->count);
    return op_set_shape(call, 0, SHAPE(rois->dims[0], x->dims[1], params->bins[DOWN], params->bins[ACROSS]));
}

static double roi_image(const OpCall *call, size_t roi) {
    return call->in[BATCH_INDICES] ? (double)call->in[BATCH_INDICES]->i64[roi]
                                   : real_element(call->in[ROIS], roi * 5);
}

/* Arithmetic that decides between whole numbers is rounded as it would be in the input's own type. */
static double as_input(const OpCall *call, double value) {
    return call->in[X]->dtype == ONNXD_FLOAT ? (float)value : value;
}

/* The start (0) or end (1) of a box along an axis, in pixels. */
static double roi_edge(const OpCall *call, size_t roi, int axis, int end) {
    const RoiParams *params = call->params;
    const size_t at = roi * (params->box_column + 4) + params->box_column + 2 * end + (axis == DOWN);
    return as_input(call, real_element(call->in[ROIS], at) * params->spatial_scale);
}

static Status check_rois(const OpCall *call) {
    const int64_t batch = call->in[X]->shape.dims[0];
    for (int64_t roi = 0; roi < call->in[ROIS]->shape.dims[0]; roi++) {
        if (!(roi_image(call, roi) >= 0 && roi_image(call, roi) < batch))
            return invalid_input("batch index %g is outside a batch of %" PRId64, roi_image(call, roi),
                                 batch);
        for (int i = 0; i < 4; i++) {
            const double edge = roi_edge(call, roi, i % 2, i / 2);
            if (!(fabs(edge) <= MAX_COORDINATE))
                return invalid_input("roi %" PRId64 " reaches %g, more than %.0f pixels out", roi, edge,
                                     MAX_COORDINATE);
        }
    }
    return OK;
}

/* ---- RoiAlign ---- */

static Status align_prepare(Node *node, Compiler *compiler) {
    const RoiAlignAttrs *attrs = node->attrs;
    int is_max, half_pixel = false;
    TRY(OP_CHOICE("mode", attrs->mode, &is_max, "avg", "max"));
    if (node_version(node) >= 16)
        TRY(OP_CHOICE("coordinate_transformation_mode", attrs->coordinate_transformation_mode, &half_pixel,
                      "output_half_pixel", "half_pixel"));
    if (attrs->sampling_ratio < 0 || attrs->sampling_ratio > MAX_SAMPLING_RATIO)
        return invalid_model("sampling_ratio is %" PRId64 ", outside [0, %d]", attrs->sampling_ratio,
                             MAX_SAMPLING_RATIO);
    RoiParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    *params = (RoiParams){{attrs->output_height, attrs->output_width},
                          attrs->sampling_ratio,
                          attrs->spatial_scale,
                          0,
                          is_max,
                          half_pixel};
    return check_bins(params);
}

/* The samples of one box along one axis: `grid` in each bin. */
typedef struct {
    double start, bin_size;
    int64_t grid;
} RoiAxis;

static RoiAxis roi_axis(const OpCall *call, size_t roi, int axis) {
    const RoiParams *params = call->params;
    const double shift = params->half_pixel ? 0.5 : 0,
                 start = as_input(call, roi_edge(call, roi, axis, 0) - shift);
    const double size = as_input(call, as_input(call, roi_edge(call, roi, axis, 1) - shift) - start);
    const double bin_size = as_input(call, (params->half_pixel ? size : MAX(size, 1)) / params->bins[axis]);
    return (RoiAxis){start, bin_size,
                     params->sampling_ratio ? params->sampling_ratio : (int64_t)MAX(ceil(bin_size), 0)};
}

/* A bin's taps along one axis are taps[begin, end). */
typedef struct {
    size_t begin, end;
    bool leaves_image; /* a sample outside reads as zero */
} Bin;

/* An average needs each pixel only once, with the sum of its weights; a maximum is over single weighted
 * pixels. */
static void bin_add(Bin *bin, Tap *taps, Tap tap, bool merge) {
    for (size_t i = bin->end; merge && i > bin->begin && i + 2 > bin->end; i--)
        if (taps[i - 1].offset == tap.offset) {
            taps[i - 1].weight += tap.weight;
            return;
        }
    taps[bin->end++] = tap;
}

/* Sets [*first, *end) to the samples of a bin that may lie in an axis of `size`. A box far larger than the
 * image has millions of others. */
static void find_near_samples(RoiAxis box, int64_t bin, int64_t size, int64_t *first, int64_t *end) {
    const double origin = box.start + bin * box.bin_size, step = box.bin_size / MAX(box.grid, 1);
    *first = step > 0.5 ? (int64_t)CLAMP((-1 - origin) / step - 2, 0, box.grid) : 0;
    *end = step > 0.5 ? (int64_t)CLAMP((size - origin) / step + 2, 0, box.grid) : box.grid;
}

/* Appends to the `used` taps, and returns how many there are then. */
static size_t find_bins(const OpCall *call, size_t roi, int axis, Bin *bins, Tap *taps, size_t used) {
    const RoiParams *params = call->params;
    const RoiAxis box = roi_axis(call, roi, axis);
    const int64_t size = call->in[X]->shape.dims[2 + axis],
                  stride = axis == DOWN ? call->in[X]->shape.dims[3] : 1;
    const double share = params->is_max ? 1 : 1.0 / MAX(box.grid, 1);
    for (int64_t i = 0; i < params->bins[axis]; used = bins[i++].end) {
        int64_t first, end;
        find_near_samples(box, i, size, &first, &end);
        bins[i] = (Bin){used, used, box.grid == 0 || end - first < box.grid};
        for (int64_t sample = first; sample < end; sample++) {
            const double x = box.start + (i + (sample + 0.5) / box.grid) * box.bin_size;
            if (x < -1 || x > size) {
                bins[i].leaves_image = true;
                continue;
            }
            const double inside = CLAMP(x, 0, size - 1);
            const int64_t low = (int64_t)inside, high = MIN(low + 1, size - 1);
            bin_add(&bins[i], taps, (Tap){low * stride, (1 - (inside - low)) * share}, !params->is_max);
            bin_add(&bins[i], taps, (Tap){high * stride, (inside - low) * share}, !params->is_max);
        }
    }
    return used;
}

static inline __attribute__((always_inline)) double pool_bin(DType dtype, bool is_max, const void *plane,
                                                             const Tap *taps, Bin down, Bin across) {
    double total = is_max && !down.leaves_image && !across.leaves_image ? -INFINITY : 0;
    for (size_t i = down.begin; i < down.end; i++) {
        double row = is_max ? -INFINITY : 0;
        for (size_t j = across.begin; j < across.end; j++) {
            const double term = taps[j].weight * real_get(dtype, plane, taps[i].offset + taps[j].offset);
            row = is_max ? MAX(term, row) : row + term;
        }
        total = is_max ? MAX(row * taps[i].weight, total) : total + row * taps[i].weight;
    }
    return total;
}

static void align_plane(const RoiParams *params, DType dtype, const void *plane, const Bin *bins,
                        const Tap *taps, void *y) {
    const Bin *across = bins + params->bins[DOWN];
    for (int64_t i = 0, at = 0; i < params->bins[DOWN]; i++)
        for (int64_t j = 0; j < params->bins[ACROSS]; j++, at++)
            real_set(dtype, y, at,
                     dtype == ONNXD_FLOAT && !params->is_max
                         ? pool_bin(ONNXD_FLOAT, false, plane, taps, bins[i], across[j])
                         : pool_bin(dtype, params->is_max, plane, taps, bins[i], across[j]));
}

static void align_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const RoiParams *params = call->params;
    const Value *x = call->in[X];
    const size_t channels = x->shape.dims[1], blocks = CEIL_DIV(channels, CHANNEL_BLOCK);
    const size_t pixels = shape_product(&x->shape, 2, 4), outputs = params->bins[DOWN] * params->bins[ACROSS];
    Bin *bins = tile.scratch;
    Tap *taps = (Tap *)(bins + params->bins[DOWN] + params->bins[ACROSS]);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t roi = item / blocks, first = item % blocks * CHANNEL_BLOCK,
                     image = (size_t)roi_image(call, roi);
        if (item == tile.begin || first == 0)
            find_bins(call, roi, ACROSS, bins + params->bins[DOWN], taps,
                      find_bins(call, roi, DOWN, bins, taps, 0));
        for (size_t channel = first; channel < MIN(first + CHANNEL_BLOCK, channels); channel++)
            align_plane(params, x->dtype,
                        element_at(x->dtype, x->data, (image * channels + channel) * pixels), bins, taps,
                        element_at(x->dtype, call->out[0]->data, (roi * channels + channel) * outputs));
    }
}

static Status align_run(OpCall *call) {
    const RoiParams *params = call->params;
    const int64_t *y = call->out[0]->shape.dims;
    TRY(check_rois(call));
    if (call->in[X]->count == 0)
        return invalid_input("the input has no pixels to sample");
    size_t samples[2] = {0};
    for (int64_t roi = 0; roi < y[0]; roi++)
        for (int axis = DOWN; axis <= ACROSS; axis++) {
            const size_t count = roi_axis(call, roi, axis).grid * params->bins[axis];
            samples[axis] = MAX(samples[axis], count);
        }
    /* Samples outside the image cost nothing, and those that the box chooses are over half a pixel apart. */
    for (int axis = DOWN; axis <= ACROSS && !params->sampling_ratio; axis++)
        samples[axis] =
            MIN(samples[axis], (size_t)(2 * (call->in[X]->shape.dims[2 + axis] + 2) + y[2 + axis]));
    const size_t scratch = (y[2] + y[3]) * sizeof(Bin) + 2 * (samples[DOWN] + samples[ACROSS]) * sizeof(Tap);
    return op_parallel_scratch(call, y[0] * CEIL_DIV(y[1], CHANNEL_BLOCK),
                               100 + 6.0 * MIN(y[1], CHANNEL_BLOCK) * samples[DOWN] * samples[ACROSS],
                               scratch, align_tile, call);
}

/* ---- MaxRoiPool ---- */

static Status max_pool_prepare(Node *node, Compiler *compiler) {
    const MaxRoiPoolAttrs *attrs = node->attrs;
    if (attrs->pooled_shape.count != 2)
        return invalid_model("pooled_shape has %zu values, but needs 2", attrs->pooled_shape.count);
    RoiParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    *params = (RoiParams){{attrs->pooled_shape.items[0], attrs->pooled_shape.items[1]},
                          .spatial_scale = attrs->spatial_scale,
                          .box_column = 1};
    return check_bins(params);
}

/* The whole pixels of one bin along one axis. */
static Bin pixel_bin(const OpCall *call, size_t roi, int axis, int64_t bin) {
    const double start = round(roi_edge(call, roi, axis, 0)), size = call->in[X]->shape.dims[2 + axis];
    const double length = fmax(round(roi_edge(call, roi, axis, 1)) - start + 1, 1);
    const double bin_size = as_input(call, length / ((const RoiParams *)call->params)->bins[axis]);
    const double begin = start + floor(as_input(call, bin * bin_size));
    const double end = start + ceil(as_input(call, (bin + 1) * bin_size));
    return (Bin){(size_t)CLAMP(begin, 0, size), (size_t)CLAMP(end, 0, size)};
}

/* An empty bin gives zero. */
static double largest_in_bin(const Value *x, size_t plane, Bin down, Bin across) {
    double largest = down.begin < down.end && across.begin < across.end ? -INFINITY : 0;
    for (size_t i = down.begin; i < down.end; i++)
        for (size_t j = across.begin; j < across.end; j++)
            largest = MAX(real_element(x, (plane * x->shape.dims[2] + i) * x->shape.dims[3] + j), largest);
    return largest;
}

static void max_pool_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    Value *y = call->out[0];
    const size_t channels = y->shape.dims[1], width = y->shape.dims[3], bins = y->shape.dims[2] * width;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t roi = item / bins, bin = item % bins, image = (size_t)roi_image(call, roi);
        const Bin down = pixel_bin(call, roi, DOWN, bin / width),
                  across = pixel_bin(call, roi, ACROSS, bin % width);
        for (size_t channel = 0; channel < channels; channel++)
            real_set(y->dtype, y->data, (roi * channels + channel) * bins + bin,
                     largest_in_bin(call->in[X], image * channels + channel, down, across));
    }
}

static Status max_pool_run(OpCall *call) {
    const Shape *x = &call->in[X]->shape, *y = &call->out[0]->shape;
    TRY(check_rois(call));
    const size_t bins = shape_product(y, 2, 4);
    return op_parallel(call, y->dims[0] * bins, 200 + x->dims[1] * (10 + 1.0 * shape_product(x, 2, 4) / bins),
                       max_pool_tile, call);
}

static Status roi_align_16(Raising *raising) {
    return attribute_put_text(raising, "coordinate_transformation_mode", "output_half_pixel");
}

static const OpImpl rows[] = {
    {OP_RoiAlign, .flags = OP_HALF_VIA_F32 | OP_VARIABLE_TIME, .prepare = align_prepare, .shape = roi_shape,
     .run = align_run, .rules = RULES(.versions = VERSION_CHANGES({16, roi_align_16}))},
    {OP_MaxRoiPool, .flags = OP_HALF_VIA_F32 | OP_VARIABLE_TIME, .prepare = max_pool_prepare,
     .shape = roi_shape, .run = max_pool_run},
};
OP_FAMILY(roi, rows);
