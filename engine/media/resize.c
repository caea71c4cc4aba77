/* Rows are resized across a band at a time, into a ring that holds just what the next row of the result
 * needs. Weights are computed in the order and precision of the library that they copy, since one that rounds
 * the other way changes bytes. */
#include "engine/media/resize.h"

#include "kernels/resample/resample.h"

#include <math.h>

static double sinc(double x) {
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static double filter_radius(PixelFilter filter) {
    return filter == FILTER_LANCZOS ? 3 : filter == FILTER_BICUBIC ? 2 : 1;
}

/* The cubic is Keys's, with a = -0.5. */
static double filter_height(PixelFilter filter, double offset) {
    const double x = fabs(offset);
    if (x >= filter_radius(filter))
        return 0;
    if (filter == FILTER_LANCZOS)
        return sinc(x) * sinc(x / 3);
    if (filter == FILTER_BICUBIC)
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
    return 1 - x;
}

typedef struct {
    PixelFilter filter;
    int64_t inputs;
    KeptSpan kept;
    ResampleTaps *taps; /* for each kept output */
    int32_t *weights;   /* `most_taps` for each */
    size_t most_taps;
} AxisPlan;

static double inputs_per_output(const AxisPlan *axis) {
    return (double)axis->inputs / (double)axis->kept.resized;
}

static ResampleTaps smooth_taps(const AxisPlan *axis, int64_t output, int32_t *weights) {
    const double step = inputs_per_output(axis), widening = MAX(step, 1), narrowing = 1 / widening;
    const double centre = ((double)output + 0.5) * step, reach = filter_radius(axis->filter) * widening;
    const int32_t first = MAX((int32_t)floor(centre - reach + 0.5), 0),
                  end = MIN((int32_t)floor(centre + reach + 0.5), axis->inputs);
    double total = 0;
    for (int32_t x = first; x < end; x++)
        total += filter_height(axis->filter, (x - centre + 0.5) * narrowing);
    for (int32_t x = first; x < end; x++)
        weights[x - first] = lround(filter_height(axis->filter, (x - centre + 0.5) * narrowing) / total *
                                    (1 << PILLOW_WEIGHT_BITS));
    return (ResampleTaps){first, end - first, weights};
}

/* At an edge, OpenCV takes a column once but a row twice, which rounds differently. */
static ResampleTaps opencv_taps(const AxisPlan *axis, int64_t output, bool is_across, int32_t *weights) {
    const double step = 1 / ((double)axis->kept.resized / (double)axis->inputs);
    const float position = (float)(((double)output + 0.5) * step - 0.5), whole = floorf(position);
    const float one = 1 << OPENCV_WEIGHT_BITS, fraction = position - whole;
    const int32_t first = (int32_t)whole;
    if (is_across && (first < 0 || first >= axis->inputs - 1)) {
        weights[0] = (int32_t)one;
        return (ResampleTaps){CLAMP(first, 0, axis->inputs - 1), 1, weights};
    }
    weights[0] = lrintf((1 - fraction) * one);
    weights[1] = lrintf(fraction * one);
    return (ResampleTaps){first, 2, weights};
}

/* Pillow adds the steps up, and a position on the line between two pixels depends on that. */
static void nearest_taps(const AxisPlan *axis) {
    static const int32_t one = 1 << PILLOW_WEIGHT_BITS;
    const double step = inputs_per_output(axis);
    double position = step / 2;
    for (int64_t i = -axis->kept.first; i < axis->kept.count; i++) {
        if (i >= 0)
            axis->taps[i] = (ResampleTaps){MIN((int32_t)position, axis->inputs - 1), 1, &one};
        position += step;
    }
}

static Status plan_axis(Arena *arena, AxisPlan *axis, bool is_across) {
    const bool widens = axis->filter != FILTER_NEAREST && axis->filter != FILTER_OPENCV_BILINEAR;
    axis->most_taps =
        widens ? 2 * (size_t)ceil(filter_radius(axis->filter) * MAX(inputs_per_output(axis), 1)) + 1 : 2;
    TRY(ARENA_NEW(arena, axis->taps, axis->kept.count));
    if (axis->filter == FILTER_NEAREST) {
        nearest_taps(axis);
        return OK;
    }
    TRY(ARENA_NEW(arena, axis->weights, axis->kept.count * axis->most_taps));
    for (int64_t i = 0; i < axis->kept.count; i++) {
        int32_t *weights = axis->weights + i * axis->most_taps;
        axis->taps[i] = widens ? smooth_taps(axis, axis->kept.first + i, weights)
                               : opencv_taps(axis, axis->kept.first + i, is_across, weights);
    }
    return OK;
}

static size_t widest_span(const AxisPlan *axis) {
    size_t widest = 0;
    for (int64_t i = 0; i < axis->kept.count; i++) {
        const ResampleTaps last = axis->taps[MIN(i + RESAMPLE_BAND, axis->kept.count) - 1];
        widest = MAX(widest, (size_t)(last.first + last.count - axis->taps[i].first));
    }
    return widest;
}

typedef struct {
    const Value *rgb;
    AcrossPass across;
    int32_t *ring;
    int64_t ring_rows;
    int64_t next_row; /* the first that has not been resized across */
} RowRing;

static int64_t last_row(const RowRing *ring) {
    return ring->rgb->shape.dims[0] - 1;
}

static int32_t *ring_row(const RowRing *ring, int64_t row) {
    return ring->ring + row % ring->ring_rows * RGB_CHANNELS * ring->across.plane_stride;
}

static void add_band(RowRing *ring) {
    const uint8_t *rows[RESAMPLE_BAND];
    int32_t *targets[RESAMPLE_BAND];
    for (int i = 0; i < RESAMPLE_BAND; i++, ring->next_row++) {
        rows[i] = ring->rgb->u8 + MIN(ring->next_row, last_row(ring)) * ring->across.inputs * RGB_CHANNELS;
        targets[i] = ring_row(ring, ring->next_row);
    }
    resample_kernels()->across(&ring->across, rows, targets);
}

/* Points `rows` at those that `taps` read. */
static Status gather_rows(RowRing *ring, ResampleTaps taps, const int32_t **rows, Checkpoint checkpoint) {
    ring->next_row = MAX(ring->next_row, MIN(taps.first, last_row(ring)));
    for (int32_t tap = 0; tap < taps.count; tap++) {
        const int64_t row = CLAMP(taps.first + tap, 0, last_row(ring));
        if (row >= ring->next_row) {
            TRY(checkpoint_pass(checkpoint));
            add_band(ring);
        }
        rows[tap] = ring_row(ring, row);
    }
    return OK;
}

static Status resize_in(Arena *arena, const Value *rgb, const ImageResize *resize, Checkpoint checkpoint) {
    AxisPlan across = {resize->filter, rgb->shape.dims[1], resize->across},
             down = {resize->filter, rgb->shape.dims[0], resize->down};
    TRY(plan_axis(arena, &across, true));
    TRY(plan_axis(arena, &down, false));
    const PassRounding rounding =
        resize->filter == FILTER_OPENCV_BILINEAR ? ROUND_AS_OPENCV : ROUND_AS_PILLOW;
    const size_t width = across.kept.count, stride = ROUND_UP(width, RESAMPLE_BAND);
    RowRing ring = {rgb,
                    {rounding, across.taps, width, across.inputs, stride},
                    .ring_rows = down.most_taps + RESAMPLE_BAND};
    const int32_t **rows;
    TRY(ARENA_NEW(arena, rows, down.most_taps));
    TRY(arena_block(arena, arena->budget, resample_scratch_size(widest_span(&across)), 1,
                    &ring.across.scratch));
    TRY(arena_block(arena, arena->budget, ring.ring_rows, RGB_CHANNELS * stride * sizeof(int32_t),
                    (void *)&ring.ring));
    for (int64_t y = 0; y < down.kept.count; y++) {
        TRY(gather_rows(&ring, down.taps[y], rows, checkpoint));
        for (int channel = 0; channel < RGB_CHANNELS; channel++)
            resample_kernels()->down(&(DownPass){rounding, rows, down.taps[y]}, channel * stride,
                                     resize->scale[channel], resize->shift[channel],
                                     resize->target + channel * resize->plane_stride + y * resize->row_stride,
                                     width);
    }
    return OK;
}

Status image_resize(const Value *rgb, const ImageResize *resize, onnxd_budget *budget,
                    Checkpoint checkpoint) {
    Arena arena = {.budget = budget};
    Status status = resize_in(&arena, rgb, resize, checkpoint);
    arena_free(&arena);
    return status;
}
