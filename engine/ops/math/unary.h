/* What the elementwise operators of one input share. */
#ifndef ENGINE_OPS_MATH_UNARY_H
#define ENGINE_OPS_MATH_UNARY_H

#include "engine/ops/math/broadcast.h"
#include "kernels/vector/vector.h"

typedef void DoubleLoop(double *values, size_t count, double alpha, double beta);
typedef void IntegerLoop(int64_t *values, size_t count, bool is_signed);

/* A row's `family`, or its node's `params` where attributes matter. Floats take the first of the first
 * three that is set, integers take `integers`, and whatever is left is computed as doubles. */
typedef struct {
    ActivationKind activation;
    UnaryKind kernel;
    float (*scalar)(float x);
    IntegerLoop *integers;
    DoubleLoop *doubles;
    double alpha, beta;
} Unary;

/* A DoubleLoop from an expression of x, alpha and beta. */
#define DEFINE_DOUBLES(name, expression)                                                  \
    static void name##_doubles(double *values, size_t count, double alpha, double beta) { \
        (void)alpha, (void)beta;                                                          \
        for (size_t i = 0; i < count; i++) {                                              \
            const double x = values[i];                                                   \
            values[i] = expression;                                                       \
        }                                                                                 \
    }

/* An IntegerLoop from an expression of x and `negative`. */
#define DEFINE_INTEGERS(name, expression)                                        \
    static void name##_integers(int64_t *values, size_t count, bool is_signed) { \
        for (size_t i = 0; i < count; i++) {                                     \
            const uint64_t x = values[i];                                        \
            const bool negative = is_signed && values[i] < 0;                    \
            (void)negative;                                                      \
            values[i] = expression;                                              \
        }                                                                        \
    }

static inline const Unary *node_unary(const Node *node) {
    return node->params ? node->params : node->impl->family;
}

/* Output 0 = unary(input 0), times `factors` if that is not NULL. */
Status unary_apply(OpCall *call, const Unary *unary, const Value *factors);
/* A `run` hook. */
Status unary_run(OpCall *call);

#define UNARY(id, ...)                                                                             \
    id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0), .family = &(const Unary){__VA_ARGS__}, \
        .shape = op_same_shape, .run = unary_run

#endif
