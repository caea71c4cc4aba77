/* From a request to prompts of tokens, with memory reserved for all that may follow. */
#include "server/tasks/generation/run.h"

enum {
    CACHE_SHARE = 4, /* of the memory for requests, at most this part holds pages for later ones */
    FEWEST_DEFAULT_TOKENS = 16,
    CHOICE_BYTES = 16 << 10,
    BYTES_PER_LOGIT = 16,     /* for a sampler */
    TEXT_BYTES = 64,          /* of a token in the output and the reply */
    ODDS_BYTES = 160,         /* of a token or an alternative with its log probability */
    TEXT_COPIES = 4,          /* of a stop string with its table, or of a prompt that is echoed */
    EVENT_BYTES = 1 << 10,    /* of a token that waits in the sink */
    STREAM_BYTES = 512 << 10, /* more than the sink holds before the job waits */
};

/* ---- Prompts ---- */

static Status check_length(Generation *generation, size_t count) {
    size_t context = generation->run->model->traits->context;
    if (!count)
        return invalid_input("the prompt is empty");
    generation->exceeds_context = count + (generation->request.max_tokens != 0) > context;
    return generation->exceeds_context ? invalid_input("this model's maximum context length is %zu tokens, "
                                                       "reply included, but the prompt has %zu",
                                                       context, count)
                                       : OK;
}

static Status check_token(const LanguageModel *model, int64_t token) {
    return token >= 0 && (size_t)token < model->traits->vocabulary
               ? OK
               : invalid_input(
                     "the model's tokens are whole numbers from 0 to %zu, and the prompt has another",
                     model->traits->vocabulary - 1);
}

static Status encode(Job *job, String text, EncodeOptions options, Prompt *prompt) {
    Generation *generation = job->work;
    const LanguageModel *model = generation->run->model;
    Encoding encoding;
    options.budget = job->budget;
    options.checkpoint = job_checkpoint(job);
    options.max_tokens = model->traits->context;
    options.count_cut = true;
    TRY(tokenizer_encode(model->tokenizer, text, &options, &encoding));
    prompt->count = encoding.count;
    Status error = check_length(generation, encoding.count + encoding.cut)
                       ?: ARENA_COPY(&job->arena, prompt->tokens, encoding.ids, encoding.count);
    encoding_free(&encoding);
    for (size_t i = 0; i < prompt->count && !error; i++)
        error = check_token(model, prompt->tokens[i]);
    return error;
}

static Status read_conversation(Job *job, Prompt *prompt) {
    TemplateOutput rendered;
    TRY(conversation_render(job, &rendered));
    return encode(job, rendered.text,
                  (EncodeOptions){.no_framing = true,
                                  .user_ranges = rendered.foreign,
                                  .user_range_count = rendered.foreign_count},
                  prompt);
}

static Status read_ids(Job *job, const Json *ids, Prompt *prompt) {
    Generation *generation = job->work;
    const LanguageModel *model = generation->run->model;
    int32_t *tokens;
    TRY(check_length(generation, ids->count));
    TRY(ARENA_NEW(&job->arena, tokens, ids->count));
    for (size_t i = 0; i < ids->count; i++) {
        TRY(check_token(model, json_integer_or(&ids->items[i], NO_TOKEN)));
        tokens[i] = (int32_t)ids->items[i].integer;
    }
    *prompt = (Prompt){tokens, ids->count};
    if (!generation->request.echoes)
        return OK;
    Buffer text = {job->budget};
    Status error = tokenizer_decode(model->tokenizer, tokens, ids->count, &(DecodeOptions){0}, &text) ?: buffer_terminate(&text) ?: arena_text(&job->arena, (String){text.data, text.size}, &prompt->text.data);
    prompt->text.size = text.size;
    buffer_free(&text);
    return error;
}

static Status read_prompt(Job *job, const Json *given, Prompt *prompt) {
    if (given->kind == JSON_ARRAY)
        return read_ids(job, given, prompt);
    TRY(encode(job, given->string, (EncodeOptions){0}, prompt));
    if (!((const Generation *)job->work)->request.echoes)
        return OK;
    prompt->text.size = given->string.size;
    return arena_text(&job->arena, given->string, &prompt->text.data);
}

/* ---- Constraints ---- */

/* The parser of calls outlives the body, and needs only the names. */
static Status keep_tool_names(Job *job, const Json *tools, const Json **result) {
    Json *list, *nodes;
    TRY(ARENA_NEW(&job->arena, list, 1 + tools->count));
    TRY(ARENA_NEW(&job->arena, nodes, 2 * tools->count));
    *list = (Json){JSON_ARRAY, .items = list + 1, .count = tools->count};
    for (size_t i = 0; i < tools->count; i++, nodes += 2) {
        String name = json_get(json_get(&tools->items[i], "function"), "name")->string;
        TRY(arena_text(&job->arena, name, &name.data));
        list[1 + i] = (Json){JSON_OBJECT, .items = nodes, .count = 1};
        nodes[0] = (Json){JSON_OBJECT, string_of("function"), .items = nodes + 1, .count = 1};
        nodes[1] = (Json){JSON_STRING, string_of("name"), .string = name};
    }
    *result = list;
    return OK;
}

static bool has_strict_tool(const Json *tools) {
    for (size_t i = 0; i < json_count(tools); i++)
        if (json_bool_or(json_get(json_get(&tools->items[i], "function"), "strict"), false))
            return true;
    return false;
}

static Status make_grammar(Job *job, const GenerationRequest *request, GenerationRun *run) {
    if (request->call_policy != CALLS_NONE)
        TRY(keep_tool_names(job, request->tools, &run->tools));
    run->constrains_calls = request->call_policy == CALLS_ALLOWED && has_strict_tool(request->tools);
    if (request->call_policy == CALL_REQUIRED || run->constrains_calls)
        return grammar_for_tool_call(&run->model->tool_format, request->tools, request->required_tool,
                                     &job->arena, &run->grammar);
    if (request->schema)
        return onnxd_error_wrap(grammar_from_schema(request->schema, &job->arena, &run->grammar),
                                "the schema of \"response_format\"");
    return request->is_json ? grammar_for_any_object(&job->arena, &run->grammar) : OK;
}

/* ---- Memory ---- */

/* A choice never reads its last token. */
static size_t capacity_of(const Prompt *prompt) {
    return prompt->count + prompt->max_tokens - (prompt->max_tokens > 0);
}

/* What each choice takes a copy of. */
static size_t copied_bytes(const GenerationRequest *request, const Prompt *prompt) {
    size_t text = prompt->text.size;
    for (size_t i = 0; i < request->stop_count; i++)
        text += request->stops[i].size;
    return text * TEXT_COPIES + request->sampling.bias_count * sizeof(TokenScore);
}

static size_t prompt_bytes(const Job *job, const Prompt *prompt) {
    const Generation *generation = job->work;
    const GenerationRequest *request = &generation->request;
    const LanguageModel *model = generation->run->model;
    size_t tokens = prompt->max_tokens + (request->echoes ? prompt->count : 0);
    size_t odds =
        request->has_logprobs ? 2 * sizeof(TokenOdds) + (1 + request->alternatives) * ODDS_BYTES : 0;
    size_t output =
        tokens * (TEXT_BYTES + odds) + (job->streams ? smaller(tokens * EVENT_BYTES, STREAM_BYTES) : 0);
    size_t sequence = decoder_sequence_bytes(model->decoder, capacity_of(prompt));
    size_t choice = CHOICE_BYTES + model->traits->vocabulary * BYTES_PER_LOGIT +
                    copied_bytes(request, prompt) + output + sequence;
    return request->choices * choice -
           (request->choices - 1) * decoder_shared_bytes(model->decoder, prompt->count);
}

/* A reply whose length is left open gets what suits the limit of a request, whatever else is running. */
static void choose_length(const Job *job, Prompt *prompt) {
    const Generation *generation = job->work;
    const GenerationRequest *request = &generation->request;
    const LanguageModel *model = generation->run->model;
    size_t share = job->service->request_limit / 2 / request->prompt_count;
    prompt->max_tokens = smaller(request->max_tokens < 0 ? model->max_tokens : (size_t)request->max_tokens,
                                 model->traits->context - prompt->count);
    while (request->max_tokens < 0 && prompt->max_tokens / 2 >= FEWEST_DEFAULT_TOKENS &&
           prompt_bytes(job, prompt) > share)
        prompt->max_tokens /= 2;
}

static Status reserve(Job *job, GenerationRun *run, size_t prompt_count) {
    size_t bytes = 0;
    for (size_t i = 0; i < prompt_count; i++) {
        choose_length(job, &run->prompts[i]);
        bytes += prompt_bytes(job, &run->prompts[i]);
    }
    TRY(onnxd_error_wrap(onnxd_budget_charge(job->budget, bytes),
                         "the cache for the prompt and \"max_tokens\""));
    run->reserved = bytes;
    job->reply.budget = NULL;
    return OK;
}

static Status start_choices(Job *job, Generation *generation) {
    const GenerationRequest *request = &generation->request;
    const Service *service = job->service;
    GenerationRun *run = generation->run;
    size_t count = request->prompt_count * request->choices;
    TRY(ARENA_NEW(&run->arena, generation->outputs, count));
    TRY(ARENA_NEW(&run->arena, run->choices, count));
    generation->output_count = count;
    SequenceOptions options = {
        .cache = service->request_memory,
        .cache_limit = smaller(service->settings->prefix_cache_mb * MIB, service->total_limit / CACHE_SHARE),
        .scope = string_of(job_key(job) ?: "")};
    for (size_t i = 0; i < count; i++) {
        Continuation *choice = &run->choices[i];
        *choice = (Continuation){&run->prompts[i / request->choices], &generation->outputs[i]};
        options.capacity = capacity_of(choice->prompt);
        TRY(decoder_sequence_new(run->model->decoder, &options, &choice->sequence));
        TRY(continuation_start(generation, i));
    }
    return OK;
}

Status generation_prepare(Job *job) {
    Generation *generation = job->work;
    const GenerationRequest *request = &generation->request;
    GenerationRun *run = generation->run;
    if (request->prompt_count * request->choices > MOST_CHOICES)
        return invalid_input("%zu prompts with \"n\" of %zu are more than %d choices", request->prompt_count,
                             request->choices, MOST_CHOICES);
    if (request->echoes && request->has_logprobs && !run->model->traits->reads_any_row &&
        run->model->traits->longest_piece > 1)
        return unsupported(
            "\"echo\" with \"logprobs\" needs logits for every token, and the model gives only the last");
    TRY(ARENA_NEW(&job->arena, run->prompts, request->prompt_count));
    for (size_t i = 0; i < request->prompt_count; i++) {
        TRY(request->messages ? read_conversation(job, &run->prompts[i])
                              : read_prompt(job, &request->prompts[i], &run->prompts[i]));
        generation->prompt_tokens += run->prompts[i].count;
    }
    TRY(make_grammar(job, request, run));
    TRY(reserve(job, run, request->prompt_count));
    job->rows = (int64_t)request->prompt_count;
    return start_choices(job, generation);
}

/* The reservation goes first, to make room for the pages that are kept. */
void generation_release(Job *job) {
    Generation *generation = job->work;
    GenerationRun *run = generation->run;
    if (!run)
        return;
    onnxd_budget_refund(job->budget, run->reserved);
    for (size_t i = 0; i < generation->output_count; i++) {
        continuation_free(&run->choices[i]);
        buffer_free(&generation->outputs[i].text);
        buffer_free(&generation->outputs[i].odds);
    }
    buffer_free(&run->decoded);
    buffer_free(&run->passed);
    arena_free(&run->arena);
}
