/* Making, comparing and taking apart values. */
#include "engine/text/template/value.h"

enum { UNINDEXED_MEMBERS = 12 };

const char *py_kind_name(PyValue value) {
    static const char *const names[] = {
        "an undefined value", "none",      "a boolean",   "an integer", "a float",
        "a string",           "a list",    "a tuple",     "a range",    "a view of a mapping",
        "a generator",        "a mapping", "a namespace", "a loop",     "a function"};
    return names[value.kind];
}

PyValue py_refuse(TemplateWork *work, const char *what, PyValue value) {
    if (value.kind == PY_UNDEFINED && value.text.size)
        return work_fail(work, "'%.*s' is undefined", STRING_ARGS(value.text));
    return work_fail(work, "%s cannot take %s", what, py_kind_name(value));
}

PyValue py_list(TemplateWork *work, PyKind kind) {
    PyList *list = work_alloc(work, sizeof *list);
    return list ? (PyValue){kind, .list = list} : PY_NOTHING;
}

/* As arena_grow, within the limit on memory. */
static void *with_room(TemplateWork *work, void *items, size_t count, size_t size) {
    if (count == 1 || (count & (count - 1)))
        return items;
    void *grown = work_alloc(work, MAX(2 * count, (size_t)2) * size);
    return grown && count ? memcpy(grown, items, count * size) : grown;
}

void py_push(TemplateWork *work, PyValue list, PyValue item) {
    if (!work_spend(work, 1))
        return;
    PyValue *items = with_room(work, list.list->items, list.list->count, sizeof item);
    if (items) {
        list.list->items = items;
        items[list.list->count++] = item;
    }
}

PyValue py_pair(TemplateWork *work, PyValue first, PyValue second) {
    const PyValue pair = py_list(work, PY_TUPLE);
    py_push(work, pair, first);
    py_push(work, pair, second);
    return pair;
}

PyValue py_dict(TemplateWork *work, PyKind kind) {
    PyDict *dict = work_alloc(work, sizeof *dict);
    return dict ? (PyValue){kind, .dict = dict} : PY_NOTHING;
}

PyMember *py_find(TemplateWork *work, const PyDict *dict, PyValue key) {
    if (key.kind == PY_STR && dict->count > UNINDEXED_MEMBERS)
        return work_scan(work, key.text.size) ? table_get(&dict->index, marked_string(key.text)) : NULL;
    for (size_t i = 0; i < dict->count && !work->error; i++)
        if (py_equal(work, dict->members[i]->key, key))
            return dict->members[i];
    return NULL;
}

void py_put(TemplateWork *work, PyValue target, PyValue key, PyValue value) {
    if (work->error)
        return;
    PyDict *dict = target.dict;
    PyMember *member = py_find(work, dict, key);
    if (member) {
        member->value = value;
        return;
    }
    PyMember **members = with_room(work, (void *)dict->members, dict->count, sizeof *members);
    if (!members || !(member = work_alloc(work, sizeof *member)))
        return;
    *member = (PyMember){key, value};
    dict->members = members;
    members[dict->count++] = member;
    if (dict->count <= UNINDEXED_MEMBERS)
        return;
    for (size_t i = dict->count == UNINDEXED_MEMBERS + 1 ? 0 : dict->count - 1; i < dict->count; i++)
        if (members[i]->key.kind == PY_STR)
            work_check(
                work, table_put(&dict->index, &work->arena, marked_string(members[i]->key.text), members[i]));
}

static PyValue from_string(TemplateWork *work, String string, bool foreign) {
    for (const char *const *word = work->input.trusted_words; foreign && word && *word; word++)
        foreign = !string_is(string, *word);
    return py_str((MarkedText){string.size ? string.data : "", string.size, NULL, foreign});
}

PyValue py_from_json(TemplateWork *work, const Json *json, bool foreign) {
    switch (json->kind) {
    case JSON_NULL: return (PyValue){PY_NONE};
    case JSON_BOOL: return py_bool(json->boolean);
    case JSON_INTEGER: return py_int(json->integer);
    case JSON_REAL: return py_float(json->real);
    case JSON_STRING: return from_string(work, json->string, foreign);
    default: break;
    }
    if (!work_descend(work))
        return PY_NOTHING;
    const PyValue result = json->kind == JSON_ARRAY ? py_list(work, PY_LIST) : py_dict(work, PY_DICT);
    for (size_t i = 0; i < json->count && !work->error; i++) {
        const PyValue item = py_from_json(work, &json->items[i], foreign);
        if (json->kind == JSON_ARRAY)
            py_push(work, result, item);
        else
            py_put(work, result, from_string(work, json->items[i].key, foreign), item);
    }
    work->depth--;
    return result;
}

bool py_truth(PyValue value) {
    switch (value.kind) {
    case PY_UNDEFINED:
    case PY_NONE: return false;
    case PY_BOOL:
    case PY_INT: return value.integer;
    case PY_FLOAT: return value.real != 0;
    case PY_STR: return value.text.size;
    case PY_LIST:
    case PY_TUPLE:
    case PY_RANGE:
    case PY_VIEW: return value.list->count;
    case PY_DICT: return value.dict->count;
    default: return true;
    }
}

static bool lists_equal(TemplateWork *work, const PyList *a, const PyList *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = py_equal(work, a->items[i], b->items[i]);
    return equal;
}

static bool dicts_equal(TemplateWork *work, const PyDict *a, const PyDict *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) {
        const PyMember *other = py_find(work, b, a->members[i]->key);
        equal = other && py_equal(work, a->members[i]->value, other->value);
    }
    return equal;
}

bool py_equal(TemplateWork *work, PyValue a, PyValue b) {
    if (!work_spend(work, 1))
        return false;
    if (py_is_number(a) && py_is_number(b))
        return py_is_int(a) && py_is_int(b) ? a.integer == b.integer : py_real(a) == py_real(b);
    if (a.kind != b.kind || a.kind <= PY_NONE)
        return a.kind == b.kind;
    if (a.kind == PY_STR)
        return a.text.size == b.text.size && work_scan(work, a.text.size) &&
               string_equal(marked_string(a.text), marked_string(b.text));
    if (a.list == b.list || a.kind == PY_GENERATOR || a.kind > PY_DICT || !work_descend(work))
        return a.list == b.list;
    const bool equal =
        a.kind == PY_DICT ? dicts_equal(work, a.dict, b.dict) : lists_equal(work, a.list, b.list);
    work->depth--;
    return equal;
}

PyList py_iterate(TemplateWork *work, PyValue value) {
    if (value.kind >= PY_LIST && value.kind <= PY_GENERATOR) {
        const PyList all = *value.list;
        if (value.kind == PY_GENERATOR)
            value.list->count = 0;
        return all;
    }
    const PyValue result = py_list(work, PY_LIST);
    if (value.kind == PY_DICT) {
        for (size_t i = 0; i < value.dict->count; i++)
            py_push(work, result, value.dict->members[i]->key);
    } else if (value.kind == PY_STR) {
        for (size_t at = 0, start = 0; at < value.text.size && !work->error; start = at) {
            marked_next(value.text, &at);
            py_push(work, result, py_str(marked_part(value.text, start, at)));
        }
    } else if (value.kind != PY_UNDEFINED) {
        py_refuse(work, "a loop", value);
    }
    return work->error ? (PyList){0} : *result.list;
}

size_t py_length(TemplateWork *work, PyValue value) {
    size_t length = 0;
    if (value.kind == PY_STR && work_scan(work, value.text.size))
        length = utf8_count(marked_string(value.text));
    else if (py_is_indexed(value) || value.kind == PY_VIEW || value.kind == PY_LOOP)
        length = value.list->count;
    else if (value.kind == PY_DICT)
        length = value.dict->count;
    else if (value.kind != PY_UNDEFINED)
        py_refuse(work, "length", value);
    return length;
}

static PyValue missing(PyValue name) {
    return name.kind == PY_STR ? (PyValue){PY_UNDEFINED, .text = name.text} : PY_NOTHING;
}

static PyValue loop_attribute(const PyList *loop, PyValue name) {
    const int64_t index = loop->index, count = loop->count;
    const struct {
        const char *name;
        PyValue value;
    } attributes[] = {
        {"index0", py_int(index)},
        {"index", py_int(index + 1)},
        {"first", py_bool(index == 0)},
        {"last", py_bool(index + 1 == count)},
        {"length", py_int(count)},
        {"revindex", py_int(count - index)},
        {"revindex0", py_int(count - index - 1)},
        {"depth", py_int(1)},
        {"depth0", py_int(0)},
        {"previtem", index ? loop->items[index - 1] : missing(name)},
        {"nextitem", index + 1 < count ? loop->items[index + 1] : missing(name)},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (string_is(marked_string(name.text), attributes[i].name))
            return attributes[i].value;
    return missing(name);
}

static bool is_among(PyValue name, const char *const *names) {
    while (*names && !string_is(marked_string(name.text), *names))
        names++;
    return *names;
}

/* Only the names that data is likely to have too: `schema.items` is the method, not the member. */
static bool is_method(PyValue object, PyValue name) {
    static const char *const of_dicts[] = {"items", "keys", "values", "get", "copy", NULL};
    static const char *const of_strings[] = {"title", "format", "index", "count", "split", "strip", NULL};
    return name.kind == PY_STR && ((object.kind == PY_DICT && is_among(name, of_dicts)) ||
                                   (object.kind == PY_STR && is_among(name, of_strings)));
}

PyValue py_attribute(TemplateWork *work, PyValue object, PyValue name) {
    return is_method(object, name) ? (PyValue){PY_CALLABLE} : py_item(work, object, name);
}

/* Characters `start` to `stop` of a text. */
static PyValue substring(MarkedText text, int64_t start, int64_t stop) {
    size_t first = 0;
    for (int64_t i = 0; i < start; i++)
        marked_next(text, &first);
    size_t end = first;
    for (int64_t i = start; i < stop; i++)
        marked_next(text, &end);
    return py_str(marked_part(text, first, end));
}

PyValue py_item(TemplateWork *work, PyValue object, PyValue key) {
    if (object.kind == PY_UNDEFINED)
        return py_refuse(work, "a subscript", object);
    if (object.kind == PY_LOOP && key.kind == PY_STR)
        return loop_attribute(object.list, key);
    if (object.kind == PY_DICT || object.kind == PY_NAMESPACE) {
        const PyMember *member = py_find(work, object.dict, key);
        if (member)
            return member->value;
    } else if (py_is_int(key) && (py_is_indexed(object) || object.kind == PY_STR)) {
        const int64_t count = py_length(work, object), at = key.integer + (key.integer < 0 ? count : 0);
        if (at >= 0 && at < count)
            return object.kind == PY_STR ? substring(object.text, at, at + 1) : object.list->items[at];
    }
    return is_method(object, key) ? (PyValue){PY_CALLABLE} : missing(key);
}

static int64_t slice_bound(PyValue bound, int64_t count, bool backward, int64_t fallback) {
    if (bound.kind == PY_NONE)
        return fallback;
    const int64_t at = bound.integer + (bound.integer < 0 ? count : 0);
    return CLAMP(at, -(int64_t)backward, count - backward);
}

PyValue py_slice(TemplateWork *work, PyValue object, PyValue start, PyValue stop, PyValue step) {
    if (object.kind != PY_STR && !py_is_indexed(object))
        return py_refuse(work, "a slice", object);
    const PyValue bounds[] = {start, stop, step};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        if (bounds[i].kind != PY_NONE && !py_is_int(bounds[i]))
            return py_refuse(work, "a slice's bound", bounds[i]);
    const int64_t count = py_length(work, object);
    const int64_t stride = step.kind == PY_NONE ? 1 : CLAMP(step.integer, -count - 1, count + 1);
    if (!stride)
        return work_fail(work, "a slice's step cannot be 0");
    const bool backward = stride < 0;
    const int64_t first = slice_bound(start, count, backward, backward ? count - 1 : 0);
    const int64_t end = slice_bound(stop, count, backward, backward ? -1 : count);
    if (object.kind == PY_STR && stride == 1)
        return substring(object.text, first, end);
    const PyList all = py_iterate(work, object);
    PyValue result = object.kind == PY_STR ? py_str(NO_TEXT) : py_list(work, object.kind);
    for (int64_t i = first; (backward ? i > end : i < end) && !work->error; i += stride) {
        if (object.kind == PY_STR)
            marked_append(work, &result.text, all.items[i].text);
        else
            py_push(work, result, all.items[i]);
    }
    return result;
}
