/* Python's binary operators. Integers have 64 bits, and overflow is an error. */
#include "engine/text/template/value.h"

#include <math.h>

static const char *const SYMBOLS[] = {"+",  "-",  "*", "/",  "//", "%",  "~",
                                      "==", "!=", "<", "<=", ">",  ">=", "in"};

static PyValue mismatch(TemplateWork *work, PyOperator operation, PyValue a, PyValue b) {
    if (a.kind == PY_UNDEFINED || b.kind == PY_UNDEFINED)
        return py_refuse(work, SYMBOLS[operation], a.kind == PY_UNDEFINED ? a : b);
    return work_fail(work, "%s cannot take %s and %s", SYMBOLS[operation], py_kind_name(a), py_kind_name(b));
}

static PyValue on_integers(TemplateWork *work, PyOperator operation, int64_t a, int64_t b) {
    __int128 result;
    switch (operation) {
    case PY_ADD: result = (__int128)a + b; break;
    case PY_SUBTRACT: result = (__int128)a - b; break;
    case PY_MULTIPLY: result = (__int128)a * b; break;
    default:
        result = (__int128)a / b;
        result -= result * b != a && (a < 0) != (b < 0);
        if (operation == PY_MODULO)
            result = a - result * b;
    }
    return result == (int64_t)result ? py_int((int64_t)result)
                                     : work_fail(work, "an integer exceeds 64 bits");
}

static PyValue on_numbers(TemplateWork *work, PyOperator operation, PyValue a, PyValue b) {
    const double x = py_real(a), y = py_real(b);
    if (operation >= PY_DIVIDE && y == 0)
        return work_fail(work, "division by zero");
    if (py_is_int(a) && py_is_int(b) && operation != PY_DIVIDE)
        return on_integers(work, operation, a.integer, b.integer);
    switch (operation) {
    case PY_ADD: return py_float(x + y);
    case PY_SUBTRACT: return py_float(x - y);
    case PY_MULTIPLY: return py_float(x * y);
    case PY_DIVIDE: return py_float(x / y);
    default: break;
    }
    double rest = fmod(x, y);
    rest = rest == 0 ? copysign(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
    return py_float(operation == PY_MODULO ? rest : round((x - rest) / y));
}

static bool is_joinable(PyValue value) {
    return value.kind == PY_STR || value.kind == PY_LIST || value.kind == PY_TUPLE;
}

static PyValue empty_like(TemplateWork *work, PyValue value) {
    return value.kind == PY_STR ? py_str(NO_TEXT) : py_list(work, value.kind);
}

static void extend(TemplateWork *work, PyValue *whole, PyValue part) {
    if (part.kind == PY_STR)
        marked_append(work, &whole->text, part.text);
    else
        for (size_t i = 0; i < part.list->count; i++)
            py_push(work, *whole, part.list->items[i]);
}

/* What is added to a string that went through `safe` is escaped for HTML, even in a chat template. */
static MarkedText as_markup(TemplateWork *work, PyValue value) {
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\''] = "&#39;", ['"'] = "&#34;"};
    MarkedText out = NO_TEXT;
    size_t written = 0;
    for (size_t at = 0; !value.is_markup && at < value.text.size && !work->error; at++) {
        const uint8_t byte = value.text.data[at];
        if (byte >= COUNT_OF(entities) || !entities[byte])
            continue;
        marked_append(work, &out, marked_part(value.text, written, at));
        marked_append(
            work, &out,
            (MarkedText){entities[byte], strlen(entities[byte]), NULL, marked_is_foreign(value.text, at)});
        written = at + 1;
    }
    work_scan(work, value.is_markup ? 0 : value.text.size);
    marked_append(work, &out, marked_part(value.text, written, value.text.size));
    return out;
}

static PyValue on_sequences(TemplateWork *work, PyOperator operation, PyValue a, PyValue b) {
    if (operation == PY_ADD && a.kind == PY_STR && b.kind == PY_STR && (a.is_markup || b.is_markup)) {
        PyValue sum = {PY_STR, true, .text = as_markup(work, a)};
        marked_append(work, &sum.text, as_markup(work, b));
        return sum;
    }
    if (operation == PY_MULTIPLY && py_is_int(a) && is_joinable(b))
        return on_sequences(work, operation, b, a);
    if (operation == PY_MODULO && a.kind == PY_STR)
        return work_fail(work, "formatting with %% is not supported");
    if (!is_joinable(a) ||
        !(operation == PY_ADD ? a.kind == b.kind : operation == PY_MULTIPLY && py_is_int(b)))
        return mismatch(work, operation, a, b);
    PyValue result = empty_like(work, a);
    if (operation == PY_ADD) {
        extend(work, &result, a);
        extend(work, &result, b);
    } else {
        for (int64_t i = 0; i < b.integer && work_spend(work, 1); i++)
            extend(work, &result, a);
    }
    return result;
}

/* Negative, zero or positive; NaN if a number is. */
static double order(TemplateWork *work, PyOperator operation, PyValue a, PyValue b) {
    if (py_is_int(a) && py_is_int(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    if (py_is_number(a) && py_is_number(b))
        return py_real(a) == py_real(b) ? 0 : py_real(a) - py_real(b);
    if (a.kind != PY_STR || b.kind != PY_STR) {
        mismatch(work, operation, a, b);
        return 0;
    }
    const size_t shared = MIN(a.text.size, b.text.size);
    const int difference = work_scan(work, shared) ? memcmp(a.text.data, b.text.data, shared) : 0;
    return difference ? difference : (double)a.text.size - (double)b.text.size;
}

static PyValue contains(TemplateWork *work, PyValue whole, PyValue part) {
    if (whole.kind == PY_STR && part.kind == PY_STR)
        return py_bool(marked_find(work, whole.text, 0, part.text) != SIZE_MAX);
    if (whole.kind == PY_DICT && part.kind != PY_LIST && part.kind != PY_DICT)
        return py_bool(py_find(work, whole.dict, part));
    if (whole.kind != PY_UNDEFINED && (whole.kind < PY_LIST || whole.kind > PY_GENERATOR))
        return mismatch(work, PY_IN, part, whole);
    const PyList all = py_iterate(work, whole);
    for (size_t i = 0; i < all.count; i++)
        if (py_equal(work, all.items[i], part))
            return py_bool(true);
    return py_bool(false);
}

PyValue py_operate(TemplateWork *work, PyOperator operation, PyValue a, PyValue b) {
    switch (operation) {
    case PY_CONCATENATE:
        return on_sequences(work, PY_ADD, py_str(py_text(work, a)), py_str(py_text(work, b)));
    case PY_EQUAL: return py_bool(py_equal(work, a, b));
    case PY_UNEQUAL: return py_bool(!py_equal(work, a, b));
    case PY_LESS: return py_bool(order(work, operation, a, b) < 0);
    case PY_AT_MOST: return py_bool(order(work, operation, a, b) <= 0);
    case PY_GREATER: return py_bool(order(work, operation, a, b) > 0);
    case PY_AT_LEAST: return py_bool(order(work, operation, a, b) >= 0);
    case PY_IN: return contains(work, b, a);
    default: return (py_is_number(a) && py_is_number(b) ? on_numbers : on_sequences)(work, operation, a, b);
    }
}

static void merge_sort(TemplateWork *work, PyValue *pairs, PyValue *spare, size_t count, int direction) {
    if (count < 2 || !work_spend(work, count))
        return;
    const size_t half = count / 2;
    merge_sort(work, pairs, spare, half, direction);
    merge_sort(work, pairs + half, spare, count - half, direction);
    memcpy(spare, pairs, half * sizeof *pairs);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        const bool takes_right =
            right < count &&
            direction * order(work, PY_LESS, pairs[right].list->items[0], spare[left].list->items[0]) < 0;
        pairs[out] = takes_right ? pairs[right++] : spare[left++];
    }
}

void py_sort_pairs(TemplateWork *work, PyList pairs, bool reverse) {
    PyValue *spare = work_alloc(work, pairs.count / 2 * sizeof *spare);
    if (spare)
        merge_sort(work, pairs.items, spare, pairs.count, reverse ? -1 : 1);
}
