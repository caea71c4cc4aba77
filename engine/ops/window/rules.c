#include "engine/ops/window/rules.h"

static Size window_size(Inference *in, const WindowSpec *spec, const WindowAxis *axis, Size input) {
    if (size_is_constant(input))
        return size_of(axis->output);
    if (axis->stride == 1 && axis->output == axis->input)
        return input;
    if (spec->ceil_mode || (spec->auto_pad.size && !string_is(spec->auto_pad, "NOTSET")))
        return SIZE_UNKNOWN;
    const int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    const int64_t offset = axis->pad_before + axis->pad_after - reach + axis->stride;
    return size_quotient(in->symbols, input, offset, size_of(axis->stride));
}

/* The operator's own code resolves the window, with a stand-in for each size that is not constant. */
bool slide_window(Inference *in, const WindowSpec *spec, const Edge *weights, Size channels) {
    enum { STAND_IN = 1 << 12 };
    const int rank = in->out->rank - 2;
    if (rank < 1)
        return false;
    infer_new_samples(in);
    in->out->dims[1] = channels;
    int64_t sizes[MAX_RANK], kernel[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        sizes[i] = edge_dim(in->x, i + 2) < 0 ? STAND_IN : edge_dim(in->x, i + 2);
        kernel[i] = weights ? edge_dim(weights, i + 2) : 1;
        if (kernel[i] < 0)
            return true;
    }
    Window window;
    Status refusal = window_resolve(spec, rank, sizes, weights ? kernel : NULL, &window);
    for (int i = 0; i < rank && !refusal; i++)
        in->out->dims[i + 2] = window_size(in, spec, &window.axes[i], edge_size(in->x, i + 2));
    onnxd_error_free(refusal);
    return true;
}

bool infer_convolution(Inference *in, const Edge *weights) {
    return weights && slide_window(in, &WINDOW_SPEC((const ConvAttrs *)in->node->attrs, false), weights,
                                   edge_size(weights, 0));
}

bool infer_conv(Inference *in) {
    return infer_convolution(in, node_input(in->node, 1));
}
