/* A number is scanned once into digits x 10^exponent. Hardware arithmetic then gives the result wherever
 * it provably rounds as strtod does, and strtod decides the rest. */
#include "engine/json/number.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXACT_DIGITS = 19, HUGE_EXPONENT = 1 << 30 };

typedef struct {
    uint64_t digits; /* meaningless unless `exact` */
    int64_t exponent;
    bool negative, exact;
    const char *first, *last; /* the digits and their point, without sign and exponent */
} ParsedDecimal;

static inline bool is_digit(char c) {
    return (unsigned char)(c - '0') < 10;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are read in little-endian words");

/* Appends up to eight digits to `*digits`, and returns how many. It has no branch, since the lengths of
 * fractions cannot be predicted. */
static inline size_t scan_word_of_digits(const char *text, uint64_t *digits) {
    static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    uint64_t word;
    memcpy(&word, text, 8);
    word ^= 0x3030303030303030;
    uint64_t others = ((word + 0x0606060606060606) | word) & 0xF0F0F0F0F0F0F0F0;
    size_t count = ((size_t)__builtin_ctzll(others | UINT64_C(1) << 63) + !others) / 8;
    word = word << (32 - 4 * count) << (32 - 4 * count); /* one shift by 64 would be undefined */
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *digits = *digits * scales[count] + (uint32_t)(word * 10000 + (word >> 32));
    return count;
}

/* Appends a run of digits. Two words hold a float's fraction. */
static inline const char *scan_long_digits(const char *text, uint64_t *digits) {
    if (is_digit(text[0]) && !is_digit(text[1])) { /* as in 13.0, which comes in whole arrays */
        *digits = *digits * 10 + (text[0] - '0');
        return text + 1;
    }
    text += scan_word_of_digits(text, digits);
    for (size_t count = 8; count == 8; text += count)
        count = scan_word_of_digits(text, digits);
    return text;
}

static const char *scan_exponent(const char *text, int64_t *exponent) {
    bool negative = *text == '-';
    int64_t value = 0;
    text += negative || *text == '+';
    if (!is_digit(*text))
        return NULL;
    for (; is_digit(*text); text++)
        value = value < HUGE_EXPONENT ? value * 10 + (*text - '0') : value;
    *exponent += negative ? -value : value;
    return text;
}

static bool has_few_significant_digits(const char *first, const char *last) {
    first += strspn(first, "0.");
    return first >= last || last - first - (memchr(first, '.', last - first) != NULL) <= EXACT_DIGITS;
}

__attribute__((always_inline)) static inline const char *scan_decimal(const char *text,
                                                                      ParsedDecimal *number) {
    number->negative = *text == '-';
    const char *first = text += number->negative;
    uint64_t digits = 0;
    int64_t fraction_size = 0;
    for (; is_digit(*text); text++)
        digits = digits * 10 + (*text - '0');
    int64_t whole_size = text - first;
    if (whole_size != 1 && (whole_size == 0 || *first == '0'))
        return NULL;
    if (*text == '.') {
        const char *fraction = text + 1;
        text = scan_long_digits(fraction, &digits);
        fraction_size = text - fraction;
        if (!fraction_size)
            return NULL;
    }
    number->digits = digits;
    number->first = first;
    number->last = text;
    number->exponent = -fraction_size;
    number->exact = whole_size + fraction_size <= EXACT_DIGITS || has_few_significant_digits(first, text);
    if ((*text | 0x20) != 'e')
        return text;
    int64_t exponent = number->exponent;
    text = scan_exponent(text + 1, &exponent);
    number->exponent = exponent;
    return text;
}

static const char *read_non_finite(const char *text, double *value) {
    bool negative = *text == '-';
    text += negative;
    if (strncmp(text, "NaN", 3) == 0) {
        *value = NAN;
        return text + 3;
    }
    if (strncmp(text, "Inf", 3) != 0)
        return NULL;
    *value = negative ? -INFINITY : INFINITY;
    return text + (strncmp(text, "Infinity", 8) == 0 ? 8 : 3);
}

static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11, 1e12,
                              1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22, 1e23, 1e24, 1e25,
                              1e26, 1e27, 1e28, 1e29, 1e30, 1e31, 1e32, 1e33, 1e34, 1e35, 1e36, 1e37, 1e38};
static const double tenths[] = {
    1e-0,  1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,  1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13, 1e-14,
    1e-15, 1e-16, 1e-17, 1e-18, 1e-19, 1e-20, 1e-21, 1e-22, 1e-23, 1e-24, 1e-25, 1e-26, 1e-27, 1e-28, 1e-29,
    1e-30, 1e-31, 1e-32, 1e-33, 1e-34, 1e-35, 1e-36, 1e-37, 1e-38, 1e-39, 1e-40, 1e-41, 1e-42, 1e-43, 1e-44,
    1e-45, 1e-46, 1e-47, 1e-48, 1e-49, 1e-50, 1e-51, 1e-52, 1e-53, 1e-54, 1e-55, 1e-56};
enum { TENS = sizeof tens / sizeof *tens, TENTHS = sizeof tenths / sizeof *tenths };

/* The product is within 4 units in the last place of strtod's double. Both round to the same float unless
 * the 29 bits that are dropped lie that close to one half. */
static inline bool approximate_float(const ParsedDecimal *number, float *value) {
    enum { DROPPED = (1 << 29) - 1, HALF = 1 << 28, MARGIN = 8 };
    if (!number->exact || number->exponent <= -TENTHS || number->exponent >= TENS)
        return false;
    double scale = number->exponent <= 0 ? tenths[-number->exponent] : tens[number->exponent];
    double product = (double)number->digits * scale;
    uint64_t bits;
    memcpy(&bits, &product, sizeof bits);
    if ((bits & DROPPED) - (HALF - MARGIN) <= 2 * MARGIN || (product < 2 * FLT_MIN && number->digits))
        return false;
    bits |= (uint64_t)number->negative << 63; /* a branch on the sign would be mispredicted half the time */
    memcpy(&product, &bits, sizeof bits);
    *value = (float)product;
    return true;
}

const char *float_read(const char *text, float *value) {
    ParsedDecimal number;
    const char *end = scan_decimal(text, &number);
    if (end && approximate_float(&number, value))
        return end;
    double wide = 0;
    end = double_read(text, &wide);
    *value = (float)wide;
    return end;
}

/* With exact operands one operation rounds correctly. In long double that holds for all 19 digits, and
 * rounding a second time is harmless unless the first landed exactly between two doubles. */
static bool exact_double(const ParsedDecimal *number, double *value) {
    enum { EXACT_TENS = 22 };
    if (!number->exact || llabs(number->exponent) > EXACT_TENS)
        return false;
    double scale = tens[llabs(number->exponent)];
    if (number->digits >> DBL_MANT_DIG == 0) {
        *value = number->exponent < 0 ? (double)number->digits / scale : (double)number->digits * scale;
        return true;
    }
    long double digits = number->digits, wide = number->exponent < 0 ? digits / scale : digits * scale;
    *value = (double)wide;
    long double mirrored = wide + (wide - *value);
    return LDBL_MANT_DIG >= 64 && (wide == *value || (double)mirrored != mirrored);
}

const char *double_read(const char *text, double *value) {
    ParsedDecimal number;
    const char *end = scan_decimal(text, &number);
    if (!end)
        return read_non_finite(text, value);
    if (exact_double(&number, value))
        *value = number.negative ? -*value : *value;
    else
        *value = strtod(text, NULL);
    return end;
}

static void append_digit(Integer *value, int digit) {
    if (__builtin_mul_overflow(value->magnitude, 10, &value->magnitude) ||
        __builtin_add_overflow(value->magnitude, digit, &value->magnitude))
        value->status = INTEGER_TOO_LARGE;
}

static void evaluate_integer(const ParsedDecimal *number, Integer *value) {
    const char *last = number->last;
    int64_t exponent = number->exponent;
    for (; last > number->first && (last[-1] == '0' || last[-1] == '.'); last--)
        exponent += last[-1] == '0';
    value->magnitude = 0;
    if (last > number->first && exponent < 0)
        value->status = INTEGER_FRACTIONAL;
    for (const char *c = number->first; c < last && value->status == INTEGER_EXACT; c++)
        if (*c != '.')
            append_digit(value, *c - '0');
    for (; exponent > 0 && value->magnitude && value->status == INTEGER_EXACT; exponent--)
        append_digit(value, 0);
}

const char *integer_read(const char *text, Integer *value) {
    ParsedDecimal number;
    const char *end = scan_decimal(text, &number);
    if (!end)
        return NULL;
    *value = (Integer){number.digits, number.negative, INTEGER_EXACT};
    if (number.exponent || !number.exact)
        evaluate_integer(&number, value);
    return end;
}
