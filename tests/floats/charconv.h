/* The C++ library's number conversions, which share no code with ours or with glibc's. */
#ifndef TESTS_FLOATS_CHARCONV_H
#define TESTS_FLOATS_CHARCONV_H

enum { CHARCONV_ROOM = 32 };

/* The shortest scientific text that reads back to `value`, and the nearest among those. They return its end.
 */
char *charconv_write_float(char *text, float value);
char *charconv_write_double(char *text, double value);
double charconv_read_double(const char *text, const char *end);

#endif
