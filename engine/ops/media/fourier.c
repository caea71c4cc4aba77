/* DFT and STFT. Both transform many lines of their input, in double precision whatever its type. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/op.h"
#include "engine/ops/real.h"
#include "kernels/fft/fft.h"

#include <math.h>

/* One transform cannot be interrupted; this keeps it to a few seconds. */
#define MAX_LENGTH (1 << 24)

/* Lines are numbered by group, then position. Offsets count samples: real numbers, or complex pairs. */
typedef struct {
    size_t group_step, position_step, stride;
    size_t count; /* of samples in one line */
    bool is_complex;
} SignalLayout;

typedef struct {
    size_t length, groups, positions;
    SignalLayout in, out;
    bool inverse;
    bool mirrors; /* the input is half of a real signal's spectrum */
} Lines;

static Status read_count(const Value *input, const char *name, int64_t *count) {
    return input ? read_single_int(input, name, count) : OK;
}

static Status check_length(int64_t length) {
    if (length < 1)
        return invalid_input("a transform cannot have length %lld", (long long)length);
    if (length > MAX_LENGTH)
        return too_large("a transform of length %lld is over the limit of %d", (long long)length, MAX_LENGTH);
    return OK;
}

static Status check_signal(const Shape *shape, bool must_be_real) {
    const int64_t parts = shape->rank >= 2 ? shape->dims[shape->rank - 1] : 0;
    if (parts != 1 && parts != 2)
        return invalid_input("the signal has shape %s, but must end in an axis of size 1 or 2",
                             SHAPE_TEXT(shape));
    return must_be_real && parts == 2 ? invalid_input("a complex signal has no one-sided spectrum") : OK;
}

static Status set_lines(OpCall *call, Lines lines) {
    Lines *state;
    TRY(OP_STATE(call, state));
    *state = lines;
    call->flops = 5.0 * lines.groups * lines.positions * lines.length * log2((double)lines.length);
    return OK;
}

static SignalLayout layout_along(const Shape *shape, int axis) {
    const size_t inner = shape_product(shape, axis + 1, shape->rank - 1), count = shape->dims[axis];
    return (SignalLayout){count * inner, 1, inner, count, shape->dims[shape->rank - 1] == 2};
}

static Status dft_shape(OpCall *call) {
    const DFTAttrs *attrs = call->attrs;
    const Shape *input = &call->in[0]->shape;
    const bool mirrors = attrs->onesided && attrs->inverse, halves = attrs->onesided && !attrs->inverse;
    TRY(check_signal(input, halves));
    int64_t given_axis = attrs->has.axis ? attrs->axis : -2;
    int axis;
    TRY(read_count(call->in[2], "axis", &given_axis));
    TRY(resolve_axis(given_axis, input->rank, &axis));
    if (axis == input->rank - 1)
        return invalid_input("axis %lld holds the real and imaginary parts", (long long)given_axis);
    int64_t length = mirrors ? 2 * (input->dims[axis] - 1) : input->dims[axis];
    TRY(read_count(call->in[1], "dft_length", &length));
    TRY(check_length(length));
    Shape output = *input;
    output.dims[axis] = halves ? length / 2 + 1 : length;
    output.dims[output.rank - 1] = mirrors ? 1 : 2;
    TRY(op_set_shape(call, 0, &output));
    SignalLayout in = layout_along(input, axis);
    in.count = MIN(in.count, (size_t)(mirrors ? length / 2 + 1 : length));
    return set_lines(call, (Lines){length, shape_product(input, 0, axis), in.stride, in,
                                   layout_along(&output, axis), attrs->inverse != 0, mirrors});
}

static Status stft_shape(OpCall *call) {
    const bool halves = ((const STFTAttrs *)call->attrs)->onesided != 0;
    const Value *window = call->in[2];
    Shape input = call->in[0]->shape;
    if (input.rank == 2) /* PyTorch leaves out the last axis of a real signal */
        TRY(shape_append(&input, 1));
    if (input.rank != 3)
        return invalid_input("the signal has shape %s, but must be [batch, samples, 1 or 2]",
                             SHAPE_TEXT(&input));
    TRY(check_signal(&input, halves));
    const int64_t samples = input.dims[1];
    int64_t step = 0, length = window ? (int64_t)window->count : samples;
    TRY(read_count(call->in[1], "frame_step", &step));
    TRY(read_count(call->in[3], "frame_length", &length));
    TRY(check_length(length));
    if (window && (int64_t)window->count != length)
        return invalid_input("the window has %zu values, but frame_length is %lld", window->count,
                             (long long)length);
    if (step < 1 || length > samples)
        return invalid_input("%lld samples cannot be cut into frames of length %lld with step %lld",
                             (long long)samples, (long long)length, (long long)step);
    const size_t frames = (samples - length) / step + 1, bins = halves ? length / 2 + 1 : length;
    TRY(op_set_shape(call, 0, SHAPE(input.dims[0], frames, bins, 2)));
    return set_lines(call, (Lines){length,
                                   input.dims[0],
                                   frames,
                                   {samples, step, 1, length, input.dims[2] == 2},
                                   {frames * bins, bins, 1, bins, true}});
}

typedef struct {
    const Lines *lines;
    const Value *x, *window, *y;
    Fft fft;
} FourierJob;

static size_t line_start(const Lines *lines, const SignalLayout *layout, size_t line) {
    return line / lines->positions * layout->group_step + line % lines->positions * layout->position_step;
}

/* An inverse transform is the forward one between two conjugations. */
static void gather_line(const FourierJob *job, size_t line, Complex *signal) {
    const Lines *lines = job->lines;
    const SignalLayout in = lines->in;
    const double sign = lines->inverse ? -1 : 1;
    for (size_t i = 0, at = line_start(lines, &in, line); i < in.count; i++, at += in.stride) {
        const double weight = job->window ? real_element(job->window, i) : 1;
        signal[i] = in.is_complex ? (Complex){weight * real_element(job->x, 2 * at),
                                              sign * weight * real_element(job->x, 2 * at + 1)}
                                  : (Complex){weight * real_element(job->x, at), 0};
    }
    memset(signal + in.count, 0, (lines->length - in.count) * sizeof *signal);
    for (size_t i = 1; lines->mirrors && i < in.count && 2 * i < lines->length; i++)
        signal[lines->length - i] = (Complex){signal[i].re, -signal[i].im};
}

static void scatter_line(const FourierJob *job, size_t line, const Complex *spectrum) {
    const Lines *lines = job->lines;
    const SignalLayout out = lines->out;
    const double scale = lines->inverse ? 1.0 / lines->length : 1,
                 imaginary_scale = lines->inverse ? -scale : 1;
    for (size_t i = 0, at = line_start(lines, &out, line); i < out.count; i++, at += out.stride) {
        real_set(job->y->dtype, job->y->data, out.is_complex ? 2 * at : at, spectrum[i].re * scale);
        if (out.is_complex)
            real_set(job->y->dtype, job->y->data, 2 * at + 1, spectrum[i].im * imaginary_scale);
    }
}

static void fourier_tile(void *argument, Tile tile) {
    const FourierJob *job = argument;
    for (size_t line = tile.begin; line < tile.end; line++) {
        gather_line(job, line, tile.scratch);
        scatter_line(job, line, fft_forward(&job->fft, tile.scratch));
    }
}

static Status fourier_run(OpCall *call) {
    const Lines *lines = call->state;
    const size_t buffer_count = fft_buffer_count(lines->length);
    Complex *tables, *buffer;
    TRY(OP_SCRATCH(call, tables, fft_table_count(lines->length)));
    TRY(OP_SCRATCH(call, buffer, buffer_count));
    FourierJob job = {lines, call->in[0], node_is(call->node, OP_STFT) ? call->in[2] : NULL, call->out[0],
                      fft_make(lines->length, tables, buffer)};
    return op_parallel_scratch(call, lines->groups * lines->positions,
                               2.0 * buffer_count * log2((double)buffer_count), buffer_count * sizeof *buffer,
                               fourier_tile, &job);
}

static Status dft_20(Raising *raising) {
    if (!node_def_attribute(raising->node, "axis"))
        TRY(attribute_put_int(raising, raising->node, "axis", 1));
    return attribute_move_to_input(raising, "axis", 2);
}

static const OpImpl rows[] = {
    {OP_DFT, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(1) | INPUT_BIT(2), .shape = dft_shape,
     .run = fourier_run, .rules = RULES(.versions = VERSION_CHANGES({20, dft_20}))},
    {OP_STFT, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(1) | INPUT_BIT(3), .shape = stft_shape,
     .run = fourier_run},
};
OP_FAMILY(fourier, rows);
