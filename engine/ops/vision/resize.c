/* Resize and Upsample: their attributes, shapes and rules, and the order in which the axes are resized. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/real.h"
#include "engine/ops/vision/resize_axis.h"

#include <inttypes.h>
#include <math.h>

/* The old versions get this layout in `prepare`. */
enum { X, ROI, SCALES, SIZES };

typedef enum { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER } Aspect;

typedef struct {
    ResizeMethod method;
    Aspect aspect;
    Ints axes;
} ResizeParams;

typedef struct {
    Axes listed; /* the axes that roi, scales and sizes refer to */
    ResizeAxis axes[MAX_RANK];
} ResizePlan;

static Status read_method(const ResizeAttrs *attrs, ResizeParams *params) {
    int transform, nearest, aspect = ASPECT_STRETCH;
    TRY(OP_CHOICE("coordinate_transformation_mode", attrs->coordinate_transformation_mode, &transform,
                  "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                  "tf_half_pixel_for_nn", "tf_crop_and_resize"));
    TRY(OP_CHOICE("nearest_mode", attrs->nearest_mode, &nearest, "round_prefer_floor", "round_prefer_ceil",
                  "floor", "ceil"));
    if (attrs->has.keep_aspect_ratio_policy)
        TRY(OP_CHOICE("keep_aspect_ratio_policy", attrs->keep_aspect_ratio_policy, &aspect, "stretch",
                      "not_larger", "not_smaller"));
    *params = (ResizeParams){{.transform = transform,
                              .nearest = nearest,
                              .antialias = attrs->antialias,
                              .exclude_outside = attrs->exclude_outside,
                              .cubic_a = attrs->cubic_coeff_a,
                              .extrapolation = attrs->extrapolation_value},
                             aspect,
                             attrs->axes};
    return OK;
}

static Status place_old_scales(Node *node, Compiler *compiler) {
    if (node_version(node) >= 9) {
        TRY(node_set_input(node, SCALES, node->inputs[1]));
        return node_set_input(node, ROI, NULL);
    }
    const UpsampleAttrs *attrs = node->attrs;
    const float image[] = {1, 1, attrs->height_scale, attrs->width_scale};
    const Floats scales = node_version(node) == 1 ? (Floats){image, COUNT_OF(image)} : attrs->scales;
    return op_set_constant(node, compiler, SCALES, ONNXD_FLOAT, SHAPE(scales.count), scales.items);
}

static Status resize_prepare(Node *node, Compiler *compiler) {
    ResizeParams *params;
    TRY(OP_PARAMS(node, compiler, params));
    if (node_version(node) >= 11) {
        TRY(read_method(node->attrs, params));
    } else {
        params->method = (ResizeMethod){
            .transform = TRANSFORM_ASYMMETRIC, .nearest = NEAREST_BEFORE_OPSET_11, .cubic_a = -0.75};
        TRY(place_old_scales(node, compiler));
    }
    const String mode = node_is(node, OP_Resize) ? ((const ResizeAttrs *)node->attrs)->mode
                                                 : ((const UpsampleAttrs *)node->attrs)->mode;
    TRY(filter_read(mode, &params->method.filter));
    return filter_check_type(params->method.filter, node->inputs[X]->type.dtype);
}

static Status set_output_size(ResizeAxis *axis, double size) {
    if (!(size <= SHAPE_MAX_ELEMENTS))
        return invalid_input("an output size of %g is too large", size);
    axis->output = (int64_t)size;
    return OK;
}

static Status apply_scales(const float *scales, ResizePlan *plan) {
    for (int i = 0; i < plan->listed.count; i++) {
        ResizeAxis *axis = &plan->axes[plan->listed.items[i]];
        if (!(scales[i] > 0 && scales[i] < INFINITY))
            return invalid_input("scales holds %g, but must be positive and finite", scales[i]);
        axis->numerator = scales[i];
        /* Rounded to float while that is exact for whole numbers, so that 10 times 0.7 is 7. */
        const double size = axis->numerator * axis->input;
        TRY(set_output_size(axis, size < 0x1p24 ? (float)size : size));
    }
    return OK;
}

static Status apply_sizes(const int64_t *sizes, Aspect aspect, ResizePlan *plan) {
    const ResizeAxis *ruling = NULL;
    for (int i = 0; i < plan->listed.count; i++) {
        ResizeAxis *axis = &plan->axes[plan->listed.items[i]];
        if (sizes[i] < 0 || (sizes[i] > 0 && axis->input == 0))
            return invalid_input("an axis of %" PRId64 " cannot be resized to %" PRId64, axis->input,
                                 sizes[i]);
        if (axis->input == 0)
            continue;
        *axis = (ResizeAxis){axis->input, sizes[i], sizes[i], axis->input, 0, 1};
        if (!ruling || (axis->numerator * ruling->denominator < ruling->numerator * axis->denominator) ==
                           (aspect == ASPECT_NOT_LARGER))
            ruling = axis;
    }
    for (int i = 0; i < plan->listed.count && ruling && aspect != ASPECT_STRETCH; i++) {
        ResizeAxis *axis = &plan->axes[plan->listed.items[i]];
        axis->numerator = ruling->numerator;
        axis->denominator = ruling->denominator;
        TRY(set_output_size(axis, axis->input * axis->numerator / axis->denominator + 0.5));
    }
    return OK;
}

/* Opset 11 has no way to leave roi or scales out but to make them empty. */
static const Value *given(const Value *input) {
    return input && input->count ? input : NULL;
}

static Status resize_shape(OpCall *call) {
    const ResizeParams *params = call->params;
    const Value *scales = given(call->in[SCALES]), *sizes = given(call->in[SIZES]),
                *roi = given(call->in[ROI]);
    Shape y = call->in[X]->shape;
    ResizePlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(params->axes.count ? axes_from_ints(params->axes, y.rank, &plan->listed)
                           : axes_from_tensor(NULL, y.rank, y.rank, &plan->listed));
    if (y.rank && !scales == !sizes)
        return invalid_input("exactly one of scales and sizes must be given");
    const Value *target = scales ? scales : sizes;
    if (target && target->count != (size_t)plan->listed.count)
        return invalid_input("%s has %zu values for %d axes", scales ? "scales" : "sizes", target->count,
                             plan->listed.count);
    if (params->method.transform == TRANSFORM_TF_CROP_AND_RESIZE && roi &&
        roi->count != 2 * (size_t)plan->listed.count)
        return invalid_input("roi has %zu values, but %d axes need %d", roi->count, plan->listed.count,
                             2 * plan->listed.count);
    for (int i = 0; i < y.rank; i++)
        plan->axes[i] = (ResizeAxis){y.dims[i], y.dims[i], 1, 1, 0, 1};
    if (target)
        TRY(scales ? apply_scales(scales->f32, plan) : apply_sizes(sizes->i64, params->aspect, plan));
    for (int i = 0; i < y.rank; i++)
        y.dims[i] = plan->axes[i].output;
    return op_set_shape(call, 0, &y);
}

/* Shrinking goes first, so that nothing in between is larger than both ends. The inner axes, whose rows are
 * too short for vectors, are done while the tensor is smallest. Returns how many axes change. */
static int order_axes(const ResizeMethod *method, const ResizeAxis *axes, int rank, int *order) {
    int count = 0;
    for (int i = 0; i < rank; i++)
        if (axes[i].output < axes[i].input)
            order[count++] = i;
    for (int i = rank - 1; i >= 0; i--)
        if (axes[i].output >= axes[i].input && !resize_axis_is_identity(method, &axes[i]))
            order[count++] = i;
    return count;
}

static Status resize_run(OpCall *call) {
    const ResizeMethod *method = &((const ResizeParams *)call->params)->method;
    const Value *roi = method->transform == TRANSFORM_TF_CROP_AND_RESIZE ? given(call->in[ROI]) : NULL;
    ResizePlan plan = *(const ResizePlan *)call->state;
    for (int i = 0; i < plan.listed.count && roi; i++) {
        plan.axes[plan.listed.items[i]].roi_start = real_element(roi, i);
        plan.axes[plan.listed.items[i]].roi_end = real_element(roi, plan.listed.count + i);
    }
    Value *x = call->in[X], *result = call->out[0];
    int order[MAX_RANK];
    const int count = order_axes(method, plan.axes, x->shape.rank, order);
    if (count == 0) {
        memcpy(result->data, x->data, tensor_bytes(x));
        return OK;
    }
    if (method->filter != FILTER_NEAREST)
        TRY(sampling_widen(call, x, &x));
    for (int i = 0; i < count; i++) {
        Shape shape = x->shape;
        shape.dims[order[i]] = plan.axes[order[i]].output;
        Value *y = result;
        if (i + 1 < count || x->dtype != result->dtype)
            TRY(op_temporary(call, x->dtype, &shape, &y));
        TRY(resize_axis(call, method, &plan.axes[order[i]], order[i], x, y));
        x = y;
    }
    if (x != result)
        sampling_narrow(x, rint, result);
    return OK;
}

/* ---- Rules ---- */

static Size scaled_size(Size size, const Value *scales, int index) {
    enum { LARGEST_SCALE = 1 << 10 };
    const double scale = scales && (size_t)index < scales->count ? tensor_double(scales, (size_t)index) : 0;
    const bool is_whole = scale >= 1 && scale <= LARGEST_SCALE && scale == (int)scale;
    return is_whole ? size_multiply(size, size_of((int)scale)) : SIZE_UNKNOWN;
}

static bool infer_resize(Inference *in) {
    const Node *node = in->node;
    const ResizeAttrs *attrs = node_version(node) >= 11 ? node->attrs : &(ResizeAttrs){0};
    const String transform = attrs->coordinate_transformation_mode, policy = attrs->keep_aspect_ratio_policy;
    const bool shifts =
        string_is(transform, "tf_crop_and_resize") || string_is(transform, "tf_half_pixel_for_nn");
    const bool by_size = edge_length(node_input(node, SIZES), MAX_RANK) > 0;
    AxisList axes;
    if (!axes_of_ints(attrs->axes, in->out->rank, in->out->rank, &axes))
        return false;
    in->out->worked_axes = shifts ? ALL_AXES : 0;
    for (int i = 0; i < axes.count; i++) {
        Size *size = &in->out->dims[axes.items[i]], resized = SIZE_UNKNOWN;
        if (!by_size)
            resized = scaled_size(*size, node_constant(node, SCALES), i);
        else if (policy.size == 0 || string_is(policy, "stretch"))
            resized = edge_element(node->inputs[SIZES], i);
        if (!size_equal(resized, *size))
            in->out->worked_axes |= AXIS_BIT(axes.items[i]);
        *size = resized;
    }
    return true;
}

/* It may be told the batch size, only to leave the rows as they are. */
static const char *follow_resize(const Following *following) {
    const bool names_rows = !is_shared(following, SIZES) &&
                            !require_sizes(following, SIZES, following->out->axis) &&
                            ((const ResizeAttrs *)following->node->attrs)->axes.count == 0;
    return names_rows ? follow_data_except(following, SIZES) : follow_data(following);
}

static Status resize_channels_last(Node *node, Compiler *compiler) {
    const ResizeParams *params = node->params;
    const int rank = exit_rank(node->inputs[X]);
    if (rank && !params->axes.count && params->method.transform != TRANSFORM_TF_CROP_AND_RESIZE)
        move_by_lists(compiler, node, rank, INPUT_BIT(SCALES) | INPUT_BIT(SIZES), 1);
    return OK;
}

/* Version 10 rounds down on an axis that grows, and up on one that shrinks. */
static Status choose_rounding(Raising *raising) {
    const bool was_upsample = strcmp(raising->written_as, "Upsample") == 0;
    const Edge *edge = raising_input(raising, 1);
    const Value *scales = edge && !was_upsample ? edge->constant : NULL;
    bool grows = !scales, shrinks = !scales && !was_upsample;
    for (size_t i = 0; scales && i < scales->count; i++) {
        grows |= tensor_double(scales, i) > 1;
        shrinks |= tensor_double(scales, i) < 1;
    }
    if (grows && shrinks)
        return changed_meaning(raising, "its rounding depends on whether each scale is above 1");
    return attribute_put_text(raising, "nearest_mode", shrinks ? "ceil" : "floor");
}

static Status resize_11(Raising *raising) {
    String mode;
    TRY(attribute_read_text(raising, "mode", "nearest", &mode));
    if (string_is(mode, "nearest"))
        TRY(choose_rounding(raising));
    TRY(raising_set_input(raising, raising->node, 2, raising->node->inputs[1]));
    TRY(raising_set_constant(raising, 1, (Attribute){"roi", ATTR_FLOATS}));
    return attribute_put_text(raising, "coordinate_transformation_mode", "asymmetric");
}

static Status resize_13(Raising *raising) {
    NodeDef *node = raising->node;
    String mode;
    TRY(attribute_read_text(raising, "coordinate_transformation_mode", "half_pixel", &mode));
    if (node->input_count > 3 && *node->inputs[3])
        node->inputs[2] = ""; /* it had to be there, and empty */
    return string_is(mode, "tf_half_pixel_for_nn")
               ? changed_meaning(raising, "opset 13 lacks tf_half_pixel_for_nn")
               : OK;
}

static Status upsample_7(Raising *raising) {
    const Attribute height = attribute_take(raising->node, "height_scale"),
                    width = attribute_take(raising->node, "width_scale");
    if (height.reference || width.reference)
        return changed_meaning(raising, "it depends on an attribute of its function");
    float *scales;
    String mode;
    TRY(ARENA_COPY(raising->arena, scales, ((float[]){1, 1, height.value.f, width.value.f}), 4));
    TRY(attribute_put(raising, raising->node, (Attribute){"scales", ATTR_FLOATS, {.floats = {scales, 4}}}));
    TRY(attribute_read_text(raising, "mode", "nearest", &mode));
    return string_is(mode, "bilinear") ? attribute_put_text(raising, "mode", "linear") : OK;
}

static Status upsample_9(Raising *raising) {
    return attribute_move_to_input(raising, "scales", 1);
}

static Status upsample_10(Raising *raising) {
    raising->node->op_type = "Resize";
    return OK;
}

#define RESIZE(id, ...)                                                                                \
    {                                                                                                  \
        id, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(SCALES) | INPUT_BIT(SIZES),             \
            .prepare = resize_prepare, .shape = resize_shape, .run = resize_run,                       \
            .rules = RULES(infer_resize, .rows = follow_resize, .channels_last = resize_channels_last, \
                           .versions = VERSION_CHANGES(__VA_ARGS__))                                   \
    }

static const OpImpl rows[] = {
    RESIZE(OP_Resize, {11, resize_11}, {13, resize_13}),
    RESIZE(OP_Upsample, {7, upsample_7}, {9, upsample_9}, {10, upsample_10}),
};
OP_FAMILY(resize, rows);
