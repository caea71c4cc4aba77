/* The form of a model's tool calls, and the grammar of one. */
#include "engine/generate/grammar/rules.h"
#include "engine/generate/grammar/tools.h"

#define PROBE_NAME "zq_probe"
#define PROBE_CALL(key) "{\"name\": \"" PROBE_NAME "\", \"" key "\": {\"zq_key\": 1}"
/* Mistral's templates want an id of nine characters. */
#define PROBE_ID "zq0000000"
#define PROBE(reply)                                                                               \
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"" PROBE_NAME                 \
    "\", \"description\": \"d\", "                                                                 \
    "\"parameters\": {\"type\": \"object\", \"properties\": {\"zq_key\": {\"type\": \"integer\", " \
    "\"description\": \"d\"}}, \"required\": [\"zq_key\"]}}}], "                                   \
    "\"messages\": [{\"role\": \"user\", \"content\": \"u\"}, {\"role\": \"assistant\", " reply "}]}"

#define PROBE_CALLS                         \
    "\"tool_calls\": [{\"id\": \"" PROBE_ID \
    "\", \"type\": \"function\", \"function\": " PROBE_CALL("arguments") "}}]"

static const char WITH_TEXT[] = PROBE("\"content\": \"Zq\"");
static const char WITH_CALL[] = PROBE("\"content\": \"\", " PROBE_CALLS);
static const char WITH_BOTH[] = PROBE("\"content\": \"Zq\", " PROBE_CALLS);

static Status render_probe(const ChatTemplate *chat, const Json *special_tokens, const char *variables,
                           Arena *arena, String *text) {
    TemplateInput input = {.trusted = special_tokens};
    TemplateOutput output;
    TRY(json_parse(string_of(variables), arena, &input.request));
    TRY(template_render(chat, &input, arena, &output));
    *text = output.text;
    return OK;
}

/* What is left of `call` without the start and the end that it shares with `text`. */
static String difference(String text, String call) {
    size_t start = 0, end = 0;
    const size_t shorter = MIN(text.size, call.size);
    while (start < shorter && text.data[start] == call.data[start])
        start++;
    while (start + end < shorter && text.data[text.size - 1 - end] == call.data[call.size - 1 - end])
        end++;
    return (String){call.data + start, call.size - start - end};
}

static bool skip_prefix(const char **text, const char *prefix) {
    const bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

static Status read_format(const char *call, ToolFormat *format) {
    const char *object = strstr(call, "{\"name\""), *rest = object;
    if (object && skip_prefix(&rest, PROBE_CALL("parameters")))
        format->arguments_key = "parameters";
    else if (object && !skip_prefix(&rest, PROBE_CALL("arguments")))
        object = NULL;
    if (object)
        skip_prefix(&rest, ", \"id\": \"" PROBE_ID "\"");
    if (!object || !skip_prefix(&rest, "}"))
        return unsupported("the chat template writes tool calls in a form other than a JSON object with a "
                           "name and arguments");
    format->opening = (String){call, object - call};
    format->closing = string_of(rest);
    return OK;
}

static Status discover(const ChatTemplate *chat, const Json *special_tokens, Arena *scratch, Arena *arena,
                       ToolFormat *format) {
    String text, with_call;
    TRY(render_probe(chat, special_tokens, WITH_TEXT, scratch, &text));
    Status error = render_probe(chat, special_tokens, WITH_CALL, scratch, &with_call);
    if (error && onnxd_error_code(error) == ONNXD_INVALID_INPUT) { /* it may ignore calls, and want a text */
        onnxd_error_free(error);
        error = render_probe(chat, special_tokens, WITH_BOTH, scratch, &with_call);
    }
    TRY(error);
    const char *call;
    TRY(arena_text(arena, difference(text, with_call), &call));
    format->shows_tools = strstr(text.data, PROBE_NAME);
    format->shows_calls = strstr(call, PROBE_NAME);
    return format->shows_calls ? read_format(call, format) : OK;
}

Status tool_format_discover(const ChatTemplate *chat, const Json *special_tokens, Arena *arena,
                            ToolFormat *format) {
    *format = (ToolFormat){string_of("<tool_call>\n"), string_of("\n</tool_call>"), "arguments"};
    Arena scratch = {arena->budget};
    Status error = discover(chat, special_tokens, &scratch, arena, format);
    arena_free(&scratch);
    return error;
}

static void write_call_start(const ToolFormat *format, String name, Buffer *out) {
    buffer_append(out, format->opening.data, format->opening.size);
    buffer_text(out, "{\"name\": ");
    write_spelled(out, name);
    buffer_format(out, ", \"%s\": ", format->arguments_key);
}

static void write_call_end(const ToolFormat *format, Buffer *out) {
    buffer_char(out, '}');
    buffer_append(out, format->closing.data, format->closing.size);
}

void tool_write_call(const ToolFormat *format, String name, String arguments, Buffer *out) {
    write_call_start(format, name, out);
    buffer_append(out, arguments.data, arguments.size);
    write_call_end(format, out);
}

Status tool_write_instructions(const ToolFormat *format, const Json *tools, Buffer *out) {
    static const char source[] =
        "You can call these functions:\n{% for tool in tools %}{{ tool | tojson }}\n{% endfor %}"
        "To call one, reply in this form:\n\n";
    Json variable = *tools;
    variable.key = string_of("tools");
    Arena arena = {out->budget};
    const ChatTemplate *chat;
    TemplateOutput list = {0};
    Status error =
        template_parse(string_of(source), &arena, &chat)
            ?: template_render(chat, &(TemplateInput){&(Json){JSON_OBJECT, .items = &variable, .count = 1}},
                               &arena, &list);
    buffer_append(out, list.text.data, list.text.size);
    arena_free(&arena);
    tool_write_call(format, string_of("function name"), string_of("{\"argument name\": \"value\"}"), out);
    return error ?: buffer_check(out);
}

static Status take_literal(GrammarBuilder *builder, Buffer *text, GrammarRule **rule) {
    Status error = buffer_check(text) ?: builder_literal(builder, (String){text->data, text->size}, rule);
    buffer_free(text);
    return error;
}

/* Arguments are an object whatever the schema says, and a tool without a schema takes none. */
static Status build_arguments(GrammarBuilder *builder, const Json *schema, GrammarRule **rule) {
    if (!schema)
        return builder_literal(builder, string_of("{}"), rule);
    GrammarRule *own;
    TRY(builder_schema(builder, schema, &own));
    if (own->kind != RULE_VALUE) {
        TRY(builder_rule(builder, RULE_CHOICE, rule));
        (*rule)->types = ALLOWS_OBJECT;
        (*rule)->part_count = 1;
        return ARENA_COPY(builder->arena, (*rule)->parts, (void *)&own, 1);
    }
    TRY(builder_rule(builder, RULE_VALUE, rule));
    **rule = *own;
    (*rule)->types &= ALLOWS_OBJECT;
    return OK;
}

static Status build_call(GrammarBuilder *builder, const ToolFormat *format, String name, const Json *schema,
                         GrammarRule **result) {
    TRY(builder_rule(builder, RULE_SERIES, result));
    GrammarRule *call = *result;
    call->part_count = 3;
    TRY(ARENA_NEW(builder->arena, call->parts, call->part_count));
    Buffer text = {builder->arena->budget};
    write_call_start(format, name, &text);
    TRY(take_literal(builder, &text, &call->parts[0]));
    write_call_end(format, &text);
    TRY(take_literal(builder, &text, &call->parts[2]));
    Status error = build_arguments(builder, schema, &call->parts[1]);
    return error ? onnxd_error_wrap(error, "tool '%.*s'", STRING_ARGS(name)) : OK;
}

static Status build_calls(GrammarBuilder *builder, const ToolFormat *format, const Json *tools,
                          const char *wanted, GrammarRule **result) {
    TRY(builder_rule(builder, RULE_CHOICE, result));
    GrammarRule *choice = *result;
    TRY(ARENA_NEW(builder->arena, choice->parts, json_count(tools)));
    for (size_t i = 0; i < json_count(tools); i++) {
        const Json *function = json_get(&tools->items[i], "function"), *name = json_get(function, "name");
        if (!json_is(name, JSON_STRING))
            return invalid_input("tool %zu has no function.name", i);
        if (wanted && !string_is(name->string, wanted))
            continue;
        if (choice->part_count == MOST_READINGS)
            return too_large("a call that must follow its schema has more than %d tools to choose from",
                             MOST_READINGS);
        TRY(build_call(builder, format, name->string, json_get(function, "parameters"),
                       &choice->parts[choice->part_count++]));
    }
    if (choice->part_count)
        return OK;
    return wanted ? invalid_input("no tool is named '%.*s'", STRING_ARGS(string_of(wanted)))
                  : invalid_input("there is no tool to call");
}

Status grammar_for_tool_call(const ToolFormat *format, const Json *tools, const char *name, Arena *arena,
                             const Grammar **grammar) {
    GrammarBuilder builder = {arena, {arena->budget}};
    GrammarRule *root = NULL;
    Status error = build_calls(&builder, format, tools, name, &root);
    return builder_finish(&builder, error, root, grammar);
}
