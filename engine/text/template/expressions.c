/* Expressions, from the tightest binding to the loosest. Builtins and their arguments are resolved here. */
#include "engine/text/template/syntax.h"

static TemplateNode *none(JinjaParser *parser) {
    return jinja_constant(parser, (PyValue){PY_NONE});
}

/* Whether another item comes before `closer`. Takes the comma, or the closer. */
static bool has_item(JinjaParser *parser, bool is_first, const char *closer) {
    if (!is_first && !jinja_sees(parser, closer))
        jinja_expect(parser, ",");
    return !jinja_take(parser, closer) && !parser->error;
}

static TemplateNode *parse_items(JinjaParser *parser, JinjaKind kind, const char *closer) {
    TemplateNode *node = jinja_node(parser, kind, NULL, NULL);
    for (TemplateNode **tail = &node->a; has_item(parser, !node->a, closer); tail = &(*tail)->next) {
        *tail = jinja_expression(parser);
        if (kind == JINJA_DICT) {
            jinja_expect(parser, ":");
            tail = &(*tail)->next;
            *tail = jinja_expression(parser);
        }
    }
    return node;
}

TemplateNode *jinja_tuple(JinjaParser *parser, TemplateNode *(*item)(JinjaParser *parser)) {
    TemplateNode *first = item(parser), *last = first;
    if (!jinja_sees(parser, ","))
        return first;
    while (jinja_take(parser, ",") && !jinja_sees(parser, ")")) {
        TemplateNode *next = item(parser);
        last->next = next;
        last = next;
    }
    return jinja_node(parser, JINJA_TUPLE, first, NULL);
}

/* After the parenthesis. */
static TemplateNode *parse_arguments(JinjaParser *parser) {
    TemplateNode *first = NULL;
    for (TemplateNode **tail = &first; has_item(parser, !first, ")"); tail = &(*tail)->next) {
        if (jinja_sees(parser, "*"))
            return jinja_fail(parser, ONNXD_UNSUPPORTED, "unpacking arguments with * is not supported");
        String name = jinja_peek_name(parser);
        parser->at += name.size;
        if (!name.size || jinja_sees(parser, "==") || !jinja_take(parser, "=")) {
            parser->at = name.data;
            name.size = 0;
        }
        *tail = jinja_node(parser, JINJA_ARGUMENT, jinja_expression(parser), NULL);
        (*tail)->name = name;
    }
    return first;
}

static int find_slot(const TemplateBuiltin *builtin, String name, int position) {
    for (int i = 0; i < BUILTIN_PARAMETERS && builtin->parameters[i]; i++)
        if (name.size ? string_is(name, builtin->parameters[i]) : i == position)
            return i;
    return -1;
}

static TemplateNode *bind(JinjaParser *parser, String name, BuiltinUse use, TemplateNode *subject,
                          TemplateNode *arguments) {
    static const char *const uses[] = {"filter", "test", "method", "function"};
    const TemplateBuiltin *builtin = builtin_find(name, use);
    if (!builtin)
        return jinja_fail(parser, ONNXD_UNSUPPORTED, "the %s '%.*s' is not supported", uses[use],
                          STRING_ARGS(name));
    int position = 0;
    for (TemplateNode *argument = arguments; argument && !parser->error; argument = argument->next) {
        argument->slot = find_slot(builtin, argument->name, position++);
        if (argument->slot < 0)
            return jinja_fail(parser, ONNXD_UNSUPPORTED, "argument %d %.*s of '%s' is not supported",
                              position, STRING_ARGS(argument->name), builtin->name);
    }
    TemplateNode *node = jinja_node(parser, JINJA_BUILTIN, subject, arguments);
    node->builtin = builtin;
    return node;
}

static TemplateNode *parse_named(JinjaParser *parser) {
    const String name = jinja_name(parser);
    if (string_is(name, "true") || string_is(name, "True") || string_is(name, "false") ||
        string_is(name, "False"))
        return jinja_constant(parser, py_bool(name.size == strlen("true")));
    if (string_is(name, "none") || string_is(name, "None"))
        return none(parser);
    const bool is_call = jinja_take(parser, "(");
    static const char *const lacking[] = {"lipsum", "cycler", "joiner", "caller", "varargs", "kwargs"};
    for (size_t i = 0; i < COUNT_OF(lacking); i++)
        if (string_is(name, lacking[i]) && (is_call || parser->scopes))
            return jinja_fail(parser, ONNXD_UNSUPPORTED, "'%s' is not supported", lacking[i]);
    TemplateNode *arguments = is_call ? parse_arguments(parser) : NULL;
    if (is_call && builtin_find(name, AS_FUNCTION))
        return bind(parser, name, AS_FUNCTION, none(parser), arguments);
    TemplateNode *node = jinja_node(parser, is_call ? JINJA_CALL : JINJA_NAME, NULL, arguments);
    node->name = name;
    return node;
}

static TemplateNode *parse_primary(JinjaParser *parser) {
    if (jinja_take(parser, "["))
        return parse_items(parser, JINJA_LIST, "]");
    if (jinja_take(parser, "{"))
        return parse_items(parser, JINJA_DICT, "}");
    if (!jinja_take(parser, "("))
        return jinja_literal(parser) ?: parse_named(parser);
    TemplateNode *node = jinja_sees(parser, ")") ? jinja_node(parser, JINJA_TUPLE, NULL, NULL)
                                                 : jinja_tuple(parser, jinja_expression);
    jinja_expect(parser, ")");
    return node;
}

static TemplateNode *parse_bound(JinjaParser *parser) {
    return jinja_sees(parser, ":") || jinja_sees(parser, "]") ? none(parser) : jinja_expression(parser);
}

static TemplateNode *parse_subscript(JinjaParser *parser, TemplateNode *object) {
    TemplateNode *first = parse_bound(parser);
    const bool is_slice = jinja_take(parser, ":");
    if (is_slice) {
        TemplateNode *stop = parse_bound(parser);
        stop->next = jinja_take(parser, ":") ? parse_bound(parser) : none(parser);
        first->next = stop;
    }
    jinja_expect(parser, "]");
    return jinja_node(parser, is_slice ? JINJA_SLICE : JINJA_ITEM, object, first);
}

static TemplateNode *parse_attribute(JinjaParser *parser, TemplateNode *object) {
    TemplateNode *index = jinja_literal(parser);
    if (index)
        return jinja_node(parser, JINJA_ITEM, object, index);
    const String name = jinja_name(parser);
    if (jinja_take(parser, "("))
        return bind(parser, name, AS_METHOD, object, parse_arguments(parser));
    TemplateNode *node = jinja_node(parser, JINJA_ATTRIBUTE, object, NULL);
    node->name = name;
    return node;
}

static TemplateNode *parse_postfixed(JinjaParser *parser) {
    for (TemplateNode *node = parse_primary(parser);;) {
        if (jinja_take(parser, "."))
            node = parse_attribute(parser, node);
        else if (jinja_take(parser, "["))
            node = parse_subscript(parser, node);
        else
            return node;
    }
}

static TemplateNode *binary(JinjaParser *parser, PyOperator operation, TemplateNode *a, TemplateNode *b) {
    TemplateNode *node = jinja_node(parser, JINJA_BINARY, a, b);
    node->operation = operation;
    return node;
}

static TemplateNode *parse_signed(JinjaParser *parser) {
    const int sign = jinja_take(parser, "-") ? -1 : jinja_take(parser, "+");
    TemplateNode *node = parse_postfixed(parser);
    return sign ? binary(parser, PY_MULTIPLY, node, jinja_constant(parser, py_int(sign))) : node;
}

TemplateNode *jinja_filter(JinjaParser *parser, TemplateNode *subject) {
    const String name = jinja_name(parser);
    return bind(parser, name, AS_FILTER, subject, jinja_take(parser, "(") ? parse_arguments(parser) : NULL);
}

/* One argument needs no parentheses: `x is sameas true`. */
static bool sees_bare_argument(JinjaParser *parser) {
    if (jinja_peek_name(parser).size)
        return !jinja_sees(parser, "else") && !jinja_sees(parser, "or") && !jinja_sees(parser, "and");
    return !parser->error && *parser->at && strchr("'\"[{0123456789", *parser->at);
}

static TemplateNode *parse_test(JinjaParser *parser, TemplateNode *subject) {
    const bool is_negated = jinja_take(parser, "not");
    const String name = jinja_name(parser);
    TemplateNode *arguments = NULL;
    if (jinja_take(parser, "("))
        arguments = parse_arguments(parser);
    else if (sees_bare_argument(parser))
        arguments = jinja_node(parser, JINJA_ARGUMENT, parse_postfixed(parser), NULL);
    TemplateNode *node = bind(parser, name, AS_TEST, subject, arguments);
    return is_negated ? jinja_node(parser, JINJA_NOT, node, NULL) : node;
}

static TemplateNode *parse_filtered(JinjaParser *parser) {
    for (TemplateNode *node = parse_signed(parser);;) {
        if (jinja_take(parser, "|"))
            node = jinja_filter(parser, node);
        else if (jinja_take(parser, "is"))
            node = parse_test(parser, node);
        else if (jinja_sees(parser, "**"))
            return jinja_fail(parser, ONNXD_UNSUPPORTED, "the operator ** is not supported");
        else
            return node;
    }
}

enum { COMPARING, ADDING, CONCATENATING, MULTIPLYING, OPERAND };

static bool take_operator(JinjaParser *parser, int level, PyOperator *operation) {
    static const struct {
        const char *token;
        int level;
        PyOperator operation;
    } operators[] = {
        {"==", COMPARING, PY_EQUAL},     {"!=", COMPARING, PY_UNEQUAL},
        {"<=", COMPARING, PY_AT_MOST},   {">=", COMPARING, PY_AT_LEAST},
        {"<", COMPARING, PY_LESS},       {">", COMPARING, PY_GREATER},
        {"in", COMPARING, PY_IN},        {"+", ADDING, PY_ADD},
        {"-", ADDING, PY_SUBTRACT},      {"~", CONCATENATING, PY_CONCATENATE},
        {"*", MULTIPLYING, PY_MULTIPLY}, {"//", MULTIPLYING, PY_FLOOR_DIVIDE},
        {"/", MULTIPLYING, PY_DIVIDE},   {"%", MULTIPLYING, PY_MODULO},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        *operation = operators[i].operation;
        if (operators[i].level == level && jinja_take(parser, operators[i].token))
            return true;
    }
    return false;
}

static TemplateNode *parse_arithmetic(JinjaParser *parser, int level) {
    if (level == OPERAND)
        return parse_filtered(parser);
    TemplateNode *node = parse_arithmetic(parser, level + 1);
    for (PyOperator operation; take_operator(parser, level, &operation);)
        node = binary(parser, operation, node, parse_arithmetic(parser, level + 1));
    return node;
}

/* a < b < c is a < b and b < c. */
static TemplateNode *parse_comparison(JinjaParser *parser) {
    TemplateNode *left = parse_arithmetic(parser, ADDING), *chain = NULL;
    for (;;) {
        const bool is_negated = jinja_take(parser, "not");
        PyOperator operation = PY_IN;
        if (is_negated)
            jinja_expect(parser, "in");
        else if (!take_operator(parser, COMPARING, &operation))
            return chain ?: left;
        TemplateNode *right = parse_arithmetic(parser, ADDING),
                     *link = binary(parser, operation, left, right);
        link = is_negated ? jinja_node(parser, JINJA_NOT, link, NULL) : link;
        chain = chain ? jinja_node(parser, JINJA_AND, chain, link) : link;
        left = right;
    }
}

static TemplateNode *parse_negation(JinjaParser *parser) {
    size_t count = 0;
    while (jinja_take(parser, "not"))
        count++;
    TemplateNode *node = parse_comparison(parser);
    while (count--)
        node = jinja_node(parser, JINJA_NOT, node, NULL);
    return node;
}

static TemplateNode *parse_conjunction(JinjaParser *parser) {
    TemplateNode *node = parse_negation(parser);
    while (jinja_take(parser, "and"))
        node = jinja_node(parser, JINJA_AND, node, parse_negation(parser));
    return node;
}

TemplateNode *jinja_disjunction(JinjaParser *parser) {
    TemplateNode *node = parse_conjunction(parser);
    while (jinja_take(parser, "or"))
        node = jinja_node(parser, JINJA_OR, node, parse_conjunction(parser));
    return node;
}

TemplateNode *jinja_expression(JinjaParser *parser) {
    if (!jinja_descend(parser))
        return &parser->spare;
    TemplateNode *node = jinja_disjunction(parser);
    while (jinja_take(parser, "if")) {
        node = jinja_node(parser, JINJA_CHOICE, jinja_disjunction(parser), node);
        node->c = jinja_take(parser, "else") ? jinja_expression(parser) : jinja_constant(parser, PY_NOTHING);
    }
    parser->depth--;
    return node;
}
