#include "engine/text/tokenizer/regex_syntax.h"

#include "engine/text/tokenizer/unicode.h"

#include <ctype.h>
#include <strings.h>

enum { DEEPEST_GROUP = 32, MOST_REPEATS = 1000, KELVIN_SIGN = 0x212a, LONG_S = 0x17f };

typedef struct {
    Arena *arena;
    String text; /* terminated */
    size_t at;
    RegexDialect dialect;
    bool ignores_case;
    int depth;
} RegexParser;

static Status lacking(const char *what) {
    return unsupported("%s is not supported", what);
}

static bool comes(const RegexParser *parser, const char *word) {
    return strncmp(parser->text.data + parser->at, word, strlen(word)) == 0;
}

static bool take(RegexParser *parser, const char *word) {
    return comes(parser, word) && (parser->at += strlen(word));
}

static bool at_end(const RegexParser *parser) {
    return parser->at == parser->text.size;
}

/* Digits in that base, at most `most` of them. -1 if there is none. */
static int32_t take_number(RegexParser *parser, int base, int most) {
    int32_t number = -1;
    for (; most > 0; most--, parser->at++) {
        const int c = (uint8_t)parser->text.data[parser->at];
        if (!(base == 10 ? isdigit(c) : isxdigit(c)))
            break;
        number = MAX(number, 0) * base + (isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
    }
    return number;
}

/* ---- Sets of characters ---- */

bool character_set_has(const CharacterSet *set, int32_t character) {
    bool has = set->kind == SET_INTERSECTION;
    switch (set->kind) {
    case SET_RANGE: has = character >= set->value && character <= set->highest; break;
    case SET_CATEGORIES: has = set->value >> unicode_facts(character)->category & 1; break;
    case SET_SCRIPT: has = unicode_facts(character)->script == set->value; break;
    case SET_FLAG: has = unicode_is(character, set->value); break;
    default:
        for (const CharacterSet *member = set->members; member; member = member->next)
            has = set->kind == SET_UNION ? has || character_set_has(member, character)
                                         : has && character_set_has(member, character);
    }
    return has != set->negated;
}

/* Adds a copy of `model` to the members of `parent`, and gives it if `added` is not NULL. */
static Status add_set(RegexParser *parser, CharacterSet *parent, CharacterSet model, CharacterSet **added) {
    model.next = parent->members;
    TRY(ARENA_COPY(parser->arena, parent->members, &model, 1));
    if (added)
        *added = parent->members;
    return OK;
}

static Status add_exact_range(RegexParser *parser, CharacterSet *parent, int32_t lowest, int32_t highest) {
    return add_set(parser, parent, (CharacterSet){SET_RANGE, false, lowest, highest}, NULL);
}

static Status add_range(RegexParser *parser, CharacterSet *parent, int32_t lowest, int32_t highest) {
    for (int32_t c = lowest; parser->ignores_case && c <= highest; c++) {
        if (c >= 0x80 && (highest > lowest || utf8proc_tolower(c) != c || utf8proc_toupper(c) != c))
            return lacking("ignoring case outside ASCII");
        if (c >= 0x80 || !isalpha(c))
            continue;
        TRY(add_exact_range(parser, parent, c ^ ' ', c ^ ' '));
        const int32_t third = tolower(c) == 'k' ? KELVIN_SIGN : tolower(c) == 's' ? LONG_S : 0;
        if (third)
            TRY(add_exact_range(parser, parent, third, third));
    }
    return add_exact_range(parser, parent, lowest, highest);
}

static CharacterSet categories_named(const char *name) {
    static const char *const long_names[][2] = {{"Letter", "L"},      {"Mark", "M"},   {"Number", "N"},
                                                {"Punctuation", "P"}, {"Symbol", "S"}, {"Separator", "Z"}};
    for (size_t i = 0; i < COUNT_OF(long_names); i++)
        name = strcasecmp(name, long_names[i][0]) == 0 ? long_names[i][1] : name;
    CharacterSet set = {SET_CATEGORIES};
    for (int i = 0; *name && unicode_category_names[i]; i++)
        set.value |= (strncasecmp(name, unicode_category_names[i], strlen(name)) == 0) << i;
    return set;
}

/* Outside brackets, Oniguruma also takes the superscripts and fractions of Latin-1. */
static Status word_characters(RegexParser *parser, bool in_brackets, CharacterSet *set) {
    const bool is_oniguruma = parser->dialect == DIALECT_ONIGURUMA;
    *set = (CharacterSet){SET_UNION};
    for (const char *c = "\xb2\xb3\xb9\xbc\xbd\xbe"; is_oniguruma && !in_brackets && *c; c++)
        TRY(add_exact_range(parser, set, (uint8_t)*c, (uint8_t)*c));
    return add_set(parser, set, (CharacterSet){SET_FLAG, .value = is_oniguruma ? IS_ONIGURUMA_WORD : IS_WORD},
                   NULL);
}

static Status read_property(RegexParser *parser, CharacterSet *set) {
    if (parser->ignores_case)
        return lacking("\\p while ignoring case");
    if (!take(parser, "{"))
        return lacking("\\p without braces");
    const bool negated = take(parser, "^");
    const String spelled = {parser->text.data + parser->at, strcspn(parser->text.data + parser->at, "}")};
    const char *name;
    TRY(arena_text(parser->arena, spelled, &name));
    parser->at += spelled.size;
    *set = categories_named(name);
    for (int i = 1; unicode_script_names[i]; i++)
        if (strcasecmp(name, unicode_script_names[i]) == 0)
            *set = (CharacterSet){SET_SCRIPT, .value = i};
    if (parser->dialect == DIALECT_OWN)
        *set = (CharacterSet){SET_FLAG, .value = strcmp(name, "numeric") == 0       ? IS_NUMERIC
                                                 : strcmp(name, "punctuation") == 0 ? IS_PUNCTUATION
                                                                                    : IS_OLD_PUNCTUATION};
    set->negated = negated;
    return set->value && take(parser, "}") ? OK
                                           : unsupported("the property \\p{%.100s} is not supported", name);
}

/* After a backslash, adds the class that comes next, such as \s, if one does. */
static Status read_class_escape(RegexParser *parser, CharacterSet *parent, bool in_brackets,
                                bool *was_class) {
    const int letter = (uint8_t)parser->text.data[parser->at];
    *was_class = letter && strchr("sSdDwWhHpP", letter);
    if (!*was_class)
        return OK;
    parser->at++;
    CharacterSet set = {SET_UNION};
    switch (tolower(letter)) {
    case 's': set = (CharacterSet){SET_FLAG, .value = IS_SPACE}; break;
    case 'd': set = categories_named("Nd"); break;
    case 'w': TRY(word_characters(parser, in_brackets, &set)); break;
    case 'p': TRY(read_property(parser, &set)); break;
    default:
        for (const char *range = "09afAF"; *range; range += 2)
            TRY(add_exact_range(parser, &set, range[0], range[1]));
    }
    set.negated ^= isupper(letter) != 0;
    return add_set(parser, parent, set, NULL);
}

static Status read_character(RegexParser *parser, bool is_escaped, int32_t *character) {
    static const char letters[] = "tnrfvae", controls[] = "\t\n\r\f\v\a\033";
    if (at_end(parser))
        return invalid_model("it ends too early");
    const int32_t c = *character = utf8_take(parser->text, &parser->at);
    if (!is_escaped || c >= 0x80 ||
        !(isalnum(c) || (parser->dialect == DIALECT_FANCY && (c == '<' || c == '>'))))
        return OK;
    if (strchr(letters, c)) {
        *character = (uint8_t)controls[strchr(letters, c) - letters];
        return OK;
    }
    if (c != 'x' && c != 'u')
        return unsupported("the escape \\%c is not supported", c);
    const bool has_braces = take(parser, "{");
    *character = take_number(parser, 16, has_braces ? 7 : c == 'x' ? 2 : 4);
    if (*character < 0 || *character >= CHARACTER_END || (has_braces && !take(parser, "}")))
        return invalid_model("\\%c needs the number of a character", c);
    const bool is_byte =
        c == 'x' && !has_braces && *character >= 0x80 && parser->dialect == DIALECT_ONIGURUMA;
    return is_byte ? lacking("a byte outside ASCII") : OK;
}

/* A character or an escape, and in brackets also a range. */
static Status read_member(RegexParser *parser, CharacterSet *parent, bool in_brackets) {
    const bool is_escaped = take(parser, "\\");
    bool was_class = false;
    if (is_escaped)
        TRY(read_class_escape(parser, parent, in_brackets, &was_class));
    if (was_class)
        return OK;
    int32_t lowest = 0;
    TRY(read_character(parser, is_escaped, &lowest));
    int32_t highest = lowest;
    if (in_brackets && !comes(parser, "-]") && !comes(parser, "-[") && !comes(parser, "-&&") &&
        take(parser, "-"))
        TRY(read_character(parser, take(parser, "\\"), &highest));
    return highest < lowest ? invalid_model("a range runs backwards")
                            : add_range(parser, parent, lowest, highest);
}

static Status descend(RegexParser *parser) {
    return ++parser->depth > DEEPEST_GROUP ? too_large("it nests more than %d deep", DEEPEST_GROUP) : OK;
}

/* After the opening bracket. */
static Status read_brackets(RegexParser *parser, CharacterSet *parent) {
    CharacterSet *whole, *part;
    TRY(descend(parser));
    TRY(add_set(parser, parent, (CharacterSet){SET_INTERSECTION, take(parser, "^")}, &whole));
    TRY(add_set(parser, whole, (CharacterSet){SET_UNION}, &part));
    do {
        if (comes(parser, "[:"))
            return lacking("a POSIX class");
        if (parser->dialect == DIALECT_FANCY && (comes(parser, "--") || comes(parser, "~~")))
            return lacking("a difference of classes");
        TRY(take(parser, "&&")  ? add_set(parser, whole, (CharacterSet){SET_UNION}, &part)
            : take(parser, "[") ? read_brackets(parser, part)
                                : read_member(parser, part, true));
    } while (!take(parser, "]"));
    parser->depth--;
    return OK;
}

/* ---- Terms ---- */

/* As add_set. */
static Status add_term(RegexParser *parser, RegexTerm *parent, RegexTerm model, RegexTerm **added) {
    model.previous = parent->last_part;
    TRY(ARENA_COPY(parser->arena, parent->last_part, &model, 1));
    if (added)
        *added = parent->last_part;
    return OK;
}

static Status add_with_set(RegexParser *parser, RegexTerm *parent, RegexTerm model, CharacterSet set) {
    TRY(ARENA_COPY(parser->arena, model.set, &set, 1));
    return add_term(parser, parent, model, NULL);
}

static Status add_word_boundary(RegexParser *parser, RegexTerm *parent, bool negated) {
    RegexTerm *choice, *both;
    CharacterSet word;
    TRY(word_characters(parser, false, &word));
    TRY(add_term(parser, parent, (RegexTerm){TERM_CHOICE}, &choice));
    for (int side = 0; side < 2; side++) {
        TRY(add_term(parser, choice, (RegexTerm){TERM_SEQUENCE}, &both));
        TRY(add_with_set(parser, both, (RegexTerm){TERM_BEHIND, .negated = side}, word));
        TRY(add_with_set(parser, both, (RegexTerm){TERM_AHEAD, .negated = side == negated}, word));
    }
    return OK;
}

/* Turns a term that reads one character into one that only looks at it. */
static Status make_look(RegexTerm *term, bool is_behind, bool negated) {
    if (term->kind == TERM_CHARACTER)
        term->kind = is_behind ? TERM_BEHIND : TERM_AHEAD;
    if (term->set) {
        term->negated ^= negated;
        return OK;
    }
    if (term->kind != TERM_CHOICE &&
        (term->kind != TERM_SEQUENCE || !term->last_part || term->last_part->previous))
        return lacking("looking ahead or behind by more than one character");
    if (negated)
        term->kind = TERM_SEQUENCE;
    for (RegexTerm *part = term->last_part; part; part = part->previous)
        TRY(make_look(part, is_behind, negated));
    return OK;
}

static Status read_choice(RegexParser *parser, RegexTerm *parent);

/* After the opening parenthesis. */
static Status read_group(RegexParser *parser, RegexTerm *parent) {
    const bool ignored_case = parser->ignores_case;
    const bool is_behind = comes(parser, "?<"), negated = take(parser, "?!") || take(parser, "?<!");
    const bool is_look = negated || take(parser, "?=") || take(parser, "?<=");
    if (!is_look && comes(parser, "?")) {
        if (take(parser, "?i:"))
            parser->ignores_case = true;
        else if (take(parser, "?-i:"))
            parser->ignores_case = false;
        else if (!take(parser, "?:"))
            return unsupported("the group (%.2s is not supported", parser->text.data + parser->at);
    }
    TRY(descend(parser));
    TRY(read_choice(parser, parent));
    parser->depth--;
    parser->ignores_case = ignored_case;
    if (!take(parser, ")"))
        return invalid_model("a ) is missing");
    return is_look ? make_look(parent->last_part, is_behind, negated) : OK;
}

static Status read_atom(RegexParser *parser, RegexTerm *parent) {
    const CharacterSet any = {SET_UNION, true}, in_line = {SET_RANGE, true, '\n', '\n'};
    const CharacterSet unanchored = parser->dialect == DIALECT_ONIGURUMA ? in_line : any;
    const RegexTerm start = {TERM_BEHIND, .negated = true}, end = {TERM_AHEAD, .negated = true};
    if (take(parser, "("))
        return read_group(parser, parent);
    if (take(parser, "^"))
        return add_with_set(parser, parent, start, unanchored);
    if (take(parser, "$"))
        return add_with_set(parser, parent, end, unanchored);
    if (take(parser, "\\A"))
        return add_with_set(parser, parent, start, any);
    if (take(parser, "\\z"))
        return add_with_set(parser, parent, end, any);
    if (take(parser, "\\b"))
        return add_word_boundary(parser, parent, false);
    if (take(parser, "\\B"))
        return add_word_boundary(parser, parent, true);
    if (take(parser, "."))
        return add_with_set(parser, parent, (RegexTerm){TERM_CHARACTER}, in_line);
    if (comes(parser, "*") || comes(parser, "+") || comes(parser, "?"))
        return invalid_model("there is nothing to repeat at byte %zu", parser->at);
    CharacterSet set = {SET_UNION};
    TRY(take(parser, "[") ? read_brackets(parser, &set) : read_member(parser, &set, false));
    return add_with_set(parser, parent, (RegexTerm){TERM_CHARACTER}, set);
}

/* Braces that hold no counts are ordinary characters. */
static bool take_counts(RegexParser *parser, RegexTerm *repeat) {
    const size_t start = parser->at;
    if (!take(parser, "{"))
        return false;
    const int least = take_number(parser, 10, 9);
    const bool is_exact = !take(parser, ",");
    repeat->least = MAX(least, 0);
    repeat->most = is_exact ? least : take_number(parser, 10, 9);
    if (MAX(least, repeat->most) < 0 || !take(parser, "}")) {
        parser->at = start;
        return false;
    }
    /* To Oniguruma, the last sign of {n}? and of {n,m}+ is a second repeat. */
    const bool is_oniguruma = parser->dialect == DIALECT_ONIGURUMA;
    repeat->manner = !(is_oniguruma && is_exact) && take(parser, "?") ? REPEAT_LAZY
                     : !is_oniguruma && take(parser, "+")             ? REPEAT_POSSESSIVE
                                                                      : REPEAT_GREEDY;
    return true;
}

static bool take_repeat(RegexParser *parser, RegexTerm *repeat) {
    *repeat =
        (RegexTerm){TERM_REPEAT, .least = comes(parser, "+"), .most = comes(parser, "?") ? 1 : UNBOUNDED};
    if (!take(parser, "*") && !take(parser, "+") && !take(parser, "?"))
        return take_counts(parser, repeat);
    repeat->manner = take(parser, "?") ? REPEAT_LAZY : take(parser, "+") ? REPEAT_POSSESSIVE : REPEAT_GREEDY;
    return true;
}

static bool may_be_empty(const RegexTerm *term) {
    if (term->set)
        return term->kind != TERM_CHARACTER;
    bool all = true, any = false;
    for (const RegexTerm *part = term->last_part; part; part = part->previous) {
        const bool is_empty = may_be_empty(part);
        all &= is_empty;
        any |= is_empty;
    }
    return term->kind == TERM_CHOICE ? any : all || (term->kind == TERM_REPEAT && term->least == 0);
}

/* Wraps the last part of `parent` in each repeat that follows. */
static Status read_repeats(RegexParser *parser, RegexTerm *parent) {
    const int depth = parser->depth;
    for (RegexTerm repeat; take_repeat(parser, &repeat);) {
        TRY(descend(parser));
        RegexTerm *body = repeat.last_part = parent->last_part;
        if (MAX(repeat.least, repeat.most) > MOST_REPEATS ||
            (repeat.most != UNBOUNDED && repeat.most < repeat.least))
            return invalid_model("the counts of a repeat must be in order, and at most %d", MOST_REPEATS);
        if (repeat.manner == REPEAT_POSSESSIVE && body->kind != TERM_CHARACTER)
            return lacking("a possessive repeat of a group");
        if (repeat.most != 1 && may_be_empty(body)) /* engines disagree on when it stops */
            return lacking("repeating what may be empty");
        parent->last_part = body->previous;
        body->previous = NULL;
        TRY(add_term(parser, parent, repeat, NULL));
    }
    parser->depth = depth;
    return OK;
}

static Status read_choice(RegexParser *parser, RegexTerm *parent) {
    RegexTerm *choice, *sequence;
    TRY(add_term(parser, parent, (RegexTerm){TERM_CHOICE}, &choice));
    parser->ignores_case |= take(parser, "(?i)");
    do {
        TRY(add_term(parser, choice, (RegexTerm){TERM_SEQUENCE}, &sequence));
        while (!at_end(parser) && !comes(parser, "|") && !comes(parser, ")")) {
            TRY(read_atom(parser, sequence));
            TRY(read_repeats(parser, sequence));
        }
    } while (take(parser, "|"));
    return OK;
}

Status regex_parse(Arena *arena, String pattern, RegexDialect dialect, RegexTerm **term) {
    RegexParser parser = {arena, pattern, .dialect = dialect};
    RegexTerm whole = {TERM_SEQUENCE};
    TRY(arena_text(arena, pattern, &parser.text.data));
    TRY(read_choice(&parser, &whole));
    *term = whole.last_part;
    return at_end(&parser) ? OK : invalid_model("a ( is missing");
}
