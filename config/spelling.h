/* Comparing the names that people type with the names that exist. Case is ignored, and '-' equals '_'. */
#ifndef CONFIG_SPELLING_H
#define CONFIG_SPELLING_H

#include "config/settings.h"

bool same_name(const char *typed, size_t size, const char *name);

/* Whether `typed` could be a slip for `name`: a few edits from it, or its first four letters or more. */
bool resembles(const char *typed, size_t size, const char *name);

/* Finds the closest of the candidates that `typed` resembles. */
typedef struct {
    const char *typed;
    size_t size;
    const char *best; /* NULL while no candidate is close */
    size_t distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);

/* Both return false, for the caller to return. */
__attribute__((format(printf, 2, 3))) bool complain(Complaint *complaint, const char *format, ...);
/* Puts "<context>: " in front of the complaint. */
__attribute__((format(printf, 2, 3))) bool complain_about(Complaint *complaint, const char *format, ...);

#endif
