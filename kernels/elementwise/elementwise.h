/* Elementwise loops. The target may be the same as an operand of its own type that does not repeat. */
#ifndef KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "kernels/isa/isa.h"

#include <stddef.h>

typedef struct {
    const void *data;
    size_t step; /* 1, or 0 for one element that repeats */
} ElementOperand;

/* `count` is at least 1. */
typedef void ElementLoop(const ElementOperand *operands, void *target, size_t count);

/* The compiler may vectorize the next loop without checking for overlap. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define BINARY_PASS(T, Result, a_value, b_value, expression) \
    INDEPENDENT for (size_t i = 0; i < count; i++) {         \
        const T a = a_value, b = b_value;                    \
        ((Result *)target)[i] = expression;                  \
    }

/* An ElementLoop from an expression of `a` and `b`, for one that gains nothing from vectors. */
#define DEFINE_SCALAR_LOOP(name, T, Result, expression)                            \
    static void name(const ElementOperand *operands, void *target, size_t count) { \
        const T *left = operands[0].data, *right = operands[1].data;               \
        const size_t left_step = operands[0].step, right_step = operands[1].step;  \
        for (size_t i = 0; i < count; i++) {                                       \
            const T a = left[i * left_step], b = right[i * right_step];            \
            ((Result *)target)[i] = expression;                                    \
        }                                                                          \
    }

/* Likewise, written out for each operand that may repeat, so that the compiler vectorizes it.
 * Both repeat only when `count` is 1. */
#define DEFINE_VECTOR_LOOP(name, T, Result, expression)                            \
    static void name(const ElementOperand *operands, void *target, size_t count) { \
        const T *left = operands[0].data, *right = operands[1].data;               \
        const T first_left = left[0], first_right = right[0];                      \
        if (!operands[1].step) {                                                   \
            BINARY_PASS(T, Result, left[i], first_right, expression)               \
        } else if (!operands[0].step) {                                            \
            BINARY_PASS(T, Result, first_left, right[i], expression)               \
        } else {                                                                   \
            BINARY_PASS(T, Result, left[i], right[i], expression)                  \
        }                                                                          \
    }

typedef enum {
    BINARY_ADD,
    BINARY_SUB,
    BINARY_MUL,
    BINARY_DIV,
    BINARY_POW,
    BINARY_MIN,
    BINARY_MAX,
    BINARY_PRELU,
    BINARY_MOD,
    BINARY_FMOD,
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    /* These give bytes that are 0 or 1. */
    BINARY_EQUAL,
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
    BINARY_COUNT
} BinaryKind;

typedef enum {
    UNARY_NONE,
    UNARY_ABS,
    UNARY_NEG,
    UNARY_SIGN,
    UNARY_FLOOR,
    UNARY_CEIL,
    UNARY_ROUND,
    UNARY_RECIPROCAL,
    UNARY_SQRT,
    UNARY_LOG,
    UNARY_SIN,
    UNARY_COS,
    UNARY_ELU, /* beta (x < 0 ? alpha (e^x - 1) : x), which is Selu too */
    UNARY_CELU,
    UNARY_SOFTPLUS,
    UNARY_SOFTSIGN,
    UNARY_MISH,
    UNARY_THRESHOLDED_RELU,
    UNARY_COUNT
} UnaryKind;

typedef void UnaryLoop(const float *x, float *y, size_t count, float alpha, float beta);

/* The loops on floats. */
typedef struct {
    ElementLoop *binary[BINARY_COUNT]; /* NULL for the bitwise ones */
    ElementLoop *select;               /* a byte picks the second operand or the third: any 4-byte type */
} BinaryKernels;

typedef struct {
    UnaryLoop *loops[UNARY_COUNT];
} UnaryKernels;

ISA_TABLE(BinaryKernels, binary_kernels)
ISA_TABLE(UnaryKernels, unary_kernels)

/* The loops on other types, by BinaryKind. No integer divisor may be 0. */
extern ElementLoop *const binary_loops_f64[BINARY_COUNT];
ElementLoop *integer_loop(BinaryKind kind, size_t size, bool is_signed);
/* As `select`, for elements of 1, 2, 4, 8 or 16 bytes. */
ElementLoop *select_loop(size_t size);

/* The remainder with the sign of the divisor. */
double floored_remainder(double a, double b);

#endif
