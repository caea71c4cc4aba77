#include "engine/ops/vision/resize_axis.h"

#include "engine/ops/real.h"

#include <math.h>

/* In place of a source position: the output takes the extrapolation value. */
#define OUTSIDE (-1)
/* Shorter rows are not worth a call to a vector kernel. */
#define VECTOR_MIN_ROW 8
/* Below this a float still tells every quarter of a pixel apart. */
#define FLOAT_EXACT 0x1p22

/* ---- Where each output comes from ---- */

static double axis_scale(const ResizeAxis *axis) {
    return axis->numerator / axis->denominator;
}

/* A scale such as 0.6 arrives rounded to float. Rounding the quotient likewise puts 3 / 0.6 back on pixel 5.
 */
static double unscale(const ResizeMethod *method, const ResizeAxis *axis, double x) {
    const double quotient = x * axis->denominator / axis->numerator;
    return method->filter == FILTER_NEAREST && axis->denominator == 1 && fabs(quotient) < FLOAT_EXACT
               ? (float)quotient
               : quotient;
}

static double source_coordinate(const ResizeMethod *method, const ResizeAxis *axis, double x) {
    const double last = axis->input - 1;
    switch (method->transform) {
    case TRANSFORM_HALF_PIXEL_SYMMETRIC:
        return last / 2 + unscale(method, axis, x + 0.5 - axis->output / 2.0);
    case TRANSFORM_PYTORCH_HALF_PIXEL: return axis->output > 1 ? unscale(method, axis, x + 0.5) - 0.5 : 0;
    case TRANSFORM_ALIGN_CORNERS: return axis->output > 1 ? x * last / (axis->output - 1) : 0;
    case TRANSFORM_ASYMMETRIC: return unscale(method, axis, x);
    case TRANSFORM_TF_HALF_PIXEL_FOR_NN: return unscale(method, axis, x + 0.5);
    case TRANSFORM_TF_CROP_AND_RESIZE: {
        /* Dividing last keeps a coordinate that lies on a pixel, or halfway, exactly there. */
        const double steps = axis->output - 1;
        return steps > 0 ? ((steps - x) * axis->roi_start + x * axis->roi_end) * last / steps
                         : (axis->roi_start + axis->roi_end) * last / 2;
    }
    default: return unscale(method, axis, x + 0.5) - 0.5;
    }
}

static bool is_extrapolated(const ResizeMethod *method, const ResizeAxis *axis, double x) {
    return method->transform == TRANSFORM_TF_CROP_AND_RESIZE && !(x >= 0 && x <= axis->input - 1);
}

bool resize_axis_is_identity(const ResizeMethod *method, const ResizeAxis *axis) {
    return axis->input == axis->output && axis->numerator == axis->denominator &&
           (method->transform != TRANSFORM_TF_CROP_AND_RESIZE ||
            (axis->roi_start == 0 && axis->roi_end == 1));
}

static int64_t nearest_source(const ResizeMethod *method, const ResizeAxis *axis, double x) {
    double whole;
    switch (method->nearest) {
    case NEAREST_PREFER_FLOOR: whole = ceil(x - 0.5); break;
    case NEAREST_PREFER_CEIL: whole = floor(x + 0.5); break;
    case NEAREST_FLOOR: whole = floor(x); break;
    case NEAREST_CEIL: whole = ceil(x); break;
    default: whole = axis_scale(axis) < 1 ? ceil(x) : floor(x); break;
    }
    return (int64_t)CLAMP(whole, 0, axis->input - 1);
}

/* One pass, from [outer, input, inner] to [outer, output, inner]. */
typedef struct {
    const ResizeMethod *method;
    const ResizeAxis *axis;
    const Value *x;
    Value *y;
    size_t inner;
    int64_t
        *sources; /* for each output, the first of the `width` adjacent inputs that it blends, or OUTSIDE */
    size_t width;
    double *weights;            /* [output, width] */
    double squeeze;             /* antialiasing widens the filter by its inverse */
    int64_t reach;              /* of the filter, in pixels */
    _Alignas(16) char fill[16]; /* the extrapolation value as an element */
} ResizePass;

/* Taps beyond an end add their weight to the pixel at that end. Returns the first source. */
static int64_t find_weights(const ResizePass *pass, double x, double *weights) {
    const ResizeMethod *method = pass->method;
    const int64_t size = pass->axis->input, base = (int64_t)floor(CLAMP(x, -1, size));
    const int64_t first = CLAMP(base + 1 - pass->reach, 0, size - (int64_t)pass->width);
    memset(weights, 0, pass->width * sizeof(double));
    double total = 0;
    for (int64_t position = base + 1 - pass->reach; position <= base + pass->reach; position++) {
        const int64_t inside = CLAMP(position, 0, size - 1);
        if (inside != position && method->exclude_outside)
            continue;
        const double weight = filter_weight(method->filter, (x - position) * pass->squeeze, method->cubic_a);
        weights[inside - first] += weight;
        total += weight;
    }
    for (size_t i = 0; i < pass->width && total != 0; i++)
        weights[i] /= total;
    return first;
}

static void sources_tile(void *argument, Tile tile) {
    const ResizePass *pass = argument;
    for (size_t i = tile.begin; i < tile.end; i++) {
        const double x = source_coordinate(pass->method, pass->axis, i);
        if (is_extrapolated(pass->method, pass->axis, x))
            pass->sources[i] = OUTSIDE;
        else if (pass->weights)
            pass->sources[i] = find_weights(pass, x, pass->weights + i * pass->width);
        else
            pass->sources[i] = nearest_source(pass->method, pass->axis, x);
    }
}

/* ---- Making the outputs [begin, end) of one slice ---- */

static void fill_row(const ResizePass *pass, void *y) {
    const DType dtype = pass->y->dtype;
    for (size_t i = 0; i < pass->inner; i++)
        memcpy(element_at(dtype, y, i), pass->fill, dtype_size(dtype));
}

static inline __attribute__((always_inline)) void copy_rows(const ResizePass *pass, const char *x, char *y,
                                                            size_t begin, size_t end, size_t bytes) {
    const int64_t *sources = pass->sources;
    for (size_t i = begin; i < end; i++)
        if (sources[i] == OUTSIDE)
            fill_row(pass, y + i * bytes);
        else
            memcpy(y + i * bytes, x + sources[i] * bytes, bytes);
}

static void copy_nearest(const ResizePass *pass, const void *x, void *y, size_t begin, size_t end) {
    const size_t bytes = pass->inner * dtype_size(pass->y->dtype);
    switch (bytes) {
    case 1: copy_rows(pass, x, y, begin, end, 1); break;
    case 4: copy_rows(pass, x, y, begin, end, 4); break;
    case 8: copy_rows(pass, x, y, begin, end, 8); break;
    default: copy_rows(pass, x, y, begin, end, bytes); break;
    }
}

/* A row holds `length` reals. */
static inline __attribute__((always_inline)) void blend_rows(const ResizePass *pass, const void *x, void *y,
                                                             size_t begin, size_t end, DType dtype,
                                                             size_t length, size_t width) {
    for (size_t i = begin; i < end; i++) {
        const double *weights = pass->weights + i * width;
        const size_t from = pass->sources[i] * length, to = i * length;
        if (pass->sources[i] == OUTSIDE) {
            fill_row(pass, element_at(dtype, y, to));
        } else if (length >= VECTOR_MIN_ROW) {
            real_affine(dtype, element_at(dtype, x, from), weights[0], 0, element_at(dtype, y, to), length);
            for (size_t tap = 1; tap < width; tap++)
                real_accumulate(dtype, element_at(dtype, x, from + tap * length), 1, weights[tap],
                                element_at(dtype, y, to), length);
        } else {
            for (size_t j = 0; j < length; j++) {
                double sum = weights[0] * real_get(dtype, x, from + j);
                for (size_t tap = 1; tap < width; tap++)
                    sum += weights[tap] * real_get(dtype, x, from + tap * length + j);
                real_set(dtype, y, to + j, sum);
            }
        }
    }
}

static void blend(const ResizePass *pass, const void *x, void *y, size_t begin, size_t end) {
    const DType dtype = pass->y->dtype;
    if (dtype == ONNXD_FLOAT && pass->inner == 1 && pass->width == 2)
        blend_rows(pass, x, y, begin, end, ONNXD_FLOAT, 1, 2);
    else if (dtype == ONNXD_FLOAT && pass->inner == 1)
        blend_rows(pass, x, y, begin, end, ONNXD_FLOAT, 1, pass->width);
    else
        blend_rows(pass, x, y, begin, end, sampling_dtype(dtype), pass->inner * sampling_parts(dtype),
                   pass->width);
}

static void rows_tile(void *argument, Tile tile) {
    const ResizePass *pass = argument;
    const DType dtype = pass->y->dtype;
    const size_t input = pass->axis->input, output = pass->axis->output;
    size_t begin = tile.begin % output;
    for (size_t slice = tile.begin / output; slice * output < tile.end; slice++, begin = 0)
        (pass->weights ? blend : copy_nearest)(pass,
                                               element_at(dtype, pass->x->data, slice * input * pass->inner),
                                               element_at(dtype, pass->y->data, slice * output * pass->inner),
                                               begin, MIN(output, tile.end - slice * output));
}

Status resize_axis(OpCall *call, const ResizeMethod *method, const ResizeAxis *axis, int number,
                   const Value *x, Value *y) {
    ResizePass pass = {method, axis, x, y, shape_product(&y->shape, number + 1, y->shape.rank), .width = 1};
    if (y->dtype != ONNXD_STRING)
        onnxd_convert(ONNXD_DOUBLE, &method->extrapolation,
                      sampling_parts(y->dtype) == 2 ? sampling_dtype(y->dtype) : y->dtype, pass.fill, 1);
    TRY(OP_SCRATCH(call, pass.sources, axis->output));
    if (method->filter != FILTER_NEAREST) {
        pass.squeeze = method->antialias ? MIN(axis_scale(axis), 1) : 1;
        pass.reach = (int64_t)ceil(filter_radius(method->filter) / pass.squeeze);
        pass.width = MIN(2 * pass.reach, axis->input);
        TRY(OP_SCRATCH(call, pass.weights, axis->output * pass.width));
    }
    TRY(op_parallel(call, axis->output, 30.0 * pass.width, sources_tile, &pass));
    return op_parallel(call, y->count / pass.inner, pass.width * (1.5 + 0.3 * pass.inner), rows_tile, &pass);
}
