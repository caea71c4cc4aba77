#include "engine/ops/recurrent/gate.h"

#include "engine/ops/real.h"
#include "kernels/vector/vector.h"

#include <math.h>
#include <strings.h>

static const struct {
    const char *name;
    int parameters;
    float alpha, beta; /* the defaults */
    ActivationKind kernel;
} kinds[GATE_KIND_COUNT] = {
    [GATE_RELU] = {"Relu", 0, 0, INFINITY, ACTIVATION_CLIP},
    [GATE_TANH] = {"Tanh", .kernel = ACTIVATION_TANH},
    [GATE_SIGMOID] = {"Sigmoid", .kernel = ACTIVATION_SIGMOID},
    [GATE_AFFINE] = {"Affine", 2, 1, 0},
    [GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01f, 0, ACTIVATION_LEAKY_RELU},
    [GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2f, 0.5f, ACTIVATION_HARD_SIGMOID},
    [GATE_ELU] = {"Elu", 1, 1},
    [GATE_SOFTSIGN] = {"Softsign"},
    [GATE_SOFTPLUS] = {"Softplus"},
};

static Status find_kind(String name, GateKind *kind) {
    for (*kind = 0; *kind < GATE_KIND_COUNT; (*kind)++)
        if (name.size == strlen(kinds[*kind].name) &&
            strncasecmp(name.data, kinds[*kind].name, name.size) == 0)
            return OK;
    return invalid_model("activations names \"%.*s\", which is no function that a gate can have",
                         STRING_ARGS(name));
}

static float take_next(Floats *values, float fallback) {
    if (values->count == 0)
        return fallback;
    values->count--;
    return *values->items++;
}

Status gate_functions_read(const String *names, size_t count, Floats alphas, Floats betas,
                           GateFunction *functions) {
    for (size_t i = 0; i < count; i++) {
        GateKind kind;
        TRY(find_kind(names[i], &kind));
        functions[i] = (GateFunction){kind, kinds[kind].alpha, kinds[kind].beta};
        if (kinds[kind].parameters >= 1)
            functions[i].alpha = take_next(&alphas, kinds[kind].alpha);
        if (kinds[kind].parameters == 2)
            functions[i].beta = take_next(&betas, kinds[kind].beta);
    }
    return OK;
}

/* Keeps NaN. */
static double bound(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double evaluate(GateFunction function, double x) {
    const double alpha = function.alpha, beta = function.beta;
    switch (function.kind) {
    case GATE_RELU: return bound(x, 0, INFINITY);
    case GATE_TANH: return tanh(x);
    case GATE_SIGMOID: return 1 / (1 + exp(-x));
    case GATE_AFFINE: return alpha * x + beta;
    case GATE_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case GATE_THRESHOLDED_RELU: return x < alpha ? 0 : x;
    case GATE_SCALED_TANH: return alpha * tanh(beta * x);
    case GATE_HARD_SIGMOID: return bound(alpha * x + beta, 0, 1);
    case GATE_ELU: return x < 0 ? alpha * expm1(x) : x;
    case GATE_SOFTSIGN: return x / (1 + fabs(x));
    default: return MAX(x, 0) + log1p(exp(-fabs(x)));
    }
}

void gate_apply(GateFunction function, float clip, DType dtype, const void *x, void *y, size_t count) {
    const ActivationKind kernel = kinds[function.kind].kernel;
    if (dtype != ONNXD_FLOAT || kernel == ACTIVATION_NONE) {
        for (size_t i = 0; i < count; i++)
            real_set(dtype, y, i, evaluate(function, bound(real_get(dtype, x, i), -clip, clip)));
        return;
    }
    if (clip < INFINITY) {
        vector_kernels()->activate((Activation){ACTIVATION_CLIP, -clip, clip}, x, y, count);
        x = y;
    }
    vector_kernels()->activate((Activation){kernel, function.alpha, function.beta}, x, y, count);
}
