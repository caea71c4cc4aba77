#include "tests/unit/numbers.h"

#include "kernels/isa/arithmetic.h"
#include "kernels/vector/vector.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

bool is_near(double actual, double expected, double tolerance) {
    return actual == expected || (isnan(actual) && isnan(expected)) ||
           (isfinite(expected) && fabs(actual - expected) <= tolerance);
}

float *random_floats(size_t count) {
    static uint32_t state = 1;
    float *numbers = malloc(MAX(count * sizeof(float), (size_t)1));
    if (!numbers)
        abort();
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        numbers[i] = (float)(state >> 8) * 0x1p-23f - 1;
    }
    return numbers;
}

static double clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

double reference_activation(int kind, double alpha, double beta, double x) {
    switch (kind) {
    case ACTIVATION_CLIP: return clip(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case ACTIVATION_HARD_SIGMOID: return clip(alpha * x + beta, 0, 1);
    case ACTIVATION_HARD_SWISH: return x * clip(alpha * x + beta, 0, 1);
    case ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case ACTIVATION_SWISH: return x / (1 + exp(-alpha * x));
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_GELU: return x / 2 * (1 + erf(x / sqrt(2)));
    case ACTIVATION_GELU_TANH: return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case ACTIVATION_ERF: return erf(x);
    case ACTIVATION_EXP: return exp(x);
    default: return x;
    }
}
