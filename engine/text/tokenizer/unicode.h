/* What the `tokenizers` library knows of each character. generate_unicode.py says why utf8proc will not do.
 */
#ifndef ENGINE_TEXT_TOKENIZER_UNICODE_H
#define ENGINE_TEXT_TOKENIZER_UNICODE_H

#include "engine/runtime/utf8.h"

#define CHARACTER_END 0x110000

typedef enum {
    IS_SPACE = 1 << 0,
    IS_ONIGURUMA_WORD = 1 << 1,
    IS_WORD = 1 << 2,
    IS_PUNCTUATION = 1 << 3, /* with the symbols of ASCII */
    IS_NUMERIC = 1 << 4,
    IS_MARK = 1 << 5,
    IS_BERT_ACCENT = 1 << 6,
    IS_BERT_CONTROL = 1 << 7,
    IS_BERT_IDEOGRAPH = 1 << 8,
    IS_OLD_PUNCTUATION = 1 << 9,
    HAS_LOWER = 1 << 10,
    HAS_CANONICAL = 1 << 11,
    HAS_COMPATIBLE = 1 << 12, /* that differs from the canonical decomposition */
    IS_SECOND_OF_PAIR = 1 << 13,
} CharacterFlag;

/* The characters from `first` up to the next run's. */
typedef struct {
    int32_t first;
    uint16_t flags;
    uint8_t category, script; /* places in the lists of names */
    uint8_t script_group;     /* for UnicodeScripts; 0 joins any */
    uint8_t combining_class;
} CharacterRun;

typedef struct {
    int32_t character;
    uint16_t start, count; /* in unicode_mapped */
} CharacterMapping;

typedef struct {
    int32_t first, second, composed;
} CharacterPair;

/* Generated, and sorted. Hangul is left to arithmetic. The lists of names end in NULL. */
extern const char *const unicode_category_names[], *const unicode_script_names[];
extern const CharacterRun unicode_runs[];
extern const CharacterPair unicode_pairs[];
extern const CharacterMapping unicode_lower[], unicode_canonical[], unicode_compatible[];
extern const int32_t unicode_mapped[];
extern const size_t unicode_runs_count, unicode_pairs_count, unicode_lower_count, unicode_canonical_count,
    unicode_compatible_count;

/* Call it before the rest. */
void unicode_prepare(void);
const CharacterRun *unicode_facts(int32_t character);

static inline bool unicode_is(int32_t character, unsigned flags) {
    return unicode_facts(character)->flags & flags;
}

static inline const char *unicode_category(int32_t character) {
    return unicode_category_names[unicode_facts(character)->category];
}

/* These write what a character becomes, which may be itself, and return how many that is. */
enum { LONGEST_MAPPING = 18 };
size_t unicode_to_lower(int32_t character, int32_t *result);
size_t unicode_decompose(int32_t character, bool compatible, int32_t *result);
/* 0 if the two make no character. */
int32_t unicode_compose(int32_t first, int32_t second);

/* Where the white space that starts at `at` ends, and where that which ends at `at` starts. */
size_t unicode_skip_space(String text, size_t at);
size_t unicode_skip_space_back(String text, size_t at);

/* GPT-2's alphabet, which has a printable character for each byte. The second gives -1 outside it. */
static inline int32_t alphabet_character(uint8_t byte) {
    return byte <= ' '                    ? 0x100 + byte
           : byte >= 0x7f && byte <= 0xa0 ? 0xa2 + byte
           : byte == 0xad                 ? 0x143
                                          : byte;
}

static inline int alphabet_byte(int32_t c) {
    const int byte = c < 0x100 ? c : c <= 0x120 ? c - 0x100 : c < 0x143 ? c - 0xa2 : 0xad;
    return alphabet_character(byte) == c ? byte : -1;
}

#endif
