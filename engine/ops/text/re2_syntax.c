#include "engine/ops/text/re2_syntax.h"

#include "engine/ops/text/utf8.h"

#include <ctype.h>

#define MAX_REPEAT 1000
/* Unlike PCRE2's, RE2's \s has no vertical tab. */
#define SPACES "\\t\\n\\f\\r "
#define NOT_SPACES "\\x00-\\x08\\x0b\\x0e-\\x1f!-\\x{10ffff}"
/* The most that one byte of a pattern can become: half of a \S, written twice. */
#define GROWTH (sizeof NOT_SPACES + 2)
#define NO_ATOM SIZE_MAX

typedef struct {
    String pattern;
    size_t at;
    char *text;
    size_t size;
    size_t atom; /* where in `text` the latest item starts, if it matches exactly one character */
    bool after_repeat, first_is_longest;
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
    memcpy(t->text + t->size, text.data, text.size);
    t->size += text.size;
    t->at += consumed;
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
    put(t, 0, string_of("}"));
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
    else if (is_one_of(c, "pPx") && peek(t, 2) == '{')
        copy_through(t, "}");
    else if (is_one_of(c, "pP"))
        copy(t, 3);
    else if (c == 'x' && isxdigit(peek(t, 2)) && isxdigit(peek(t, 3)))
        copy(t, 4);
    else if (is_one_of(c, "dDwWafnrt") || (c > 0 && c < 0x80 && !isalnum(c)))
        copy(t, 2);
    else
        return refuse(t, "escape");
    /* After \d and its like, a hyphen in a class is just a hyphen. */
    if (in_class && is_one_of(c, "sSdDwWpP") && peek(t, 0) == '-')
        put(t, 1, string_of("\\-"));
    return OK;
}

static Status translate_class(Translator *t) {
    copy(t, peek(t, 1) == '^' ? 2 : 1);
    if (is_one_of(peek(t, 0), "]:.=")) { /* not the end, nor the start of a POSIX name */
        put(t, 0, string_of("\\"));
        copy(t, 1);
    }
    while (t->at < t->pattern.size && peek(t, 0) != ']') {
        if (peek(t, 0) == '\\')
            TRY(translate_escape(t, true));
        else if (peek(t, 0) == '[' && peek(t, 1) == ':' && (isalpha(peek(t, 2)) || peek(t, 2) == '^'))
            copy_through(t, ":]");
        else if (peek(t, 0) == '[')
            put(t, 1, string_of("\\["));
        else
            copy(t, 1);
    }
    copy(t, 1);
    return OK;
}

/* Nothing needs capturing. */
static Status translate_group(Translator *t) {
    size_t end = 1;
    if (peek(t, 1) == '?') {
        end = 2;
        while (is_one_of(peek(t, end), "imsU-"))
            end++;
        if (is_one_of(peek(t, end), ":)")) {
            copy(t, end + 1);
            return OK;
        }
        end = peek(t, 2) == 'P' ? 3 : 2;
        if (peek(t, end++) != '<')
            return refuse(t, "group");
        while (isalnum(peek(t, end)) || peek(t, end) == '_')
            end++;
        if (peek(t, end++) != '>')
            return refuse(t, "group");
    }
    put(t, end, string_of("(?:"));
    return OK;
}

/* The length of the *, +, ?, {n}, {n,} or {n,m} that comes next, or 0; and its largest number. */
static size_t repeat_length(const Translator *t, size_t *largest) {
    *largest = 0;
    if (peek(t, 0) != '{' || !isdigit(peek(t, 1)))
        return is_one_of(peek(t, 0), "*+?");
    size_t end = 0;
    for (int part = 0; part < 2 && (part == 0 || peek(t, end) == ','); part++) {
        size_t number = 0;
        while (isdigit(peek(t, ++end)))
            number = MIN(number, MAX_REPEAT) * 10 + (peek(t, end) - '0');
        *largest = MAX(*largest, number);
    }
    return peek(t, end) == '}' ? end + 1 : 0;
}

static void translate_repeat(Translator *t, size_t length) {
    /* PCRE2's DFA keeps a state for each count that x+ has reached, but only one for x*. */
    if (peek(t, 0) == '+' && t->atom != NO_ATOM) {
        put(t, 0, (String){t->text + t->atom, t->size - t->atom});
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
    put(t, 0, string_of(is_repeated ? "(?:" : ""));
    put(t, 0, assertion);
    put(t, 0, string_of(is_repeated ? ")" : ""));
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
    t->atom = is_one_of(c, "()|") ? NO_ATOM : atom;
    t->first_is_longest &= !is_one_of(c, "(|");
    t->after_repeat = repeat > 0;
    return OK;
}

Status re2_translate(Arena *arena, String pattern, Pcre2Pattern *result) {
    Translator t = {pattern, .atom = NO_ATOM, .first_is_longest = true};
    TRY(arena_alloc(arena, pattern.size + 1, GROWTH, (void *)&t.text));
    while (t.at < pattern.size)
        TRY(translate_item(&t));
    *result = (Pcre2Pattern){{t.text, t.size}, t.first_is_longest};
    return OK;
}
