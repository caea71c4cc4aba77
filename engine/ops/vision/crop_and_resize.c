/* com.microsoft's CropAndResize, which is TensorFlow's with the channels first. A box is (top, left, bottom,
 * right), where 0 and 1 are the centres of the first and the last pixel. */
#include "engine/ops/op.h"

#include <math.h>

enum { IN_IMAGES, IN_BOXES, IN_IMAGE_NUMBERS, IN_SIZE };

static Status crop_prepare(Node *node, Compiler *compiler) {
    int *is_nearest;
    TRY(OP_PARAMS(node, compiler, is_nearest));
    return OP_CHOICE("mode", ((const MsCropAndResizeAttrs *)node->attrs)->mode, is_nearest, "bilinear",
                     "nearest");
}

static Status crop_shape(OpCall *call) {
    const Shape *x = &call->in[IN_IMAGES]->shape;
    const Value *size = call->in[IN_SIZE];
    const int64_t count = (int64_t)call->in[IN_IMAGE_NUMBERS]->count;
    if (x->rank != 4 || !shape_equal(&call->in[IN_BOXES]->shape, SHAPE(count, 4)) || size->count != 2)
        return invalid_input("expected X [N, C, H, W], rois [R, 4], batch_indices [R] and crop_size [2]");
    if (size->i32[0] < 1 || size->i32[1] < 1)
        return invalid_input("crop_size [%d, %d] is not positive", size->i32[0], size->i32[1]);
    return op_set_shape(call, 0, SHAPE(count, x->dims[1], size->i32[0], size->i32[1]));
}

/* A place along one axis: `weight` of the way from pixel `low` to pixel `high`. */
typedef struct {
    bool is_inside;
    int64_t low, high;
    float weight;
} Sample;

/* The last sample is put on the box's edge itself, so that rounding cannot push it out of the image. */
static Sample sample_at(float from, float to, int64_t index, int64_t count, int64_t pixels, bool is_nearest) {
    const float last = (float)(pixels - 1);
    const float place = count == 1 ? (from + to) / 2 * last
                        : index == count - 1
                            ? to * last
                            : from * last + (float)index * ((to - from) * last / (float)(count - 1));
    if (!(place >= 0 && place <= last))
        return (Sample){false};
    const float at = is_nearest ? roundf(place) : place;
    return (Sample){true, MIN((int64_t)at, pixels - 1), MIN((int64_t)ceilf(at), pixels - 1), at - floorf(at)};
}

static float between(float low, float high, float weight) {
    return weight == 0 ? low : low + (high - low) * weight;
}

static float read_row(const float *row, Sample x) {
    return between(row[x.low], row[x.high], x.weight);
}

/* An item is one row of the output. */
static void crop_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const bool is_nearest = *(const int *)call->params;
    const float outside = ((const MsCropAndResizeAttrs *)call->attrs)->extrapolation_value;
    const int64_t *in = call->in[IN_IMAGES]->shape.dims, *out = call->out[0]->shape.dims;
    for (int64_t item = (int64_t)tile.begin; item < (int64_t)tile.end; item++) {
        const int64_t channel = item / out[2] % out[1], number = item / out[2] / out[1];
        const float *box = call->in[IN_BOXES]->f32 + 4 * number;
        const int64_t plane = call->in[IN_IMAGE_NUMBERS]->i32[number] * in[1] + channel;
        const float *pixels = call->in[IN_IMAGES]->f32 + plane * in[2] * in[3];
        const Sample y = sample_at(box[0], box[2], item % out[2], out[2], in[2], is_nearest);
        float *row = call->out[0]->f32 + item * out[3];
        for (int64_t i = 0; i < out[3]; i++) {
            const Sample x = sample_at(box[1], box[3], i, out[3], in[3], is_nearest);
            row[i] = y.is_inside && x.is_inside ? between(read_row(pixels + y.low * in[3], x),
                                                          read_row(pixels + y.high * in[3], x), y.weight)
                                                : outside;
        }
    }
}

static Status crop_run(OpCall *call) {
    const Value *numbers = call->in[IN_IMAGE_NUMBERS];
    const int64_t images = call->in[IN_IMAGES]->shape.dims[0], width = call->out[0]->shape.dims[3];
    for (size_t i = 0; i < numbers->count; i++)
        if (numbers->i32[i] < 0 || numbers->i32[i] >= images)
            return invalid_input("batch index %d is outside [0, %lld)", numbers->i32[i], (long long)images);
    return op_parallel(call, call->out[0]->count / width, 30.0 * (double)width, crop_tile, call);
}

static Status crop_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return node->inputs[0]->type.dtype == ONNXD_DOUBLE ? unsupported("double is not implemented") : OK;
}

static const OpImpl rows[] = {
    {OP_MsCropAndResize, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(IN_SIZE), .types = crop_types,
     .prepare = crop_prepare, .shape = crop_shape, .run = crop_run},
};
OP_FAMILY(crop_and_resize, rows);
