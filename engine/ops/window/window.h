/* The geometry of a sliding window over any number of spatial axes, whatever the layout of the tensor.
 *
 * Tap t of output position o reads input position o * stride - pad_before + t * dilation.
 * In a resolved Window every field, and the products of the kernel and of the output sizes, is at most
 * SHAPE_MAX_ELEMENTS in magnitude, so that expression cannot overflow. */
#ifndef ENGINE_OPS_WINDOW_WINDOW_H
#define ENGINE_OPS_WINDOW_WINDOW_H

#include "engine/ir/definition.h"

#define WINDOW_MAX_RANK (MAX_RANK - 2)

typedef enum { AUTO_PAD_NOTSET, AUTO_PAD_SAME_UPPER, AUTO_PAD_SAME_LOWER, AUTO_PAD_VALID } AutoPad;

/* An operator's attributes. An empty list or string means the default. */
typedef struct {
    Ints kernel, strides, dilations, pads;
    String auto_pad;
    bool ceil_mode;
} WindowSpec;

/* From any attribute struct that has these five fields. */
#define WINDOW_SPEC(attrs, ceil)                                                              \
    ((WindowSpec){(attrs)->kernel_shape, (attrs)->strides, (attrs)->dilations, (attrs)->pads, \
                  (attrs)->auto_pad, ceil})

typedef struct {
    int64_t input, output, kernel, stride, dilation;
    int64_t pad_before, pad_after; /* in ceil mode the last window may reach beyond pad_after */
} WindowAxis;

typedef struct {
    int rank;
    WindowAxis axes[WINDOW_MAX_RANK];
    int64_t input_count, output_count, kernel_count; /* products over the axes */
} Window;

/* From `prepare`: refuses attributes that suit no input. window_resolve checks them too. */
Status window_check(const WindowSpec *spec);

/* From `shape`. `input` holds `rank` spatial sizes of a tensor. So does `kernel`, which comes from the
 * weights and must agree with spec->kernel; it is NULL for an operator without weights. */
Status window_resolve(const WindowSpec *spec, int rank, const int64_t *input, const int64_t *kernel,
                      Window *window);

/* The window of the convolution that a ConvTranspose undoes: its `output` is `positions`, the spatial sizes
 * of the ConvTranspose's input, and its `input` is the result. Pads can be negative. */
Status window_resolve_transposed(const WindowSpec *spec, Ints output_padding, Ints output_shape, int rank,
                                 const int64_t *positions, const int64_t *kernel, Window *window);

/* [batch, channels, outputs...] */
Shape window_output_shape(const Window *window, int64_t batch, int64_t channels);

/* Whether the output is the input position for position: one tap, no stride and no padding. */
bool window_is_pointwise(const Window *window);

typedef struct {
    int64_t begin, end; /* begin <= end */
} WindowRange;

static inline int64_t window_position(const WindowAxis *axis, int64_t output, int64_t tap) {
    return output * axis->stride - axis->pad_before + tap * axis->dilation;
}

/* The i in [0, count) for which start + i * step lies in [0, size). */
static inline WindowRange window_clip(int64_t start, int64_t step, int64_t count, int64_t size) {
    const int64_t begin = start >= 0 ? 0 : MIN(CEIL_DIV(-start, step), count);
    if (start + (count - 1) * step < size)
        return (WindowRange){begin, count};
    const int64_t end = start >= size ? 0 : CEIL_DIV(size - start, step);
    return (WindowRange){begin, MAX(begin, end)};
}

/* The taps of one output position that fall inside the input. */
static inline WindowRange window_taps(const WindowAxis *axis, int64_t output) {
    return window_clip(window_position(axis, output, 0), axis->dilation, axis->kernel, axis->input);
}

/* The output positions for which one tap falls inside the input. */
static inline WindowRange window_outputs(const WindowAxis *axis, int64_t tap) {
    return window_clip(window_position(axis, 0, tap), axis->stride, axis->output, axis->input);
}

#endif
