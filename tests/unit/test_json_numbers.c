/* The number readers and writers against the C library. */
#include "engine/json/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { TRIES = 60000, ROOM = 512 };

static uint64_t random_bits(void) {
    static uint64_t state = 0x9E3779B97F4A7C15;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool same(double a, double b) {
    return a == b && !signbit(a) == !signbit(b);
}

__attribute__((format(printf, 1, 2))) static void check_read(const char *format, ...) {
    char text[ROOM] = {0};
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text - 16, format, arguments);
    va_end(arguments);
    float narrow = 0;
    double wide = 0, expected = strtod(text, NULL);
    if (float_read(text, &narrow) != text + size || !same(narrow, (float)expected))
        fail_msg("%s read as the float %a", text, narrow);
    if (double_read(text, &wide) != text + size || !same(wide, expected))
        fail_msg("%s read as the double %a", text, wide);
}

static void reads_as_strtod_does(void **state) {
    (void)state;
    static const char *const edges[] = {"0",
                                        "-0",
                                        "-0.0",
                                        "0e999999999999999999999",
                                        "1e999",
                                        "-1e999",
                                        "1e-999",
                                        "16777217",
                                        "9007199254740993",
                                        "3.4028235677973366e38",
                                        "3.4028235e38",
                                        "1.17549435e-38",
                                        "1e-45",
                                        "7.0064923216240853546186479164495807e-46",
                                        "4.9e-324",
                                        "2.2250738585072011e-308",
                                        "7.038531e-26",
                                        "1E+2",
                                        "18446744073709551616",
                                        "0.000000000000000000000000000001",
                                        "1.00000005960464477539062500000001",
                                        "Infinity",
                                        "-Infinity",
                                        "-Inf",
                                        "0.00000000000000000000"};
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++)
        check_read("%s", edges[i]);
    for (int i = 0; i < TRIES; i++) {
        float value = float_of((uint32_t)random_bits() % 0x7F7FFFFF);
        double midpoint = ((double)value + nextafterf(value, INFINITY)) / 2;
        check_read("%.*g", 1 + i % 21, i % 2 ? value : -value);
        check_read("%.*g", 15 + i % 5, midpoint);
        check_read("%.*f", i % 24, (double)(random_bits() >> 11) * 0x1p-53);
        check_read("%" PRIu64 "e%d", random_bits() >> i % 64, i % 61 - 30);
        check_read("%" PRIu64 ".5", random_bits() >> 12 | UINT64_C(1) << 52); /* between two doubles */
    }
}

static void refuses_what_json_does(void **state) {
    (void)state;
    static const char texts[][24] = {"",    "-",  "+1",  ".5",   "1.",  "01",
                                     "-01", "1e", "1e+", "1.e2", "nan", "In"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        assert_null(float_read(texts[i], &(float){0}));
        assert_null(double_read(texts[i], &(double){0}));
        assert_null(integer_read(texts[i], &(Integer){0}));
    }
}

static void reads_integers_exactly(void **state) {
    (void)state;
    static const struct {
        char text[64];
        unsigned status;
        uint64_t magnitude;
    } cases[] = {{"101.0", INTEGER_EXACT, 101},
                 {"1e2", INTEGER_EXACT, 100},
                 {"1200e-2", INTEGER_EXACT, 12},
                 {"100.00", INTEGER_EXACT, 100},
                 {"0.0125e4", INTEGER_EXACT, 125},
                 {"0.0e-7", INTEGER_EXACT, 0},
                 {"0e999999999999", INTEGER_EXACT, 0},
                 {"9007199254740993.000000000000", INTEGER_EXACT, 9007199254740993},
                 {"18446744073709551615", INTEGER_EXACT, UINT64_MAX},
                 {"1.8446744073709551615e19", INTEGER_EXACT, UINT64_MAX},
                 {"18446744073709551616", INTEGER_TOO_LARGE},
                 {"1e20", INTEGER_TOO_LARGE},
                 {"1e999999999999", INTEGER_TOO_LARGE},
                 {"1.5", INTEGER_FRACTIONAL},
                 {"10e-2", INTEGER_FRACTIONAL},
                 {"1.0000000000000000000000001", INTEGER_FRACTIONAL}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Integer value;
        assert_ptr_equal(integer_read(cases[i].text, &value), cases[i].text + strlen(cases[i].text));
        assert_int_equal(value.status, cases[i].status);
        if (value.status == INTEGER_EXACT)
            assert_int_equal(value.magnitude, cases[i].magnitude);
    }
}

static int significant_digits(const char *text) {
    int count = 0, zeros = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        zeros += *text == '0';
        if (*text != '0' && *text != '.') {
            count += zeros + 1;
            zeros = 0;
        }
    }
    return count;
}

static bool reads_back(const char *text, double value, bool is_float) {
    if (is_float)
        return same((float)strtod(text, NULL), value) && same(strtof(text, NULL), value);
    return same(strtod(text, NULL), value);
}

static void check_written(double value, bool is_float) {
    char text[NUMBER_ROOM], other[ROOM];
    *(is_float ? float_write(text, (float)value) : double_write(text, value)) = 0;
    if (!reads_back(text, value, is_float) || !strpbrk(text, ".e"))
        fail_msg("%a written as %s", value, text);
    int digits = significant_digits(text);
    snprintf(other, sizeof other, "%.*e", digits > 1 ? digits - 2 : 0, value);
    if (digits > 1 && reads_back(other, value, is_float))
        fail_msg("%s is longer than %s", text, other);
    snprintf(other, sizeof other, "%.*e", digits ? digits - 1 : 0, value);
    if (reads_back(other, value, is_float) && strtold(other, NULL) != strtold(text, NULL))
        fail_msg("%s is further from %a than %s", text, value, other);
}

static void writes_the_shortest_text(void **state) {
    (void)state;
    for (uint64_t exponent = 0; exponent < 2047; exponent++) {
        for (uint64_t step = 0; step < 3; step++) {
            check_written(double_of((exponent << 52) + step - (exponent > 0)), false);
            check_written(float_of((uint32_t)((exponent % 255 << 23) + step - (exponent % 255 > 0))), true);
        }
    }
    check_written(float_of(0x15AE43FD), true);
    for (int i = 0; i < TRIES; i++) {
        check_written(float_of((uint32_t)random_bits() % 0x7F800000), true);
        check_written(-double_of(random_bits() % 0x7FF0000000000000), false);
        check_written((float)i / 8, true);
        check_written(i * 0.001, false);
    }
}

static void writes_the_usual_forms(void **state) {
    (void)state;
    static const struct {
        float value;
        const char *text;
    } cases[] = {{0.1F, "0.1"},
                 {7, "7.0"},
                 {-0.0F, "-0.0"},
                 {1200, "1200.0"},
                 {0.0001F, "0.0001"},
                 {1e-5F, "1e-5"},
                 {1.5e-7F, "1.5e-7"},
                 {1e15F, "1000000000000000.0"},
                 {1e16F, "1e16"},
                 {FLT_MAX, "3.4028235e38"},
                 {FLT_TRUE_MIN, "1e-45"},
                 {-12.25F, "-12.25"},
                 {NAN, "NaN"},
                 {-INFINITY, "-Infinity"}};
    char text[NUMBER_ROOM], expected[NUMBER_ROOM];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        *float_write(text, cases[i].value) = 0;
        assert_string_equal(text, cases[i].text);
    }
    for (int i = 0; i < TRIES; i++) {
        uint64_t value = i == 0 ? 0 : i == 1 ? UINT64_C(1) << 63 : random_bits() >> i % 64;
        *unsigned_write(text, value) = 0;
        snprintf(expected, sizeof expected, "%" PRIu64, value);
        assert_string_equal(text, expected);
        *signed_write(text, (int64_t)value) = 0;
        snprintf(expected, sizeof expected, "%" PRId64, (int64_t)value);
        assert_string_equal(text, expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_as_strtod_does),   cmocka_unit_test(refuses_what_json_does),
        cmocka_unit_test(reads_integers_exactly), cmocka_unit_test(writes_the_shortest_text),
        cmocka_unit_test(writes_the_usual_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
