/* A reading is one way to read the text so far: a place in the innermost value, and a link to the value
 * around it. What lies in a matcher's `past` never changes, so a step that is taken back costs only a
 * truncation. */
#ifndef ENGINE_GENERATE_GRAMMAR_READING_H
#define ENGINE_GENERATE_GRAMMAR_READING_H

#include "engine/generate/grammar/rules.h"

typedef enum {
    AT_TEXT_END,
    IN_SERIES,     /* `count` steps have begun */
    IN_WORD,       /* `count` bytes of words `first` to `last` */
    IN_LISTED_KEY, /* the same, of properties */
    IN_STRING,     /* `count` characters, and `first` is the pattern's state */
    IN_FREE_KEY,
    IN_NUMBER,
    BEFORE_FIRST_ITEM, /* `count` items have begun */
    BEFORE_ITEM,
    AFTER_ITEM,
    BEFORE_FIRST_KEY,
    BEFORE_KEY,
    BEFORE_COLON, /* of property `first`, or of another if that is NO_LIMIT */
    BEFORE_VALUE,
    AFTER_VALUE,
} ReadingPlace;

/* Without padding, so that readings compare as bytes. Links are offsets into the past, where 0 is none. */
typedef struct {
    const GrammarRule *rule;
    uint32_t outer;
    uint8_t place;
    uint8_t
        part; /* of a character or a number, 0 between characters; between values, the white space so far */
    uint8_t low, high; /* the range of a character's next byte; of a number, its sign */
    uint32_t count, first, last;
    uint32_t required_seen;
    uint32_t listed_seen; /* links to a bit for each property */
    uint32_t free_seen;   /* links to a SeenKey */
    union {
        uint64_t hash; /* of a free key */
        uint64_t whole;
    };
    uint64_t fraction;
} GrammarReading;

typedef enum { BYTE_REFUSED, BYTE_TAKEN, BYTE_CLOSES } ByteVerdict;

/* lexemes.c: strings and numbers. These change the reading even when they refuse. */
ByteVerdict string_take(GrammarReading *reading, uint8_t byte);
bool number_take(GrammarReading *reading, uint8_t byte);
bool number_may_end(const GrammarReading *reading);

/* matcher.c. Appends to matcher->readings what those from `first` on become after the byte, and returns how
 * many. */
size_t matcher_step(GrammarMatcher *matcher, size_t first, uint8_t byte);
Status matcher_check(GrammarMatcher *matcher);

static inline size_t reading_count(const GrammarMatcher *matcher) {
    return matcher->readings.size / sizeof(GrammarReading);
}

static inline GrammarReading reading_at(const GrammarMatcher *matcher, size_t index) {
    return ((const GrammarReading *)matcher->readings.data)[index];
}

#endif
