/* A number is spelled again as JSON would have it, once under each decimal mark. If that gives two values,
 * the table's mark decides, and without one the cell is refused. */
#include "server/tasks/rows/cell.h"
#include "engine/json/number.h"

#include <ctype.h>
#include <math.h>

enum { LONGEST_NUMBER = 400, THOUSAND_DIGITS = 3 };

typedef struct {
    char text[LONGEST_NUMBER + 32];
} Spelling;

static bool take_prefix(String *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = (String){text->data + size, text->size - size};
    return true;
}

static bool take_suffix(String *text, const char *suffix) {
    size_t size = strlen(suffix);
    if (text->size < size || memcmp(text->data + text->size - size, suffix, size) != 0)
        return false;
    text->size -= size;
    return true;
}

static String take_digits(String *text) {
    String digits = {text->data, 0};
    while (digits.size < text->size && isdigit((unsigned char)text->data[digits.size]))
        digits.size++;
    *text = (String){text->data + digits.size, text->size - digits.size};
    return digits;
}

String text_trim(String text) {
    while (take_prefix(&text, " ") || take_prefix(&text, "\t") || take_prefix(&text, "\u00A0"))
        continue;
    while (take_suffix(&text, " ") || take_suffix(&text, "\t") || take_suffix(&text, "\u00A0"))
        continue;
    return text;
}

static bool is_word(String text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

bool text_is_missing(String text) {
    static const char *const words[] = {"NA", "NaN", "-NaN", "null", "None", "N/A", "#N/A", "<NA>"};
    text = text_trim(text);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (is_word(text, words[i]))
            return true;
    return !text.size;
}

bool text_is_truth(String text) {
    return is_word(text_trim(text), "true") || is_word(text_trim(text), "false");
}

/* Copies the groups of three digits that follow the first group. NULL if one has another length. */
static char *spell_thousands(String *text, const char *mark, char *out) {
    const char *const separators[] = {*mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"};
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        const char *start = out;
        while (take_prefix(text, separators[i])) {
            String group = take_digits(text);
            if (group.size != THOUSAND_DIGITS)
                return NULL;
            out = mempcpy(out, group.data, group.size);
        }
        if (out > start)
            break;
    }
    return out;
}

static char *spell_exponent(String *text, char *out) {
    if (!take_prefix(text, "e") && !take_prefix(text, "E"))
        return out;
    out = stpcpy(out, take_prefix(text, "+") || !take_prefix(text, "-") ? "e" : "e-");
    String digits = take_digits(text);
    return digits.size ? mempcpy(out, digits.data, digits.size) : NULL;
}

/* False if the text, which is trimmed, is no number under that mark. */
static bool spell(String text, const char *mark, Spelling *spelling) {
    char *out = spelling->text;
    if (!text.size || text.size > LONGEST_NUMBER)
        return false;
    if (!take_prefix(&text, "+") && (take_prefix(&text, "-") || take_prefix(&text, "\u2212")))
        *out++ = '-';
    if (is_word(text, "inf") || is_word(text, "infinity"))
        return strncpy(out, "Inf", 16);
    String whole = take_digits(&text);
    bool has_whole = whole.size, may_group = has_whole && whole.size <= THOUSAND_DIGITS && *whole.data != '0';
    while (take_prefix(&whole, "0"))
        continue;
    char *first_end = whole.size ? mempcpy(out, whole.data, whole.size) : stpcpy(out, "0");
    if (!(out = may_group ? spell_thousands(&text, mark, first_end) : first_end))
        return false;
    bool is_grouped = out > first_end;
    String fraction = take_prefix(&text, mark) ? take_digits(&text) : (String){0};
    if (fraction.size)
        out = mempcpy(stpcpy(out, "."), fraction.data, fraction.size);
    if (!is_grouped && !(out = spell_exponent(&text, out)))
        return false;
    memset(out, 0, 16); /* the readers look ahead */
    return !text.size && (has_whole || fraction.size);
}

bool text_is_number(String text) {
    Spelling spelling;
    return spell(text_trim(text), ".", &spelling) || spell(text_trim(text), ",", &spelling);
}

DecimalMark text_shows_mark(String text) {
    Spelling spelling;
    bool point = spell(text_trim(text), ".", &spelling), comma = spell(text_trim(text), ",", &spelling);
    return point == comma ? MARK_UNKNOWN : point ? MARK_POINT : MARK_COMMA;
}

#define MARK_ADVICE "say which with --decimal point or --decimal comma (\"decimal\" in onnxd.json)"

static Status spell_by_table(String text, DecimalMark mark, Spelling *spelling) {
    Spelling other;
    if (text.size > LONGEST_NUMBER)
        return invalid_input("'%.20s...' is not a number of at most %d characters", text.data,
                             LONGEST_NUMBER);
    bool own = spell(text, mark == MARK_COMMA ? "," : ".", spelling);
    if (own && (mark == MARK_POINT || mark == MARK_COMMA))
        return OK;
    if (!spell(text, mark == MARK_COMMA ? "." : ",", &other))
        return own ? OK : invalid_input("'%.*s' is not a number", STRING_ARGS(text));
    if (!own && mark != MARK_UNKNOWN)
        return invalid_input(
            "'%.*s' needs a decimal %s, but the table is read with the other mark: " MARK_ADVICE,
            STRING_ARGS(text), mark == MARK_COMMA ? "point" : "comma");
    if (!own)
        *spelling = other;
    if (strcmp(spelling->text, other.text) == 0 ||
        (mark == MARK_LIKELY_POINT && !memchr(text.data, ',', text.size)))
        return OK;
    return invalid_input("'%.*s' may be %s or %s: " MARK_ADVICE, STRING_ARGS(text), spelling->text,
                         other.text);
}

static bool store_whole(const char *number, onnxd_dtype dtype, void *element) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(dtype);
    uint64_t greatest = dtype == ONNXD_BOOL ? 1 : UINT64_MAX >> (64 - info->bits + info->is_signed);
    Integer whole;
    if (!integer_read(number, &whole) || whole.status != INTEGER_EXACT ||
        whole.magnitude > (!whole.negative   ? greatest
                           : info->is_signed ? greatest + 1
                                             : 0))
        return false;
    uint64_t value = whole.negative ? -whole.magnitude : whole.magnitude;
    memcpy(element, &value, info->size); /* little-endian */
    return true;
}

static Status read_number(const TableCell *cell, DecimalMark mark, onnxd_dtype dtype, void *element) {
    const onnxd_dtype_info *info = onnxd_dtype_describe(dtype);
    bool is_whole = info->is_integer || dtype == ONNXD_BOOL;
    String text = text_trim(cell->text);
    Spelling spelling;
    double value = NAN;
    if (text_is_missing(text)) {
        if (is_whole)
            return invalid_input("the value is missing, and the model's %s input has no way to say so",
                                 info->name);
    } else {
        if (text_is_truth(text))
            text = string_of(is_word(text, "true") ? "1" : "0");
        TRY(spell_by_table(text, cell->kind == CELL_LITERAL ? MARK_POINT : mark, &spelling));
        if (is_whole)
            return store_whole(spelling.text, dtype, element)
                       ? OK
                       : invalid_input("'%.*s' is not %s that fits %s", STRING_ARGS(text),
                                       dtype == ONNXD_BOOL ? "a truth value" : "a whole number", info->name);
        double_read(spelling.text, &value);
    }
    onnxd_convert(ONNXD_DOUBLE, &value, dtype, element, 1);
    return OK;
}

Status cell_read(const TableCell *cell, DecimalMark mark, onnxd_dtype dtype, void *element) {
    const char *text = cell->text.data, *end = text + cell->text.size;
    if (mark == MARK_POINT || mark == MARK_LIKELY_POINT) {
        if (dtype == ONNXD_FLOAT ? float_read(text, element) == end
                                 : dtype == ONNXD_DOUBLE && double_read(text, element) == end)
            return OK;
    }
    if (cell->kind == CELL_NESTED)
        return invalid_input("a cell holds one value, not a list or an object");
    if (dtype != ONNXD_STRING)
        return read_number(cell, mark, dtype, element);
    *(String *)element = cell->kind == CELL_NULL ? string_of("") : cell->text;
    return OK;
}
