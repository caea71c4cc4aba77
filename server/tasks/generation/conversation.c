/* From messages as OpenAI's clients send them to the variables that chat templates expect. Where a template
 * knows nothing of tools, they and their calls are written into the messages' text. */
#include "server/tasks/generation/run.h"

static const char *const ROLES[] = {"system", "user", "assistant", "tool", NULL};

typedef struct {
    Arena *arena;
    const LanguageModel *model;
    Buffer text;
} MessageWriter;

static Json text_value(const char *text) {
    return (Json){JSON_STRING, .string = string_of(text)};
}

/* Makes *object a copy, in which `key` has that value; or is missing, for a NULL one. */
static Status set_member(Arena *arena, Json *object, const char *key, const Json *value) {
    Json *members;
    size_t count = 0;
    TRY(ARENA_NEW(arena, members, object->count + 1));
    for (size_t i = 0; i < object->count; i++)
        if (!string_is(object->items[i].key, key))
            members[count++] = object->items[i];
    if (value) {
        members[count] = *value;
        members[count++].key = string_of(key);
    }
    object->items = members;
    object->count = count;
    return OK;
}

static Status write_content(const Json *content, Buffer *out) {
    if (json_is(content, JSON_STRING))
        buffer_append(out, content->string.data, content->string.size);
    else if (content && content->kind != JSON_ARRAY)
        return invalid_input("\"content\" must be a string or an array of parts, but it is %s",
                             json_kind_name(content->kind));
    for (size_t i = 0; i < json_count(content); i++) {
        const Json *part = &content->items[i], *text = json_get(part, "text");
        const char *type = json_text_or(json_get(part, "type"), "");
        if (strcmp(type, "text") != 0 || !json_is(text, JSON_STRING))
            return invalid_input("the model reads only parts like {\"type\": \"text\", \"text\": \"...\"}, "
                                 "and part %zu has the type '%.40s'",
                                 i, type);
        buffer_text(out, i ? "\n" : "");
        buffer_append(out, text->string.data, text->string.size);
    }
    return OK;
}

/* Clients send a call's arguments as a string, and templates want an object. */
static Status adapt_call(MessageWriter *writer, Json *call) {
    const Json *given = json_get(call, "function"), *name = json_get(given, "name"),
               *arguments = json_get(given, "arguments");
    if (!json_is(name, JSON_STRING) || !json_is(arguments, JSON_STRING))
        return invalid_input("a tool call needs function.name and function.arguments, both strings");
    String text = arguments->string.size ? arguments->string : string_of("{}");
    TRY(onnxd_error_wrap(json_parse(text, writer->arena, &arguments), "the arguments of a tool call"));
    if (!writer->model->tool_format.shows_calls) {
        buffer_text(&writer->text, writer->text.size ? "\n" : "");
        tool_write_call(&writer->model->tool_format, name->string, text, &writer->text);
    }
    Json function = *given;
    TRY(set_member(writer->arena, &function, "arguments", arguments));
    return set_member(writer->arena, call, "function", &function);
}

static Status adapt_calls(MessageWriter *writer, Json *message) {
    const Json *given = json_get(message, "tool_calls");
    if (given && given->kind != JSON_ARRAY)
        return invalid_input("\"tool_calls\" must be an array");
    Json *calls = NULL;
    if (json_count(given))
        TRY(ARENA_COPY(writer->arena, calls, given->items, given->count));
    for (size_t i = 0; i < json_count(given); i++)
        TRY(adapt_call(writer, &calls[i]));
    bool shows = calls && writer->model->tool_format.shows_calls;
    return set_member(writer->arena, message, "tool_calls",
                      shows ? &(Json){JSON_ARRAY, .items = calls, .count = given->count} : NULL);
}

static Status read_role(const Json *message, const char **role) {
    const Json *given = json_get(message, "role");
    String name = json_is(given, JSON_STRING) ? given->string : (String){0};
    for (const char *const *known = ROLES; (*role = *known); known++)
        if (string_is(name, *known) || (known == ROLES && string_is(name, "developer")))
            return OK;
    return invalid_input("it must be an object whose \"role\" is system, developer, user, assistant or tool");
}

/* `tools`, if not NULL, are explained before the content. */
static Status adapt_message(MessageWriter *writer, const Json *tools, Json *message) {
    const ToolFormat *format = &writer->model->tool_format;
    Buffer *text = &writer->text;
    const char *role;
    TRY(read_role(message, &role));
    const Json *content = json_get(message, "content");
    if (!content && strcmp(role, "assistant") != 0)
        return invalid_input("it has no \"content\"");
    bool is_wrapped = strcmp(role, "tool") == 0 && !format->shows_calls;
    text->size = 0;
    if (tools) {
        TRY(tool_write_instructions(format, tools, text));
        buffer_text(text, "\n\n");
    }
    buffer_text(text, is_wrapped ? "<tool_response>\n" : "");
    TRY(write_content(content, text));
    buffer_text(text, is_wrapped ? "\n</tool_response>" : "");
    TRY(adapt_calls(writer, message));
    TRY(buffer_terminate(text));
    Json joined = {JSON_STRING, .string = {NULL, text->size}},
         speaker = text_value(is_wrapped ? "user" : role);
    TRY(arena_text(writer->arena, (String){text->data, text->size}, &joined.string.data));
    return set_member(writer->arena, message, "role", &speaker)
               ?: set_member(writer->arena, message, "content", &joined);
}

static Status make_variables(MessageWriter *writer, const GenerationRequest *request, Json *variables) {
    Arena *arena = writer->arena;
    const bool shows_tools = writer->model->tool_format.shows_tools;
    const size_t count = request->messages->count;
    Json *messages;
    TRY(ARENA_COPY(arena, messages, request->messages->items, count));
    for (size_t i = 0; i < count; i++) {
        bool explains = i == 0 && !shows_tools && request->call_policy != CALLS_NONE;
        TRY(onnxd_error_wrap(adapt_message(writer, explains ? request->tools : NULL, &messages[i]),
                             "message %zu", i));
    }
    *variables = request->template_variables ? *request->template_variables : (Json){JSON_OBJECT};
    if (!json_get(variables, "add_generation_prompt"))
        TRY(set_member(arena, variables, "add_generation_prompt", &(Json){JSON_BOOL, .boolean = true}));
    TRY(set_member(arena, variables, "tools",
                   request->tools && shows_tools ? request->tools : &(Json){JSON_NULL}));
    return set_member(arena, variables, "messages", &(Json){JSON_ARRAY, .items = messages, .count = count});
}

Status conversation_render(Job *job, TemplateOutput *output) {
    const Generation *generation = job->work;
    const GenerationRequest *request = &generation->request;
    const LanguageModel *model = generation->run->model;
    if (model->chat_problem)
        return unsupported("the model cannot chat: %s", model->chat_problem);
    if (request->tools && model->tools_problem)
        return unsupported("the model cannot use \"tools\": %s", model->tools_problem);
    MessageWriter writer = {&job->body_arena, model, {job->budget}};
    Json variables;
    Status error = make_variables(&writer, request, &variables);
    buffer_free(&writer.text);
    TRY(error);
    const TemplateInput input = {&variables, &model->templates.special_tokens, ROLES, time(NULL)};
    return onnxd_error_wrap(
        template_render(request->tools ? model->templates.with_tools : model->templates.plain, &input,
                        &job->body_arena, output),
        "the model's chat template");
}
