/* Filters, tests, methods and functions: one row each. */
#ifndef ENGINE_TEXT_TEMPLATE_BUILTINS_H
#define ENGINE_TEXT_TEMPLATE_BUILTINS_H

#include "engine/text/template/value.h"

enum { BUILTIN_PARAMETERS = 5 };

typedef enum { AS_FILTER, AS_TEST, AS_METHOD, AS_FUNCTION } BuiltinUse;

typedef struct {
    const struct TemplateBuiltin *builtin;
    PyValue subject;
    PyValue arguments[BUILTIN_PARAMETERS]; /* none, where not given */
    unsigned given;                        /* a bit for each */
} BuiltinCall;

typedef struct TemplateBuiltin {
    const char *name; /* NULL ends a table */
    BuiltinUse use;
    PyValue (*run)(TemplateWork *work, const BuiltinCall *call);
    int variant;
    const char *parameters[BUILTIN_PARAMETERS];
} TemplateBuiltin;

extern const TemplateBuiltin TEMPLATE_STRING_BUILTINS[];

/* NULL if there is none. */
const TemplateBuiltin *builtin_find(String name, BuiltinUse use);
BuiltinCall builtin_call(const TemplateBuiltin *builtin, PyValue subject);
MarkedText marked_lower(TemplateWork *work, MarkedText text);

#endif
