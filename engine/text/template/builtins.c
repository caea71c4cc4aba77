/* The tests, and the builtins that work on numbers, lists and mappings. */
#include "engine/text/template/builtins.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { LONGEST_RANGE = 100000 }; /* as in Jinja's sandbox */
enum { WITH_KEYS = 1, WITH_VALUES = 2 };
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

#define KIND(name) (1 << PY_##name)
#define SIZED (KIND(UNDEFINED) | KIND(STR) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT))

static PyValue is_kind(TemplateWork *work, const BuiltinCall *call) {
    (void)work;
    return py_bool(call->builtin->variant >> call->subject.kind & 1);
}

static PyValue is_truth(TemplateWork *work, const BuiltinCall *call) {
    (void)work;
    return py_bool(call->subject.kind == PY_BOOL && call->subject.integer == call->builtin->variant);
}

static PyValue is_same(TemplateWork *work, const BuiltinCall *call) {
    const PyValue a = call->subject, b = call->arguments[0];
    return py_bool(a.kind == b.kind && (a.kind > PY_STR ? a.list == b.list : py_equal(work, a, b)));
}

static PyValue compares(TemplateWork *work, const BuiltinCall *call) {
    return py_operate(work, call->builtin->variant, call->subject, call->arguments[0]);
}

static PyValue has_remainder(TemplateWork *work, const BuiltinCall *call) {
    const PyValue rest =
        py_operate(work, PY_MODULO, call->subject, call->given ? call->arguments[0] : py_int(2));
    return py_bool(py_equal(work, rest, py_int(call->builtin->variant)));
}

static PyValue length(TemplateWork *work, const BuiltinCall *call) {
    return py_int(py_length(work, call->subject));
}

static PyValue or_default(TemplateWork *work, const BuiltinCall *call) {
    (void)work;
    if (py_truth(call->arguments[1]) ? py_truth(call->subject) : call->subject.kind != PY_UNDEFINED)
        return call->subject;
    return call->given & 1 ? call->arguments[0] : py_str(NO_TEXT);
}

static PyValue read_number(TemplateWork *work, MarkedText text) {
    char *copy = work_alloc(work, text.size + 1);
    if (!copy)
        return PY_NOTHING;
    memcpy(copy, text.data, text.size);
    char *end;
    const double real = strtod(copy, &end);
    /* Python reads neither hexadecimal nor a NaN's payload. */
    if (end == copy || end + strspn(end, " \t\r\n") != copy + text.size || strpbrk(copy, "xX("))
        return PY_NOTHING;
    const char *stop = end;
    errno = 0;
    const int64_t whole = strtoll(copy, &end, 10);
    return end == stop && !errno ? py_int(whole) : py_float(real);
}

static PyValue to_number(TemplateWork *work, const BuiltinCall *call) {
    const bool is_whole = call->builtin->variant == PY_INT;
    if (call->subject.kind == PY_UNDEFINED)
        return py_refuse(work, call->builtin->name, call->subject);
    const PyValue number =
        call->subject.kind == PY_STR ? read_number(work, call->subject.text) : call->subject;
    if (!py_is_number(number) || (is_whole && isnan(py_real(number))))
        return call->given ? call->arguments[0] : is_whole ? py_int(0) : py_float(0);
    if (!is_whole || py_is_int(number))
        return is_whole ? py_int(number.integer) : py_float(py_real(number));
    return fabs(number.real) < 0x1p63 ? py_int((int64_t)number.real)
                                      : work_fail(work, "an integer exceeds 64 bits");
}

static PyValue to_list(TemplateWork *work, const BuiltinCall *call) {
    const PyList all = py_iterate(work, call->subject);
    const bool reverses = call->builtin->variant;
    const PyValue result = py_list(work, reverses ? PY_GENERATOR : PY_LIST);
    for (size_t i = 0; i < all.count; i++)
        py_push(work, result, all.items[reverses ? all.count - 1 - i : i]);
    return result;
}

static PyValue reverse(TemplateWork *work, const BuiltinCall *call) {
    const PyValue none = {PY_NONE};
    return call->subject.kind == PY_STR ? py_slice(work, call->subject, none, none, py_int(-1))
                                        : to_list(work, call);
}

static PyValue end_item(TemplateWork *work, const BuiltinCall *call) {
    const PyList all = py_iterate(work, call->subject);
    return all.count ? all.items[call->builtin->variant ? all.count - 1 : 0] : PY_NOTHING;
}

static PyValue members_of(TemplateWork *work, const BuiltinCall *call, PyKind kind, int parts) {
    if (call->subject.kind != PY_DICT)
        return py_refuse(work, call->builtin->name, call->subject);
    const PyValue result = py_list(work, kind);
    for (size_t i = 0; i < call->subject.dict->count; i++) {
        const PyMember *member = call->subject.dict->members[i];
        py_push(work, result,
                parts == WITH_KEYS     ? member->key
                : parts == WITH_VALUES ? member->value
                                       : py_pair(work, member->key, member->value));
    }
    return result;
}

static PyValue view(TemplateWork *work, const BuiltinCall *call) {
    return members_of(work, call, PY_VIEW, call->builtin->variant);
}

static PyValue items(TemplateWork *work, const BuiltinCall *call) {
    return call->subject.kind == PY_UNDEFINED ? py_list(work, PY_GENERATOR)
                                              : members_of(work, call, PY_GENERATOR, WITH_KEYS | WITH_VALUES);
}

static PyValue get(TemplateWork *work, const BuiltinCall *call) {
    if (call->subject.kind != PY_DICT)
        return py_refuse(work, "get", call->subject);
    const PyMember *member = py_find(work, call->subject.dict, call->arguments[0]);
    return member ? member->value : call->arguments[1];
}

static PyValue item_or(TemplateWork *work, PyValue object, PyValue key, PyValue fallback) {
    const PyValue item = py_item(work, object, key);
    return item.kind == PY_UNDEFINED && fallback.kind != PY_NONE ? fallback : item;
}

/* Follows a path such as "function.name" or "0". None is the empty path. */
static PyValue follow_or(TemplateWork *work, PyValue item, PyValue path, PyValue fallback) {
    if (path.kind != PY_STR)
        return path.kind == PY_NONE ? item : item_or(work, item, path, fallback);
    for (size_t start = 0, end; start <= path.text.size && !work->error; start = end + 1) {
        end = marked_find(work, path.text, start, (MarkedText){".", 1});
        end = MIN(end, path.text.size);
        const MarkedText part = marked_part(path.text, start, end);
        int64_t index = part.size && part.size < 10 ? 0 : -1;
        for (size_t i = 0; i < part.size && index >= 0; i++)
            index = part.data[i] >= '0' && part.data[i] <= '9' ? index * 10 + part.data[i] - '0' : -1;
        item = item_or(work, item, index < 0 ? py_str(part) : py_int(index), fallback);
    }
    return item;
}

static PyValue follow(TemplateWork *work, PyValue item, PyValue path) {
    return follow_or(work, item, path, (PyValue){PY_NONE});
}

static PyValue sorting_key(TemplateWork *work, PyValue item, PyValue path, PyValue case_sensitive) {
    const PyValue key = follow(work, item, path);
    return key.kind == PY_STR && !py_truth(case_sensitive) ? py_str(marked_lower(work, key.text)) : key;
}

static PyValue sorted(TemplateWork *work, PyValue list, PyValue path, PyValue case_sensitive,
                      PyValue descending) {
    const PyList all = py_iterate(work, list);
    const PyValue result = py_list(work, PY_LIST);
    for (size_t i = 0; i < all.count; i++)
        py_push(work, result,
                py_pair(work, sorting_key(work, all.items[i], path, case_sensitive), all.items[i]));
    if (work->error)
        return PY_NOTHING;
    py_sort_pairs(work, *result.list, py_truth(descending));
    for (size_t i = 0; i < all.count; i++)
        result.list->items[i] = result.list->items[i].list->items[1];
    return result;
}

static PyValue sort(TemplateWork *work, const BuiltinCall *call) {
    return sorted(work, call->subject, call->arguments[2], call->arguments[1], call->arguments[0]);
}

static PyValue dictsort(TemplateWork *work, const BuiltinCall *call) {
    const bool by_value = py_equal(work, call->arguments[1], py_str(marked_own(string_of("value"))));
    return sorted(work, members_of(work, call, PY_LIST, WITH_KEYS | WITH_VALUES), py_int(by_value),
                  call->arguments[0], call->arguments[2]);
}

static PyValue unique(TemplateWork *work, const BuiltinCall *call) {
    const PyList all = py_iterate(work, call->subject);
    const PyValue result = py_list(work, PY_GENERATOR), seen = py_dict(work, PY_DICT);
    for (size_t i = 0; i < all.count && !work->error; i++) {
        const PyValue key = sorting_key(work, all.items[i], call->arguments[1], call->arguments[0]);
        if (!py_find(work, seen.dict, key))
            py_push(work, result, all.items[i]);
        py_put(work, seen, key, key);
    }
    return result;
}

static PyValue join(TemplateWork *work, const BuiltinCall *call) {
    const MarkedText separator = call->given & 1 ? py_text(work, call->arguments[0]) : NO_TEXT;
    const PyList all = py_iterate(work, call->subject);
    MarkedText out = NO_TEXT;
    for (size_t i = 0; i < all.count && work_spend(work, 1); i++) {
        marked_append(work, &out, i ? separator : NO_TEXT);
        marked_append(work, &out, py_text(work, follow(work, all.items[i], call->arguments[1])));
    }
    return py_str(out);
}

/* Runs the filter or test that argument `first` names, with the two arguments after it. */
static PyValue delegate(TemplateWork *work, const BuiltinCall *call, int first, BuiltinUse use,
                        PyValue item) {
    const MarkedText name = py_text(work, call->arguments[first]);
    const TemplateBuiltin *builtin = builtin_find(marked_string(name), use);
    if (!builtin)
        return work_fail(work, "'%.*s' is not supported", STRING_ARGS(name));
    if (!work_spend(work, 8) || !work_descend(work))
        return PY_NOTHING;
    BuiltinCall inner = builtin_call(builtin, item);
    inner.given = call->given >> (first + 1) & 3;
    memcpy(inner.arguments, call->arguments + first + 1, 2 * sizeof(PyValue));
    const PyValue result = builtin->run(work, &inner);
    work->depth--;
    return result;
}

static PyValue select_items(TemplateWork *work, const BuiltinCall *call) {
    const int variant = call->builtin->variant, test = variant & BY_ATTRIBUTE ? 1 : 0;
    const PyList all = py_truth(call->subject) ? py_iterate(work, call->subject) : (PyList){0};
    const PyValue result = py_list(work, PY_GENERATOR);
    for (size_t i = 0; i < all.count && work_spend(work, 1); i++) {
        PyValue verdict = test ? follow(work, all.items[i], call->arguments[0]) : all.items[i];
        if (call->given >> test & 1)
            verdict = delegate(work, call, test, AS_TEST, verdict);
        if (py_truth(verdict) != (variant & REJECTS))
            py_push(work, result, all.items[i]);
    }
    return result;
}

static PyValue map(TemplateWork *work, const BuiltinCall *call) {
    const PyList all = py_truth(call->subject) ? py_iterate(work, call->subject) : (PyList){0};
    const PyValue result = py_list(work, PY_GENERATOR), fallback = call->arguments[4];
    for (size_t i = 0; i < all.count && !work->error; i++) {
        const PyValue item = call->given & 1 ? delegate(work, call, 0, AS_FILTER, all.items[i])
                                             : follow_or(work, all.items[i], call->arguments[3], fallback);
        py_push(work, result, item);
    }
    return result;
}

static PyValue range(TemplateWork *work, const BuiltinCall *call) {
    int64_t bounds[] = {0, 0, 1};
    for (int i = 0; i < 3; i++) {
        if (i && !(call->given >> i & 1))
            continue;
        if (!py_is_int(call->arguments[i]))
            return py_refuse(work, "range", call->arguments[i]);
        bounds[call->given == 1 ? 1 : i] = call->arguments[i].integer;
    }
    const PyValue result = py_list(work, PY_RANGE);
    if (!bounds[2])
        return work_fail(work, "a range's step cannot be 0");
    for (__int128 i = bounds[0]; (bounds[2] > 0 ? i < bounds[1] : i > bounds[1]) && !work->error;
         i += bounds[2]) {
        if (result.list->count == LONGEST_RANGE)
            return work_fail(work, "a range has more than %d items", LONGEST_RANGE);
        py_push(work, result, py_int((int64_t)i));
    }
    return result;
}

static const TemplateBuiltin BUILTINS[] = {
    {"defined", AS_TEST, is_kind, ~KIND(UNDEFINED)},
    {"undefined", AS_TEST, is_kind, KIND(UNDEFINED)},
    {"none", AS_TEST, is_kind, KIND(NONE)},
    {"boolean", AS_TEST, is_kind, KIND(BOOL)},
    {"integer", AS_TEST, is_kind, KIND(INT)},
    {"float", AS_TEST, is_kind, KIND(FLOAT)},
    {"number", AS_TEST, is_kind, KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", AS_TEST, is_kind, KIND(STR)},
    {"mapping", AS_TEST, is_kind, KIND(DICT)},
    {"sequence", AS_TEST, is_kind, SIZED},
    {"iterable", AS_TEST, is_kind, SIZED | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"callable", AS_TEST, is_kind, KIND(UNDEFINED) | KIND(CALLABLE) | KIND(LOOP)},
    {"true", AS_TEST, is_truth, true},
    {"false", AS_TEST, is_truth, false},
    {"sameas", AS_TEST, is_same, 0, {"other"}},
    {"equalto", AS_TEST, compares, PY_EQUAL, {"other"}},
    {"eq", AS_TEST, compares, PY_EQUAL, {"other"}},
    {"==", AS_TEST, compares, PY_EQUAL, {"other"}},
    {"ne", AS_TEST, compares, PY_UNEQUAL, {"other"}},
    {"!=", AS_TEST, compares, PY_UNEQUAL, {"other"}},
    {"lt", AS_TEST, compares, PY_LESS, {"other"}},
    {"<", AS_TEST, compares, PY_LESS, {"other"}},
    {"le", AS_TEST, compares, PY_AT_MOST, {"other"}},
    {"<=", AS_TEST, compares, PY_AT_MOST, {"other"}},
    {"gt", AS_TEST, compares, PY_GREATER, {"other"}},
    {">", AS_TEST, compares, PY_GREATER, {"other"}},
    {"ge", AS_TEST, compares, PY_AT_LEAST, {"other"}},
    {">=", AS_TEST, compares, PY_AT_LEAST, {"other"}},
    {"in", AS_TEST, compares, PY_IN, {"seq"}},
    {"even", AS_TEST, has_remainder, 0},
    {"odd", AS_TEST, has_remainder, 1},
    {"divisibleby", AS_TEST, has_remainder, 0, {"num"}},
    {"length", AS_FILTER, length},
    {"count", AS_FILTER, length},
    {"default", AS_FILTER, or_default, 0, {"default_value", "boolean"}},
    {"d", AS_FILTER, or_default, 0, {"default_value", "boolean"}},
    {"int", AS_FILTER, to_number, PY_INT, {"default"}},
    {"float", AS_FILTER, to_number, PY_FLOAT, {"default"}},
    {"list", AS_FILTER, to_list, false},
    {"reverse", AS_FILTER, reverse, true},
    {"first", AS_FILTER, end_item, false},
    {"last", AS_FILTER, end_item, true},
    {"items", AS_FILTER, items},
    {"items", AS_METHOD, view, WITH_KEYS | WITH_VALUES},
    {"keys", AS_METHOD, view, WITH_KEYS},
    {"values", AS_METHOD, view, WITH_VALUES},
    {"get", AS_METHOD, get, 0, {"key", "default"}},
    {"sort", AS_FILTER, sort, 0, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", AS_FILTER, dictsort, 0, {"case_sensitive", "by", "reverse"}},
    {"unique", AS_FILTER, unique, 0, {"case_sensitive", "attribute"}},
    {"join", AS_FILTER, join, 0, {"d", "attribute"}},
    {"select", AS_FILTER, select_items, 0, {"", ""}},
    {"reject", AS_FILTER, select_items, REJECTS, {"", ""}},
    {"selectattr", AS_FILTER, select_items, BY_ATTRIBUTE, {"", "", ""}},
    {"rejectattr", AS_FILTER, select_items, BY_ATTRIBUTE | REJECTS, {"", "", ""}},
    {"map", AS_FILTER, map, 0, {"", "", "", "attribute", "default"}},
    {"range", AS_FUNCTION, range, 0, {"", "", ""}},
    {0},
};

const TemplateBuiltin *builtin_find(String name, BuiltinUse use) {
    const TemplateBuiltin *const tables[] = {BUILTINS, TEMPLATE_STRING_BUILTINS};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const TemplateBuiltin *builtin = tables[i]; builtin->name; builtin++)
            if (builtin->use == use && string_is(name, builtin->name))
                return builtin;
    return NULL;
}

BuiltinCall builtin_call(const TemplateBuiltin *builtin, PyValue subject) {
    BuiltinCall call = {builtin, subject};
    for (int i = 0; i < BUILTIN_PARAMETERS; i++)
        call.arguments[i].kind = PY_NONE;
    return call;
}
