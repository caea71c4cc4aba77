/* The weights that go with Fourier transforms: the Hann, Hamming and Blackman windows, and MelWeightMatrix.
 */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/op.h"
#include "engine/ops/real.h"

#include <math.h>

static Status check_scalars(const OpCall *call) {
    for (size_t i = 0; i < call->input_count; i++)
        TRY(require_single(call->in[i], call->node->schema->inputs[i].name));
    return OK;
}

/* w(t) = a0 - a1 cos t + a2 cos 2t */
typedef struct {
    double a0, a1, a2;
    int64_t dtype, periodic;
} CosineWindow;

static CosineWindow window_of(const Node *node) {
    if (node_is(node, OP_HammingWindow)) {
        const HammingWindowAttrs *attrs = node->attrs;
        return (CosineWindow){attrs->has.alpha ? attrs->alpha : 25.0 / 46,
                              attrs->has.beta ? attrs->beta : 21.0 / 46, 0, attrs->output_datatype,
                              attrs->periodic};
    }
    const HannWindowAttrs *attrs = node->attrs;
    const double a2 = node_is(node, OP_BlackmanWindow) ? 0.08 : 0;
    return (CosineWindow){0.5 - a2, 0.5, a2, attrs->output_datatype, attrs->periodic};
}

static Status window_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, window_of(node).dtype);
}

static Status window_shape(OpCall *call) {
    TRY(check_scalars(call));
    return op_set_shape(call, 0, SHAPE(tensor_int(call->in[0], 0)));
}

/* A symmetric window of one element is its peak, as in NumPy; the formula would divide by zero. */
static void window_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const CosineWindow window = window_of(call->node);
    const size_t period = call->out[0]->count - !window.periodic;
    for (size_t i = tile.begin; i < tile.end; i++) {
        const double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
        store_double(call->out[0], i, window.a0 - window.a1 * cos(angle) + window.a2 * cos(2 * angle));
    }
}

static Status window_run(OpCall *call) {
    return op_parallel(call, call->out[0]->count, 150, window_tile, call);
}

enum { MEL_BINS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWER_EDGE, MEL_UPPER_EDGE };

static Status mel_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, ((const MelWeightMatrixAttrs *)node->attrs)->output_datatype);
}

static Status mel_shape(OpCall *call) {
    TRY(check_scalars(call));
    const int64_t length = tensor_int(call->in[MEL_DFT_LENGTH], 0);
    if (length < 0)
        return invalid_input("dft_length cannot be %lld", (long long)length);
    return op_set_shape(call, 0, SHAPE(length / 2 + 1, tensor_int(call->in[MEL_BINS], 0)));
}

/* The row of one of the triangles' corners, which are evenly spaced on the mel scale. ONNX's reference
 * divides the range into as many steps as there are corners, so the last falls short of the upper edge. */
static Status mel_corner(const OpCall *call, size_t corner, size_t *row) {
    const double lower = tensor_double(call->in[MEL_LOWER_EDGE], 0),
                 upper = tensor_double(call->in[MEL_UPPER_EDGE], 0);
    const double rate = tensor_double(call->in[MEL_SAMPLE_RATE], 0);
    const double first = log1p(lower / 700),
                 step = (log1p(upper / 700) - first) / (call->out[0]->shape.dims[1] + 2.0);
    const double hertz = corner ? 700 * expm1(first + (double)corner * step) : lower;
    const double position = floor((tensor_double(call->in[MEL_DFT_LENGTH], 0) + 1) * hertz / rate);
    if (!(lower <= upper && rate > 0 && position >= 0 && position < (double)call->out[0]->shape.dims[0]))
        return invalid_input("the band from %g to %g Hz is outside the spectrum of a sample rate of %g",
                             lower, upper, rate);
    *row = (size_t)position;
    return OK;
}

static Status mel_run(OpCall *call) {
    const Value *y = call->out[0];
    const size_t bins = y->shape.dims[1];
    memset(y->data, 0, tensor_bytes(y));
    size_t left = 0, peak = 0, right = 0;
    TRY(mel_corner(call, 0, &left));
    TRY(mel_corner(call, 1, &peak));
    for (size_t bin = 0; bin < bins; bin++, left = peak, peak = right) {
        TRY(mel_corner(call, bin + 2, &right));
        for (size_t row = left; row < peak; row++)
            store_double(y, row * bins + bin, (double)(row - left) / (double)(peak - left));
        store_double(y, peak * bins + bin, 1);
        for (size_t row = peak + 1; row < right; row++)
            store_double(y, row * bins + bin, (double)(right - row) / (double)(right - peak));
        TRY(op_checkpoint(call));
    }
    return OK;
}

static Status hamming_window_29(Raising *raising) {
    TRY(attribute_put(raising, raising->node, (Attribute){"alpha", ATTR_FLOAT, {.f = 25.0F / 46}}));
    return attribute_put(raising, raising->node, (Attribute){"beta", ATTR_FLOAT, {.f = 21.0F / 46}});
}

#define WINDOW_OP(id, its_rules)                                                                          \
    {                                                                                                     \
        id, .shape_reads = INPUT_BIT(0), .types = window_types, .shape = window_shape, .run = window_run, \
            .rules = (its_rules)                                                                          \
    }

static const OpImpl rows[] = {
    WINDOW_OP(OP_HannWindow, NULL),
    WINDOW_OP(OP_HammingWindow, RULES(.versions = VERSION_CHANGES({29, hamming_window_29}))),
    WINDOW_OP(OP_BlackmanWindow, NULL),
    {OP_MelWeightMatrix, .shape_reads = INPUT_BIT(MEL_BINS) | INPUT_BIT(MEL_DFT_LENGTH), .types = mel_types,
     .shape = mel_shape, .run = mel_run},
};
OP_FAMILY(windows, rows);
