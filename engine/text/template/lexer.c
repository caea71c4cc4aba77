/* The tokens inside a tag, read as the parser asks for them. */
#include "engine/json/number.h"
#include "engine/text/template/syntax.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

enum { DEEPEST_SYNTAX = 100 };

static int current_line(JinjaParser *parser) {
    for (; parser->counted < parser->at; parser->counted++)
        parser->line += *parser->counted == '\n';
    return parser->line;
}

TemplateNode *jinja_fail(JinjaParser *parser, onnxd_code code, const char *format, ...) {
    char message[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!parser->error)
        parser->error = onnxd_error_new(code, "line %d: %s", current_line(parser), message);
    return &parser->spare;
}

TemplateNode *jinja_node(JinjaParser *parser, JinjaKind kind, TemplateNode *a, TemplateNode *b) {
    TemplateNode *node = NULL;
    if (parser->error || (parser->error = ARENA_NEW(parser->arena, node, 1)))
        return &parser->spare;
    *node = (TemplateNode){kind, current_line(parser), .a = a, .b = b};
    return node;
}

TemplateNode *jinja_constant(JinjaParser *parser, PyValue value) {
    TemplateNode *node = jinja_node(parser, JINJA_CONSTANT, NULL, NULL);
    node->value = value;
    return node;
}

bool jinja_descend(JinjaParser *parser) {
    if (parser->depth == DEEPEST_SYNTAX)
        jinja_fail(parser, ONNXD_TOO_LARGE, "nested more than %d deep", DEEPEST_SYNTAX);
    parser->depth += !parser->error;
    return !parser->error;
}

void jinja_skip_space(JinjaParser *parser) {
    const MarkedText rest = {parser->at, parser->end - parser->at};
    for (size_t at = 0; at < rest.size && py_is_space(marked_next(rest, &at));)
        parser->at = rest.data + at;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

String jinja_peek_name(JinjaParser *parser) {
    jinja_skip_space(parser);
    size_t size = 0;
    while (!parser->error && (is_letter(parser->at[size]) || (size && is_digit(parser->at[size]))))
        size++;
    return (String){parser->at, size};
}

String jinja_name(JinjaParser *parser) {
    const String name = jinja_peek_name(parser);
    if (!name.size)
        jinja_fail(parser, ONNXD_INVALID_MODEL, "expected a name");
    parser->at += name.size;
    return name;
}

bool jinja_sees(JinjaParser *parser, const char *token) {
    if (is_letter(*token))
        return string_is(jinja_peek_name(parser), token);
    jinja_skip_space(parser);
    const char *after_sign = parser->at + (*parser->at == '-' || *parser->at == '+');
    const bool ends_tag = strncmp(after_sign, "%}", 2) == 0 || strncmp(parser->at, "-}}", 3) == 0;
    return !parser->error && !ends_tag && strncmp(parser->at, token, strlen(token)) == 0;
}

bool jinja_take(JinjaParser *parser, const char *token) {
    const bool seen = jinja_sees(parser, token);
    parser->at += seen ? strlen(token) : 0;
    return seen;
}

void jinja_expect(JinjaParser *parser, const char *token) {
    if (!jinja_take(parser, token))
        jinja_fail(parser, ONNXD_INVALID_MODEL, "expected '%s'", token);
}

static void read_code(JinjaParser *parser, Buffer *out, size_t most, int base) {
    char digits[9] = {0}, *end;
    const size_t count = strspn(parser->at, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
    memcpy(digits, parser->at, MIN(count, most));
    const long code = strtol(digits, &end, base);
    parser->at += end - digits;
    uint8_t bytes[4];
    if ((base == 16 && count < most) || code > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)code))
        jinja_fail(parser, ONNXD_INVALID_MODEL, "an escape is not a character");
    else
        buffer_append(out, bytes, utf8proc_encode_char((int32_t)code, bytes));
}

/* After the backslash. */
static void read_escape(JinjaParser *parser, Buffer *out) {
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char c = *parser->at, *known = c ? strchr(letters, c) : NULL;
    if (known || c == '\n') {
        parser->at++;
        if (known)
            buffer_char(out, meanings[known - letters]);
    } else if (c == 'x' || c == 'u' || c == 'U') {
        parser->at++;
        read_code(parser, out, c == 'x' ? 2 : c == 'u' ? 4 : 8, 16);
    } else if (c >= '0' && c <= '7') {
        read_code(parser, out, 3, 8);
    } else if (c == 'N') {
        jinja_fail(parser, ONNXD_UNSUPPORTED, "the escape \\N is not supported");
    } else {
        buffer_char(out, '\\');
    }
}

static bool sees_quote(JinjaParser *parser) {
    return jinja_sees(parser, "'") || jinja_sees(parser, "\"");
}

/* Strings side by side are one. */
static TemplateNode *read_string(JinjaParser *parser) {
    Buffer bytes = {parser->arena->budget};
    while (sees_quote(parser)) {
        const char quote = *parser->at++;
        while (parser->at < parser->end && *parser->at != quote && !parser->error) {
            if (*parser->at++ == '\\')
                read_escape(parser, &bytes);
            else
                buffer_char(&bytes, parser->at[-1]);
        }
        if (parser->at == parser->end)
            jinja_fail(parser, ONNXD_INVALID_MODEL, "a string is not closed");
        else
            parser->at++;
    }
    MarkedText text = {"", bytes.size};
    if (!parser->error)
        parser->error =
            buffer_check(&bytes) ?: arena_text(parser->arena, (String){bytes.data, bytes.size}, &text.data);
    buffer_free(&bytes);
    return jinja_constant(parser, py_str(text));
}

static TemplateNode *read_number(JinjaParser *parser) {
    const char *start = parser->at, *end = start + strspn(start, "0123456789");
    const bool is_index = start[-1] == '.'; /* as in a.0.1 */
    if (!is_index && ((*end == '.' && is_digit(end[1])) || *end == 'e' || *end == 'E')) {
        double real;
        if (!(end = double_read(start, &real)))
            return jinja_fail(parser, ONNXD_INVALID_MODEL, "a number is malformed");
        parser->at = end;
        return jinja_constant(parser, py_float(real));
    }
    if (end - start > 18)
        return jinja_fail(parser, ONNXD_UNSUPPORTED, "an integer of more than 18 digits is not supported");
    parser->at = end;
    return jinja_constant(parser, py_int(strtoll(start, NULL, 10)));
}

TemplateNode *jinja_literal(JinjaParser *parser) {
    return sees_quote(parser) ? read_string(parser) : is_digit(*parser->at) ? read_number(parser) : NULL;
}
