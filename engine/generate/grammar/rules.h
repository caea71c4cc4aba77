/* What a schema is compiled to. Rules may refer to each other in cycles. */
#ifndef ENGINE_GENERATE_GRAMMAR_RULES_H
#define ENGINE_GENERATE_GRAMMAR_RULES_H

#include "engine/generate/grammar/grammar.h"
#include "engine/runtime/table.h"

#define NO_LIMIT UINT32_MAX
enum { MOST_READINGS = 256, MOST_PROPERTIES = 1024 };

enum {
    ALLOWS_NULL = 1,
    ALLOWS_BOOLEAN = 2,
    ALLOWS_INTEGER = 4,
    ALLOWS_FRACTION = 8, /* only ever beside ALLOWS_INTEGER */
    ALLOWS_STRING = 16,
    ALLOWS_ARRAY = 32,
    ALLOWS_OBJECT = 64,
    ALLOWS_NUMBER = ALLOWS_INTEGER | ALLOWS_FRACTION,
    ALLOWS_ALL = 127,
};

/* A number with 18 decimal places, which is how bounds are compared. */
typedef __int128 FixedPoint;
#define FIXED_ONE ((FixedPoint)1000000000000000000)
enum { FIXED_PLACES = 18 };

/* An automaton over characters. Every character beyond ASCII is the one symbol BEYOND_ASCII. */
enum { BEYOND_ASCII = 128, PATTERN_SYMBOLS = 129, NO_DISTANCE = UINT16_MAX };
typedef struct {
    uint16_t (*next)[PATTERN_SYMBOLS]; /* state 0 is dead, and 1 is the start */
    uint16_t *distance;                /* the fewest characters to a match, or NO_DISTANCE */
    size_t states, min_length, max_length;
    bool *viable; /* [length][state], below `min_length`: whether the string can be completed */
} StringPattern;

typedef struct GrammarRule GrammarRule;

/* One of several exact texts, or a property's quoted name. They are kept sorted by text. */
typedef struct {
    String text;
    GrammarRule *value;
    bool is_required;
    uint32_t turn; /* how many required properties are listed before it */
    uint64_t hash;
} GrammarWord;

struct GrammarRule {
    enum { RULE_VALUE, RULE_WORDS, RULE_CHOICE, RULE_SERIES } kind;
    unsigned types; /* all that the schema might allow */
    unsigned live;  /* those of them that have an instance; for rules other than values, 0 if none has */

    GrammarWord *words; /* or an object's properties */
    uint32_t word_count, required_count;
    GrammarRule **parts; /* the branches of a choice, the steps of a series, or an array's first items */
    uint32_t part_count;

    GrammarRule *other_items, *other_properties;
    uint32_t min_items, max_items, min_length, max_length;
    bool is_bounded;
    FixedPoint low, high;
    const StringPattern *pattern;

    /* Of a choice: the rules that it comes down to, none of them a choice. */
    GrammarRule **leaves;
    uint32_t leaf_count;
    bool is_exclusive; /* oneOf */
    enum { UNVISITED, VISITING, VISITED } visit;
};

struct Grammar {
    GrammarRule *whole; /* a series of one step */
};

typedef struct {
    Arena *arena;
    Arena scratch;
    GrammarRule **rules, *anything;
    size_t rule_count, schema_count, work;
} GrammarBuilder;

/* rules.c */
Status builder_spend(GrammarBuilder *builder, size_t work);
Status builder_rule(GrammarBuilder *builder, int kind, GrammarRule **rule);
/* A rule for exactly this text, which it copies. */
Status builder_literal(GrammarBuilder *builder, String text, GrammarRule **rule);
void sort_words(GrammarRule *rule);
/* Checks the rules and works out which have instances. Consumes `error`, and frees the builder either way. */
Status builder_finish(GrammarBuilder *builder, Status error, GrammarRule *root, const Grammar **grammar);

/* schema.c */
Status builder_schema(GrammarBuilder *builder, const Json *schema, GrammarRule **rule);

/* scalars.c: the keywords of numbers and strings. */
Status read_count(const Json *schema, const char *keyword, uint32_t *count);
Status read_number_keywords(GrammarBuilder *builder, const Json *schema, GrammarRule *rule);
Status read_string_keywords(GrammarBuilder *builder, const Json *schema, GrammarRule *rule);

/* pattern.c */
Status pattern_compile(GrammarBuilder *builder, String source, uint32_t min_length, uint32_t max_length,
                       const StringPattern **result);

static inline bool pattern_is_viable(const StringPattern *pattern, size_t length, size_t state) {
    if (length < pattern->min_length)
        return pattern->viable[length * pattern->states + state];
    return pattern->distance[state] != NO_DISTANCE &&
           length + pattern->distance[state] <= pattern->max_length;
}

/* FNV-1a, since keys are hashed a byte at a time. A collision can only refuse a key. */
#define EMPTY_KEY_HASH 0xCBF29CE484222325u
static inline uint64_t key_hash_add(uint64_t hash, uint8_t byte) {
    return (hash ^ byte) * 0x100000001B3u;
}

/* The characters that have an escape of one letter, and those letters. */
#define SHORT_ESCAPED "\"\\\b\f\n\r\t"
#define SHORT_ESCAPES "\"\\bfnrt"

/* Appends a string as JSON, spelled the one way that keys are: with no escape that is not needed. */
void write_spelled(Buffer *out, String text);

#endif
