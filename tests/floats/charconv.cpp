#include <charconv>

extern "C" {
#include "tests/floats/charconv.h"
}

char *charconv_write_float(char *text, float value) {
    return std::to_chars(text, text + CHARCONV_ROOM, value, std::chars_format::scientific).ptr;
}

char *charconv_write_double(char *text, double value) {
    return std::to_chars(text, text + CHARCONV_ROOM, value, std::chars_format::scientific).ptr;
}

double charconv_read_double(const char *text, const char *end) {
    double value = -1;
    std::from_chars(text, end, value);
    return value;
}
