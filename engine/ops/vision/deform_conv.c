/* DeformConv: a convolution whose columns are sampled, linearly, at displaced taps. */
#include "engine/ops/data/arguments.h"
#include "engine/ops/linalg/product.h"
#include "engine/ops/nn/conv.h"
#include "engine/ops/real.h"
#include "engine/ops/vision/sampling.h"

#include <inttypes.h>
#include <math.h>

enum { X, WEIGHTS, OFFSETS, BIAS, MASK };

static WindowSpec deform_spec(const DeformConvAttrs *attrs) {
    return (WindowSpec){attrs->kernel_shape, attrs->strides, attrs->dilations, attrs->pads};
}

static Status deform_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const DeformConvAttrs *attrs = node->attrs;
    if (attrs->offset_group < 1 || attrs->offset_group > INT16_MAX)
        return invalid_model("offset_group is %" PRId64 ", outside [1, %d]", attrs->offset_group, INT16_MAX);
    const WindowSpec spec = deform_spec(attrs);
    return conv_check_attributes(&spec, attrs->group);
}

static Status check_field(const char *name, const Value *field, const ConvGeometry *geometry,
                          int64_t channels) {
    const Shape expected = window_output_shape(&geometry->window, geometry->batch, channels);
    return expect_shape(field, name, &expected);
}

static Status deform_shape(OpCall *call) {
    const DeformConvAttrs *attrs = call->attrs;
    const WindowSpec spec = deform_spec(attrs);
    TRY(conv_plan(call, &spec, call->in[BIAS], attrs->group));
    const ConvGeometry *geometry = call->state;
    const int64_t channels = call->in[X]->shape.dims[1];
    if (channels % attrs->offset_group)
        return invalid_input("%" PRId64 " channels do not divide into %" PRId64 " offset groups", channels,
                             attrs->offset_group);
    TRY(product_check_size(geometry->window.kernel_count));
    const int64_t taps = attrs->offset_group * geometry->window.kernel_count;
    TRY(check_field("offset", call->in[OFFSETS], geometry, taps * geometry->window.rank));
    return check_field("mask", call->in[MASK], geometry, taps);
}

/* Outside the image, and at NaN, there is nothing to read. */
static void find_taps(double x, int64_t size, AxisTaps *taps) {
    taps->count = 0;
    if (!(x > -1 && x < size))
        return;
    const int64_t base = (int64_t)floor(x);
    for (int64_t position = MAX(base, 0); position < MIN(base + 2, size); position++)
        axis_taps_add(taps, position, filter_weight(FILTER_LINEAR, x - position, 0));
}

/* `field` numbers one tap of one offset group of one image. */
static void find_samples(const OpCall *call, size_t field, WindowRange positions, Samples *samples) {
    const Window *window = &((const ConvGeometry *)call->state)->window;
    const Shape *weights = &call->in[WEIGHTS]->shape, *y = &call->out[0]->shape;
    int64_t tap[MAX_RANK], output[MAX_RANK];
    AxisTaps axes[WINDOW_MAX_RANK];
    shape_unravel(weights, field % window->kernel_count, tap);
    shape_unravel(y, positions.begin, output);
    samples->count = 0;
    for (int64_t position = positions.begin; position < positions.end; position++, shape_next(y, output)) {
        for (int i = 0; i < window->rank; i++) {
            const double offset =
                real_element(call->in[OFFSETS], (field * window->rank + i) * window->output_count + position);
            find_taps(window_position(&window->axes[i], output[i + 2], tap[i + 2]) + offset,
                      window->axes[i].input, &axes[i]);
        }
        const double mask =
            call->in[MASK] ? real_element(call->in[MASK], field * window->output_count + position) : 1;
        samples_add(samples, window->rank, call->in[X]->shape.dims + 2, axes, mask);
    }
}

static void fill_columns(const OpCall *call, ConvPart part, Samples *samples, void *columns) {
    const ConvGeometry *geometry = call->state;
    const Value *x = call->in[X];
    const size_t offset_groups = ((const DeformConvAttrs *)call->attrs)->offset_group;
    const size_t channels = x->shape.dims[1], sharing = channels / offset_groups,
                 taps = geometry->window.kernel_count;
    const size_t first = part.group * geometry->inputs;
    for (size_t tap = 0; tap < taps && channels; tap++)
        for (size_t channel = first; channel < first + geometry->inputs; channel++) {
            if (channel == first || channel % sharing == 0)
                find_samples(call, (part.image * offset_groups + channel / sharing) * taps + tap,
                             part.positions, samples);
            const size_t plane = (part.image * channels + channel) * geometry->window.input_count;
            samples_read(samples, x->dtype, element_at(x->dtype, x->data, plane), 1,
                         element_at(x->dtype, columns, ((channel - first) * taps + tap) * SAMPLES_MAX));
        }
}

static size_t samples_bytes(const OpCall *call) {
    const Shape *x = &call->in[X]->shape;
    return samples_size(FILTER_LINEAR, x->rank - 2, x->dims + 2);
}

static void deform_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    void *columns = (char *)tile.scratch + samples_bytes(call);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const ConvPart part = conv_part(call->state, SAMPLES_MAX, item);
        fill_columns(call, part, tile.scratch, columns);
        conv_multiply(call, part, call->in[BIAS], columns, SAMPLES_MAX);
    }
}

static Status deform_run(OpCall *call) {
    const ConvGeometry *geometry = call->state;
    const size_t columns = geometry->inputs * geometry->window.kernel_count * SAMPLES_MAX;
    return op_parallel_scratch(call, conv_part_count(geometry, SAMPLES_MAX),
                               100 + columns * (8 + geometry->outputs * PRODUCT_CYCLES_PER_TERM),
                               samples_bytes(call) + columns * dtype_size(call->in[X]->dtype), deform_tile,
                               call);
}

static const OpImpl rows[] = {
    {OP_DeformConv, .flags = OP_HALF_VIA_F32, .prepare = deform_prepare, .shape = deform_shape,
     .run = deform_run},
};
OP_FAMILY(deform_conv, rows);
