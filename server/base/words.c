#include "server/base/words.h"
#include "engine/json/number.h"

#include <ctype.h>
#include <stdio.h>

Digits digits_of(int64_t number) {
    Digits digits;
    char text[NUMBER_ROOM] = "";
    *signed_write(text, number) = 0;
    memcpy(digits.text, text, sizeof digits.text);
    return digits;
}

int64_t digits_read(String text) {
    enum { MOST_DIGITS = 18 }; /* which cannot overflow */
    int64_t number = 0;
    if (!text.size || text.size > MOST_DIGITS)
        return -1;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]))
            return -1;
        number = number * 10 + (text.data[i] - '0');
    }
    return number;
}

String string_trim(String text) {
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    while (text.size && isspace((unsigned char)*text.data))
        text = (String){text.data + 1, text.size - 1};
    return text;
}

void percent_encode(Buffer *out, String text, const char *kept) {
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = text.data[i];
        buffer_format(out, isalnum(byte) || (byte && strchr(kept, byte)) ? "%c" : "%%%02X", byte);
    }
}

bool preference_take(const char **header, Preference *item) {
    const char *at = *header ? *header + strspn(*header, ", \t") : "";
    if (!*at)
        return false;
    *item = (Preference){{at, strcspn(at, ",; \t")}, 1};
    while (*(at += strcspn(at, ",;")) == ';') {
        at += strspn(at, "; \t");
        if (strncasecmp(at, "q=", 2) == 0)
            item->weight = strtod(at + 2, NULL);
    }
    *header = at;
    return true;
}

bool preference_is(Preference item, const char *name) {
    return strlen(name) == item.name.size && strncasecmp(item.name.data, name, item.name.size) == 0;
}
