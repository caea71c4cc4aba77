/* Finds GELU, Swish and HardSwish written out in arithmetic. Each is c x gate(x), so the pass flattens a
 * product into its factors and reads the gate's argument as a polynomial in x, whatever the order of nodes.
 */
#include "engine/ops/math/activation.h"
#include "engine/passes/match.h"

#include <math.h>

#define DEGREES 4
#define DEEPEST 8

typedef struct {
    double terms[DEGREES]; /* by power */
} Polynomial;

/* Exporters round these constants to as few as five digits. */
static bool is_about(double value, double expected) {
    return fabs(value - expected) <= 2e-5 * fabs(expected);
}

/* What a file that stores its constants as `dtype` holds for `value`. */
static double stored_as(DType dtype, double value) {
    float element;
    onnxd_convert(ONNXD_DOUBLE, &value, dtype, &element, 1);
    onnxd_convert(dtype, &element, ONNXD_DOUBLE, &value, 1);
    return value;
}

static bool multiply(Polynomial a, Polynomial b, Polynomial *product) {
    *product = (Polynomial){0};
    for (int i = 0; i < DEGREES; i++) {
        for (int j = 0; j < DEGREES; j++) {
            if (i + j < DEGREES)
                product->terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] != 0 && b.terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool read_polynomial(const Edge *edge, const Edge *x, int depth, Polynomial *result) {
    *result = (Polynomial){{0, edge == x}};
    if (edge == x || match_scalar(edge, x, &result->terms[0]))
        return true;
    const Node *node = edge->producer;
    Polynomial a, b;
    const bool adds = node_is(node, OP_Add), divides = node_is(node, OP_Div), raises = node_is(node, OP_Pow);
    if (depth == DEEPEST || !(adds || divides || raises || node_is(node, OP_Mul)) ||
        !read_polynomial(node->inputs[0], x, depth + 1, &a) ||
        !read_polynomial(node->inputs[1], x, depth + 1, &b))
        return false;
    if ((divides || raises) && !node->inputs[1]->constant)
        return false;
    if (raises)
        return b.terms[0] == 2 ? multiply(a, a, result)
                               : b.terms[0] == 3 && multiply(a, a, &b) && multiply(a, b, result);
    if (!adds)
        return multiply(a, divides ? (Polynomial){{1 / b.terms[0]}} : b, result);
    for (int i = 0; i < DEGREES; i++)
        result->terms[i] = a.terms[i] + b.terms[i];
    return true;
}

static bool argument_is(const Node *node, const Edge *x, Polynomial expected) {
    Polynomial actual;
    bool same = node && read_polynomial(node->inputs[0], x, 0, &actual);
    for (int i = 0; same && i < DEGREES; i++)
        same = is_about(actual.terms[i], expected.terms[i]);
    return same;
}

/* The other operand of an Add of 1. */
static const Edge *one_plus(const Edge *edge, const Edge *x) {
    const Node *add = made_by(edge, OP_Add);
    double value;
    for (int side = 0; add && side < 2; side++)
        if (match_scalar(add->inputs[side], x, &value) && value == 1)
            return add->inputs[1 - side];
    return NULL;
}

static Edge *emit_gelu(Compiler *compiler, DType stored, Edge *x, const Edge *odd) {
    const Node *error_function = made_by(odd, OP_Erf), *tangent = made_by(odd, OP_Tanh);
    if (argument_is(error_function, x, (Polynomial){{0, stored_as(stored, M_SQRT1_2)}}) ||
        argument_is(error_function, x, (Polynomial){{0, 1 / stored_as(stored, M_SQRT2)}}))
        return EMIT(compiler, OP_Gelu, x);
    const double linear = stored_as(stored, sqrt(M_2_PI)), cubic = 0.044715;
    if (argument_is(tangent, x, (Polynomial){{0, linear, 0, stored_as(stored, cubic) * linear}}) ||
        argument_is(tangent, x, (Polynomial){{0, linear, 0, stored_as(stored, cubic * sqrt(M_2_PI))}}))
        return emit(compiler, OP_Gelu, EDGES(x), ATTRS(STRING_ATTR("approximate", string_of("tanh"))));
    return NULL;
}

static Edge *emit_gated(Compiler *compiler, double coefficient, Edge *x, const Edge *gate) {
    /* A half-precision file has been widened by now, but its constants are still rounded. */
    static const DType stored[] = {ONNXD_FLOAT, ONNXD_FLOAT16, ONNXD_BFLOAT16};
    const Edge *odd = is_about(coefficient, 0.5) ? one_plus(gate, x) : NULL;
    bool is_sixth = false;
    for (size_t i = 0; i < COUNT_OF(stored); i++) {
        Edge *gelu = odd ? emit_gelu(compiler, stored[i], x, odd) : NULL;
        if (gelu)
            return gelu;
        is_sixth |= is_about(coefficient, stored_as(stored[i], 1.0 / 6));
    }
    Activation inner;
    Polynomial argument;
    if (!node_activation(gate->producer, &inner) ||
        !read_polynomial(gate->producer->inputs[0], x, 0, &argument))
        return NULL;
    if (inner.kind == ACTIVATION_SIGMOID && coefficient == 1 &&
        argument_is(gate->producer, x, (Polynomial){{0, argument.terms[1]}}))
        return emit(compiler, OP_Swish, EDGES(x), ATTRS(FLOAT_ATTR("alpha", (float)argument.terms[1])));
    const bool hard_sigmoid = inner.kind == ACTIVATION_HARD_SIGMOID && coefficient == 1 &&
                              is_about(inner.alpha, 1.0 / 6) && inner.beta == 0.5f &&
                              gate->producer->inputs[0] == x;
    const bool shifted_relu6 = inner.kind == ACTIVATION_CLIP && is_sixth && inner.alpha == 0 &&
                               inner.beta == 6 && argument_is(gate->producer, x, (Polynomial){{3, 1}});
    return hard_sigmoid || shifted_relu6 ? EMIT(compiler, OP_HardSwish, x) : NULL;
}

/* Strips scalings, gathering them in *coefficient. Only a few, or a long chain would take quadratic time. */
static Edge *unscaled(Edge *edge, double *coefficient) {
    double factor;
    Edge *inner;
    for (int depth = 0;
         depth < DEEPEST && edge_only_reader(edge) && match_scaling(edge->producer, &inner, &factor);
         depth++) {
        *coefficient *= factor;
        edge = inner;
    }
    return edge;
}

Status fuse_activation(Node *node, Compiler *compiler) {
    double coefficient = 1;
    const Node *product = node;
    Edge *inner;
    if (match_scaling(node, &inner, &coefficient))
        product = made_only_for(unscaled(inner, &coefficient), OP_Mul);
    if (!node_is(product, OP_Mul) || !is_float_tensor(product->outputs[0]))
        return OK;
    Edge *a = unscaled(product->inputs[0], &coefficient), *b = unscaled(product->inputs[1], &coefficient);
    Edge *fused = emit_gated(compiler, coefficient, a, b);
    if (fused || (fused = emit_gated(compiler, coefficient, b, a)))
        emit_output(compiler, 0, fused);
    return OK;
}
