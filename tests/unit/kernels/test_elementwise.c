/* The elementwise and conversion kernels against the C library, element by element. */
#include "kernels/convert/convert.h"
#include "kernels/elementwise/elementwise.h"
#include "tests/unit/kernels/harness.h"

#include <float.h>

/* Ordinary numbers of several sizes, and every third a special one. */
static float *mixed_floats(size_t count, size_t shift) {
    static const float special[] = {0,      -0.0f, 1,     -1,    0.5f,   1.5f,     -2.5f,     2,  3e6f,
                                    1e-40f, 3e9f,  -3e9f, 1e19f, -1e19f, INFINITY, -INFINITY, NAN};
    float *x = test_floats(count);
    for (size_t i = 0; i < count; i++)
        x[i] = i % 3 == 2 ? special[(i / 3 + i / 51 * shift) % COUNT_OF(special)] : x[i] * (i % 3 ? 30 : 1);
    return x;
}

static void assert_rounds_to(float actual, double exact, double relative_error) {
    assert_near(actual, (float)exact, relative_error * fabs(exact) + (relative_error ? FLT_MIN : 0));
}

static double plain_unary(UnaryKind kind, double x, double alpha, double beta) {
    switch (kind) {
    case UNARY_ABS: return fabs(x);
    case UNARY_NEG: return -x;
    case UNARY_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case UNARY_FLOOR: return floor(x);
    case UNARY_CEIL: return ceil(x);
    case UNARY_ROUND: return rint(x);
    case UNARY_RECIPROCAL: return 1 / x;
    case UNARY_SQRT: return sqrt(x);
    case UNARY_LOG: return log(x);
    case UNARY_SIN: return sin(x);
    case UNARY_COS: return cos(x);
    case UNARY_ELU: return beta * (x < 0 ? alpha * expm1(x) : x);
    case UNARY_CELU: return x < 0 ? alpha * expm1(x / alpha) : x;
    case UNARY_SOFTPLUS: return x > 50 ? x : log1p(exp(x));
    case UNARY_SOFTSIGN: return x / (1 + fabs(x));
    case UNARY_MISH: return x * tanh(log1p(exp(x)));
    case UNARY_THRESHOLDED_RELU: return x > alpha ? x : 0;
    default: fail_msg("unary kind %d has no reference", kind);
    }
}

static void functions_of_one_operand(void **state) {
    (void)state;
    for (UnaryKind kind = UNARY_ABS; kind < UNARY_COUNT; kind++)
        FOR_COUNTS(count) {
            /* One special angle sends its whole vector to the C library, so some runs have none. */
            float *x = count % 2 ? mixed_floats(count, 0) : test_floats(count), *y = result_block(count * 4);
            for (size_t i = 0; count % 2 == 0 && i < count; i++)
                x[i] *= 50;
            unary_kernels()->loops[kind](x, y, count, 0.5f, 1.25f);
            for (size_t i = 0; i < count; i++)
                assert_rounds_to(y[i], plain_unary(kind, x[i], 0.5, 1.25), kind <= UNARY_SQRT ? 0 : 1e-6);
        }
}

static double plain_binary(BinaryKind kind, double a, double b) {
    const double rest = fmod(a, b);
    switch (kind) {
    case BINARY_ADD: return a + b;
    case BINARY_SUB: return a - b;
    case BINARY_MUL: return a * b;
    case BINARY_DIV: return a / b;
    case BINARY_POW: return pow(a, b);
    case BINARY_MIN: return isunordered(a, b) ? NAN : fmin(a, b);
    case BINARY_MAX: return isunordered(a, b) ? NAN : fmax(a, b);
    case BINARY_PRELU: return a < 0 ? a * b : a;
    case BINARY_MOD: return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    case BINARY_FMOD: return rest;
    case BINARY_EQUAL: return a == b;
    case BINARY_LESS: return a < b;
    case BINARY_LESS_OR_EQUAL: return a <= b;
    default: fail_msg("binary kind %d has no reference", kind);
    }
}

static void check_binary(BinaryKind kind, ElementOperand left, ElementOperand right, size_t count) {
    const bool compares = kind >= BINARY_EQUAL;
    void *y = result_block(count * (compares ? 1 : 4));
    binary_kernels()->binary[kind]((ElementOperand[]){left, right}, y, count);
    for (size_t i = 0; i < count; i++)
        assert_rounds_to(compares ? ((uint8_t *)y)[i] : ((float *)y)[i],
                         plain_binary(kind, ((const float *)left.data)[i * left.step],
                                      ((const float *)right.data)[i * right.step]),
                         kind == BINARY_POW ? 4e-7 : 0);
}

static void functions_of_two_operands(void **state) {
    (void)state;
    static const float constants[] = {2, 3, 4, 1, 0.5f, -0.5f, -1, -2, 1.7f};
    for (BinaryKind kind = BINARY_ADD; kind < BINARY_COUNT; kind++) {
        if (kind >= BINARY_AND && kind <= BINARY_SHIFT_RIGHT)
            continue;
        FOR_COUNTS(last) {
            const size_t count = last + 1;
            const ElementOperand a = {mixed_floats(count, 0), 1}, b = {mixed_floats(count, 1), 1};
            check_binary(kind, a, b, count);
            check_binary(kind, (ElementOperand){constants + 5, 0}, b, count);
            for (size_t i = 0; count < 100 && i < COUNT_OF(constants); i++)
                check_binary(kind, a, (ElementOperand){constants + i, 0}, count);
        }
    }
}

static void selection_keeps_every_bit(void **state) {
    (void)state;
    for (size_t steps = 0; steps < 8; steps++)
        FOR_COUNTS(last) {
            const size_t count = last + 1, step[] = {steps & 1, steps >> 1 & 1, steps >> 2};
            uint8_t *conditions = test_block(count);
            uint32_t *yes = test_block(count * 4), *no = test_block(count * 4), *y = result_block(count * 4);
            for (size_t i = 0; i < count; i++) {
                conditions[i] = (i + count) % 3 * 100;
                yes[i] = 0x7f800001 + i; /* signalling NaNs */
                no[i] = 0x80000000 + i;
            }
            binary_kernels()->select((ElementOperand[]){{conditions, step[0]}, {yes, step[1]}, {no, step[2]}},
                                     y, count);
            for (size_t i = 0; i < count; i++)
                assert_int_equal(y[i], conditions[i * step[0]] ? yes[i * step[1]] : no[i * step[2]]);
        }
}

/* ---- Conversions ---- */

/* The value of a 16-bit float with that many bits of fraction. */
static double short_float(uint16_t bits, int fraction_bits) {
    const int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const double size = exponent == top ? (fraction ? NAN : INFINITY)
                                        : ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                                                MAX(exponent, 1) - top / 2 - fraction_bits);
    return bits >> 15 ? -size : size;
}

/* Every code comes back, and the middle between two neighbours goes to the even one. */
static void check_short_floats(FloatConversion conversion, int fraction_bits) {
    enum { COUNT = 65536 + 3 };
    uint16_t *codes = test_block(COUNT * 2), *back = result_block(COUNT * 2);
    float *x = result_block(COUNT * 4);
    for (size_t i = 0; i < COUNT; i++)
        codes[i] = (uint16_t)i;
    conversion.to_float(codes, x, COUNT);
    conversion.from_float(x, back, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        const double exact = short_float(codes[i], fraction_bits),
                     next = short_float(codes[i] + 1, fraction_bits);
        assert_near(x[i], exact, 0);
        assert_true(isnan(exact) ? isnan(short_float(back[i], fraction_bits)) : back[i] == codes[i]);
        x[i] = isfinite(next - exact) ? (float)((exact + next) / 2) : 0;
    }
    conversion.from_float(x, back, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(back[i], x[i] ? codes[i] + codes[i] % 2 : 0);
}

static void halves_and_bfloats(void **state) {
    (void)state;
    check_short_floats(convert_kernels()->f16, 10);
    check_short_floats(convert_kernels()->bf16, 7);
}

#define CHECK_CONVERSION(name, T, reference)                          \
    FOR_COUNTS(count) {                                               \
        const float *x = mixed_floats(count, 0);                      \
        T *y = result_block(count * sizeof(T));                       \
        float *back = result_block(count * sizeof(float));            \
        convert_kernels()->name.from_float(x, y, count);              \
        convert_kernels()->name.to_float(y, back, count);             \
        for (size_t i = 0; i < count; i++) {                          \
            assert_near((double)y[i], (double)(T)reference(x[i]), 0); \
            assert_near(back[i], (float)y[i], 0);                     \
        }                                                             \
    }

static void other_types(void **state) {
    (void)state;
    CHECK_CONVERSION(f64, double, (double))
    CHECK_CONVERSION(boolean, uint8_t, (bool))
    CHECK_CONVERSION(i8, int8_t, truncate_to_int32)
    CHECK_CONVERSION(u8, uint8_t, truncate_to_int32)
    CHECK_CONVERSION(i16, int16_t, truncate_to_int32)
    CHECK_CONVERSION(u16, uint16_t, truncate_to_int32)
    CHECK_CONVERSION(i32, int32_t, truncate_to_int32)
    CHECK_CONVERSION(i64, int64_t, truncate_to_int64)
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_operand),
        cmocka_unit_test(functions_of_two_operands),
        cmocka_unit_test(selection_keeps_every_bit),
        cmocka_unit_test(halves_and_bfloats),
        cmocka_unit_test(other_types),
    };
    return RUN_ON_EACH_ISA(tests, NULL);
}
