/* Values as Python's str, repr and json.dumps write them. The escape of a foreign character is foreign. */
#include "engine/json/number.h"
#include "engine/text/template/value.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

/* Python differs from double_write in its names, and in that an exponent has a sign and two digits. */
static void write_float(TemplateWork *work, MarkedText *out, double value, bool is_json) {
    char text[NUMBER_ROOM + 1];
    *double_write(text, value) = '\0';
    char *exponent = strchr(text, 'e');
    if (exponent)
        snprintf(exponent, sizeof "e+308", "e%+03d", (int)strtol(exponent + 1, NULL, 10));
    const char *name = isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
    marked_append_own(work, out, is_json || isfinite(value) ? text : name);
}

static bool is_printable(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

enum { ESCAPE_ROOM = 24 };

/* Returns false if the character stands for itself. */
static bool find_escape(int32_t code, char quote, const PyNotation *notation, char escape[ESCAPE_ROOM]) {
    static const char controls[] = "\b\f\n\r\t", letters[] = "bfnrt";
    const char *control =
        code > 0 && code < ' ' ? strchr(controls + (notation->is_json ? 0 : 2), code) : NULL;
    if (control || code == quote || code == '\\')
        return snprintf(escape, ESCAPE_ROOM, "\\%c", control ? letters[control - controls] : code);
    if (!notation->is_json)
        return !is_printable(code) && snprintf(escape, ESCAPE_ROOM,
                                               code < 0x100     ? "\\x%02x"
                                               : code < 0x10000 ? "\\u%04x"
                                                                : "\\U%08x",
                                               code);
    if (code >= ' ' && (code < 0x7F || !notation->ensure_ascii))
        return false;
    if (code < 0x10000)
        return snprintf(escape, ESCAPE_ROOM, "\\u%04x", code);
    return snprintf(escape, ESCAPE_ROOM, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

static void write_quoted(TemplateWork *work, MarkedText *out, MarkedText text, const PyNotation *notation) {
    const bool is_double =
        notation->is_json || (memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size));
    const char quote = is_double ? '"' : '\'';
    marked_append_code(work, out, quote, false);
    size_t written = 0;
    for (size_t at = 0; at < text.size && !work->error;) {
        const size_t start = at;
        char escape[ESCAPE_ROOM];
        if (!find_escape(marked_next(text, &at), quote, notation, escape))
            continue;
        marked_append(work, out, marked_part(text, written, start));
        marked_append(work, out, (MarkedText){escape, strlen(escape), NULL, marked_is_foreign(text, start)});
        written = at;
    }
    marked_append(work, out, marked_part(text, written, text.size));
    marked_append_code(work, out, quote, false);
}

static void write_value(TemplateWork *work, MarkedText *out, PyValue value, const PyNotation *notation,
                        int level);

static void write_break(TemplateWork *work, MarkedText *out, const PyNotation *notation, int level) {
    if (!notation->is_indented)
        return;
    marked_append_own(work, out, "\n");
    for (int i = 0; i < level; i++)
        marked_append(work, out, notation->indent);
}

static void write_member(TemplateWork *work, MarkedText *out, PyMember member, const PyNotation *notation,
                         int level) {
    const bool needs_quotes = notation->is_json && member.key.kind != PY_STR;
    if (needs_quotes && member.key.kind > PY_STR)
        py_refuse(work, "a JSON key", member.key);
    marked_append_own(work, out, needs_quotes ? "\"" : "");
    write_value(work, out, member.key, notation, level);
    marked_append_own(work, out, needs_quotes ? "\"" : "");
    marked_append(work, out, notation->colon);
    write_value(work, out, member.value, notation, level);
}

static PyValue sorted_by_key(TemplateWork *work, const PyDict *dict) {
    const PyValue pairs = py_list(work, PY_LIST), sorted = py_dict(work, PY_DICT);
    for (size_t i = 0; i < dict->count; i++)
        py_push(work, pairs, py_pair(work, dict->members[i]->key, dict->members[i]->value));
    const PyList all = py_iterate(work, pairs);
    py_sort_pairs(work, all, false);
    for (size_t i = 0; i < all.count; i++)
        py_put(work, sorted, all.items[i].list->items[0], all.items[i].list->items[1]);
    return sorted;
}

static void write_container(TemplateWork *work, MarkedText *out, PyValue value, const PyNotation *notation,
                            int level) {
    const bool is_dict = value.kind == PY_DICT, is_tuple = value.kind == PY_TUPLE && !notation->is_json;
    if (is_dict && notation->sort_keys)
        value = sorted_by_key(work, value.dict);
    const size_t count = py_length(work, value);
    marked_append_own(work, out, is_dict ? "{" : is_tuple ? "(" : "[");
    for (size_t i = 0; i < count && !work->error; i++) {
        marked_append(work, out, i ? notation->comma : NO_TEXT);
        write_break(work, out, notation, level + 1);
        if (is_dict)
            write_member(work, out, *value.dict->members[i], notation, level + 1);
        else
            write_value(work, out, value.list->items[i], notation, level + 1);
    }
    if (count)
        write_break(work, out, notation, level);
    marked_append_own(work, out, is_dict ? "}" : !is_tuple ? "]" : count == 1 ? ",)" : ")");
}

static void write_value(TemplateWork *work, MarkedText *out, PyValue value, const PyNotation *notation,
                        int level) {
    static const char *const truths[2][2] = {{"False", "True"}, {"false", "true"}};
    char digits[NUMBER_ROOM + 1];
    if (!work_descend(work))
        return;
    switch (value.kind) {
    case PY_NONE: marked_append_own(work, out, notation->is_json ? "null" : "None"); break;
    case PY_BOOL: marked_append_own(work, out, truths[notation->is_json][value.integer]); break;
    case PY_INT:
        *signed_write(digits, value.integer) = '\0';
        marked_append_own(work, out, digits);
        break;
    case PY_FLOAT: write_float(work, out, value.real, notation->is_json); break;
    case PY_STR: write_quoted(work, out, value.text, notation); break;
    case PY_LIST:
    case PY_TUPLE:
    case PY_DICT: write_container(work, out, value, notation, level); break;
    default:
        if (value.kind == PY_UNDEFINED && !notation->is_json)
            marked_append_own(work, out, "Undefined");
        else
            py_refuse(work, notation->is_json ? "tojson" : "printing", value);
    }
    work->depth--;
}

void py_write(TemplateWork *work, MarkedText *out, PyValue value, const PyNotation *notation) {
    write_value(work, out, value, notation, 0);
}

MarkedText py_text(TemplateWork *work, PyValue value) {
    static const PyNotation repr = {.comma = {", ", 2}, .colon = {": ", 2}};
    MarkedText text = value.kind == PY_STR ? value.text : NO_TEXT;
    if (value.kind != PY_STR && value.kind != PY_UNDEFINED)
        py_write(work, &text, value, &repr);
    return text;
}
