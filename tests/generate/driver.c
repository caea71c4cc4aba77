/* Reads a JSON job from each line and answers with a line of JSON: the result, or {"error", "code"}. A job
 * runs under a budget of its own, which must be empty afterwards. Bytes that need not be UTF-8 travel in
 * base64. */
#include "engine/generate/grammar/tools.h"
#include "engine/generate/sampling.h"
#include "engine/json/text.h"
#include "kernels/isa/isa.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const Json *job;
    Arena arena;
    Buffer out, text;
} DriverJob;

#define FOR_EACH_ITEM(item, list)                                    \
    for (const Json *item = json_count(list) ? (list)->items : NULL; \
         item && item < (list)->items + (list)->count; item++)

static const Json *field(const DriverJob *job, const char *name) {
    return json_get(job->job, name);
}

static String bytes_of(const Json *base64) {
    String bytes = base64->string;
    if (!base64_decode((char *)bytes.data, &bytes.size))
        abort();
    return bytes;
}

/* The list's items as strings, decoded if asked. A list is decoded only once. */
static Status strings_of(DriverJob *job, const Json *list, bool decodes, String **strings) {
    TRY(ARENA_NEW(&job->arena, *strings, json_count(list)));
    FOR_EACH_ITEM (item, list)
        (*strings)[item - list->items] = decodes ? bytes_of(item) : item->string;
    return OK;
}

static Status ids_of(DriverJob *job, const char *name, const int32_t **result, size_t *count) {
    int32_t *ids;
    *count = json_count(field(job, name));
    TRY(ARENA_NEW(&job->arena, ids, *count));
    for (size_t i = 0; i < *count; i++)
        ids[i] = (int32_t)field(job, name)->items[i].integer;
    *result = ids;
    return OK;
}

static void write_item(DriverJob *job, String text) {
    json_write_string(&job->out, text);
    buffer_char(&job->out, ',');
}

static void close_list(DriverJob *job) {
    job->out.size -= job->out.data[job->out.size - 1] == ',';
    buffer_text(&job->out, "],");
}

static Status render(DriverJob *job) {
    static const char *const roles[] = {"system", "user", "assistant", "tool", NULL};
    TemplateInput input = {field(job, "request"), field(job, "trusted"), roles,
                           json_integer_or(field(job, "now"), 0),
                           .max_memory = json_integer_or(field(job, "max_memory"), 0)};
    FolderTemplates folder = {0};
    if (field(job, "folder")) {
        TRY(template_load_folder(field(job, "folder")->string.data, &job->arena, &folder));
        input.trusted = &folder.special_tokens;
    } else {
        TRY(template_parse(field(job, "template")->string, &job->arena, &folder.plain));
    }
    const ChatTemplate *chat = field(job, "with_tools") ? folder.with_tools : folder.plain;
    if (!chat)
        return OK;
    TemplateOutput output;
    TRY(template_render(chat, &input, &job->arena, &output));
    write_item(job, output.text);
    for (size_t i = 0; i < output.foreign_count; i++)
        buffer_format(&job->out, "[%zu,%zu],", output.foreign[i].start, output.foreign[i].end);
    return OK;
}

static Status format_of(DriverJob *job, ToolFormat *format) {
    const ChatTemplate *chat;
    TRY(template_parse(field(job, "template")->string, &job->arena, &chat));
    return tool_format_discover(chat, field(job, "trusted"), &job->arena, format);
}

static Status describe_format(DriverJob *job) {
    ToolFormat format;
    TRY(format_of(job, &format));
    write_item(job, format.opening);
    write_item(job, string_of(format.arguments_key));
    write_item(job, format.closing);
    buffer_format(&job->out, "%d,%d,", format.shows_tools, format.shows_calls);
    TRY(tool_write_instructions(&format, field(job, "tools"), &job->text));
    write_item(job, (String){job->text.data, job->text.size});
    return OK;
}

static Status grammar_of(DriverJob *job, const Grammar **grammar) {
    if (field(job, "schema"))
        return grammar_from_schema(field(job, "schema"), &job->arena, grammar);
    if (!field(job, "tools"))
        return grammar_for_any_object(&job->arena, grammar);
    ToolFormat format;
    TRY(format_of(job, &format));
    return grammar_for_tool_call(&format, field(job, "tools"), json_text_or(field(job, "name"), NULL),
                                 &job->arena, grammar);
}

static void free_matcher(void *matcher) {
    grammar_matcher_free(matcher);
}

static Status new_matcher(DriverJob *job, const Grammar *grammar, GrammarMatcher **matcher) {
    TRY(ARENA_NEW(&job->arena, *matcher, 1));
    TRY(arena_defer(&job->arena, free_matcher, *matcher));
    return grammar_start(grammar, job->arena.budget, *matcher);
}

/* 1 for each text that is accepted whole. It is given in two halves. */
static Status match(DriverJob *job) {
    const Grammar *grammar;
    TRY(grammar_of(job, &grammar));
    FOR_EACH_ITEM (item, field(job, "texts")) {
        const String text = bytes_of(item);
        const size_t half = text.size / 2;
        GrammarMatcher *matcher;
        bool first, second;
        TRY(new_matcher(job, grammar, &matcher));
        TRY(grammar_advance(matcher, (String){text.data, half}, &first));
        TRY(grammar_advance(matcher, (String){text.data + half, text.size - half}, &second));
        buffer_format(&job->out, "%d,", first && second && grammar_may_end(matcher));
    }
    return OK;
}

static Status would_accept(const GrammarMatcher *matcher, String bytes, bool *accepted) {
    GrammarMatcher copy = {0};
    buffer_append(&copy.readings, matcher->readings.data, matcher->readings.size);
    buffer_append(&copy.past, matcher->past.data, matcher->past.size);
    Status error = grammar_advance(&copy, bytes, accepted);
    grammar_matcher_free(&copy);
    return error;
}

static Status check_mask(const SamplingStep *step, uint64_t *mask) {
    TRY(grammar_mask(step->matcher, step->trie, mask));
    for (size_t id = 0; id < token_trie_count(step->trie); id++) {
        const String bytes = token_trie_bytes(step->trie, id);
        bool accepted;
        TRY(would_accept(step->matcher, bytes, &accepted));
        if ((accepted && bytes.size) != (mask[id / 64] >> id % 64 & 1))
            return internal_error("the mask is wrong on token %zu", id);
    }
    return OK;
}

static Status options_of(DriverJob *job, SamplingOptions *options) {
    const Json *biases = field(job, "biases");
    TokenScore *scores;
    TRY(ARENA_NEW(&job->arena, scores, json_count(biases)));
    FOR_EACH_ITEM (item, biases)
        scores[item - biases->items] =
            (TokenScore){item->items[0].integer, json_number_or(&item->items[1], 0)};
    *options = (SamplingOptions){json_number_or(field(job, "temperature"), 1),
                                 json_integer_or(field(job, "top_k"), 0),
                                 json_number_or(field(job, "top_p"), 1),
                                 json_number_or(field(job, "min_p"), 0),
                                 json_number_or(field(job, "repetition_penalty"), 1),
                                 json_number_or(field(job, "presence_penalty"), 0),
                                 json_number_or(field(job, "frequency_penalty"), 0),
                                 scores,
                                 json_count(biases),
                                 json_integer_or(field(job, "seed"), 0)};
    return OK;
}

static Status logits_of(DriverJob *job, float **logits, size_t *count) {
    const String bytes = bytes_of(field(job, "logits"));
    *count = bytes.size / sizeof(float);
    return ARENA_COPY(&job->arena, *logits, bytes.data, *count);
}

static Status write_reply(DriverJob *job, TokenSampler *sampler, const float *logits,
                          const SamplingStep *step, uint64_t *mask) {
    buffer_char(&job->out, '[');
    int32_t token = -1;
    for (int64_t i = 0;
         i < json_integer_or(field(job, "steps"), 1) && !(step->end_count && token == *step->ends); i++) {
        if (step->matcher && i < json_integer_or(field(job, "checked_steps"), 0))
            TRY(check_mask(step, mask));
        TRY(sampler_pick(sampler, logits, step, &token));
        buffer_format(&job->out, "%d,", token);
    }
    close_list(job);
    return OK;
}

/* The tokens of each reply, all from the same logits. With a vocabulary, under a grammar. */
static Status sample(DriverJob *job) {
    SamplingOptions options;
    SamplingStep step = {0};
    const Grammar *grammar = NULL;
    const int32_t *prompt;
    float *logits;
    uint64_t *mask;
    size_t count, prompt_count;
    TRY(logits_of(job, &logits, &count));
    TRY(options_of(job, &options));
    TRY(ids_of(job, "prompt", &prompt, &prompt_count));
    TRY(ids_of(job, "ends", &step.ends, &step.end_count));
    TRY(ARENA_NEW(&job->arena, mask, CEIL_DIV(count, 64)));
    if (field(job, "vocabulary")) {
        String *tokens;
        TRY(strings_of(job, field(job, "vocabulary"), true, &tokens));
        TRY(token_trie_new(tokens, json_count(field(job, "vocabulary")), &job->arena, &step.trie));
        TRY(grammar_of(job, &grammar));
    }
    for (; options.stream < (uint64_t)json_integer_or(field(job, "replies"), 1); options.stream++) {
        TokenSampler *sampler;
        TRY(sampler_new(&options, count, &job->arena, &sampler));
        TRY(sampler_note_prompt(sampler, prompt, prompt_count));
        if (grammar)
            TRY(new_matcher(job, grammar, &step.matcher));
        TRY(write_reply(job, sampler, logits, &step, mask));
    }
    return OK;
}

static Status logprobs(DriverJob *job) {
    TokenSampler *sampler;
    TokenScore top[20];
    float *logits, own;
    size_t count, top_count = COUNT_OF(top);
    TRY(logits_of(job, &logits, &count));
    TRY(sampler_new(&SAMPLING_DEFAULTS, count, &job->arena, &sampler));
    TRY(sampler_logprobs(sampler, logits, (int32_t)field(job, "token")->integer, &own, top, &top_count));
    buffer_format(&job->out, "%.9g,", own);
    for (size_t i = 0; i < top_count; i++)
        buffer_format(&job->out, "[%d,%.9g],", top[i].token, top[i].value);
    return OK;
}

static void write_released(DriverJob *job) {
    write_item(job, (String){job->text.data, job->text.size});
    job->text.size = 0;
}

/* What each piece releases, what the end does, and whether a stop string was found. */
static Status find_stop(DriverJob *job) {
    StopMatcher matcher;
    String *stops;
    TRY(strings_of(job, field(job, "stops"), false, &stops));
    TRY(stops_start(&matcher, stops, json_count(field(job, "stops")), &job->arena));
    FOR_EACH_ITEM (piece, field(job, "pieces")) {
        stops_push(&matcher, piece->string, &job->text);
        write_released(job);
    }
    stops_flush(&matcher, &job->text);
    write_released(job);
    buffer_format(&job->out, "%d,", matcher.found);
    return buffer_check(&job->text);
}

/* The content that each piece releases and that the end does, then the calls. */
static Status split_calls(DriverJob *job) {
    ToolFormat format;
    ToolParser *parser;
    TRY(format_of(job, &format));
    TRY(tool_parser_new(&format, field(job, "tools"), &job->arena, &parser));
    buffer_char(&job->out, '[');
    FOR_EACH_ITEM (piece, field(job, "pieces")) {
        TRY(tool_parser_push(parser, piece->string, &job->text));
        write_released(job);
    }
    TRY(tool_parser_finish(parser, &job->text));
    write_released(job);
    close_list(job);
    for (size_t i = 0; i < parser->call_count; i++) {
        buffer_char(&job->out, '[');
        write_item(job, parser->calls[i].name);
        write_item(job, parser->calls[i].arguments);
        close_list(job);
    }
    return OK;
}

static Status list_isas(DriverJob *job) {
    for (int isa = 0; isa < ISA_COUNT; isa++)
        if (isa_supported(isa))
            buffer_format(&job->out, "%d,", isa);
    return OK;
}

static Status run_job(DriverJob *job) {
    static const struct {
        const char *name;
        Status (*run)(DriverJob *job);
    } kinds[] = {{"render", render},     {"format", describe_format}, {"match", match},
                 {"sample", sample},     {"logprobs", logprobs},      {"stop", find_stop},
                 {"split", split_calls}, {"isas", list_isas}};
    isa_active = (Isa)json_integer_or(field(job, "isa"), ISA_generic);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (string_is(field(job, "do")->string, kinds[i].name))
            return kinds[i].run(job);
    abort();
}

static void answer(String line) {
    Arena own = {0};
    DriverJob job = {0};
    onnxd_budget *budget;
    if (json_parse(line, &own, &job.job) ||
        onnxd_budget_new(json_integer_or(field(&job, "budget"), 1 << 30), NULL, &budget))
        abort();
    job.arena.budget = job.text.budget = budget;
    buffer_char(&job.out, '[');
    Status error = run_job(&job);
    close_list(&job);
    job.out.size--;
    if (error) {
        job.out.size = 0;
        buffer_text(&job.out, "{\"error\":");
        write_item(&job, string_of(onnxd_error_message(error)));
        buffer_format(&job.out, "\"code\":%d}", onnxd_error_code(error));
        onnxd_error_free(error);
    }
    arena_free(&job.arena);
    buffer_free(&job.text);
    if (onnxd_budget_used(budget))
        abort();
    printf("%.*s\n", (int)job.out.size, job.out.data);
    fflush(stdout);
    buffer_free(&job.out);
    onnxd_budget_release(budget);
    arena_free(&own);
}

int main(void) {
    char *line = NULL;
    size_t room = 0;
    for (ssize_t size; (size = getline(&line, &room, stdin)) > 0;)
        answer((String){line, size});
    free(line);
    return 0;
}
