#include "config/spelling.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

enum { LONGEST_NAME = 63 };

static int fold(char c) {
    return c == '_' ? '-' : tolower((unsigned char)c);
}

static bool same_letters(const char *a, const char *b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (fold(a[i]) != fold(b[i]))
            return false;
    return true;
}

bool same_name(const char *typed, size_t size, const char *name) {
    return strlen(name) == size && same_letters(typed, name, size);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Edits from one to the other, where swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    unsigned char edits[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t best = i + j;
            if (i && j) {
                best = least(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = least(best, edits[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            }
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) && fold(a[i - 2]) == fold(b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_size][b_size];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    size_t typed = suggestion->size, size = strlen(candidate);
    if (typed > LONGEST_NAME || size > LONGEST_NAME)
        return;
    size_t distance = edit_distance(suggestion->typed, typed, candidate, size);
    bool shortened = typed >= 4 && typed < size && same_letters(suggestion->typed, candidate, typed);
    if ((shortened || distance <= 1 + size / 5) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool complain(Complaint *complaint, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint->text, sizeof complaint->text, format, arguments);
    va_end(arguments);
    return false;
}

bool complain_about(Complaint *complaint, const char *format, ...) {
    Complaint context, cause = *complaint;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);
    return complain(complaint, "%s: %s", context.text, cause.text);
}
