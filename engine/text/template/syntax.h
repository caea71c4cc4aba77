/* The tree of a parsed template, and the parser that makes it. The parser's first failure sticks: from then
 * on nothing matches, and new nodes are one spare that is never read. */
#ifndef ENGINE_TEXT_TEMPLATE_SYNTAX_H
#define ENGINE_TEXT_TEMPLATE_SYNTAX_H

#include "engine/text/template/builtins.h"

enum { MACRO_PARAMETERS = 16 };

/* "a..." is a list, linked by `next`. */
typedef enum {
    JINJA_CONSTANT,  /* value */
    JINJA_NAME,      /* name */
    JINJA_LIST,      /* [a...] */
    JINJA_TUPLE,     /* (a...) */
    JINJA_DICT,      /* {a...}, keys and values in turn */
    JINJA_ATTRIBUTE, /* a.name */
    JINJA_ITEM,      /* a[b] */
    JINJA_SLICE,     /* a[b...], always three */
    JINJA_BINARY,    /* a operation b */
    JINJA_NOT,       /* not a */
    JINJA_AND,       /* a and b */
    JINJA_OR,        /* a or b */
    JINJA_CHOICE,    /* b if a else c */
    JINJA_BUILTIN,   /* a | builtin(b...), and so for tests, methods and functions */
    JINJA_CALL,      /* name(b...) */
    JINJA_ARGUMENT,  /* name=a; without a name, by position */
    JINJA_CAPTURE,   /* what the statements a... write */
    JINJA_PRINT,     /* {{ a }}, and plain text */
    JINJA_IF,        /* if a: b... else c... */
    JINJA_FOR,       /* for target in a if condition: b... else c... */
    JINJA_SET,       /* set target = a */
    JINJA_MACRO,     /* macro name(a...): b, a capture */
    JINJA_BREAK,
    JINJA_CONTINUE,
} JinjaKind;

typedef struct TemplateNode {
    JinjaKind kind;
    int line;
    String name;
    struct TemplateNode *a, *b, *c, *next;
    union {
        PyValue value;
        PyOperator operation;
        const TemplateBuiltin *builtin;
        int slot; /* of a builtin's argument */
        struct {
            struct TemplateNode *target, *condition;
        };
    };
} TemplateNode;

struct ChatTemplate {
    const TemplateNode *body;
};

typedef struct {
    Arena *arena;
    const char *start, *at, *end; /* the source is followed by zeros */
    const char *counted;          /* `line` is the line of this place */
    int line, depth;
    int scopes;   /* the loops and captures around this place */
    bool in_loop; /* whether the innermost is a loop */
    Status error;
    TemplateNode spare;
} JinjaParser;

/* lexer.c. Those that take something skip white space first. */
__attribute__((format(printf, 3, 4))) TemplateNode *jinja_fail(JinjaParser *parser, onnxd_code code,
                                                               const char *format, ...);
TemplateNode *jinja_node(JinjaParser *parser, JinjaKind kind, TemplateNode *a, TemplateNode *b);
TemplateNode *jinja_constant(JinjaParser *parser, PyValue value);
/* If it succeeds, lower parser->depth afterwards. */
bool jinja_descend(JinjaParser *parser);
void jinja_skip_space(JinjaParser *parser);
/* A whole word, or a symbol that is not the start of the tag's end. */
bool jinja_sees(JinjaParser *parser, const char *token);
bool jinja_take(JinjaParser *parser, const char *token);
void jinja_expect(JinjaParser *parser, const char *token);
/* The name that comes next, or nothing. It is not taken. */
String jinja_peek_name(JinjaParser *parser);
String jinja_name(JinjaParser *parser);
/* A string or a number, or NULL if neither comes next. */
TemplateNode *jinja_literal(JinjaParser *parser);

/* expressions.c */
TemplateNode *jinja_expression(JinjaParser *parser);
/* Without `a if b else c`. */
TemplateNode *jinja_disjunction(JinjaParser *parser);
/* Items with commas between make a tuple. */
TemplateNode *jinja_tuple(JinjaParser *parser, TemplateNode *(*item)(JinjaParser *parser));
/* A filter after its bar. */
TemplateNode *jinja_filter(JinjaParser *parser, TemplateNode *subject);

#endif
