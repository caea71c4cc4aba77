#include "engine/ops/text/re2_syntax.h"

#include "engine/ops/text/unicode_sets.h"
#include "engine/ops/text/utf8.h"

#include <ctype.h>

#define MAX_REPEAT 1000
/* Unlike PCRE2's, RE2's \s has no vertical tab. */
#define SPACES "\\t\\n\\f\\r "
#define NOT_SPACES "\\x00-\\x08\\x0b\\x0e-\\x1f!-\\x{10ffff}"
/* A class item that no valid text matches. */
#define NOTHING "\\p{Cs}"
#define MAX_DEPTH 250 /* PCRE2's own limit */
#define MAX_FOLDED_SETS 100
#define NO_ATOM SIZE_MAX

typedef struct {
    Arena *arena;
    String pattern;
    size_t at;
    char *text;
    size_t size, capacity;
    Status no_room; /* once set, `text` takes no more */
    size_t atom;    /* where in `text` the latest item starts, if it matches exactly one character */
    bool after_repeat, first_is_longest;
    size_t depth, folded_sets;
    bool ignores_case[MAX_DEPTH + 1]; /* for each group that is open */
    /* Of the class being translated. */
    bool has_separate_set, has_named_set, has_ascii_complement;
} Translator;

/* 0 past the end. */
static uint8_t peek(const Translator *t, size_t ahead) {
    return t->at + ahead < t->pattern.size ? (uint8_t)t->pattern.data[t->at + ahead] : 0;
}

static bool is_one_of(uint8_t c, const char *characters) {
    return c && strchr(characters, c);
}

/* Replaces the next `consumed` bytes of the pattern. */
static void put(Translator *t, size_t consumed, String text) {
    t->at += consumed;
    if (!t->no_room && t->size + text.size > t->capacity) {
        char *larger;
        t->capacity = 2 * (t->size + text.size);
        t->no_room = ARENA_NEW(t->arena, larger, t->capacity);
        if (!t->no_room)
            t->text = memcpy(larger, t->text, t->size);
    }
    if (t->no_room)
        return;
    memcpy(t->text + t->size, text.data, text.size);
    t->size += text.size;
}

static void add(Translator *t, const char *text) {
    put(t, 0, string_of(text));
}

static void copy(Translator *t, size_t count) {
    count = MIN(count, t->pattern.size - t->at);
    put(t, count, (String){t->pattern.data + t->at, count});
}

static void copy_through(Translator *t, const char *terminator) {
    const char *rest = t->pattern.data + t->at;
    const char *found = memmem(rest, t->pattern.size - t->at, terminator, strlen(terminator));
    copy(t, found ? found - rest + strlen(terminator) : SIZE_MAX);
}

static Status refuse(const Translator *t, const char *what) {
    return invalid_model("RE2 syntax has no such %s as the one at byte %zu", what, t->at);
}

static void copy_octal(Translator *t) {
    put(t, 1, string_of("\\o{"));
    for (int digits = 0; digits < 3 && is_one_of(peek(t, 0), "01234567"); digits++)
        copy(t, 1);
    add(t, "}");
}

/* A set that cannot be an item of a PCRE2 class, such as the complement of several items. A class that holds
 * one is written as a row of (?!...), which together say that the next character is in none of its parts. */
static void put_separate_set(Translator *t, bool in_class, bool is_negated, bool folds, const char *items) {
    add(t, in_class ? "])(?!" : "");
    add(t, folds ? "(?i:[" : "(?-i:[");
    add(t, is_negated ? "^" : "");
    add(t, items);
    add(t, in_class ? "]))(?![" NOTHING : "])");
    t->has_separate_set = true;
}

/* \pL, \p{Greek}, and their opposites \P{Greek} and \p{^Greek}. RE2 folds case first and negates then. */
static Status translate_property(Translator *t, bool in_class) {
    const bool has_braces = peek(t, 2) == '{', has_caret = has_braces && peek(t, 3) == '^';
    const bool is_negated = (peek(t, 1) == 'P') != has_caret, ignores_case = t->ignores_case[t->depth];
    const size_t first = 2 + has_braces + has_caret;
    size_t end = has_braces ? first : first + 1;
    while (has_braces && peek(t, end) && peek(t, end) != '}')
        end++;
    if (!isalpha(peek(t, first)) || (has_braces && !peek(t, end)))
        return refuse(t, "class");
    const char *items;
    TRY(unicode_set_items(t->arena, (String){t->pattern.data + t->at + first, end - first}, &items));
    if (ignores_case && ++t->folded_sets > MAX_FOLDED_SETS)
        return too_large("more than %d Unicode classes ignore case", MAX_FOLDED_SETS);
    if (ignores_case)
        TRY(unicode_set_fold(t->arena, &items));
    t->at += end + has_braces;
    const bool is_single = !strchr(items + 1, '\\');
    t->has_named_set = true;
    if (!ignores_case && is_single) {
        add(t, is_negated ? "\\P" : "\\p");
        add(t, items + 2);
    } else {
        put_separate_set(t, in_class, is_negated, false, items);
    }
    return OK;
}

/* Under (?i), an ASCII set with the letters in it also has the Kelvin sign and the long s. PCRE2 adds those
 * only for a k and an s that are written out. */
static Status put_folded_letters(Translator *t, bool in_class, bool is_negated, String set) {
    const char *items;
    TRY(arena_format(t->arena, &items, "%.*sks", STRING_ARGS(set)));
    if (in_class && !is_negated)
        add(t, items);
    else
        put_separate_set(t, in_class, is_negated, true, items);
    return OK;
}

static Status translate_folded_word(Translator *t, bool in_class) {
    const bool is_negated = peek(t, 1) == 'W';
    t->at += 2;
    return put_folded_letters(t, in_class, is_negated, string_of("\\w"));
}

static Status translate_posix_class(Translator *t) {
    static const char *const with_letters[] = {"[:alnum:]", "[:alpha:]", "[:ascii:]", "[:graph:]",
                                               "[:lower:]", "[:print:]", "[:upper:]", "[:word:]"};
    const bool is_negated = peek(t, 2) == '^';
    const size_t name = t->at + 2 + is_negated;
    t->has_named_set |= !is_negated;
    for (size_t i = 0; t->ignores_case[t->depth] && i < COUNT_OF(with_letters); i++) {
        const String rest = string_of(with_letters[i] + 2);
        if (name + rest.size <= t->pattern.size &&
            memcmp(t->pattern.data + name, rest.data, rest.size) == 0) {
            t->at = name + rest.size;
            return put_folded_letters(t, true, is_negated, string_of(with_letters[i]));
        }
    }
    copy_through(t, ":]");
    return OK;
}

/* After \d and its like, a hyphen in a class is just a hyphen. */
static void escape_hyphen(Translator *t) {
    if (peek(t, 0) == '-')
        put(t, 1, string_of("\\-"));
}

static Status translate_escape(Translator *t, bool in_class) {
    const uint8_t c = peek(t, 1);
    if (c == 's')
        put(t, 2, string_of(in_class ? SPACES : "[" SPACES "]"));
    else if (c == 'S')
        put(t, 2, string_of(in_class ? NOT_SPACES : "[^" SPACES "]"));
    else if (c == 'v')
        put(t, 2, string_of("\\x0b"));
    else if (c == '0' || (is_one_of(c, "1234567") && is_one_of(peek(t, 2), "01234567")))
        copy_octal(t);
    else if (c == 'x' && peek(t, 2) == '{')
        copy_through(t, "}");
    else if (is_one_of(c, "pP"))
        TRY(translate_property(t, in_class));
    else if (is_one_of(c, "wW") && t->ignores_case[t->depth])
        TRY(translate_folded_word(t, in_class));
    else if (c == 'x' && isxdigit(peek(t, 2)) && isxdigit(peek(t, 3)))
        copy(t, 4);
    else if (is_one_of(c, "dDwWafnrt") || (c > 0 && c < 0x80 && !isalnum(c)))
        copy(t, 2);
    else
        return refuse(t, "escape");
    if (in_class && is_one_of(c, "sSdDwWpP"))
        escape_hyphen(t);
    return OK;
}

static Status translate_class_items(Translator *t) {
    if (is_one_of(peek(t, 0), "]:.=-")) { /* not the end, nor the start of a POSIX name, nor a range */
        add(t, "\\");
        copy(t, 1);
    }
    while (t->at < t->pattern.size && peek(t, 0) != ']') {
        const bool is_complement = (peek(t, 0) == '\\' && is_one_of(peek(t, 1), "DW")) ||
                                   (peek(t, 0) == '[' && peek(t, 1) == ':' && peek(t, 2) == '^');
        const char *divider = is_complement && t->has_separate_set ? "])(?![" NOTHING : "";
        t->has_ascii_complement |= is_complement;
        add(t, divider);
        if (peek(t, 0) == '\\') {
            TRY(translate_escape(t, true));
        } else if (peek(t, 0) == '[' && peek(t, 1) == ':' && (isalpha(peek(t, 2)) || peek(t, 2) == '^')) {
            TRY(translate_posix_class(t));
            escape_hyphen(t);
        } else if (peek(t, 0) == '[') {
            put(t, 1, string_of("\\["));
        } else {
            copy(t, 1);
        }
        add(t, divider);
    }
    copy(t, 1);
    return OK;
}

/* A class that turns out to hold a separate set is translated again, in the form that this needs. */
static Status translate_class(Translator *t) {
    const size_t at = t->at, size = t->size, folded_sets = t->folded_sets;
    const bool is_negated = peek(t, 1) == '^';
    t->has_separate_set = t->has_named_set = t->has_ascii_complement = false;
    copy(t, 1 + is_negated);
    TRY(translate_class_items(t));
    /* PCRE2 10.42 forgets what \W and its like hold beyond U+00FF if \p or [:name:] is beside them. */
    t->has_separate_set |= t->has_named_set && t->has_ascii_complement;
    if (!t->has_separate_set)
        return OK;
    t->at = at;
    t->size = size;
    t->folded_sets = folded_sets;
    put(t, 1 + is_negated, string_of(is_negated ? "(?:(?![" NOTHING : "(?:(?!(?![" NOTHING));
    TRY(translate_class_items(t));
    add(t, is_negated ? ")(?s:.))" : "))(?s:.))");
    return OK;
}

static Status open_group(Translator *t) {
    if (t->depth == MAX_DEPTH)
        return too_large("groups nest deeper than %d", MAX_DEPTH);
    t->ignores_case[t->depth + 1] = t->ignores_case[t->depth];
    t->depth++;
    return OK;
}

/* (?flags) holds to the end of the group that it is in, and (?flags: opens one. `end` is at the last byte. */
static Status translate_flags(Translator *t, size_t end) {
    if (peek(t, end) == ':')
        TRY(open_group(t));
    bool turns_on = true;
    for (size_t i = 2; i < end; i++) {
        turns_on &= peek(t, i) != '-';
        if (peek(t, i) == 'i')
            t->ignores_case[t->depth] = turns_on;
    }
    copy(t, end + 1);
    return OK;
}

/* Nothing needs capturing. */
static Status translate_group(Translator *t) {
    size_t end = 1;
    if (peek(t, 1) == '?') {
        end = 2;
        while (is_one_of(peek(t, end), "imsU-"))
            end++;
        if (is_one_of(peek(t, end), ":)"))
            return translate_flags(t, end);
        end = peek(t, 2) == 'P' ? 3 : 2;
        if (peek(t, end++) != '<')
            return refuse(t, "group");
        while (isalnum(peek(t, end)) || peek(t, end) == '_')
            end++;
        if (peek(t, end++) != '>')
            return refuse(t, "group");
    }
    put(t, end, string_of("(?:"));
    return open_group(t);
}

/* The length of the *, +, ?, {n}, {n,} or {n,m} that comes next, or 0; and its largest number. */
static size_t repeat_length(const Translator *t, size_t *largest) {
    *largest = 0;
    if (peek(t, 0) != '{' || !isdigit(peek(t, 1)))
        return is_one_of(peek(t, 0), "*+?");
    size_t end = 0;
    for (int part = 0; part < 2 && (part == 0 || peek(t, end) == ','); part++) {
        size_t number = 0;
        if (peek(t, end + 1) == '0' && isdigit(peek(t, end + 2))) /* RE2 takes {01} as text */
            return 0;
        while (isdigit(peek(t, ++end)))
            number = MIN(number, MAX_REPEAT) * 10 + (peek(t, end) - '0');
        *largest = MAX(*largest, number);
    }
    return peek(t, end) == '}' ? end + 1 : 0;
}

static void translate_repeat(Translator *t, size_t length) {
    /* PCRE2's DFA keeps a state for each count that x+ or x{n,} has reached, but only one for x*. */
    const bool is_plus = peek(t, 0) == '+', is_open = length > 2 && peek(t, length - 2) == ',';
    if ((is_plus || is_open) && t->atom != NO_ATOM) {
        const String atom = {t->text + t->atom, t->size - t->atom};
        if (is_open) {
            copy(t, length - 2);
            put(t, 1, string_of("}"));
        }
        put(t, 0, atom);
        put(t, 1, string_of("*"));
    } else {
        copy(t, length);
    }
    if (peek(t, 0) == '?') {
        copy(t, 1);
        t->first_is_longest = false;
    }
}

/* RE2 lets an assertion such as ^ be repeated; PCRE2 does so only in a group. */
static void translate_assertion(Translator *t, size_t length) {
    const String assertion = {t->pattern.data + t->at, length};
    size_t largest;
    t->at += length;
    const bool is_repeated = repeat_length(t, &largest) > 0;
    add(t, is_repeated ? "(?:" : "");
    put(t, 0, assertion);
    add(t, is_repeated ? ")" : "");
    t->first_is_longest &= !is_repeated;
}

static Status translate_item(Translator *t) {
    const uint8_t c = peek(t, 0);
    size_t atom = t->size, largest;
    const size_t repeat = repeat_length(t, &largest);
    if (repeat) {
        if (t->after_repeat || largest > MAX_REPEAT)
            return refuse(t, "repetition");
        translate_repeat(t, repeat);
        atom = NO_ATOM;
    } else if (c == '\\' && peek(t, 1) == 'Q') {
        copy_through(t, "\\E");
        atom = NO_ATOM;
    } else if (is_one_of(c, "^$") || (c == '\\' && is_one_of(peek(t, 1), "AbBz"))) {
        translate_assertion(t, c == '\\' ? 2 : 1);
        atom = NO_ATOM;
    } else if (c == '\\') {
        TRY(translate_escape(t, false));
    } else if (c == '[') {
        TRY(translate_class(t));
    } else if (c == '(') {
        TRY(translate_group(t));
    } else if (c == '{') {
        put(t, 1, string_of("\\{"));
    } else {
        copy(t, utf8_next(t->pattern, t->at) - t->at);
    }
    t->depth -= c == ')' && t->depth > 0;
    t->atom = is_one_of(c, "()|") ? NO_ATOM : atom;
    t->first_is_longest &= !is_one_of(c, "(|");
    t->after_repeat = repeat > 0;
    return OK;
}

Status re2_translate(Arena *arena, String pattern, Pcre2Pattern *result) {
    Translator t = {arena, pattern, .capacity = pattern.size + 1, .atom = NO_ATOM, .first_is_longest = true};
    TRY(ARENA_NEW(arena, t.text, t.capacity));
    Status status = OK;
    while (t.at < pattern.size && !status && !t.no_room)
        status = translate_item(&t);
    TRY(error_join(t.no_room, status));
    *result = (Pcre2Pattern){{t.text, t.size}, t.first_is_longest};
    return OK;
}
