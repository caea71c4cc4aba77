/* Small pieces of text that several protocols spell alike. */
#ifndef SERVER_BASE_WORDS_H
#define SERVER_BASE_WORDS_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

typedef struct {
    char text[24];
} Digits;

Digits digits_of(int64_t number);
/* The number that 1 to 18 digits spell, or -1 for any other text. */
int64_t digits_read(String text);

/* Without the white space at its ends. */
String string_trim(String text);

/* Percent-encodes all but letters, digits and the bytes of `kept`. */
void percent_encode(Buffer *out, String text, const char *kept);

/* One item of a header such as Accept or Accept-Encoding. */
typedef struct {
    String name;
    double weight;
} Preference;

/* Takes the next item off the front of `*header`, which may be NULL. False at its end. */
bool preference_take(const char **header, Preference *item);
/* Compares without regard to case. */
bool preference_is(Preference item, const char *name);

#endif
