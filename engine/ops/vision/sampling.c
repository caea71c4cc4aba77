#include "engine/ops/vision/sampling.h"

#include <math.h>

Status filter_read(String mode, Filter *filter) {
    int choice;
    TRY(OP_CHOICE("mode", mode, &choice, "nearest", "linear", "bilinear", "cubic", "bicubic"));
    *filter = (choice + 1) / 2;
    return OK;
}

Status filter_check_type(Filter filter, DType dtype) {
    if (dtype == ONNXD_STRING && filter != FILTER_NEAREST)
        return invalid_model("strings cannot be interpolated: mode must be nearest");
    return OK;
}

DType sampling_dtype(DType dtype) {
    return dtype == ONNXD_FLOAT || dtype == ONNXD_COMPLEX64 ? ONNXD_FLOAT : ONNXD_DOUBLE;
}

size_t sampling_parts(DType dtype) {
    return dtype == ONNXD_COMPLEX64 || dtype == ONNXD_COMPLEX128 ? 2 : 1;
}

Status sampling_widen(OpCall *call, Value *x, Value **wide) {
    *wide = x;
    if (x->dtype == sampling_dtype(x->dtype) || sampling_parts(x->dtype) == 2)
        return OK;
    TRY(op_temporary(call, ONNXD_DOUBLE, &x->shape, wide));
    onnxd_convert(x->dtype, x->data, ONNXD_DOUBLE, (*wide)->data, x->count);
    return OK;
}

void sampling_narrow(Value *wide, double (*to_whole)(double), Value *y) {
    const onnxd_dtype_info *type = &dtype_table[y->dtype];
    const double limit = ldexp(1, type->bits - type->is_signed), lowest = type->is_signed ? -limit : 0;
    for (size_t i = 0; i < y->count; i++) {
        const double whole = to_whole(wide->f64[i]);
        wide->f64[i] = CLAMP(whole, lowest, limit - 1);
    }
    onnxd_convert(ONNXD_DOUBLE, wide->data, y->dtype, y->data, y->count);
}

void axis_taps_add(AxisTaps *taps, int64_t position, double weight) {
    for (size_t i = 0; i < taps->count; i++)
        if (taps->items[i].offset == position) {
            taps->items[i].weight += weight;
            return;
        }
    taps->items[taps->count++] = (Tap){position, weight};
}

size_t samples_size(Filter filter, int rank, const int64_t *sizes) {
    size_t taps = 1;
    for (int i = 0; i < rank && filter != FILTER_NEAREST; i++)
        taps *= CLAMP(sizes[i], 1, 2 * filter_radius(filter));
    return sizeof(Samples) + SAMPLES_MAX * taps * sizeof(Tap);
}

void samples_add(Samples *samples, int rank, const int64_t *sizes, const AxisTaps *axes, double weight) {
    const size_t first = samples->count ? samples->ends[samples->count - 1] : 0;
    Tap *taps = samples->taps + first;
    size_t count = 1;
    taps[0] = (Tap){0, weight};
    for (int i = 0; i < rank; i++) {
        /* Backwards, so that a tap is read before its products overwrite it. */
        for (size_t old = count; old-- > 0;) {
            const Tap outer = taps[old];
            for (size_t j = 0; j < axes[i].count; j++)
                taps[old * axes[i].count + j] = (Tap){outer.offset * sizes[i] + axes[i].items[j].offset,
                                                      outer.weight * axes[i].items[j].weight};
        }
        count *= axes[i].count;
    }
    samples->ends[samples->count++] = first + count;
}

#define DEFINE_READ(name, T)                                                                \
    static void name(const Samples *samples, const T *plane, size_t step, T *y) {           \
        for (size_t i = 0, tap = 0; i < samples->count; i++) {                              \
            double sum = 0;                                                                 \
            for (; tap < samples->ends[i]; tap++)                                           \
                sum += samples->taps[tap].weight * plane[samples->taps[tap].offset * step]; \
            y[i * step] = (T)sum;                                                           \
        }                                                                                   \
    }
DEFINE_READ(read_f32, float)
DEFINE_READ(read_f64, double)

void samples_read(const Samples *samples, DType dtype, const void *plane, size_t step, void *y) {
    if (dtype == ONNXD_FLOAT)
        read_f32(samples, plane, step, y);
    else
        read_f64(samples, plane, step, y);
}
