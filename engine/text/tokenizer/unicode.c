#include "engine/text/tokenizer/unicode.h"

#include <pthread.h>
#include <stdlib.h>

enum { INDEXED_END = 0x20000 };
enum { SYLLABLES = 0xac00, LEADS = 0x1100, VOWELS = 0x1161, TAILS = 0x11a7 };
enum { LEAD_COUNT = 19, VOWEL_COUNT = 21, TAIL_COUNT = 28, SYLLABLE_COUNT = 11172 };

/* Written once, under `index_once`. */
static uint16_t run_of[INDEXED_END];
static pthread_once_t index_once = PTHREAD_ONCE_INIT;

static void index_runs(void) {
    size_t run = 0;
    for (int32_t c = 0; c < INDEXED_END; c++) {
        run += c == unicode_runs[run + 1].first;
        run_of[c] = run;
    }
}

void unicode_prepare(void) {
    pthread_once(&index_once, index_runs);
}

const CharacterRun *unicode_facts(int32_t character) {
    size_t run = run_of[MIN(character, INDEXED_END - 1)];
    while (character >= INDEXED_END && run + 1 < unicode_runs_count &&
           unicode_runs[run + 1].first <= character)
        run++;
    return &unicode_runs[run];
}

static int compare_mapping(const void *character, const void *mapping) {
    return *(const int32_t *)character - ((const CharacterMapping *)mapping)->character;
}

static size_t map_character(const CharacterMapping *table, size_t count, int32_t character, int32_t *result) {
    const CharacterMapping *found = bsearch(&character, table, count, sizeof *table, compare_mapping);
    *result = character;
    for (size_t i = 0; found && i < found->count; i++)
        result[i] = unicode_mapped[found->start + i];
    return found ? found->count : 1;
}

size_t unicode_to_lower(int32_t character, int32_t *result) {
    return map_character(unicode_lower, unicode_is(character, HAS_LOWER) ? unicode_lower_count : 0, character,
                         result);
}

static bool is_among(int32_t character, int32_t first, int32_t count) {
    return character >= first && character < first + count;
}

size_t unicode_decompose(int32_t character, bool compatible, int32_t *result) {
    if (is_among(character, SYLLABLES, SYLLABLE_COUNT)) {
        const int32_t number = character - SYLLABLES;
        result[0] = LEADS + number / TAIL_COUNT / VOWEL_COUNT;
        result[1] = VOWELS + number / TAIL_COUNT % VOWEL_COUNT;
        result[2] = TAILS + number % TAIL_COUNT;
        return result[2] == TAILS ? 2 : 3;
    }
    if (compatible && unicode_is(character, HAS_COMPATIBLE))
        return map_character(unicode_compatible, unicode_compatible_count, character, result);
    return map_character(unicode_canonical,
                         unicode_is(character, HAS_CANONICAL) ? unicode_canonical_count : 0, character,
                         result);
}

static int compare_pairs(const void *left, const void *right) {
    const CharacterPair *a = left, *b = right;
    return a->first != b->first ? a->first - b->first : a->second - b->second;
}

int32_t unicode_compose(int32_t first, int32_t second) {
    if (!unicode_is(second, IS_SECOND_OF_PAIR))
        return 0;
    if (is_among(first, LEADS, LEAD_COUNT) && is_among(second, VOWELS, VOWEL_COUNT))
        return SYLLABLES + ((first - LEADS) * VOWEL_COUNT + second - VOWELS) * TAIL_COUNT;
    if (is_among(first, SYLLABLES, SYLLABLE_COUNT) && (first - SYLLABLES) % TAIL_COUNT == 0 &&
        is_among(second, TAILS + 1, TAIL_COUNT - 1))
        return first + second - TAILS;
    const CharacterPair wanted = {first, second};
    const CharacterPair *found =
        bsearch(&wanted, unicode_pairs, unicode_pairs_count, sizeof wanted, compare_pairs);
    return found ? found->composed : 0;
}

size_t unicode_skip_space(String text, size_t at) {
    while (at < text.size && unicode_is(utf8_at(text, at), IS_SPACE))
        at = utf8_next(text, at);
    return at;
}

size_t unicode_skip_space_back(String text, size_t at) {
    while (at > 0 && unicode_is(utf8_at(text, utf8_previous(text, at)), IS_SPACE))
        at = utf8_previous(text, at);
    return at;
}
