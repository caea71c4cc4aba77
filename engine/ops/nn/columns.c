#include "engine/ops/nn/columns.h"

#include "engine/ops/real.h"

#define TILE_ELEMENTS ((size_t)128 * 1024)
#define TILE_MIN_WIDTH 64

static void start_tap(WindowWalk *walk) {
    const Window *window = walk->window;
    int64_t tap = walk->tap, position = walk->position = walk->positions.begin;
    for (int i = window->rank - 1; i >= 0; i--) {
        walk->tap_index[i] = tap % window->axes[i].kernel;
        tap /= window->axes[i].kernel;
        walk->index[i] = position % window->axes[i].output;
        position /= window->axes[i].output;
    }
    walk->inside = window_outputs(&window->axes[window->rank - 1], walk->tap_index[window->rank - 1]);
}

WindowWalk window_walk(const Window *window, WindowRange positions) {
    WindowWalk walk = {
        .window = window, .positions = positions, .step = window->axes[window->rank - 1].stride};
    start_tap(&walk);
    return walk;
}

/* The number of the image row that the current tap reads for the current output row, or -1 in the padding. */
static int64_t image_row(const WindowWalk *walk) {
    int64_t row = 0;
    for (int i = 0; i < walk->window->rank - 1; i++) {
        const WindowAxis *axis = &walk->window->axes[i];
        const int64_t position = window_position(axis, walk->index[i], walk->tap_index[i]);
        if (position < 0 || position >= axis->input)
            return -1;
        row = row * axis->input + position;
    }
    return row;
}

/* Consumes one output row, and tells whether it holds a run. */
static bool take_row(WindowWalk *walk) {
    const int last = walk->window->rank - 1;
    const WindowAxis *axes = walk->window->axes;
    const int64_t start = walk->index[last], row = image_row(walk);
    const int64_t length = MIN(axes[last].output - start, walk->positions.end - walk->position);
    const int64_t begin = MAX(start, walk->inside.begin), end = MIN(start + length, walk->inside.end);
    walk->column = walk->position - walk->positions.begin + begin - start;
    walk->count = end - begin;
    walk->offset = row * axes[last].input + window_position(&axes[last], begin, walk->tap_index[last]);

    walk->position += length;
    walk->index[last] = 0;
    for (int i = last - 1; i >= 0 && ++walk->index[i] == axes[i].output; i--)
        walk->index[i] = 0;
    return row >= 0 && begin < end;
}

bool window_walk_next(WindowWalk *walk) {
    do {
        if (walk->position == walk->positions.end) {
            if (++walk->tap == (size_t)walk->window->kernel_count)
                return false;
            start_tap(walk);
        }
    } while (!take_row(walk));
    return true;
}

size_t columns_tile_width(size_t height, size_t positions) {
    const size_t widest = MAX(TILE_ELEMENTS / MAX(height, 1), TILE_MIN_WIDTH);
    const size_t tiles = MAX(CEIL_DIV(positions, widest), 1);
    return MAX(CEIL_DIV(positions, tiles), 1);
}

#define DEFINE_GATHER(name, T)                                            \
    static void name(const T *image, size_t step, T *run, size_t count) { \
        if (step == 1)                                                    \
            memcpy(run, image, count * sizeof(T));                        \
        else                                                              \
            for (size_t i = 0; i < count; i++)                            \
                run[i] = image[i * step];                                 \
    }
DEFINE_GATHER(gather_f32, float)
DEFINE_GATHER(gather_f64, double)

void columns_from_image(const Window *window, WindowRange positions, DType dtype, size_t channels,
                        const void *image, void *columns) {
    if (channels == 0)
        return;
    const size_t width = positions.end - positions.begin;
    memset(columns, 0, channels * window->kernel_count * width * dtype_size(dtype));
    for (WindowWalk walk = window_walk(window, positions); window_walk_next(&walk);)
        for (size_t channel = 0; channel < channels; channel++) {
            const size_t from = channel * window->input_count + walk.offset;
            const size_t to = (channel * window->kernel_count + walk.tap) * width + walk.column;
            if (dtype == ONNXD_FLOAT)
                gather_f32((const float *)image + from, walk.step, (float *)columns + to, walk.count);
            else
                gather_f64((const double *)image + from, walk.step, (double *)columns + to, walk.count);
        }
}

#define SCATTER(T, operator)           \
    for (size_t i = 0; i < count; i++) \
    ((T *)image)[i * step] operator((const T *)run)[i]

static void scatter_add(DType dtype, const void *run, void *image, size_t step, size_t count) {
    switch (dtype) {
    case ONNXD_FLOAT: SCATTER(float, +=); break;
    case ONNXD_DOUBLE: SCATTER(double, +=); break;
    case ONNXD_COMPLEX64: SCATTER(float _Complex, +=); break;
    case ONNXD_COMPLEX128: SCATTER(double _Complex, +=); break;
    case ONNXD_BOOL: SCATTER(uint8_t, |=); break;
    default: SCATTER(uint64_t, +=); break;
    }
}

void columns_add_to_image(const Window *window, WindowRange positions, DType dtype, size_t channels,
                          const void *columns, void *image) {
    const size_t width = positions.end - positions.begin;
    for (size_t channel = 0; channel < channels; channel++)
        for (WindowWalk walk = window_walk(window, positions); window_walk_next(&walk);) {
            const size_t from = (channel * window->kernel_count + walk.tap) * width + walk.column;
            const size_t to = channel * window->input_count + walk.offset;
            scatter_add(dtype, element_at(dtype, columns, from), element_at(dtype, image, to), walk.step,
                        walk.count);
        }
}
