#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/openai/generation.h"

#include <math.h>
#include <sys/random.h>

EMBED(generation_openapi, "server/protocols/openai/generation.json");

/* JSON has no infinity, and OpenAI writes this for a token that cannot come. */
#define LOWEST_LOGPROB (-9999.0f)

void random_name(char *name, size_t size) {
    static const char symbols[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    if (getentropy(name, size) != 0) /* generation_begin has found that it works */
        memset(name, 0, size);
    for (size_t i = 0; i < size; i++)
        name[i] = symbols[(uint8_t)name[i] % (sizeof symbols - 1)];
}

void write_logprob(Buffer *out, float value) {
    char text[NUMBER_ROOM];
    if (isnan(value))
        buffer_text(out, "null");
    else
        buffer_append(out, text, float_write(text, fmaxf(value, LOWEST_LOGPROB)) - text);
}

static void begin_object(Job *job) {
    const CompletionNotes *notes = job->notes;
    const CompletionStyle *style = notes->style;
    buffer_format(&job->reply, "%s{\"id\":\"%s%s\",\"object\":\"%s\",\"created\":%" PRId64 ",\"model\":",
                  job->streams ? "data: " : "", style->id_prefix, notes->id,
                  job->streams ? style->chunk_object : style->object, notes->created);
    json_write_string(&job->reply, string_of(job->model));
    buffer_text(&job->reply, ",\"choices\":[");
}

static void end_object(Job *job, bool has_usage) {
    const Generation *generation = job->work;
    buffer_char(&job->reply, ']');
    if (has_usage)
        buffer_format(&job->reply,
                      ",\"usage\":{\"prompt_tokens\":%zu,\"completion_tokens\":%zu,\"total_tokens\":%zu,"
                      "\"prompt_tokens_details\":{\"cached_tokens\":%zu}}",
                      generation->prompt_tokens, generation->generated_tokens,
                      generation->prompt_tokens + generation->generated_tokens, generation->cached_tokens);
    buffer_text(&job->reply, job->streams ? "}\n\n" : "}\n");
}

static void write_choice(Job *job, size_t index, const ChoiceOutput *output) {
    static const char *const reasons[] = {"null", "\"stop\"", "\"length\"", "\"tool_calls\""};
    CompletionNotes *notes = job->notes;
    ChoiceProgress *progress = &notes->progress[index];
    buffer_format(&job->reply, "{\"index\":%zu,", index);
    notes->style->write_choice(job, output, progress);
    buffer_format(&job->reply, ",\"finish_reason\":%s}", reasons[output->finish]);
    progress->has_begun = true;
    progress->has_ended = output->finish != FINISH_NOT_YET;
    progress->calls = output->call_count;
}

static void write_chunk(Job *job, size_t index, ChoiceOutput output) {
    begin_object(job);
    write_choice(job, index, &output);
    end_object(job, false);
}

/* The end has a chunk of its own, since some clients read no further in one that has a finish_reason. Odds
 * wait for text, so those of an echoed prompt come with it. */
static void write_news(Job *job, size_t index, ChoiceOutput *output) {
    const ChoiceProgress *progress = &((const CompletionNotes *)job->notes)->progress[index];
    if (progress->has_ended)
        return;
    if (output->text.size || output->call_count > progress->calls || (output->finish && output->odds.size)) {
        ChoiceOutput news = *output;
        news.finish = FINISH_NOT_YET;
        write_chunk(job, index, news);
        output->text.size = output->odds.size = 0;
    }
    if (output->finish)
        write_chunk(job, index, *output);
}

static void write_events(Job *job) {
    Generation *generation = job->work;
    for (size_t i = 0; i < generation->output_count; i++)
        write_news(job, i, &generation->outputs[i]);
    if (job->has_more)
        return;
    if (((const CompletionNotes *)job->notes)->streams_usage) {
        begin_object(job);
        end_object(job, true);
    }
    buffer_text(&job->reply, "data: [DONE]\n\n");
}

Status completion_event(Job *job) {
    const Generation *generation = job->work;
    if (job->streams) {
        write_events(job);
        return OK;
    }
    begin_object(job);
    for (size_t i = 0; i < generation->output_count; i++) {
        buffer_text(&job->reply, i ? "," : "");
        write_choice(job, i, &generation->outputs[i]);
    }
    end_object(job, true);
    return OK;
}

void completion_fail(Job *job) {
    const Generation *generation = job->work;
    openai_fail_with_code(job, generation && generation->exceeds_context ? "context_length_exceeded" : NULL);
}

static bool choose_model(Job *job) {
    return choose_model_of_body(job, &generation_task);
}

static const Route routes[] = {
    {"POST", "v1/chat/completions", NULL, ACCESS_CLIENT, NEEDS_MODEL, &chat_protocol, choose_model},
    {"POST", "v1/completions", NULL, ACCESS_CLIENT, NEEDS_MODEL, &completions_protocol, choose_model},
    {0},
};

const RouteGroup generation_routes = {routes, generation_openapi};
