/* OpenAI's /v1/embeddings. */
#include "engine/json/text.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/common/pipeline_json.h"
#include "server/protocols/openai/common.h"

EMBED(embeddings_openapi, "server/protocols/openai/embeddings.json");

enum { FORMAT_FLOAT, FORMAT_BASE64 };

static bool choose(Job *job) {
    return choose_model_of_body(job, &embeddings_task);
}

static Status read_format(const Job *job, int *format) {
    static const char *const names[] = {"float", "base64", NULL};
    *format = FORMAT_FLOAT;
    return field_choice(body_of(job), "encoding_format", names, format);
}

static Status decode(Job *job) {
    int format;
    TRY(pipeline_read_inputs(job, &embeddings_task, "input"));
    return read_format(job, &format) ?: pipeline_read_options(job, body_of(job));
}

static Status encode(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    Buffer *out = &job->reply;
    int format;
    TRY(read_format(job, &format));
    pipeline_begin_reply(job);
    buffer_text(out, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < work->count; i++) {
        const PipelineAnswer *answer = &work->answers[i];
        buffer_format(out, "%s{\"object\":\"embedding\",\"index\":%zu,%s\"embedding\":", i ? "," : "", i,
                      answer->was_cut ? "\"truncated\":true," : "");
        if (format == FORMAT_BASE64)
            json_write_base64(out, (String){(const char *)answer->vector, answer->count * sizeof(float)});
        else
            pipeline_write_answer(job, answer);
        buffer_char(out, '}');
    }
    buffer_text(out, "],\"model\":");
    json_write_string(out, string_of(job->spec.name));
    size_t tokens = pipeline_token_count(job);
    buffer_format(out, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}\n", tokens, tokens);
    return OK;
}

static const Protocol embeddings = {body_parse, decode, encode, openai_fail};

static const Route routes[] = {
    {"POST", "v1/embeddings", NULL, ACCESS_CLIENT, NEEDS_MODEL, &embeddings, choose},
    {0},
};

const RouteGroup openai_embeddings_routes = {routes, embeddings_openapi};
