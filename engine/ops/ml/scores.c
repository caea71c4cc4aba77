#include "engine/ops/ml/scores.h"

#include "kernels/vector/vector.h"

#include <math.h>

/* SOFTMAX_ZERO leaves out scores that are this close to zero. */
#define NEGLIGIBLE_SCORE 1e-7

Status post_transform_parse(String name, PostTransform *transform) {
    int choice;
    TRY(OP_CHOICE("post_transform", name, &choice, "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
    *transform = choice;
    return OK;
}

/* Winitzki's inverse error function, good to 0.2%: both ONNX Runtime and ONNX's reference give its values. */
static double probit(double p) {
    const double shape = 0.147, x = 2 * p - 1, logarithm = log((1 - x) * (1 + x));
    const double centre = 2 / (M_PI * shape) + logarithm / 2;
    return copysign(sqrt(2 * (sqrt(centre * centre - logarithm / shape) - centre)), x);
}

#define DEFINE_TRANSFORM(name, T)                                                                          \
    static void name##_softmax(T *scores, size_t width, bool skip_zeros) {                                 \
        double largest = -INFINITY, sum = 0;                                                               \
        for (size_t i = 0; i < width; i++)                                                                 \
            largest = MAX(scores[i], largest);                                                             \
        for (size_t i = 0; i < width; i++) {                                                               \
            const bool skip = skip_zeros && fabs((double)scores[i]) <= NEGLIGIBLE_SCORE;                   \
            sum += scores[i] = skip ? 0 : (T)exp(scores[i] - largest);                                     \
        }                                                                                                  \
        for (size_t i = 0; i < width; i++)                                                                 \
            scores[i] = (T)(scores[i] / sum);                                                              \
    }                                                                                                      \
    static void name(PostTransform transform, T *scores, size_t rows, size_t width) {                      \
        if (transform == POST_LOGISTIC || transform == POST_PROBIT)                                        \
            for (size_t i = 0; i < rows * width; i++)                                                      \
                scores[i] =                                                                                \
                    (T)(transform == POST_PROBIT ? probit(scores[i]) : 1 / (1 + exp(-(double)scores[i]))); \
        else if (transform != POST_NONE && width > 1)                                                      \
            for (size_t row = 0; row < rows; row++)                                                        \
                name##_softmax(scores + row * width, width, transform == POST_SOFTMAX_ZERO);               \
    }
DEFINE_TRANSFORM(transform_floats, float)
DEFINE_TRANSFORM(transform_doubles, double)

void post_transform_f32(PostTransform transform, float *scores, size_t rows, size_t width) {
    const VectorKernels *kernels = vector_kernels();
    if (transform == POST_LOGISTIC)
        kernels->activate((Activation){ACTIVATION_SIGMOID}, scores, scores, rows * width);
    else if (transform == POST_SOFTMAX && width > 1)
        for (size_t row = 0; row < rows; row++)
            kernels->softmax(scores + row * width, scores + row * width, width);
    else
        transform_floats(transform, scores, rows, width);
}

void post_transform_f64(PostTransform transform, double *scores, size_t rows, size_t width) {
    transform_doubles(transform, scores, rows, width);
}

void scores_to_pairs(PostTransform transform, bool complement, float *pairs, size_t rows) {
    const float total = transform == POST_PROBIT || (complement && transform != POST_LOGISTIC) ? 1 : 0;
    for (size_t row = rows; row-- > 0;) {
        const float score = pairs[row];
        pairs[2 * row] = total - score;
        pairs[2 * row + 1] = score;
    }
    post_transform_f32(transform, pairs, 2 * rows, 1);
}

size_t best_score(const float *scores, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

Status features_check(const Value *input) {
    if (input->shape.rank == 1 || input->shape.rank == 2)
        return OK;
    return invalid_input("the input has shape %s, but must be [rows, features] or [features]",
                         SHAPE_TEXT(&input->shape));
}

Status features_expect(const Value *input, size_t columns) {
    TRY(features_check(input));
    const size_t given = features_of(input).columns;
    return given == columns
               ? OK
               : invalid_input("a row has %zu features, but the model takes %zu", given, columns);
}

Status features_as_float(OpCall *call, const float **x) {
    const Value *input = call->in[0];
    float *converted = input->f32;
    if (input->dtype != ONNXD_FLOAT) {
        TRY(OP_SCRATCH(call, converted, input->count));
        onnxd_convert(input->dtype, input->data, ONNXD_FLOAT, converted, input->count);
    }
    *x = converted;
    return OK;
}

Status scores_set_shapes(OpCall *call, const Value *labels, size_t width) {
    const size_t rows = features_of(call->in[0]).rows;
    if (labels)
        TRY(op_set_shape(call, 0, SHAPE(rows)));
    return op_set_shape(call, labels ? 1 : 0, SHAPE(rows, width));
}
