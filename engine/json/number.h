/* Numbers to and from JSON text, exactly and without the C library on the common paths. */
#ifndef ENGINE_JSON_NUMBER_H
#define ENGINE_JSON_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The readers return the end of the number, or NULL if `text` does not begin with one. They may look at
 * up to 8 bytes past the end, which must not all be digits. NaN, Infinity and Inf are floats too. */

/* Gives what (float)strtod gives. */
const char *float_read(const char *text, float *value);
/* Gives what strtod gives. */
const char *double_read(const char *text, double *value);

typedef struct {
    uint64_t magnitude;
    bool negative;
    enum { INTEGER_EXACT, INTEGER_FRACTIONAL, INTEGER_TOO_LARGE } status;
} Integer;

/* Reads any form of a whole number, such as 101.0 or 1e2, keeping all 64 bits. */
const char *integer_read(const char *text, Integer *value);

/* The writers need this much room, may scribble on all of it, and return the end of the text. */
enum { NUMBER_ROOM = 48 };

/* The shortest text that reads back to the same bits, with a '.' or an exponent; or NaN, Infinity, -Infinity.
 */
char *float_write(char *text, float value);
char *double_write(char *text, double value);
char *unsigned_write(char *text, uint64_t value);
char *signed_write(char *text, int64_t value);

#endif
