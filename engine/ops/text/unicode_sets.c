#include "engine/ops/text/unicode_sets.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdio.h>
#include <utf8proc.h>

#define CASED_END 0x20000 /* no later character has a case */
#define MAX_CASED 4096    /* Unicode 16 has about 3,000 */
#define RANGE_TEXT_SIZE sizeof "\\x{1ffff}-\\x{1ffff}"

/* NULL if PCRE2 refuses it. */
static pcre2_code *compile(const char *pattern) {
    int error;
    size_t offset;
    return pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_ANCHORED, &error,
                         &offset, NULL);
}

Status unicode_set_items(Arena *arena, String name, const char **items) {
    if (string_is(name, "C")) { /* RE2's has no unassigned code points */
        *items = "\\p{Cc}\\p{Cf}\\p{Co}\\p{Cs}";
        return OK;
    }
    /* Without "sc:", a script also has the punctuation that it shares with others. */
    TRY(arena_format(arena, items, "\\p{sc:%.*s}", STRING_ARGS(name)));
    pcre2_code *script = compile(*items);
    const bool is_script = script != NULL;
    pcre2_code_free(script);
    return is_script ? OK : arena_format(arena, items, "\\p{%.*s}", STRING_ARGS(name));
}

/* The same for all cases of a letter. Turkish dotted and dotless I fold to nothing else. */
static int32_t folded(int32_t character) {
    return character == 0x130 || character == 0x131 ? character
                                                    : utf8proc_tolower(utf8proc_toupper(character));
}

/* The characters that have another case, in order. Written once, under `cased_once`. */
static int32_t cased[MAX_CASED];
static size_t cased_count;
static pthread_once_t cased_once = PTHREAD_ONCE_INIT;

static void list_cased(void) {
    uint8_t is_target[CASED_END / 8] = {0};
    for (int32_t c = 0; c < CASED_END; c++)
        if (folded(c) != c)
            is_target[folded(c) / 8] |= 1 << folded(c) % 8;
    for (int32_t c = 0; c < CASED_END && cased_count < MAX_CASED; c++)
        if (folded(c) != c || is_target[c / 8] >> c % 8 & 1)
            cased[cased_count++] = c;
}

/* Writes each run of neighbours that are members once folded, unless all of it was there before. */
static void write_gains(const bool *is_member, char *text) {
    uint8_t has_member[CASED_END / 8] = {0};
    for (size_t i = 0; i < cased_count; i++)
        has_member[folded(cased[i]) / 8] |= is_member[i] << folded(cased[i]) % 8;
    for (size_t first = 0, end = 0; first < cased_count; first = end = MAX(end, first + 1)) {
        bool gains = false;
        while (end < cased_count && cased[end] - cased[first] == (int32_t)(end - first) &&
               has_member[folded(cased[end]) / 8] >> folded(cased[end]) % 8 & 1)
            gains |= !is_member[end++];
        if (gains)
            text += snprintf(text, RANGE_TEXT_SIZE, "\\x{%x}-\\x{%x}", cased[first], cased[end - 1]);
    }
}

/* An unknown name has no members here, and is reported when the whole pattern is compiled. */
static Status find_members(const char *set, bool *is_member) {
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    if (!data)
        return out_of_memory();
    pcre2_code *code = compile(set);
    int result = 0;
    for (size_t i = 0; code && i < cased_count && result >= PCRE2_ERROR_NOMATCH; i++) {
        uint8_t bytes[4];
        result = pcre2_match(code, bytes, utf8proc_encode_char(cased[i], bytes), 0, 0, data, NULL);
        is_member[i] = result >= 0;
    }
    pcre2_code_free(code);
    pcre2_match_data_free(data);
    return result < PCRE2_ERROR_NOMATCH ? out_of_memory() : OK;
}

Status unicode_set_fold(Arena *arena, const char **items) {
    pthread_once(&cased_once, list_cased);
    const char *set;
    char *gains;
    bool is_member[MAX_CASED] = {0};
    TRY(arena_format(arena, &set, "[%s]", *items));
    TRY(find_members(set, is_member));
    TRY(onnxd_alloc(arena->budget, MAX_CASED * RANGE_TEXT_SIZE, (void *)&gains));
    *gains = 0;
    write_gains(is_member, gains);
    Status status = arena_format(arena, items, "%s%s", *items, gains);
    onnxd_free(gains);
    return status;
}
