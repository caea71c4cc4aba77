/* POST /v1/chat/completions */
#include "engine/json/text.h"
#include "server/protocols/openai/generation.h"

/* Mistral's templates take back no other length. */
enum { CALL_ID_SIZE = 9 };

/* ---- The reply ---- */

static void write_token(Job *job, TokenScore score) {
    Buffer *out = &job->reply;
    String bytes = generation_token_bytes(job, score.token);
    buffer_text(out, "{\"token\":");
    json_write_string(out, bytes);
    buffer_text(out, ",\"logprob\":");
    write_logprob(out, score.value);
    buffer_text(out, ",\"bytes\":[");
    for (size_t i = 0; i < bytes.size; i++)
        buffer_format(out, i ? ",%u" : "%u", (uint8_t)bytes.data[i]);
    buffer_char(out, ']');
}

static void write_logprobs(Job *job, const TokenOdds *odds, size_t count) {
    Buffer *out = &job->reply;
    buffer_text(out, "{\"content\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_token(job, odds[i].chosen);
        buffer_text(out, ",\"top_logprobs\":[");
        for (size_t j = 0; j < odds[i].alternative_count; j++) {
            buffer_text(out, j ? "," : "");
            write_token(job, odds[i].alternatives[j]);
            buffer_char(out, '}');
        }
        buffer_text(out, "]}");
    }
    buffer_text(out, "]}");
}

static void write_calls(Job *job, const ChoiceOutput *output, size_t first) {
    Buffer *out = &job->reply;
    buffer_text(out, "\"tool_calls\":[");
    for (size_t i = first; i < output->call_count; i++) {
        char id[CALL_ID_SIZE + 1] = "";
        random_name(id, CALL_ID_SIZE);
        buffer_text(out, i > first ? ",{" : "{");
        if (job->streams)
            buffer_format(out, "\"index\":%zu,", i);
        buffer_format(out, "\"id\":\"%s\",\"type\":\"function\",\"function\":{\"name\":", id);
        json_write_string(out, output->calls[i].name);
        buffer_text(out, ",\"arguments\":");
        json_write_string(out, output->calls[i].arguments);
        buffer_text(out, "}}");
    }
    buffer_char(out, ']');
}

static void write_choice(Job *job, const ChoiceOutput *output, ChoiceProgress *progress) {
    Buffer *out = &job->reply;
    bool has_calls = output->call_count > progress->calls,
         has_content = output->text.size || !progress->has_begun;
    buffer_text(out, job->streams ? "\"delta\":{" : "\"message\":{");
    buffer_text(out, progress->has_begun ? "" : "\"role\":\"assistant\",");
    buffer_text(out, has_content ? "\"content\":" : "");
    if (has_content && has_calls && !output->text.size)
        buffer_text(out, "null");
    else if (has_content)
        json_write_string(out, (String){output->text.data ?: "", output->text.size});
    buffer_text(out, has_content && has_calls ? "," : "");
    if (has_calls)
        write_calls(job, output, progress->calls);
    buffer_text(out, "},\"logprobs\":");
    if (((const Generation *)job->work)->request.has_logprobs && (output->odds.size || !job->streams))
        write_logprobs(job, (const TokenOdds *)output->odds.data, output->odds.size / sizeof(TokenOdds));
    else
        buffer_text(out, "null");
}

/* ---- The request ---- */

static Status read_tool_choice(const Json *body, GenerationRequest *request) {
    const Json *choice = json_get(body, "tool_choice");
    int policy = request->tools ? CALLS_ALLOWED : CALLS_NONE;
    if (json_is(choice, JSON_OBJECT)) {
        policy = CALL_REQUIRED;
        request->required_tool = json_text_or(json_get(json_get(choice, "function"), "name"), NULL);
        if (!request->required_tool)
            return invalid_input("\"tool_choice\" must be \"none\", \"auto\", \"required\" or {\"type\": "
                                 "\"function\", \"function\": {\"name\": ...}}");
    } else {
        TRY(field_choice(body, "tool_choice", (const char *const[]){"none", "auto", "required", NULL},
                         &policy));
    }
    if (policy == CALL_REQUIRED && !request->tools)
        return invalid_input("\"tool_choice\" requires a call, but there are no \"tools\"");
    if (policy == CALL_REQUIRED && (request->stop_count || request->ignores_end))
        return invalid_input("\"%s\" cannot go with a required call, which decides where the reply ends",
                             request->stop_count ? "stop" : "ignore_eos");
    request->call_policy = request->tools ? (CallPolicy)policy : CALLS_NONE;
    if (request->call_policy == CALLS_ALLOWED && request->is_json)
        return unsupported("JSON as \"response_format\" leaves no room for a call, so \"tool_choice\" must "
                           "be \"none\" or require one");
    return OK;
}

static Status read_tools(const Json *body, GenerationRequest *request) {
    const Json *tools = NULL;
    bool calls_many = true;
    TRY(field_of_kind(body, "tools", JSON_ARRAY, &tools));
    TRY(field_bool(body, "parallel_tool_calls", &calls_many));
    for (size_t i = 0; i < json_count(tools); i++)
        if (!json_is(json_get(json_get(&tools->items[i], "function"), "name"), JSON_STRING))
            return invalid_input("tool %zu must be {\"type\": \"function\", \"function\": {\"name\": ...}}",
                                 i);
    request->tools = json_count(tools) ? tools : NULL;
    request->calls_once = !calls_many;
    return read_tool_choice(body, request);
}

static Status check_modalities(const Json *modalities) {
    bool is_text = json_is(modalities, JSON_ARRAY) && modalities->count == 1 &&
                   strcmp(json_text_or(modalities->items, ""), "text") == 0;
    return !modalities || is_text ? OK : unsupported("\"modalities\" can only be [\"text\"]");
}

static Status decode(Job *job) {
    static const CompletionStyle style = {"chatcmpl-", "chat.completion", "chat.completion.chunk",
                                          write_choice};
    static const char *const own_keys[] = {"messages",
                                           "top_logprobs",
                                           "tools",
                                           "tool_choice",
                                           "parallel_tool_calls",
                                           "chat_template_kwargs",
                                           "modalities",
                                           NULL};
    const Json *body = body_of(job);
    GenerationRequest *request;
    int64_t alternatives = 0;
    if (!json_is(json_get(body, "messages"), JSON_ARRAY))
        return field_mismatch("messages", "an array", json_get(body, "messages"));
    TRY(completion_decode(job, &style, own_keys, &request));
    request->messages = json_get(body, "messages");
    if (!request->messages->count)
        return invalid_input("\"messages\" is empty");
    if (!request->max_tokens)
        return invalid_input("\"max_tokens\" must be at least 1");
    TRY(field_of_kind(body, "chat_template_kwargs", JSON_OBJECT, &request->template_variables));
    TRY(field_bool(body, "logprobs", &request->has_logprobs));
    TRY(field_integer(body, "top_logprobs", 0, MOST_ALTERNATIVES, &alternatives));
    if (alternatives && !request->has_logprobs)
        return invalid_input("\"top_logprobs\" needs \"logprobs\": true");
    request->alternatives = alternatives;
    return check_modalities(json_get(body, "modalities")) ?: read_tools(body, request);
}

const Protocol chat_protocol = {body_parse, decode, completion_event, completion_fail};
