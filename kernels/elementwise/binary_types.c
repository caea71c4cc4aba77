/* Two-operand loops on doubles and integers, and selection by element size. */
#include "kernels/elementwise/elementwise.h"

#include <math.h>
#include <stdint.h>

double floored_remainder(double a, double b) {
    const double remainder = fmod(a, b);
    return remainder == 0 ? copysign(0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

DEFINE_VECTOR_LOOP(add_f64, double, double, a + b)
DEFINE_VECTOR_LOOP(sub_f64, double, double, a - b)
DEFINE_VECTOR_LOOP(mul_f64, double, double, (a * b))
DEFINE_VECTOR_LOOP(div_f64, double, double, a / b)
DEFINE_SCALAR_LOOP(pow_f64, double, double, b == 2 ? a * a : pow(a, b))
DEFINE_SCALAR_LOOP(min_f64, double, double, isnan(a) || a < b ? a : b)
DEFINE_SCALAR_LOOP(max_f64, double, double, isnan(a) || a > b ? a : b)
DEFINE_SCALAR_LOOP(prelu_f64, double, double, a < 0 ? a * b : a)
DEFINE_SCALAR_LOOP(mod_f64, double, double, floored_remainder(a, b))
DEFINE_SCALAR_LOOP(fmod_f64, double, double, fmod(a, b))
DEFINE_SCALAR_LOOP(equal_f64, double, uint8_t, a == b)
DEFINE_SCALAR_LOOP(less_f64, double, uint8_t, a < b)
DEFINE_SCALAR_LOOP(less_or_equal_f64, double, uint8_t, a <= b)

ElementLoop *const binary_loops_f64[BINARY_COUNT] = {
    [BINARY_ADD] = add_f64,
    [BINARY_SUB] = sub_f64,
    [BINARY_MUL] = mul_f64,
    [BINARY_DIV] = div_f64,
    [BINARY_POW] = pow_f64,
    [BINARY_MIN] = min_f64,
    [BINARY_MAX] = max_f64,
    [BINARY_PRELU] = prelu_f64,
    [BINARY_MOD] = mod_f64,
    [BINARY_FMOD] = fmod_f64,
    [BINARY_EQUAL] = equal_f64,
    [BINARY_LESS] = less_f64,
    [BINARY_LESS_OR_EQUAL] = less_or_equal_f64,
};

/* The most negative number divided by -1 traps, so that divisor never reaches the instruction. */
static inline int64_t signed_quotient(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

static inline int64_t signed_remainder(int64_t a, int64_t b) {
    return b == -1 ? 0 : a % b;
}

static inline int64_t signed_modulus(int64_t a, int64_t b) {
    const int64_t remainder = signed_remainder(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* A negative exponent gives the truncated fraction, and 0 for a base of 0. */
static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, factor = base;
    for (uint64_t bits = exponent; bits; bits >>= 1, factor *= factor)
        power *= bits & 1 ? factor : 1;
    return (int64_t)power;
}

/* Where the sign makes no difference, one loop serves both. `1u *` keeps a promoted product unsigned. */
#define DEFINE_INTEGER_LOOPS(bits, S, U)                                               \
    DEFINE_VECTOR_LOOP(add_##bits, U, U, a + b)                                        \
    DEFINE_VECTOR_LOOP(sub_##bits, U, U, a - b)                                        \
    DEFINE_VECTOR_LOOP(mul_##bits, U, U, 1u * a * b)                                   \
    DEFINE_VECTOR_LOOP(and_##bits, U, U, (a & b))                                      \
    DEFINE_VECTOR_LOOP(or_##bits, U, U, a | b)                                         \
    DEFINE_VECTOR_LOOP(xor_##bits, U, U, a ^ b)                                        \
    DEFINE_VECTOR_LOOP(equal_##bits, U, uint8_t, a == b)                               \
    DEFINE_SCALAR_LOOP(shift_left_##bits, U, U, b < (bits) ? 1u * a << b : 0)          \
    DEFINE_SCALAR_LOOP(shift_right_u##bits, U, U, b < (bits) ? a >> b : 0)             \
    DEFINE_SCALAR_LOOP(shift_right_s##bits, S, S, a >> ((U)b < (bits) ? b : (bits)-1)) \
    DEFINE_SCALAR_LOOP(div_u##bits, U, U, a / b)                                       \
    DEFINE_SCALAR_LOOP(div_s##bits, S, S, signed_quotient(a, b))                       \
    DEFINE_SCALAR_LOOP(mod_u##bits, U, U, a % b)                                       \
    DEFINE_SCALAR_LOOP(mod_s##bits, S, S, signed_modulus(a, b))                        \
    DEFINE_SCALAR_LOOP(fmod_s##bits, S, S, signed_remainder(a, b))                     \
    DEFINE_SCALAR_LOOP(pow_s##bits, S, S, integer_power(a, b))                         \
    DEFINE_SCALAR_LOOP(prelu_u##bits, U, U, ((void)b, a))                              \
    DEFINE_SCALAR_LOOP(prelu_s##bits, S, S, a < 0 ? a * b : a)                         \
    DEFINE_ORDER_LOOPS(u##bits, U)                                                     \
    DEFINE_ORDER_LOOPS(s##bits, S)                                                     \
    static ElementLoop *const loops_##bits[2][BINARY_COUNT] = {                        \
        {INTEGER_ENTRIES(bits, u##bits), [BINARY_FMOD] = mod_u##bits},                 \
        {INTEGER_ENTRIES(bits, s##bits), [BINARY_FMOD] = fmod_s##bits, [BINARY_POW] = pow_s##bits}};

#define DEFINE_ORDER_LOOPS(type, T)                     \
    DEFINE_SCALAR_LOOP(min_##type, T, T, a < b ? a : b) \
    DEFINE_SCALAR_LOOP(max_##type, T, T, a > b ? a : b) \
    DEFINE_VECTOR_LOOP(less_##type, T, uint8_t, a < b)  \
    DEFINE_VECTOR_LOOP(less_or_equal_##type, T, uint8_t, a <= b)

#define INTEGER_ENTRIES(bits, type)                                                                        \
    [BINARY_ADD] = add_##bits, [BINARY_SUB] = sub_##bits, [BINARY_MUL] = mul_##bits,                       \
    [BINARY_DIV] = div_##type, [BINARY_MIN] = min_##type, [BINARY_MAX] = max_##type,                       \
    [BINARY_PRELU] = prelu_##type, [BINARY_MOD] = mod_##type, [BINARY_AND] = and_##bits,                   \
    [BINARY_OR] = or_##bits, [BINARY_XOR] = xor_##bits, [BINARY_SHIFT_LEFT] = shift_left_##bits,           \
    [BINARY_SHIFT_RIGHT] = shift_right_##type, [BINARY_EQUAL] = equal_##bits, [BINARY_LESS] = less_##type, \
    [BINARY_LESS_OR_EQUAL] = less_or_equal_##type

DEFINE_INTEGER_LOOPS(8, int8_t, uint8_t)
DEFINE_INTEGER_LOOPS(16, int16_t, uint16_t)
DEFINE_INTEGER_LOOPS(32, int32_t, uint32_t)
DEFINE_INTEGER_LOOPS(64, int64_t, uint64_t)

ElementLoop *integer_loop(BinaryKind kind, size_t size, bool is_signed) {
    return (size == 1 ? loops_8 : size == 2 ? loops_16 : size == 4 ? loops_32 : loops_64)[is_signed][kind];
}

/* Choosing an address needs no branch, which a random mask would mispredict. */
#define DEFINE_SELECT(size)                                                                    \
    static void select_##size(const ElementOperand *operands, void *target, size_t count) {    \
        typedef struct {                                                                       \
            char bytes[size];                                                                  \
        } Element;                                                                             \
        const ElementOperand condition = operands[0], choices[2] = {operands[2], operands[1]}; \
        for (size_t i = 0; i < count; i++) {                                                   \
            const ElementOperand *chosen =                                                     \
                &choices[((const uint8_t *)condition.data)[i * condition.step] != 0];          \
            ((Element *)target)[i] = ((const Element *)chosen->data)[i * chosen->step];        \
        }                                                                                      \
    }
DEFINE_SELECT(1)
DEFINE_SELECT(2)
DEFINE_SELECT(8)
DEFINE_SELECT(16)

ElementLoop *select_loop(size_t size) {
    return size == 4   ? binary_kernels()->select
           : size == 1 ? select_1
           : size == 2 ? select_2
           : size == 8 ? select_8
                       : select_16;
}
