/* Text, tags and the white space between them, with Jinja's trim_blocks and lstrip_blocks on. */
#include "engine/json/text.h"
#include "engine/text/template/syntax.h"

enum { LONGEST_TEMPLATE = 1 << 20 };

static TemplateNode *parse_body(JinjaParser *parser);

/* After a tag's closer, and the sign before that if there was one. */
static void trim_after(JinjaParser *parser, char sign, bool is_block) {
    if (sign == '-')
        jinja_skip_space(parser);
    else if (is_block && sign != '+' && *parser->at == '\n')
        parser->at++;
}

static void close_tag(JinjaParser *parser, const char *closer) {
    jinja_skip_space(parser);
    const char sign = *parser->at;
    const char *at = parser->at + (sign == '-' || sign == '+');
    if (strncmp(at, closer, 2) != 0) {
        jinja_fail(parser, ONNXD_INVALID_MODEL, "expected '%s'", closer);
        return;
    }
    parser->at = at + 2;
    trim_after(parser, sign, *closer == '%');
}

static void skip_comment(JinjaParser *parser) {
    const char *closer = memmem(parser->at, parser->end - parser->at, "#}", 2);
    if (!closer) {
        jinja_fail(parser, ONNXD_INVALID_MODEL, "a comment is not closed");
        return;
    }
    const char sign = closer > parser->at ? closer[-1] : ' ';
    parser->at = closer + 2;
    trim_after(parser, sign, true);
}

/* Reads up to the next tag and takes its opener, whose second character goes to *tag; 0 at the end. */
static MarkedText read_text(JinjaParser *parser, char *tag) {
    const char *start = parser->at, *at = start;
    while (at < parser->end && !(at[0] == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#')))
        at++;
    MarkedText text = {start, at - start};
    *tag = at < parser->end ? at[1] : 0;
    const char sign = *tag && (at[2] == '-' || at[2] == '+') ? at[2] : 0;
    parser->at = at + (*tag ? 2 : 0) + (sign != 0);
    if (!*tag || sign == '+' || (*tag == '{' && !sign))
        return text;
    size_t end = text.size;
    while (end && (sign || start[end - 1] != '\n') &&
           py_is_space(marked_next(text, &(size_t){marked_previous(text, end)})))
        end = marked_previous(text, end);
    if (sign || start + end == parser->start || (start + end)[-1] == '\n')
        text.size = end;
    return text;
}

static void close_block(JinjaParser *parser, const char *word) {
    jinja_expect(parser, word);
    close_tag(parser, "%}");
}

/* The rest of an opening tag, and the statements after it. */
static TemplateNode *parse_block(JinjaParser *parser) {
    jinja_take(parser, ":");
    close_tag(parser, "%}");
    return parse_body(parser);
}

static TemplateNode *parse_scope(JinjaParser *parser, bool in_loop) {
    const bool was_in_loop = parser->in_loop;
    parser->scopes++;
    parser->in_loop = in_loop;
    TemplateNode *body = parse_block(parser);
    parser->scopes--;
    parser->in_loop = was_in_loop;
    return body;
}

static void parse_capture(JinjaParser *parser, TemplateNode *capture, const char *end_word) {
    capture->a = parse_scope(parser, false);
    close_block(parser, end_word);
}

static TemplateNode *parse_if(JinjaParser *parser) {
    TemplateNode *first = NULL, **branch = &first;
    do {
        TemplateNode *node = jinja_node(parser, JINJA_IF, jinja_tuple(parser, jinja_expression), NULL);
        node->b = parse_block(parser);
        *branch = node;
        branch = &node->c;
    } while (jinja_take(parser, "elif"));
    if (jinja_take(parser, "else"))
        *branch = parse_block(parser);
    close_block(parser, "endif");
    return first;
}

static TemplateNode *parse_target(JinjaParser *parser) {
    if (jinja_take(parser, "(") && jinja_descend(parser)) {
        TemplateNode *inner = jinja_tuple(parser, parse_target);
        jinja_expect(parser, ")");
        parser->depth--;
        return inner;
    }
    TemplateNode *node = jinja_node(parser, JINJA_NAME, NULL, NULL);
    node->name = jinja_name(parser);
    if (jinja_take(parser, ".")) {
        node = jinja_node(parser, JINJA_ATTRIBUTE, node, NULL);
        node->name = jinja_name(parser);
    }
    return node;
}

static TemplateNode *parse_for(JinjaParser *parser) {
    TemplateNode *node = jinja_node(parser, JINJA_FOR, NULL, NULL);
    node->target = jinja_tuple(parser, parse_target);
    jinja_expect(parser, "in");
    node->a = jinja_tuple(parser, jinja_disjunction);
    node->condition = jinja_take(parser, "if") ? jinja_expression(parser) : NULL;
    if (jinja_sees(parser, "recursive"))
        return jinja_fail(parser, ONNXD_UNSUPPORTED, "a recursive loop is not supported");
    node->b = parse_scope(parser, true);
    if (jinja_take(parser, "else"))
        node->c = parse_scope(parser, parser->in_loop);
    close_block(parser, "endfor");
    return node;
}

/* A block whose text goes through filters. The first may come without a bar. */
static TemplateNode *parse_filtered_capture(JinjaParser *parser, bool has_first, const char *end_word) {
    TemplateNode *capture = jinja_node(parser, JINJA_CAPTURE, NULL, NULL), *node = capture;
    for (; has_first || jinja_take(parser, "|"); has_first = false)
        node = jinja_filter(parser, node);
    parse_capture(parser, capture, end_word);
    return node;
}

static TemplateNode *parse_set(JinjaParser *parser) {
    TemplateNode *node = jinja_node(parser, JINJA_SET, NULL, NULL);
    node->target = jinja_tuple(parser, parse_target);
    if (jinja_take(parser, "=")) {
        node->a = jinja_tuple(parser, jinja_expression);
        close_tag(parser, "%}");
    } else {
        node->a = parse_filtered_capture(parser, false, "endset");
    }
    return node;
}

static TemplateNode *parse_macro(JinjaParser *parser) {
    if (parser->scopes)
        return jinja_fail(parser, ONNXD_UNSUPPORTED,
                          "a macro inside a loop or another block is not supported");
    TemplateNode *node = jinja_node(parser, JINJA_MACRO, NULL, jinja_node(parser, JINJA_CAPTURE, NULL, NULL));
    TemplateNode **tail = &node->a;
    node->name = jinja_name(parser);
    if (builtin_find(node->name, AS_FUNCTION))
        return jinja_fail(parser, ONNXD_UNSUPPORTED, "redefining '%.*s' is not supported",
                          STRING_ARGS(node->name));
    jinja_expect(parser, "(");
    for (int count = 0; !jinja_take(parser, ")") && !parser->error; count++, tail = &(*tail)->next) {
        if (count == MACRO_PARAMETERS)
            return jinja_fail(parser, ONNXD_TOO_LARGE, "a macro has more than %d parameters", count);
        if (count)
            jinja_expect(parser, ",");
        const String name = jinja_name(parser);
        *tail = jinja_node(parser, JINJA_ARGUMENT, jinja_take(parser, "=") ? jinja_expression(parser) : NULL,
                           NULL);
        (*tail)->name = name;
    }
    if (!parser->error)
        parse_capture(parser, node->b, "endmacro");
    return node;
}

static TemplateNode *parse_statement(JinjaParser *parser) {
    const String word = jinja_name(parser);
    if (string_is(word, "if"))
        return parse_if(parser);
    if (string_is(word, "for"))
        return parse_for(parser);
    if (string_is(word, "set"))
        return parse_set(parser);
    if (string_is(word, "macro"))
        return parse_macro(parser);
    if (string_is(word, "filter"))
        return jinja_node(parser, JINJA_PRINT, parse_filtered_capture(parser, true, "endfilter"), NULL);
    if (string_is(word, "generation"))
        return jinja_node(parser, JINJA_PRINT, parse_filtered_capture(parser, false, "endgeneration"), NULL);
    if (!string_is(word, "break") && !string_is(word, "continue"))
        return jinja_fail(parser, ONNXD_UNSUPPORTED, "the tag '%.*s' is not supported", STRING_ARGS(word));
    if (!parser->in_loop)
        return jinja_fail(parser, ONNXD_INVALID_MODEL, "'%.*s' is outside a loop", STRING_ARGS(word));
    close_tag(parser, "%}");
    return jinja_node(parser, string_is(word, "break") ? JINJA_BREAK : JINJA_CONTINUE, NULL, NULL);
}

static bool sees_end_of_body(JinjaParser *parser) {
    const String word = jinja_peek_name(parser);
    return string_is(word, "else") || string_is(word, "elif") ||
           (word.size >= 3 && memcmp(word.data, "end", 3) == 0);
}

/* Stops at the end of the source, or before the word of a tag that ends a body. */
static TemplateNode *parse_body(JinjaParser *parser) {
    TemplateNode *first = NULL, **tail = &first;
    if (!jinja_descend(parser))
        return NULL;
    while (!parser->error) {
        char tag;
        const MarkedText text = read_text(parser, &tag);
        if (text.size) {
            *tail = jinja_node(parser, JINJA_PRINT, jinja_constant(parser, py_str(text)), NULL);
            tail = &(*tail)->next;
        }
        if (!tag || (tag == '%' && sees_end_of_body(parser)))
            break;
        if (tag == '#') {
            skip_comment(parser);
            continue;
        }
        *tail = tag == '%' ? parse_statement(parser)
                           : jinja_node(parser, JINJA_PRINT, jinja_tuple(parser, jinja_expression), NULL);
        tail = &(*tail)->next;
        if (tag == '{')
            close_tag(parser, "}}");
    }
    parser->depth--;
    return first;
}

/* Jinja makes every line end a line feed, and drops the last. */
static size_t copy_lines(String source, char *copy) {
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++)
        if (source.data[i] != '\n' || !i || source.data[i - 1] != '\r')
            copy[size++] = source.data[i] == '\r' ? '\n' : source.data[i];
    if (size && copy[size - 1] == '\n')
        copy[--size] = '\0';
    return size;
}

Status template_parse(String source, Arena *arena, const ChatTemplate **result) {
    if (source.size > LONGEST_TEMPLATE)
        return too_large("a chat template has %zu bytes, and the limit is %d", source.size, LONGEST_TEMPLATE);
    if (!is_utf8(source))
        return invalid_model("a chat template must be UTF-8");
    if (source.size >= 3 && memcmp(source.data, "\xEF\xBB\xBF", 3) == 0)
        source = (String){source.data + 3, source.size - 3};
    char *copy;
    ChatTemplate *chat;
    TRY(ARENA_NEW(arena, copy, source.size + BUFFER_PADDING));
    TRY(ARENA_NEW(arena, chat, 1));
    JinjaParser parser = {arena, copy, copy, copy + copy_lines(source, copy), copy, 1};
    chat->body = parse_body(&parser);
    const String stray = jinja_peek_name(&parser);
    if (stray.size)
        jinja_fail(&parser, ONNXD_INVALID_MODEL, "'%.*s' closes nothing", STRING_ARGS(stray));
    *result = parser.error ? NULL : chat;
    return parser.error;
}
