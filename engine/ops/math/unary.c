/* The mathematical functions of one input, and the running of all unary operators. */
#include "engine/ops/math/unary.h"

#include "engine/op/analysis/rules.h"

#include <math.h>

#define BLOCK 512

typedef struct {
    const Unary *unary;
    const Value *x, *factors, *y;
} UnaryWork;

static bool has_float_loop(const Unary *unary) {
    return unary->activation || unary->kernel || unary->scalar;
}

static void apply_floats(const Unary *unary, const float *x, float *y, size_t count) {
    if (unary->activation)
        vector_kernels()->activate((Activation){unary->activation, unary->alpha, unary->beta}, x, y, count);
    else if (unary->kernel)
        unary_kernels()->loops[unary->kernel](x, y, count, unary->alpha, unary->beta);
    else
        for (size_t i = 0; i < count; i++)
            y[i] = unary->scalar(x[i]);
}

static void apply_block(const UnaryWork *job, size_t first, size_t count) {
    const Unary *unary = job->unary;
    const DType dtype = job->x->dtype;
    const void *x = job->x->u8 + first * dtype_size(dtype);
    void *y = job->y->u8 + first * dtype_size(job->y->dtype);
    union {
        float floats[BLOCK];
        double doubles[BLOCK];
        int64_t integers[BLOCK];
    } block;
    ElementLoop *multiply = binary_loops_f64[BINARY_MUL];
    DType block_dtype = ONNXD_DOUBLE;
    if (dtype == ONNXD_FLOAT && has_float_loop(unary)) {
        multiply = binary_kernels()->binary[BINARY_MUL];
        block_dtype = ONNXD_FLOAT;
        apply_floats(unary, x, block.floats, count);
    } else if (!dtype_table[dtype].is_float && unary->integers) {
        block_dtype = ONNXD_INT64;
        onnxd_convert(dtype, x, block_dtype, &block, count);
        unary->integers(block.integers, count, dtype_table[dtype].is_signed);
    } else {
        onnxd_convert(dtype, x, block_dtype, &block, count);
        unary->doubles(block.doubles, count, unary->alpha, unary->beta);
    }
    if (job->factors)
        multiply((const ElementOperand[]){{&block, 1}, {job->factors->u8 + first * dtype_size(dtype), 1}}, y,
                 count);
    else
        onnxd_convert(block_dtype, &block, job->y->dtype, y, count);
}

static void unary_tile(void *argument, Tile tile) {
    const UnaryWork *job = argument;
    const size_t begin = tile.begin * ELEMENT_GRAIN, end = MIN(tile.end * ELEMENT_GRAIN, job->x->count);
    if (job->x->dtype == ONNXD_FLOAT && has_float_loop(job->unary) && !job->factors)
        apply_floats(job->unary, job->x->f32 + begin, job->y->f32 + begin, end - begin);
    else
        for (size_t first = begin; first < end; first += BLOCK)
            apply_block(job, first, MIN(end - first, BLOCK));
}

static double element_cycles(const Unary *unary, DType dtype) {
    if (dtype != ONNXD_FLOAT || (!unary->activation && !unary->kernel))
        return unary->integers ? 2 : 20;
    return unary->activation >= ACTIVATION_SIGMOID || unary->kernel >= UNARY_RECIPROCAL ? 1.2 : 0.25;
}

Status unary_apply(OpCall *call, const Unary *unary, const Value *factors) {
    UnaryWork job = {unary, call->in[0], factors, call->out[0]};
    return op_parallel(call, CEIL_DIV(job.x->count, ELEMENT_GRAIN),
                       ELEMENT_GRAIN * element_cycles(unary, job.x->dtype), unary_tile, &job);
}

Status unary_run(OpCall *call) {
    return unary_apply(call, node_unary(call->node), NULL);
}

static Status not_run(OpCall *call) {
    const uint8_t one = 1;
    const ElementOperand operands[] = {{call->in[0]->data, 1}, {&one, 0}};
    integer_loop(BINARY_XOR, 1, false)(operands, call->out[0]->data, call->out[0]->count);
    return OK;
}

DEFINE_INTEGERS(abs, negative ? -x : x)
DEFINE_INTEGERS(neg, -x)
DEFINE_INTEGERS(sign, negative ? -1 : x != 0)
DEFINE_INTEGERS(not, ~x)

DEFINE_DOUBLES(abs, fabs(x))
DEFINE_DOUBLES(neg, -x)
DEFINE_DOUBLES(sign, x > 0 ? 1 : x < 0 ? -1 : x + 0)
DEFINE_DOUBLES(reciprocal, 1 / x)
DEFINE_DOUBLES(is_nan, isnan(x) != 0)
DEFINE_DOUBLES(is_inf, (x == INFINITY && alpha != 0) || (x == -INFINITY && beta != 0))

#define DEFINE_LIBM(name) DEFINE_DOUBLES(name, name(x))
DEFINE_LIBM(acos)
DEFINE_LIBM(acosh)
DEFINE_LIBM(asin)
DEFINE_LIBM(asinh)
DEFINE_LIBM(atan)
DEFINE_LIBM(atanh)
DEFINE_LIBM(ceil)
DEFINE_LIBM(cos)
DEFINE_LIBM(cosh)
DEFINE_LIBM(erf)
DEFINE_LIBM(exp)
DEFINE_LIBM(expm1)
DEFINE_LIBM(floor)
DEFINE_LIBM(log)
DEFINE_LIBM(log1p)
DEFINE_LIBM(rint)
DEFINE_LIBM(sin)
DEFINE_LIBM(sinh)
DEFINE_LIBM(sqrt)
DEFINE_LIBM(tan)

static Status is_inf_run(OpCall *call) {
    const IsInfAttrs *attrs = call->attrs;
    const Unary unary = {.doubles = is_inf_doubles, attrs->detect_positive != 0, attrs->detect_negative != 0};
    return unary_apply(call, &unary, NULL);
}

/* Attention exports test every score, so floats are compared with themselves as vectors. */
static Status is_nan_run(OpCall *call) {
    const Value *x = call->in[0], *y = call->out[0];
    if (x->dtype != ONNXD_FLOAT)
        return unary_apply(call, &(const Unary){.doubles = is_nan_doubles}, NULL);
    const uint8_t one = 1;
    binary_kernels()->binary[BINARY_EQUAL]((const ElementOperand[]){{x->data, 1}, {x->data, 1}}, y->data,
                                           y->count);
    integer_loop(BINARY_XOR, 1, false)((const ElementOperand[]){{y->data, 1}, {&one, 0}}, y->data, y->count);
    return OK;
}

#define LIBM(id, name) UNARY(id, .scalar = name##f, .doubles = name##_doubles), .rules = ELEMENTWISE_RULES

static const OpImpl rows[] = {
    {UNARY(OP_Abs, .kernel = UNARY_ABS, .integers = abs_integers, .doubles = abs_doubles),
     .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_Neg, .kernel = UNARY_NEG, .integers = neg_integers, .doubles = neg_doubles),
     .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_Sign, .kernel = UNARY_SIGN, .integers = sign_integers, .doubles = sign_doubles),
     .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Floor, .kernel = UNARY_FLOOR, .doubles = floor_doubles), .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Ceil, .kernel = UNARY_CEIL, .doubles = ceil_doubles), .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Round, .kernel = UNARY_ROUND, .doubles = rint_doubles), .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Reciprocal, .kernel = UNARY_RECIPROCAL, .doubles = reciprocal_doubles),
     .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Sqrt, .kernel = UNARY_SQRT, .doubles = sqrt_doubles), .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_Log, .kernel = UNARY_LOG, .doubles = log_doubles), .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Sin, .kernel = UNARY_SIN, .doubles = sin_doubles), .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_Cos, .kernel = UNARY_COS, .doubles = cos_doubles), .rules = ELEMENTWISE_RULES},
    {UNARY(OP_Exp, .activation = ACTIVATION_EXP, .doubles = exp_doubles), .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_Erf, .activation = ACTIVATION_ERF, .doubles = erf_doubles), .rules = ANY_LAYOUT_RULES},
    {UNARY(OP_BitwiseNot, .integers = not_integers), .rules = ELEMENTWISE_RULES},
    {LIBM(OP_Acos, acos)},
    {LIBM(OP_Acosh, acosh)},
    {LIBM(OP_Asin, asin)},
    {LIBM(OP_Asinh, asinh)},
    {LIBM(OP_Atan, atan)},
    {LIBM(OP_Atanh, atanh)},
    {LIBM(OP_Cosh, cosh)},
    {LIBM(OP_Expm1, expm1)},
    {LIBM(OP_Log1p, log1p)},
    {LIBM(OP_Sinh, sinh)},
    {LIBM(OP_Tan, tan)},
    {OP_Not, .in_place = INPUT_BIT(0), .shape = op_same_shape, .run = not_run, .rules = ELEMENTWISE_RULES},
    {OP_IsNaN, .flags = OP_HALF_VIA_F32, .shape = op_same_shape, .run = is_nan_run,
     .rules = ELEMENTWISE_RULES},
    /* Models ask this to learn whether a value has overflowed its own type. */
    {OP_IsInf, .flags = OP_KEEPS_HALF | OP_HALF_VIA_F32, .shape = op_same_shape, .run = is_inf_run,
     .rules = ELEMENTWISE_RULES},
};
OP_FAMILY(unary, rows);
