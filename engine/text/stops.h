/* Finds the first stop string in streamed text, holding back what may be the start of one. Time is linear in
 * the text. If the text and the stop strings are UTF-8, a character is never cut by holding back. */
#ifndef ENGINE_TEXT_STOPS_H
#define ENGINE_TEXT_STOPS_H

#include "engine/runtime/arena.h"
#include "engine/runtime/buffer.h"

enum { MOST_STOPS = 16, LONGEST_STOP = 4096 };

typedef struct {
    struct StopString *stops;
    size_t count;
    bool found; /* clear it to go on looking */
} StopMatcher;

/* Copies the strings into the arena. An empty one is an error. */
Status stops_start(StopMatcher *matcher, const String *stops, size_t count, Arena *arena);
/* Appends to `out` the text that is now known to come before any stop string. The one that ends first is
 * found, and of those the longest. Returns how many bytes it read: all, or up to the end of that one. */
size_t stops_push(StopMatcher *matcher, String text, Buffer *out);
/* At the end of the text, appends what was held back. */
void stops_flush(StopMatcher *matcher, Buffer *out);

#endif
