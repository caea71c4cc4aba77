#include "config/spelling.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

enum { LONGEST_NAME = 63, SHORTEST_ABBREVIATION = 4 };
#define UNLIKE SIZE_MAX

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

/* The edits from `typed` to `name`, or UNLIKE. What they share at either end costs nothing, so only the
 * part between has to fit the table. */
static size_t likeness(const char *typed, size_t typed_size, const char *name) {
    const size_t size = strlen(name), shorter = least(typed_size, size), longer = typed_size + size - shorter;
    const size_t most_edits = least(1 + size / 5, longer - 1); /* "a" is no slip for "b" */
    size_t head = 0, tail = 0;
    while (head < shorter && fold(typed[head]) == fold(name[head]))
        head++;
    if (head == typed_size && head >= SHORTEST_ABBREVIATION)
        return size - head;
    while (head + tail < shorter && fold(typed[typed_size - 1 - tail]) == fold(name[size - 1 - tail]))
        tail++;
    if (longer - shorter > most_edits || longer - head - tail > LONGEST_NAME)
        return UNLIKE;
    size_t edits = edit_distance(typed + head, typed_size - head - tail, name + head, size - head - tail);
    return edits <= most_edits ? edits : UNLIKE;
}

bool resembles(const char *typed, size_t size, const char *name) {
    return likeness(typed, size, name) != UNLIKE;
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    size_t distance = likeness(suggestion->typed, suggestion->size, candidate);
    if (distance != UNLIKE && (!suggestion->best || distance < suggestion->distance)) {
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
