/* Knuth, Morris and Pratt for each stop string. What is held back is always the start of one, so it is not
 * stored. */
#include "engine/text/stops.h"

typedef struct StopString {
    String text;
    uint16_t *border; /* [n]: the longest proper start of the first n bytes that is also their end */
    size_t matched;
} StopString;

static size_t extend_match(const StopString *stop, size_t matched, char c) {
    while (matched && stop->text.data[matched] != c)
        matched = stop->border[matched];
    return matched + (stop->text.data[matched] == c);
}

Status stops_start(StopMatcher *matcher, const String *stops, size_t count, Arena *arena) {
    *matcher = (StopMatcher){0};
    if (count > MOST_STOPS)
        return invalid_input("there are %zu stop strings, and the limit is %d", count, MOST_STOPS);
    TRY(ARENA_NEW(arena, matcher->stops, count));
    for (; matcher->count < count; matcher->count++) {
        StopString *stop = &matcher->stops[matcher->count];
        stop->text = stops[matcher->count];
        if (!stop->text.size || stop->text.size > LONGEST_STOP)
            return invalid_input("a stop string must have 1 to %d bytes", LONGEST_STOP);
        TRY(arena_text(arena, stop->text, &stop->text.data));
        TRY(ARENA_NEW(arena, stop->border, stop->text.size + 1));
        for (size_t n = 1; n < stop->text.size; n++)
            stop->border[n + 1] = extend_match(stop, stop->border[n], stop->text.data[n]);
    }
    return OK;
}

static String held_back(const StopMatcher *matcher) {
    String held = {""};
    for (size_t i = 0; i < matcher->count; i++)
        if (matcher->stops[i].matched > held.size)
            held = (String){matcher->stops[i].text.data, matcher->stops[i].matched};
    return held;
}

static void forget(StopMatcher *matcher) {
    for (size_t i = 0; i < matcher->count; i++)
        matcher->stops[i].matched = 0;
}

size_t stops_push(StopMatcher *matcher, String text, Buffer *out) {
    if (matcher->found)
        return 0;
    const String held = held_back(matcher);
    size_t read = 0, found = 0;
    for (; read < text.size && !found; read++) {
        for (StopString *stop = matcher->stops; stop != matcher->stops + matcher->count; stop++) {
            stop->matched = extend_match(stop, stop->matched, text.data[read]);
            if (stop->matched == stop->text.size)
                found = MAX(found, stop->matched);
        }
    }
    const size_t released = held.size + read - (found ?: held_back(matcher).size),
                 of_held = MIN(released, held.size);
    buffer_append(out, held.data, of_held);
    buffer_append(out, text.data, released - of_held);
    matcher->found = found;
    if (found)
        forget(matcher);
    return read;
}

void stops_flush(StopMatcher *matcher, Buffer *out) {
    const String held = held_back(matcher);
    buffer_append(out, held.data, held.size);
    forget(matcher);
}
