/* Python's values, as a template sees them, and the work of one rendering that they live in.
 *
 * The first failure sticks in TemplateWork. From then on every function returns at once with a harmless
 * value, so only loops need to look. Text is always valid UTF-8, and each of its bytes is foreign or not. */
#ifndef ENGINE_TEXT_TEMPLATE_VALUE_H
#define ENGINE_TEXT_TEMPLATE_VALUE_H

#include "engine/runtime/table.h"
#include "engine/runtime/utf8.h"
#include "engine/text/template/template.h"

typedef struct {
    Arena arena;
    Status error;
    size_t steps; /* spent */
    int depth, line;
    TemplateInput input; /* with its defaults filled in */
} TemplateWork;

/* Bytes are only ever added at the end, so the texts that view a block never change. */
typedef struct {
    size_t size, capacity;
    char bytes[]; /* `capacity` of text, then as many that say which are foreign */
} MarkedBlock;

typedef struct {
    const char *data;
    size_t size;
    MarkedBlock *block; /* or NULL, and then `foreign` holds for every byte */
    bool foreign;
} MarkedText;

typedef enum {
    PY_UNDEFINED,
    PY_NONE,
    PY_BOOL,
    PY_INT,
    PY_FLOAT,
    PY_STR,
    PY_LIST,
    PY_TUPLE,
    PY_RANGE,
    PY_VIEW,      /* of a dict */
    PY_GENERATOR, /* always true, without a length, and empty once read */
    PY_DICT,
    PY_NAMESPACE,
    PY_LOOP,
    PY_CALLABLE,
} PyKind;

typedef struct PyValue PyValue;

typedef struct {
    PyValue *items;
    size_t count;
    size_t index; /* of a loop */
} PyList;

typedef struct {
    struct PyMember **members;
    size_t count;
    Table index; /* of the string keys, once there are many */
} PyDict;

struct PyValue {
    PyKind kind;
    bool is_markup; /* went through `safe` */
    union {
        int64_t integer; /* of a bool too */
        double real;
        MarkedText text; /* of an undefined value, its name */
        PyList *list;
        PyDict *dict;
        const struct TemplateNode *macro; /* NULL for what is built in */
    };
};

typedef struct PyMember {
    PyValue key, value;
} PyMember;

#define PY_NOTHING ((PyValue){PY_UNDEFINED, .text = {""}})
#define NO_TEXT ((MarkedText){""})

static inline PyValue py_bool(bool value) {
    return (PyValue){PY_BOOL, .integer = value};
}

static inline PyValue py_int(int64_t value) {
    return (PyValue){PY_INT, .integer = value};
}

static inline PyValue py_float(double value) {
    return (PyValue){PY_FLOAT, .real = value};
}

static inline PyValue py_str(MarkedText text) {
    return (PyValue){PY_STR, .text = text};
}

static inline bool py_is_int(PyValue value) {
    return value.kind == PY_BOOL || value.kind == PY_INT;
}

static inline bool py_is_number(PyValue value) {
    return py_is_int(value) || value.kind == PY_FLOAT;
}

static inline double py_real(PyValue number) {
    return number.kind == PY_FLOAT ? number.real : (double)number.integer;
}

static inline bool py_is_indexed(PyValue value) {
    return value.kind >= PY_LIST && value.kind <= PY_RANGE;
}

static inline MarkedText marked_own(String text) {
    return (MarkedText){text.data, text.size};
}

static inline String marked_string(MarkedText text) {
    return (String){text.data, text.size};
}

static inline MarkedText marked_part(MarkedText text, size_t start, size_t end) {
    return (MarkedText){text.data + start, end - start, text.block, text.foreign};
}

/* The character at *at, which moves past it. */
static inline int32_t marked_next(MarkedText text, size_t *at) {
    return utf8_take(marked_string(text), at);
}

static inline size_t marked_previous(MarkedText text, size_t at) {
    return utf8_previous(marked_string(text), at);
}

static inline bool marked_is_foreign(MarkedText text, size_t at) {
    return text.block ? text.data[text.block->capacity + at] : text.foreign;
}

/* work.c. Those that return bool say whether the work goes on. */
bool work_check(TemplateWork *work, Status status);
__attribute__((format(printf, 2, 3))) PyValue work_fail(TemplateWork *work, const char *format, ...);
bool work_spend(TemplateWork *work, size_t steps);
/* For a quick pass over bytes. */
bool work_scan(TemplateWork *work, size_t bytes);
/* If it succeeds, lower work->depth afterwards. */
bool work_descend(TemplateWork *work);
void *work_alloc(TemplateWork *work, size_t bytes);
void marked_append(TemplateWork *work, MarkedText *text, MarkedText more);
void marked_append_own(TemplateWork *work, MarkedText *text, const char *more);
void marked_append_code(TemplateWork *work, MarkedText *text, int32_t code, bool foreign);
/* The offset, or SIZE_MAX. */
size_t marked_find(TemplateWork *work, MarkedText text, size_t from, MarkedText wanted);
bool py_is_space(int32_t code);

/* value.c */
const char *py_kind_name(PyValue value);
/* Fails, saying that `what` cannot take this value. */
PyValue py_refuse(TemplateWork *work, const char *what, PyValue value);
PyValue py_list(TemplateWork *work, PyKind kind);
void py_push(TemplateWork *work, PyValue list, PyValue item);
PyValue py_pair(TemplateWork *work, PyValue first, PyValue second);
PyValue py_dict(TemplateWork *work, PyKind kind);
PyMember *py_find(TemplateWork *work, const PyDict *dict, PyValue key);
void py_put(TemplateWork *work, PyValue target, PyValue key, PyValue value);
PyValue py_from_json(TemplateWork *work, const Json *json, bool foreign);
bool py_truth(PyValue value);
bool py_equal(TemplateWork *work, PyValue a, PyValue b);
PyList py_iterate(TemplateWork *work, PyValue value);
size_t py_length(TemplateWork *work, PyValue value);
/* a.b tries methods before items, and a['b'] the other way round. */
PyValue py_attribute(TemplateWork *work, PyValue object, PyValue name);
PyValue py_item(TemplateWork *work, PyValue object, PyValue key);
PyValue py_slice(TemplateWork *work, PyValue object, PyValue start, PyValue stop, PyValue step);

/* operators.c */
typedef enum {
    PY_ADD,
    PY_SUBTRACT,
    PY_MULTIPLY,
    PY_DIVIDE,
    PY_FLOOR_DIVIDE,
    PY_MODULO,
    PY_CONCATENATE,
    PY_EQUAL,
    PY_UNEQUAL,
    PY_LESS,
    PY_AT_MOST,
    PY_GREATER,
    PY_AT_LEAST,
    PY_IN,
} PyOperator;

PyValue py_operate(TemplateWork *work, PyOperator operation, PyValue a, PyValue b);
/* Sorts tuples by their first items, keeping the order of equals. */
void py_sort_pairs(TemplateWork *work, PyList pairs, bool reverse);

/* print.c */
typedef struct {
    bool is_json; /* or else Python's repr */
    bool ensure_ascii, sort_keys, is_indented;
    MarkedText indent, comma, colon;
} PyNotation;

void py_write(TemplateWork *work, MarkedText *out, PyValue value, const PyNotation *notation);
/* str(value) */
MarkedText py_text(TemplateWork *work, PyValue value);

#endif
