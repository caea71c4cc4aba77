/* POST /v1/completions */
#include "engine/json/text.h"
#include "server/protocols/openai/generation.h"

#include <math.h>

enum { DEFAULT_TOKENS = 16 };

/* ---- The reply ---- */

/* Tokens are the keys of a map here, so a part of a character is spelled out, as OpenAI does. */
static void write_token(Job *job, int32_t token) {
    String bytes = generation_token_bytes(job, token);
    if (is_utf8(bytes)) {
        json_write_string(&job->reply, bytes);
        return;
    }
    buffer_text(&job->reply, "\"bytes:");
    for (size_t i = 0; i < bytes.size; i++)
        buffer_format(&job->reply, "\\\\x%02x", (uint8_t)bytes.data[i]);
    buffer_char(&job->reply, '"');
}

static void write_entry(Job *job, TokenScore score, bool is_first) {
    buffer_text(&job->reply, is_first ? "{" : ",");
    write_token(job, score.token);
    buffer_char(&job->reply, ':');
    write_logprob(&job->reply, score.value);
}

/* The chosen token is always among them. */
static void write_alternatives(Job *job, const TokenOdds *odds) {
    bool has_chosen = false;
    if (isnan(odds->chosen.value)) {
        buffer_text(&job->reply, "null");
        return;
    }
    for (size_t i = 0; i < odds->alternative_count; i++) {
        write_entry(job, odds->alternatives[i], i == 0);
        has_chosen |= odds->alternatives[i].token == odds->chosen.token;
    }
    if (!has_chosen)
        write_entry(job, odds->chosen, !odds->alternative_count);
    buffer_char(&job->reply, '}');
}

static size_t characters_begun(String bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes.size; i++)
        count += (bytes.data[i] & 0xC0) != 0x80;
    return count;
}

static void write_logprobs(Job *job, const TokenOdds *odds, size_t count, ChoiceProgress *progress) {
    Buffer *out = &job->reply;
    buffer_text(out, "{\"tokens\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_token(job, odds[i].chosen.token);
    }
    buffer_text(out, "],\"token_logprobs\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_logprob(out, odds[i].chosen.value);
    }
    buffer_text(out, "],\"top_logprobs\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_alternatives(job, &odds[i]);
    }
    buffer_text(out, "],\"text_offset\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_format(out, i ? ",%zu" : "%zu", progress->characters);
        progress->characters += characters_begun(generation_token_bytes(job, odds[i].chosen.token));
    }
    buffer_text(out, "]}");
}

static void write_choice(Job *job, const ChoiceOutput *output, ChoiceProgress *progress) {
    buffer_text(&job->reply, "\"text\":");
    json_write_string(&job->reply, (String){output->text.data ?: "", output->text.size});
    buffer_text(&job->reply, ",\"logprobs\":");
    if (((const Generation *)job->work)->request.has_logprobs && (output->odds.size || !job->streams))
        write_logprobs(job, (const TokenOdds *)output->odds.data, output->odds.size / sizeof(TokenOdds),
                       progress);
    else
        buffer_text(&job->reply, "null");
}

/* ---- The request ---- */

static bool is_prompt(const Json *value) {
    return json_is(value, JSON_STRING) || json_is(value, JSON_ARRAY);
}

static Status read_prompts(const Json *given, GenerationRequest *request) {
    bool are_many = json_is(given, JSON_ARRAY) && given->count && is_prompt(given->items);
    request->prompts = are_many ? given->items : given;
    request->prompt_count = are_many ? given->count : 1;
    for (size_t i = 0; i < request->prompt_count; i++)
        if (!given || !is_prompt(&request->prompts[i]))
            return field_mismatch("prompt", "a string, an array of token ids, or an array of either",
                                  given ? &request->prompts[i] : NULL);
    return OK;
}

static Status decode(Job *job) {
    static const CompletionStyle style = {"cmpl-", "text_completion", "text_completion", write_choice};
    static const char *const own_keys[] = {"prompt", "echo", "best_of", "suffix", NULL};
    const Json *body = body_of(job);
    GenerationRequest *request;
    TRY(completion_decode(job, &style, own_keys, &request));
    TRY(read_prompts(json_get(body, "prompt"), request));
    TRY(field_bool(body, "echo", &request->echoes));
    int64_t alternatives = -1, best_of = 1;
    String suffix = {0};
    if (json_bool_or(json_get(body, "logprobs"), true))
        TRY(field_integer(body, "logprobs", 0, MOST_ALTERNATIVES, &alternatives));
    request->has_logprobs = alternatives >= 0;
    request->alternatives = MAX(alternatives, 0);
    request->max_tokens = request->max_tokens < 0 ? DEFAULT_TOKENS : request->max_tokens;
    TRY(field_integer(body, "best_of", 1, INT64_MAX, &best_of));
    TRY(field_text(body, "suffix", &suffix));
    if (suffix.size || (size_t)best_of > request->choices)
        return unsupported("the parameter \"%s\" is not supported", suffix.size ? "suffix" : "best_of");
    return OK;
}

const Protocol completions_protocol = {body_parse, decode, completion_event, completion_fail};
