/* Splits a reply into content and calls as it is generated, whatever pieces it comes in. Where the format has
 * no opening, only the start of the reply can be a call. */
#include "engine/generate/grammar/tools.h"

enum { DEEPEST_ARGUMENTS = 128 };

static bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The opening without white space around it, and without the bracket of a list. */
static String marker_of(const ToolFormat *format) {
    String marker = format->opening;
    while (marker.size && is_blank(*marker.data))
        marker = (String){marker.data + 1, marker.size - 1};
    while (marker.size && (is_blank(marker.data[marker.size - 1]) || marker.data[marker.size - 1] == '['))
        marker.size--;
    return marker;
}

static void free_held(void *parser) {
    buffer_free(&((ToolParser *)parser)->held);
}

Status tool_parser_new(const ToolFormat *format, const Json *tools, Arena *arena, ToolParser **result) {
    const String marker = marker_of(format);
    TRY(ARENA_NEW(arena, *result, 1));
    **result = (ToolParser){.format = format,
                            .tools = tools,
                            .arena = arena,
                            .held = {arena->budget},
                            .place = marker.size ? TOOLS_IN_CONTENT : TOOLS_BEFORE_CALL};
    TRY(arena_defer(arena, free_held, *result));
    return stops_start(&(*result)->marker, &marker, marker.size ? 1 : 0, arena);
}

static void release(ToolParser *parser, Buffer *content) {
    buffer_append(content, parser->held.data, parser->held.size);
    parser->held.size = 0;
    parser->place = TOOLS_IN_CONTENT;
}

typedef struct {
    Scanner json;
    String name, arguments;
} CallReader;

/* Models mix up the two keys for arguments, so either will do. */
static Status read_member(void *user, String key) {
    CallReader *reader = user;
    if (string_is(key, "name"))
        return json_string(&reader->json, &reader->name);
    json_peek(&reader->json);
    const char *start = reader->json.at;
    TRY(json_skip(&reader->json));
    if (string_is(key, "arguments") || string_is(key, "parameters"))
        reader->arguments = (String){start, reader->json.at - start};
    return OK;
}

static const Json *listed_name(const Json *tools, String wanted) {
    for (size_t i = 0; wanted.data && i < json_count(tools); i++) {
        const Json *name = json_get(json_get(&tools->items[i], "function"), "name");
        if (json_is(name, JSON_STRING) && string_equal(name->string, wanted))
            return name;
    }
    return NULL;
}

/* `object` is a copy, since reading changes it. */
static Status read_call(ToolParser *parser, Buffer *object, bool *is_call) {
    TRY(buffer_terminate(object));
    CallReader reader = {json_scanner(object, DEEPEST_ARGUMENTS + 1), .arguments = string_of("{}")};
    Status error = json_each_member(&reader.json, read_member, &reader);
    if (error && onnxd_error_code(error) == ONNXD_NO_MEMORY)
        return error;
    const Json *name = error ? NULL : listed_name(parser->tools, reader.name);
    onnxd_error_free(error);
    if (!name || *reader.arguments.data != '{')
        return OK;
    ToolCall call = {name->string, reader.arguments};
    TRY(arena_text(parser->arena, reader.arguments, &call.arguments.data));
    TRY(ARENA_GROW(parser->arena, parser->calls, parser->call_count));
    parser->calls[parser->call_count++] = call;
    *is_call = true;
    return OK;
}

static Status close_object(ToolParser *parser, Buffer *content) {
    TRY(buffer_check(&parser->held));
    Buffer object = {parser->arena->budget};
    bool is_call = false;
    buffer_append(&object, parser->held.data + parser->call_start, parser->held.size - parser->call_start);
    Status error = read_call(parser, &object, &is_call);
    buffer_free(&object);
    if (is_call) {
        parser->held.size = parser->closed = 0;
        parser->place = TOOLS_AFTER_CALL;
    } else {
        release(parser, content);
    }
    return error;
}

static Status take_in_call(ToolParser *parser, char c, Buffer *content) {
    buffer_char(&parser->held, c);
    if (parser->in_string) {
        parser->in_string = parser->in_escape || c != '"';
        parser->in_escape = !parser->in_escape && c == '\\';
        return OK;
    }
    parser->in_string = c == '"';
    parser->depth += (c == '{') - (c == '}');
    return parser->depth ? OK : close_object(parser, content);
}

/* These two say whether they took the byte. If not, they have changed the place. */
static bool take_before_call(ToolParser *parser, char c, Buffer *content) {
    if (c == '{') {
        parser->place = TOOLS_IN_CALL;
        parser->call_start = parser->held.size;
        return false;
    }
    const bool is_taken = is_blank(c) || (c == '[' && parser->format->opening.size);
    if (is_taken)
        buffer_char(&parser->held, c);
    else
        release(parser, content);
    return is_taken;
}

/* Drops white space and the closing. Before the closing, another call may follow. */
static bool take_after_call(ToolParser *parser, char c) {
    const String closing = parser->format->closing;
    if (is_blank(c))
        return true;
    if (!parser->closed && (c == ',' || c == ';' || c == '{')) {
        parser->place = TOOLS_BEFORE_CALL;
        if (c != '{')
            buffer_char(&parser->held, c);
        return c != '{';
    }
    size_t at = parser->closed;
    while (at < closing.size && is_blank(closing.data[at]))
        at++;
    if (at < closing.size && closing.data[at] == c) {
        buffer_char(&parser->held, c);
        parser->closed = at + 1;
        if (strspn(closing.data + parser->closed, " \n\r\t") == closing.size - parser->closed)
            parser->held.size = 0;
        return true;
    }
    parser->place = TOOLS_IN_CONTENT;
    return false;
}

/* Returns how many bytes it took. */
static size_t take_content(ToolParser *parser, String text, Buffer *content) {
    const size_t taken = stops_push(&parser->marker, text, content);
    if (parser->marker.found) {
        const String marker = marker_of(parser->format);
        buffer_append(&parser->held, marker.data, marker.size);
        parser->marker.found = false;
        parser->place = TOOLS_BEFORE_CALL;
    }
    return taken;
}

Status tool_parser_push(ToolParser *parser, String text, Buffer *content) {
    for (size_t at = 0; at < text.size;) {
        switch (parser->place) {
        case TOOLS_IN_CONTENT:
            /* What looked like the closing may be the start of the next opening. */
            if (parser->held.size)
                stops_push(&parser->marker, (String){parser->held.data, parser->held.size}, content);
            parser->held.size = 0;
            at += take_content(parser, (String){text.data + at, text.size - at}, content);
            break;
        case TOOLS_BEFORE_CALL: at += take_before_call(parser, text.data[at], content); break;
        case TOOLS_IN_CALL: TRY(take_in_call(parser, text.data[at++], content)); break;
        case TOOLS_AFTER_CALL: at += take_after_call(parser, text.data[at]); break;
        }
    }
    return error_join(buffer_check(&parser->held), buffer_check(content));
}

Status tool_parser_finish(ToolParser *parser, Buffer *content) {
    stops_flush(&parser->marker, content);
    if (parser->place != TOOLS_AFTER_CALL)
        release(parser, content);
    return buffer_check(content);
}
