/* all_floats STEP: holds float_write and float_read to other libraries, for every STEPth bit pattern.
 * A negative number must be its magnitude's text after a minus, so only the magnitude needs judging. */
#include "engine/json/number.h"
#include "tests/floats/charconv.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIGN UINT32_C(0x80000000)
/* Its shortest text becomes its neighbour when read through a double, so it is written with a digit more. */
#define DOUBLE_ROUNDING_VICTIM UINT32_C(0x15AE43FD)

enum { ROOM = NUMBER_ROOM + 16, MOST_REPORTS = 20, PROGRESS_SHIFT = 27 };

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Two texts that read as the same float are the same number if these are equal. */
static uint64_t significant_digits(const char *text) {
    uint64_t digits = 0;
    for (; *text && *text != 'e'; text++)
        if (*text != '.')
            digits = digits * 10 + (*text - '0');
    while (digits && digits % 10 == 0)
        digits /= 10;
    return digits;
}

static bool reads_as(const char *text, const char *end, uint32_t bits) {
    float value = 0;
    return float_read(text, &value) == end && (isnan(float_of(bits)) ? isnan(value) : bits_of(value) == bits);
}

static const char *judge_finite(uint32_t bits, const char *text, const char *end) {
    char theirs[ROOM] = {0};
    if (bits_of(strtof(text, NULL)) != bits)
        return "strtof reads another float";
    if (bits_of((float)charconv_read_double(text, end)) != bits)
        return "a client that reads doubles gets another float";
    *charconv_write_float(theirs, float_of(bits)) = 0;
    if (significant_digits(text) != significant_digits(theirs) && bits != DOUBLE_ROUNDING_VICTIM)
        return "std::to_chars has other digits";
    char *their_end = charconv_write_double(theirs, float_of(bits));
    *their_end = 0;
    return reads_as(theirs, their_end, bits) ? NULL : "it is misread from a client that writes doubles";
}

/* What is wrong with this magnitude or its negative, or NULL. `text` receives the magnitude's. */
static const char *judge(uint32_t bits, char *text) {
    const float value = float_of(bits);
    char negative[ROOM] = {0};
    char *end = float_write(text, value), *negative_end = float_write(negative, float_of(bits | SIGN));
    *end = *negative_end = 0;
    if (!reads_as(text, end, bits) || !reads_as(negative, negative_end, bits | SIGN))
        return "float_read reads another float";
    if (isnan(value))
        return strcmp(text, "NaN") != 0 || strcmp(negative, "NaN") != 0 ? "it is not NaN" : NULL;
    if (*negative != '-' || strcmp(negative + 1, text) != 0)
        return "its negative has other digits";
    if (isinf(value))
        return strcmp(text, "Infinity") != 0 ? "it is not Infinity" : NULL;
    return judge_finite(bits, text, end);
}

int main(int count, char **arguments) {
    const uint64_t step = count == 2 ? strtoull(arguments[1], NULL, 10) : 0;
    if (!step) {
        fputs("usage: all_floats STEP\n", stderr);
        return 2;
    }
    uint64_t checked = 0, wrong = 0;
    for (uint64_t bits = 0; bits < SIGN; bits += step, checked += 2) {
        char text[ROOM] = {0};
        const char *fault = judge(bits, text);
        if (fault && ++wrong <= MOST_REPORTS)
            printf("0x%08" PRIx64 " is written as %s: %s\n", bits, text, fault);
        if (step == 1 && bits % (1 << PROGRESS_SHIFT) == 0)
            fprintf(stderr, "%" PRIu64 "%%\n", bits * 100 / SIGN);
    }
    printf("%" PRIu64 " floats checked, %" PRIu64 " wrong\n", checked, 2 * wrong);
    return wrong > 0;
}
