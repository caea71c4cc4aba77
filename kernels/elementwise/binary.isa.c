/* Float arithmetic with two operands. Tails are masked, since broadcasting makes many short rows. */
#include "kernels/elementwise/elementwise.h"
#include "kernels/isa/simd.h"

#include <math.h>

typedef Vec VecFunction(Vec a, Vec b);

INLINE void apply_steps(VecFunction *function, const float *a, bool a_moves, const float *b, bool b_moves,
                        float *y, size_t count) {
    const Vec first_a = vec_splat(a[0]), first_b = vec_splat(b[0]);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, function(a_moves ? vec_load(a + i) : first_a, b_moves ? vec_load(b + i) : first_b));
    const size_t rest = count - i;
    if (rest)
        vec_store_first(y + i,
                        function(a_moves ? vec_load_first(a + i, rest) : first_a,
                                 b_moves ? vec_load_first(b + i, rest) : first_b),
                        rest);
}

INLINE void apply(VecFunction *function, const ElementOperand *operands, float *y, size_t count) {
    const float *a = operands[0].data, *b = operands[1].data;
    if (!operands[1].step)
        apply_steps(function, a, true, b, false, y, count);
    else if (!operands[0].step)
        apply_steps(function, a, false, b, true, y, count);
    else
        apply_steps(function, a, true, b, true, y, count);
}

#define DEFINE_ARITHMETIC(name, expression)                                               \
    INLINE Vec name##_vectors(Vec a, Vec b) {                                             \
        return expression;                                                                \
    }                                                                                     \
    static void name##_loop(const ElementOperand *operands, void *target, size_t count) { \
        apply(name##_vectors, operands, target, count);                                   \
    }
DEFINE_ARITHMETIC(add, a + b)
DEFINE_ARITHMETIC(sub, a - b)
DEFINE_ARITHMETIC(mul, (a * b))
DEFINE_ARITHMETIC(div, a / b)
DEFINE_ARITHMETIC(min, vec_select(a != a, a, vec_min(a, b))) // NOLINT(misc-redundant-expression)
DEFINE_ARITHMETIC(max, vec_select(a != a, a, vec_max(a, b))) // NOLINT(misc-redundant-expression)
DEFINE_ARITHMETIC(prelu, vec_select(a < 0, a *b, a))

DEFINE_SCALAR_LOOP(any_power_loop, float, float, powf(a, b))
DEFINE_SCALAR_LOOP(mod_loop, float, float, floored_remainder(a, b))
DEFINE_SCALAR_LOOP(fmod_loop, float, float, fmodf(a, b))
DEFINE_VECTOR_LOOP(equal_loop, float, uint8_t, a == b)
DEFINE_VECTOR_LOOP(less_loop, float, uint8_t, a < b)
DEFINE_VECTOR_LOOP(less_or_equal_loop, float, uint8_t, a <= b)

/* pow differs from sqrt at -0 and -infinity. */
INLINE Vec root(Vec a) {
    return vec_sqrt(vec_select(a == -INFINITY, -a, a) + 0);
}

#define SMALL_POWERS(POWER)                 \
    POWER(square, 2, a *a)                  \
    POWER(cube, 3, a *a *a)                 \
    POWER(fourth, 4, a *a *(a * a))         \
    POWER(first, 1, a)                      \
    POWER(half, 0.5f, root(a))              \
    POWER(inverse_half, -0.5f, 1 / root(a)) \
    POWER(inverse, -1, 1 / a)               \
    POWER(inverse_square, -2, 1 / (a * a))

#define DEFINE_POWER(name, exponent, expression) \
    INLINE Vec name##_power(Vec a, Vec b) {      \
        (void)b;                                 \
        return expression;                       \
    }
SMALL_POWERS(DEFINE_POWER)

static void pow_loop(const ElementOperand *operands, void *target, size_t count) {
    const float *a = operands[0].data, *b = operands[1].data;
#define TRY_POWER(name, exponent, expression)                        \
    if (!operands[1].step && *b == (exponent)) {                     \
        apply_steps(name##_power, a, true, b, false, target, count); \
        return;                                                      \
    }
    SMALL_POWERS(TRY_POWER)
    any_power_loop(operands, target, count);
}

/* No arithmetic touches the elements, so every bit is kept. */
static void select_words(const ElementOperand *operands, void *target, size_t count) {
    const uint8_t *conditions = operands[0].data;
    const int32_t *yes = operands[1].data, *no = operands[2].data;
    const size_t step = operands[0].step, yes_step = operands[1].step, no_step = operands[2].step;
    const VecI first = ((VecI){0} + conditions[0]) != 0;
    const Vec first_yes = (Vec)((VecI){0} + yes[0]), first_no = (Vec)((VecI){0} + no[0]);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store((float *)target + i, vec_select(step ? vec_load_bytes(conditions + i) != 0 : first,
                                                  yes_step ? vec_load((const float *)yes + i) : first_yes,
                                                  no_step ? vec_load((const float *)no + i) : first_no));
    for (; i < count; i++)
        ((int32_t *)target)[i] = conditions[i * step] ? yes[i * yes_step] : no[i * no_step];
}

const BinaryKernels ISA_NAME(binary_kernels) = {
    .binary =
        {
            [BINARY_ADD] = add_loop,
            [BINARY_SUB] = sub_loop,
            [BINARY_MUL] = mul_loop,
            [BINARY_DIV] = div_loop,
            [BINARY_POW] = pow_loop,
            [BINARY_MIN] = min_loop,
            [BINARY_MAX] = max_loop,
            [BINARY_PRELU] = prelu_loop,
            [BINARY_MOD] = mod_loop,
            [BINARY_FMOD] = fmod_loop,
            [BINARY_EQUAL] = equal_loop,
            [BINARY_LESS] = less_loop,
            [BINARY_LESS_OR_EQUAL] = less_or_equal_loop,
        },
    .select = select_words,
};
