/* The builtins that work on text. A filter prints its subject first; a method needs a string. */
#include "engine/text/template/builtins.h"

#include <utf8proc.h>

enum { AT_START = 1, AT_END = 2 };
enum { TO_LOWER, TO_UPPER, TO_CAPITAL, TO_TITLE };

static MarkedText need_text(TemplateWork *work, const BuiltinCall *call, PyValue value) {
    if (value.kind == PY_STR)
        return value.text;
    py_refuse(work, call->builtin->name, value);
    return NO_TEXT;
}

static MarkedText subject_text(TemplateWork *work, const BuiltinCall *call) {
    return call->builtin->use == AS_FILTER ? py_text(work, call->subject)
                                           : need_text(work, call, call->subject);
}

/* A count, where none or a negative one means all. */
static uint64_t count_argument(TemplateWork *work, const BuiltinCall *call, int index) {
    const PyValue count = call->arguments[index];
    if (count.kind != PY_NONE && !py_is_int(count))
        py_refuse(work, call->builtin->name, count);
    return py_is_int(count) && count.integer >= 0 ? (uint64_t)count.integer : UINT64_MAX;
}

/* Whether the character at *at, which moves past it, is among `set`, or white space if that is NULL. */
static bool skips(TemplateWork *work, MarkedText text, size_t *at, const MarkedText *set) {
    const size_t start = *at;
    const int32_t code = marked_next(text, at);
    return set ? marked_find(work, *set, 0, marked_part(text, start, *at)) != SIZE_MAX : py_is_space(code);
}

static MarkedText stripped(TemplateWork *work, MarkedText text, int sides, const MarkedText *set) {
    size_t start = 0, end = text.size;
    for (size_t at = 0; (sides & AT_START) && at < end && skips(work, text, &at, set);)
        start = at;
    while ((sides & AT_END) && end > start && skips(work, text, &(size_t){marked_previous(text, end)}, set))
        end = marked_previous(text, end);
    work_spend(work, (text.size - (end - start)) / 4);
    return marked_part(text, start, end);
}

static PyValue strip(TemplateWork *work, const BuiltinCall *call) {
    const bool has_set = call->arguments[0].kind != PY_NONE;
    const MarkedText set = has_set ? need_text(work, call, call->arguments[0]) : NO_TEXT;
    return py_str(stripped(work, subject_text(work, call), call->builtin->variant, has_set ? &set : NULL));
}

static bool is_cased(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static MarkedText recased(TemplateWork *work, MarkedText text, int mode) {
    enum { SHARP_S = 0xDF, DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    MarkedText out = NO_TEXT;
    bool in_word = false;
    for (size_t at = 0; at < text.size && !work->error;) {
        const bool raises = mode == TO_UPPER || (mode == TO_CAPITAL && !at) || (mode == TO_TITLE && !in_word);
        const bool foreign = marked_is_foreign(text, at);
        const int32_t code = marked_next(text, &at);
        int32_t changed = (!raises            ? utf8proc_tolower
                           : mode == TO_UPPER ? utf8proc_toupper
                                              : utf8proc_totitle)(code);
        if (code == (raises ? SHARP_S : DOTTED_I)) {
            marked_append_code(work, &out, raises ? 'S' : 'i', foreign);
            changed = !raises ? DOT_ABOVE : mode == TO_UPPER ? 'S' : 's';
        } else if (!raises && code == SIGMA && in_word &&
                   (at == text.size || !is_cased(marked_next(text, &(size_t){at})))) {
            changed = FINAL_SIGMA;
        }
        marked_append_code(work, &out, changed, foreign);
        in_word = is_cased(code);
    }
    return out;
}

MarkedText marked_lower(TemplateWork *work, MarkedText text) {
    return recased(work, text, TO_LOWER);
}

static PyValue recase(TemplateWork *work, const BuiltinCall *call) {
    return py_str(recased(work, subject_text(work, call), call->builtin->variant));
}

static PyValue has_affix(TemplateWork *work, const BuiltinCall *call) {
    const MarkedText text = subject_text(work, call);
    PyValue wanted = call->arguments[0];
    const PyList choices = wanted.kind == PY_TUPLE ? *wanted.list : (PyList){&wanted, 1};
    for (size_t i = 0; i < choices.count; i++) {
        const MarkedText affix = need_text(work, call, choices.items[i]);
        if (!work_scan(work, affix.size) || affix.size > text.size)
            continue;
        const size_t start = call->builtin->variant == AT_START ? 0 : text.size - affix.size;
        if (memcmp(text.data + start, affix.data, affix.size) == 0)
            return py_bool(true);
    }
    return py_bool(false);
}

static void split_at_spaces(TemplateWork *work, MarkedText text, uint64_t cuts, PyValue parts) {
    work_spend(work, text.size / 4);
    while ((text = stripped(work, text, AT_START, NULL)).size && !work->error) {
        size_t end = cuts-- ? 0 : text.size;
        for (size_t at = end; at < text.size && !skips(work, text, &at, NULL);)
            end = at;
        py_push(work, parts, py_str(marked_part(text, 0, end)));
        text = marked_part(text, end, text.size);
    }
}

static PyValue split(TemplateWork *work, const BuiltinCall *call) {
    const MarkedText text = subject_text(work, call);
    const PyValue parts = py_list(work, PY_LIST);
    uint64_t cuts = count_argument(work, call, 1);
    if (call->arguments[0].kind == PY_NONE) {
        split_at_spaces(work, text, cuts, parts);
        return parts;
    }
    const MarkedText separator = need_text(work, call, call->arguments[0]);
    if (!separator.size)
        return work_fail(work, "split needs a separator that is not empty");
    size_t start = 0;
    for (size_t at; cuts-- && (at = marked_find(work, text, start, separator)) != SIZE_MAX;
         start = at + separator.size)
        py_push(work, parts, py_str(marked_part(text, start, at)));
    py_push(work, parts, py_str(marked_part(text, start, text.size)));
    return parts;
}

static PyValue replace(TemplateWork *work, const BuiltinCall *call) {
    const bool prints = call->builtin->use == AS_FILTER;
    const MarkedText text = subject_text(work, call);
    const MarkedText old =
        prints ? py_text(work, call->arguments[0]) : need_text(work, call, call->arguments[0]);
    const MarkedText new =
        prints ? py_text(work, call->arguments[1]) : need_text(work, call, call->arguments[1]);
    MarkedText out = NO_TEXT;
    size_t written = 0, from = 0;
    for (uint64_t left = count_argument(work, call, 2); left && from <= text.size && work_spend(work, 1);
         left--) {
        const size_t at = marked_find(work, text, from, old);
        if (at == SIZE_MAX)
            break;
        marked_append(work, &out, marked_part(text, written, at));
        marked_append(work, &out, new);
        from = written = at + old.size;
        if (!old.size)
            from = utf8_next(marked_string(text), from);
    }
    marked_append(work, &out, marked_part(text, written, text.size));
    return py_str(out);
}

static PyValue find(TemplateWork *work, const BuiltinCall *call) {
    const MarkedText text = subject_text(work, call);
    const size_t at = marked_find(work, text, 0, need_text(work, call, call->arguments[0]));
    return py_int(at == SIZE_MAX ? -1 : (int64_t)py_length(work, py_str(marked_part(text, 0, at))));
}

static PyValue join_strings(TemplateWork *work, const BuiltinCall *call) {
    const MarkedText separator = subject_text(work, call);
    const PyList all = py_iterate(work, call->arguments[0]);
    MarkedText out = NO_TEXT;
    for (size_t i = 0; i < all.count && work_spend(work, 1); i++) {
        marked_append(work, &out, i ? separator : NO_TEXT);
        marked_append(work, &out, need_text(work, call, all.items[i]));
    }
    return py_str(out);
}

static PyValue to_string(TemplateWork *work, const BuiltinCall *call) {
    return (PyValue){PY_STR, call->builtin->variant || call->subject.is_markup,
                     .text = subject_text(work, call)};
}

static MarkedText indentation(TemplateWork *work, const BuiltinCall *call, PyValue width) {
    const PyValue space = py_str((MarkedText){" ", 1});
    return need_text(work, call, py_is_int(width) ? py_operate(work, PY_MULTIPLY, space, width) : width);
}

static PyValue to_json(TemplateWork *work, const BuiltinCall *call) {
    const PyValue indent = call->arguments[1], separators = call->arguments[2];
    const bool is_indented = indent.kind != PY_NONE;
    PyNotation notation = {true,
                           py_truth(call->arguments[0]),
                           py_truth(call->arguments[3]),
                           is_indented,
                           is_indented ? indentation(work, call, indent) : NO_TEXT,
                           {", ", is_indented ? 1 : 2},
                           {": ", 2}};
    if (separators.kind != PY_NONE) {
        notation.comma = need_text(work, call, py_item(work, separators, py_int(0)));
        notation.colon = need_text(work, call, py_item(work, separators, py_int(1)));
    }
    MarkedText out = NO_TEXT;
    py_write(work, &out, call->subject, &notation);
    return py_str(out);
}

static PyValue raise_exception(TemplateWork *work, const BuiltinCall *call) {
    MarkedText message = py_text(work, call->arguments[0]);
    if (message.size > 400)
        message.size = marked_previous(message, 400);
    work_check(work, invalid_input("the chat template refuses: %.*s", (int)message.size, message.data));
    return PY_NOTHING;
}

static PyValue strftime_now(TemplateWork *work, const BuiltinCall *call) {
    enum { LONGEST_FORMAT = 128, LONGEST_TIME = 2048 };
    const MarkedText format = need_text(work, call, call->arguments[0]);
    char pattern[LONGEST_FORMAT + 1] = {0}, *text = work_alloc(work, LONGEST_TIME);
    struct tm now;
    if (!text || format.size > LONGEST_FORMAT || !localtime_r(&work->input.now, &now))
        return work_fail(work, "strftime_now takes a format of at most %d bytes", LONGEST_FORMAT);
    bool foreign = false;
    for (size_t i = 0; i < format.size; i++) {
        pattern[i] = format.data[i];
        foreign |= marked_is_foreign(format, i);
    }
    now.tm_isdst = -1; /* Python's time has no zone */
    now.tm_zone = "";
    const String written = {text, strftime(text, LONGEST_TIME, pattern, &now)};
    return py_str((MarkedText){text, utf8_valid_prefix(written), NULL, foreign});
}

const TemplateBuiltin TEMPLATE_STRING_BUILTINS[] = {
    {"trim", AS_FILTER, strip, AT_START | AT_END, {"chars"}},
    {"strip", AS_METHOD, strip, AT_START | AT_END, {"chars"}},
    {"lstrip", AS_METHOD, strip, AT_START, {"chars"}},
    {"rstrip", AS_METHOD, strip, AT_END, {"chars"}},
    {"lower", AS_FILTER, recase, TO_LOWER},
    {"lower", AS_METHOD, recase, TO_LOWER},
    {"upper", AS_FILTER, recase, TO_UPPER},
    {"upper", AS_METHOD, recase, TO_UPPER},
    {"capitalize", AS_FILTER, recase, TO_CAPITAL},
    {"capitalize", AS_METHOD, recase, TO_CAPITAL},
    {"title", AS_METHOD, recase, TO_TITLE},
    {"startswith", AS_METHOD, has_affix, AT_START, {"prefix"}},
    {"endswith", AS_METHOD, has_affix, AT_END, {"suffix"}},
    {"split", AS_METHOD, split, 0, {"sep", "maxsplit"}},
    {"replace", AS_FILTER, replace, 0, {"old", "new", "count"}},
    {"replace", AS_METHOD, replace, 0, {"old", "new", "count"}},
    {"find", AS_METHOD, find, 0, {"sub"}},
    {"join", AS_METHOD, join_strings, 0, {"iterable"}},
    {"string", AS_FILTER, to_string, false},
    {"safe", AS_FILTER, to_string, true},
    {"tojson", AS_FILTER, to_json, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"raise_exception", AS_FUNCTION, raise_exception, 0, {"message"}},
    {"strftime_now", AS_FUNCTION, strftime_now, 0, {"format"}},
    {0},
};
