#include "engine/ops/window/window.h"

#include "engine/ops/op.h"

#include <inttypes.h>

static Status check_values(const char *name, Ints values, int64_t least) {
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i] < least || values.items[i] > INT32_MAX)
            return invalid_model("%s holds %" PRId64 ", outside [%" PRId64 ", %d]", name, values.items[i],
                                 least, INT32_MAX);
    return OK;
}

static Status read_spec(const WindowSpec *spec, AutoPad *auto_pad) {
    int choice = AUTO_PAD_NOTSET;
    if (spec->auto_pad.size)
        TRY(OP_CHOICE("auto_pad", spec->auto_pad, &choice, "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"));
    *auto_pad = choice;
    TRY(check_values("kernel_shape", spec->kernel, 1));
    TRY(check_values("strides", spec->strides, 1));
    TRY(check_values("dilations", spec->dilations, 1));
    return check_values("pads", spec->pads, 0);
}

Status window_check(const WindowSpec *spec) {
    AutoPad auto_pad;
    return read_spec(spec, &auto_pad);
}

static Status check_length(const char *name, Ints values, int rank, int per_axis) {
    if (values.count && values.count != (size_t)rank * per_axis)
        return invalid_input("%s has %zu values, but %d spatial axes need %d", name, values.count, rank,
                             rank * per_axis);
    return OK;
}

static int64_t item_or(Ints values, int index, int64_t fallback) {
    return values.count ? values.items[index] : fallback;
}

static int64_t span_of(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* Fills in everything that does not depend on the size of the input. */
static Status read_axes(const WindowSpec *spec, int rank, const int64_t *kernel, Window *window,
                        AutoPad *auto_pad) {
    TRY(read_spec(spec, auto_pad));
    if (rank < 1 || rank > WINDOW_MAX_RANK)
        return invalid_input("the input needs a batch axis, a channel axis and 1 to %d spatial axes",
                             WINDOW_MAX_RANK);
    if (!kernel && !spec->kernel.count)
        return invalid_model("kernel_shape is empty");
    TRY(check_length("kernel_shape", spec->kernel, rank, 1));
    TRY(check_length("strides", spec->strides, rank, 1));
    TRY(check_length("dilations", spec->dilations, rank, 1));
    TRY(check_length("pads", spec->pads, rank, 2));
    const Ints pads = *auto_pad == AUTO_PAD_NOTSET ? spec->pads : (Ints){0};
    window->rank = rank;
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &window->axes[i];
        *axis = (WindowAxis){.kernel = kernel ? kernel[i] : spec->kernel.items[i],
                             .stride = item_or(spec->strides, i, 1),
                             .dilation = item_or(spec->dilations, i, 1),
                             .pad_before = item_or(pads, i, 0),
                             .pad_after = item_or(pads, rank + i, 0)};
        if (axis->kernel != item_or(spec->kernel, i, axis->kernel))
            return invalid_input("kernel_shape holds %" PRId64 " where the weights have %" PRId64,
                                 spec->kernel.items[i], axis->kernel);
        if (axis->kernel < 1 || axis->kernel > SHAPE_MAX_ELEMENTS / axis->dilation)
            return invalid_input("a kernel of %" PRId64 " with dilation %" PRId64 " is out of range",
                                 axis->kernel, axis->dilation);
    }
    return OK;
}

static Status count_positions(Window *window) {
    Shape inputs = {window->rank}, outputs = inputs, taps = inputs;
    for (int i = 0; i < window->rank; i++) {
        inputs.dims[i] = window->axes[i].input;
        outputs.dims[i] = window->axes[i].output;
        taps.dims[i] = window->axes[i].kernel;
    }
    size_t input_count, output_count, kernel_count;
    TRY(shape_check(&inputs, &input_count));
    TRY(shape_check(&outputs, &output_count));
    TRY(shape_check(&taps, &kernel_count));
    window->input_count = input_count;
    window->output_count = output_count;
    window->kernel_count = kernel_count;
    return OK;
}

/* An odd unit of padding goes after for SAME_UPPER, else before. */
static void split_padding(WindowAxis *axis, int64_t total, AutoPad auto_pad) {
    axis->pad_before = auto_pad == AUTO_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_after = total - axis->pad_before;
}

static bool pads_to_same(AutoPad auto_pad) {
    return auto_pad == AUTO_PAD_SAME_UPPER || auto_pad == AUTO_PAD_SAME_LOWER;
}

static Status resolve_output(WindowAxis *axis, AutoPad auto_pad, bool ceil_mode) {
    if (pads_to_same(auto_pad)) {
        axis->output = CEIL_DIV(axis->input, axis->stride);
        const int64_t total = (axis->output - 1) * axis->stride + span_of(axis) - axis->input;
        split_padding(axis, MAX(total, 0), auto_pad);
        return OK;
    }
    const int64_t padded = axis->input + axis->pad_before + axis->pad_after;
    const bool round_up = ceil_mode && auto_pad == AUTO_PAD_NOTSET;
    const int64_t room = padded - span_of(axis) + (round_up ? axis->stride - 1 : 0);
    if (room < 0 && axis->input > 0)
        return invalid_input("a window of %" PRId64 " does not fit an axis of %" PRId64 " padded to %" PRId64,
                             span_of(axis), axis->input, padded);
    axis->output = room < 0 ? 0 : room / axis->stride + 1;
    if (round_up && axis->output && window_position(axis, axis->output - 1, 0) >= axis->input)
        axis->output--;
    return OK;
}

Status window_resolve(const WindowSpec *spec, int rank, const int64_t *input, const int64_t *kernel,
                      Window *window) {
    AutoPad auto_pad;
    TRY(read_axes(spec, rank, kernel, window, &auto_pad));
    for (int i = 0; i < rank; i++) {
        window->axes[i].input = input[i];
        TRY(resolve_output(&window->axes[i], auto_pad, spec->ceil_mode));
    }
    return count_positions(window);
}

/* `wanted` is the size that output_shape asks for, or -1. */
static Status resolve_transposed_input(WindowAxis *axis, AutoPad auto_pad, int64_t extra, int64_t wanted) {
    if (axis->output > SHAPE_MAX_ELEMENTS / axis->stride)
        return invalid_input("an axis of %" PRId64 " is too long for stride %" PRId64, axis->output,
                             axis->stride);
    const int64_t full = (axis->output - 1) * axis->stride + span_of(axis) + extra;
    if (wanted < 0 && pads_to_same(auto_pad))
        wanted = axis->output * axis->stride;
    if (wanted >= 0) {
        split_padding(axis, MAX(full - wanted, 0), auto_pad);
        axis->pad_after = full - wanted - axis->pad_before;
    }
    axis->input = full - axis->pad_before - axis->pad_after;
    if (axis->input < 0)
        return invalid_input("pads of %" PRId64 " and %" PRId64 " exceed an output axis of %" PRId64,
                             axis->pad_before, axis->pad_after, full);
    return OK;
}

Status window_resolve_transposed(const WindowSpec *spec, Ints output_padding, Ints output_shape, int rank,
                                 const int64_t *positions, const int64_t *kernel, Window *window) {
    AutoPad auto_pad;
    TRY(read_axes(spec, rank, kernel, window, &auto_pad));
    /* Some exporters include the batch and channel sizes. */
    if (output_shape.count == (size_t)rank + 2)
        output_shape = (Ints){output_shape.items + 2, rank};
    TRY(check_values("output_padding", output_padding, 0));
    TRY(check_values("output_shape", output_shape, 0));
    TRY(check_length("output_padding", output_padding, rank, 1));
    TRY(check_length("output_shape", output_shape, rank, 1));
    for (int i = 0; i < rank; i++) {
        window->axes[i].output = positions[i];
        TRY(resolve_transposed_input(&window->axes[i], auto_pad, item_or(output_padding, i, 0),
                                     item_or(output_shape, i, -1)));
    }
    return count_positions(window);
}

Shape window_output_shape(const Window *window, int64_t batch, int64_t channels) {
    Shape shape = {window->rank + 2, {batch, channels}};
    for (int i = 0; i < window->rank; i++)
        shape.dims[i + 2] = window->axes[i].output;
    return shape;
}

bool window_is_pointwise(const Window *window) {
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        if (axis->kernel != 1 || axis->stride != 1 || axis->pad_before || axis->pad_after)
            return false;
    }
    return true;
}
